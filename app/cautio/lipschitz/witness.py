"""Trajectories that obey every rule. Their return is a limit on what any method can promise."""

import math

import numpy as np

from cautio.data.tree import squared_distance
from cautio.lipschitz.known import is_known, known_value
from cautio.lipschitz.leaf import concavity
from cautio.lipschitz.problem import BRIEF_WORK, EPS_R, L_R, Problem
from cautio.lipschitz.projection import extend
from cautio.lipschitz.relaxation import Goal, Pull, Relaxed, nearly_binding, relax
from cautio.lipschitz.result import Witness, no_witness
from cautio.lipschitz.scan import highest, reward_score
from cautio.numerics.arrays import Floats, copy_into
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import routine

_MOST_PULLS = 12
_MOST_WORK = 2e7


@routine
def least_reward(problem: Problem, action: int, state: Floats) -> float:
    """The lowest reward that the data allow at a state.

    It is L_ρ-Lipschitz in the state, so these rewards also obey the rules between steps.
    """
    if is_known(problem):
        return float(known_value(problem, action, state)[0] - problem.constants[action, EPS_R])
    values = np.empty(1)
    score = reward_score(state, 0.0, problem.constants[action, L_R])
    highest(problem, action, score, -math.inf, np.empty(1, np.int64), values)
    return float(values[0] - problem.constants[action, EPS_R])


@routine
def realise(problem: Problem, targets: Floats) -> tuple[Witness, float]:
    """The trajectory that follows `targets` as closely as the rules allow, and the work done."""
    horizon = len(targets)
    states, rewards = np.empty((horizon, len(problem.start))), np.empty(horizon)
    value, work = 0.0, 0.0
    apart = math.sqrt(squared_distance(problem.start, targets, 0, 0))
    share = min(problem.radius / apart, 1.0) if apart > 0.0 else 0.0
    for i, centre in enumerate(problem.start):
        states[0, i] = centre + share * (targets[0, i] - centre)
    slack = max(math.sqrt(squared_distance(problem.start, states, 0, 0)) - problem.radius, 0.0)
    for t in range(horizon):
        rewards[t] = least_reward(problem, problem.actions[t], states[t])
        value += problem.discount**t * rewards[t]
        if t + 1 < horizon:
            copy_into(states[t + 1], targets[t + 1])
            slack, spent = extend(problem, states, t, True, slack)
            work += spent
            if slack == math.inf or (work > BRIEF_WORK and expired(problem.deadline)):
                return no_witness(), work
    return Witness(value, states, rewards, slack), work


@routine
def descend(
    problem: Problem, box: Floats, start: Relaxed, tolerance: float, seed: int
) -> tuple[Floats, float]:
    """States of a locally worst trajectory near a relaxed path, and the work done.

    This is the convex–concave procedure: each solve is pulled to height 0 near the last one.
    """
    horizon, d = start.path.states.shape
    pull = Pull(np.empty((horizon, d)), concavity(problem, start.cuts))
    for t in range(horizon):
        # A step aside, since the relaxed state is often a point of symmetry.
        for i in range(d):
            aside = math.sin(12.9898 * (1 + i) * (1 + seed) + 78.233 * t) / math.sqrt(d)
            pull.anchors[t, i] = start.path.states[t, i] + aside * math.sqrt(start.path.heights[t])
    relaxed, work, last = start, 0.0, math.inf
    for _ in range(_MOST_PULLS):
        rules = nearly_binding(relaxed, False).rules
        relaxed = relax(problem, box, rules, Goal(tolerance, math.inf, False), pull)
        work += relaxed.work
        strengths, loss = concavity(problem, relaxed.cuts), 0.0
        for t in range(horizon):
            copy_into(pull.anchors[t], relaxed.path.states[t])
            lost = strengths[t] * relaxed.path.heights[t]
            growth = 2.0 if lost > tolerance / horizon else 0.7
            pull.strengths[t] = max(growth * pull.strengths[t], 1.1 * strengths[t])
            loss += lost
        if loss <= tolerance and last - relaxed.estimate <= 0.1 * tolerance:
            break
        if work > _MOST_WORK or expired(problem.deadline):
            break
        last = relaxed.estimate if loss <= tolerance else math.inf
    return pull.anchors, work
