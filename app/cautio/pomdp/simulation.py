"""Seeded episodes of a policy in a model."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cautio.errors import TimeLimitError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import require_time
from cautio.pomdp.model import Model, Rows
from cautio.pomdp.objective import Objective
from cautio.pomdp.policies import Policy, Table

# An endless episode is cut off once this share of the weight is left.
_TAIL = 1e-6
_NUMBERS_AT_ONCE = 2_000_000


class Step(NamedTuple):
    states: Ints
    actions: Ints
    chances: Floats  # with which the policy took them
    rewards: Floats  # expected, given the state and the action
    observations: Ints


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


class Simulated(NamedTuple):
    returns: Estimate  # its interval allows for the tail
    rewards: Estimate  # undiscounted, for each step
    episodes: int


class _Sampler:
    def __init__(self, rows: Rows) -> None:
        self._rows, self._sums = rows, np.cumsum(rows.values)

    def draw(self, rows: Ints, rng: np.random.Generator) -> Ints:
        first, last = self._rows.starts[rows], self._rows.starts[rows + 1] - 1
        return np.asarray(
            self._rows.columns[
                self._sums.searchsorted(rows + rng.random(len(rows))).clip(first, last)
            ]
        )


def run(
    model: Model, policy: Policy, episodes: int, steps: int, rng: np.random.Generator
) -> Iterator[Step]:
    size, moves, signals = (
        len(model.states),
        _Sampler(model.dynamics.moves),
        _Sampler(model.dynamics.signals),
    )
    states = rng.choice(size, episodes, p=model.start)
    memory = policy.begin(states)
    for step in range(steps):
        chances = policy.chances(memory, step)
        sums = chances.cumsum(axis=1)
        actions = (sums <= sums[:, -1:] * rng.random((episodes, 1))).sum(axis=1)
        following = moves.draw(actions * size + states, rng)
        observations = signals.draw(actions * size + following, rng)
        yield Step(
            states,
            actions,
            chances[np.arange(episodes), actions],
            model.rewards[actions, states],
            observations,
        )
        seen = following if isinstance(policy, Table) else observations
        states, memory = following, policy.after(memory, actions, seen)


def steps_for(objective: Objective) -> int:
    horizon, discount = objective
    return horizon or (math.ceil(math.log(_TAIL) / math.log(discount)) if discount else 1)


def simulate(
    model: Model,
    policy: Policy,
    objective: Objective,
    episodes: int,
    confidence: float,
    seed: int,
    deadline: Deadline,
) -> Simulated:
    """If time runs out, the episodes that have ended stand."""
    rng, steps, batches = np.random.default_rng(seed), steps_for(objective), list[Floats]()
    at_once = max(_NUMBERS_AT_ONCE // (len(model.actions) + 200), 2)
    try:
        for first in range(0, episodes, at_once):
            sums = np.zeros((2, min(at_once, episodes - first)))
            for t, step in enumerate(run(model, policy, sums.shape[1], steps, rng)):
                require_time(deadline)
                sums += np.outer([objective.discount**t, 1 / steps], step.rewards)
            batches.append(sums)
    except TimeLimitError:
        if not batches:
            raise
    left, extremes = (
        0.0 if objective.horizon else objective.discount**steps,
        objective.extremes(model),
    )
    (mean, low, high), by_step = (_estimate(own, confidence) for own in np.hstack(batches))
    returns = Estimate(mean, low + left * extremes.low, high + left * extremes.high)
    return Simulated(returns, by_step, sum(own.shape[1] for own in batches))


def _estimate(values: Floats, confidence: float) -> Estimate:
    """Student's interval."""
    mean = float(values.mean())
    half = float(stdtrit(len(values) - 1, (1 + confidence) / 2) * values.std(ddof=1)) / math.sqrt(
        len(values)
    )
    return Estimate(mean, mean - half, mean + half)
