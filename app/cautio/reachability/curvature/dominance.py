"""Whether the first-order methods could add anything to a tube. They often cost more than it."""

import math

import numpy as np

from cautio.lipschitz.known import is_known, known_gradient
from cautio.lipschitz.problem import EPS_F, L_F, L_R, Problem, constant_at
from cautio.lipschitz.scan import Score, highest
from cautio.lipschitz.witness import least_reward
from cautio.numerics.arrays import Floats
from cautio.numerics.jit import kernel, routine


@kernel
def first_order_limit(problem: Problem, centres: Floats, radii: Floats, floors: Floats) -> float:
    """The most that a first-order bound can gain on the steps that have these floors.

    It is infinite if a chain might improve on some step. Every ball of a chain holds a ball
    around the tube's centre, and the centres are a trajectory that the first-order rules allow.
    """
    room, slacks = problem.radius, np.empty(len(centres) + 1)
    rows, values = np.empty(1, np.int64), np.empty(1)
    slacks[0], slacks[-1], gain, deepest = room, math.inf, 0.0, 0.0
    for t in range(len(centres)):
        if t > 0:
            l_f = constant_at(problem, t - 1, L_F)
            score = Score(0.0, 1.0, l_f, centres[t - 1], 0.0, centres[t], 0.0)
            highest(problem, problem.actions[t - 1], score, -math.inf, rows, values)
            slacks[t] = constant_at(problem, t - 1, EPS_F) - values[0]
            room = l_f * room + slacks[t]
        if not (room >= radii[t] and slacks[t] >= 0.0):
            return math.inf
        if t < len(floors):
            most = _least_within(problem, t, centres[t], room)
            if most > floors[t] + 1e-13 * abs(most):
                return math.inf
    for t in range(len(floors)):
        # One state may stray as far as the steps before and after it allow.
        stray = min(slacks[t], slacks[t + 1] / max(constant_at(problem, t, L_F), 1e-100))
        central = least_reward(problem, problem.actions[t], centres[t])
        gain += problem.discount**t * (central - floors[t])
        if is_known(problem):
            drop = central - _least_within(problem, t, centres[t], stray)
            deepest = max(deepest, problem.discount**t * drop)
    return gain - deepest


@routine
def _least_within(problem: Problem, t: int, centre: Floats, radius: float) -> float:
    """No chain proves a higher reward from a ball that holds this one."""
    action = problem.actions[t]
    if not is_known(problem):
        return least_reward(problem, action, centre) - constant_at(problem, t, L_R) * radius
    point, squared = np.empty(len(centre)), 1e-300
    for i in range(len(centre)):
        point[i] = known_gradient(problem, action, centre, i)[0]
        squared += point[i] * point[i]
    for i in range(len(centre)):
        point[i] = centre[i] - radius * point[i] / math.sqrt(squared)
    return min(least_reward(problem, action, point), least_reward(problem, action, centre))
