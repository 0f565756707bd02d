"""Lossy compression: a few coordinates x = belief·F, and matrices that move them nearly right."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import most_distinct, require_time, unit_rows
from cautio.pomdp.model import Matrix, Model
from cautio.pomdp.objective import Objective
from cautio.pomdp.planning.mdp import iterate
from cautio.pomdp.planning.spaces import Predictions
from cautio.pomdp.policies import Table
from cautio.pomdp.psr import core_of, moved, require_room, seeds_of
from cautio.pomdp.simulation import run

Fit = Literal["belief", "linear-program"]

_SAMPLED, _LONGEST_RUN, _STRAYING = 8000, 200, 0.3
_EXACT = 1e-10


class Compressed(NamedTuple):
    space: Predictions
    residual: float  # the largest entry of F·G̃ − G·F and of F·r̃ − r


def exact_space(model: Model, objective: Objective, deadline: Deadline) -> Predictions:
    basis = core_of(model, True, deadline).basis.T
    return Predictions(
        basis, basis.T @ moved(model, basis), model.rewards @ basis, objective.extremes(model)
    )


def compress(
    model: Model, objective: Objective, dimension: int, fit: Fit, deadline: Deadline
) -> Compressed:
    """The dimension is at most that of the exact representation with rewards."""
    core = core_of(model, True, deadline)
    dimension = min(dimension, len(core.words))
    require_room(model.rewards.size * len(model.observations) * dimension)
    if fit == "belief":
        basis = _principal(model, objective, core.basis, dimension, deadline)
    else:
        basis = _distinct_tests(model, dimension, deadline)
    size, images = basis.shape[1], moved(model, basis)
    targets = np.hstack([np.moveaxis(images, 2, 0).reshape(len(basis), -1), model.rewards.T])
    weights = basis.T @ targets if fit == "belief" else minimax(basis, targets, deadline)
    operators = np.moveaxis(
        weights[:, : -len(model.actions)].reshape(size, *images.shape[:2], size), 0, 2
    )
    residual, rewards = (
        float(np.abs(basis @ weights - targets).max()),
        weights[:, -len(model.actions) :].T.copy(),
    )
    least_chance = float(np.clip(residual, 1e-13, 1e-3))
    return Compressed(
        Predictions(basis, operators, rewards, objective.extremes(model), least_chance), residual
    )


def _principal(
    model: Model, objective: Objective, core: Floats, dimension: int, deadline: Deadline
) -> Floats:
    """The directions in which beliefs vary most, among those that change any prediction.

    In them, plain projection is the least-squares fit weighted by the beliefs.
    """
    spread = np.zeros((len(model.states),) * 2)
    for beliefs in _beliefs_met(model, objective, deadline):
        # A vague belief is short, and would otherwise count for less than a sharp one.
        spread += (units := unit_rows(beliefs)).T @ units
    return np.asarray(core.T @ np.linalg.eigh(core @ spread @ core.T)[1][:, : -dimension - 1 : -1])


def _beliefs_met(model: Model, objective: Objective, deadline: Deadline) -> Iterator[Floats]:
    """By an agent that mostly acts as if it saw the state, and so gets to where the rewards are."""
    count, size = model.rewards.shape
    width, discount = 1e-3 * float(np.abs(model.rewards).max()), min(objective.discount, 0.99)
    best = iterate(
        model.dynamics.moves, model.rewards, discount, np.zeros(size), width, deadline
    ).actions
    guide = Table([Matrix(_STRAYING / count + (1 - _STRAYING) * np.eye(count)[best])])
    steps = min(objective.horizon or int(2 * objective.length), _LONGEST_RUN)
    beliefs = np.tile(model.start, (min(_SAMPLED // steps, 2_000_000 // size), 1))
    for step in run(model, guide, len(beliefs), steps, np.random.default_rng(0)):
        require_time(deadline)
        yield beliefs
        for action in np.unique(step.actions).tolist():
            rows = step.actions == action
            beliefs[rows] = model.after(beliefs[rows], action, step.observations[rows])
        beliefs /= beliefs.sum(axis=1, keepdims=True).clip(min=1e-300)


def _distinct_tests(model: Model, dimension: int, deadline: Deadline) -> Floats:
    """Rewards come in only when the tests are too few."""
    seeds = seeds_of(model, dimension > len(core_of(model, False, deadline).words))
    tests = most_distinct(seeds, model.operators, deadline, dimension).vectors
    return np.asarray(tests.T / np.abs(tests).max(axis=1))


def minimax(basis: Floats, targets: Floats, deadline: Deadline) -> Floats:
    """The weights with the least largest error, and of those the nearest to least squares.

    The program splits by column, and only columns whose least-squares error is above the optimum
    need solving.
    """
    # Importing CVXPY takes a second, and most processes never need it.
    from cvxpy import Minimize, Parameter, Problem, SolverError, Variable
    from cvxpy.atoms.norm1 import norm1

    orthonormal, triangle = np.linalg.qr(basis)
    weights = orthonormal.T @ targets
    misses = targets - orthonormal @ weights
    errors, limit = np.abs(misses).max(axis=0), _EXACT
    move, width, miss, share = (
        Variable(len(weights)),
        Variable(),
        Parameter(len(basis)),
        Parameter(),
    )
    left = miss - orthonormal @ move
    narrowest = Problem(Minimize(width), [left <= width, -left <= width])
    nearest = Problem(Minimize(norm1(move)), [left <= share, -left <= share])

    def solve(problem: Problem, column: int) -> Floats:
        require_time(deadline)
        miss.value = misses[:, column] / errors[column]
        move.value = None
        # A column that the solver fails on keeps its least-squares fit, and the residual shows it.
        with suppress(SolverError):
            problem.solve(solver="CLARABEL")
        return np.zeros(len(weights)) if move.value is None else errors[column] * move.value

    for column in np.argsort(-errors).tolist():
        if errors[column] <= limit:
            break
        limit = max(limit, np.abs(misses[:, column] - orthonormal @ solve(narrowest, column)).max())
    for column in np.flatnonzero(errors > limit * (1 + 1e-6)).tolist():
        share.value = limit * (1 + 1e-6) / errors[column]
        weights[:, column] += solve(nearest, column)
    return np.asarray(np.linalg.solve(triangle, weights))
