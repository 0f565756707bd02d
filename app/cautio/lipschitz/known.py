"""A reward that the user knows as a quadratic. Every function here applies the problem's sign."""

import math

import numpy as np

from cautio.lipschitz.problem import Problem
from cautio.numerics.arrays import ROUNDOFF, TINY, Floats
from cautio.numerics.jit import inline, inner, routine

_SEARCH_STEPS = 40


@inline
def is_known(problem: Problem) -> bool:
    return len(problem.known) > 0


@inner
def known_value(problem: Problem, action: int, state: Floats) -> tuple[float, float]:
    """The reward at a state, and a limit on the rounding error of that."""
    matrix, d = problem.known[action], len(state)
    value, size = matrix[d, d], abs(matrix[d, d])
    for i in range(d):
        pull, pull_size = _half_gradient(matrix, state, i)
        value += state[i] * (pull + matrix[i, d])
        size += abs(state[i]) * (pull_size + abs(matrix[i, d]))
    return problem.sign * value, _rounding(d) * size + TINY


@inner
def known_gradient(problem: Problem, action: int, state: Floats, i: int) -> tuple[float, float]:
    """Coordinate i of the gradient, and a limit on its rounding error."""
    pull, size = _half_gradient(problem.known[action], state, i)
    return 2.0 * problem.sign * pull, 2.0 * _rounding(len(state)) * size


@inline
def _rounding(d: int) -> float:
    """A quadratic is a sum of d + 1 sums of d + 1 products. This is twice what those can lose."""
    return 4 * (d + 8) * ROUNDOFF


@inner
def _half_gradient(matrix: Floats, state: Floats, i: int) -> tuple[float, float]:
    pull, size = matrix[i, -1], abs(matrix[i, -1])
    for j in range(len(state)):
        pull, size = pull + matrix[i, j] * state[j], size + abs(matrix[i, j] * state[j])
    return float(pull), float(size)


@inner
def least_bend(problem: Problem, action: int) -> float:
    """Gershgorin's μ: the reward is at least any tangent plane plus μ·(distance from it)²."""
    matrix, d, least = problem.known[action], len(problem.start), math.inf
    for i in range(d):
        size = 0.0
        for j in range(d):
            size += abs(matrix[i, j])
        own = problem.sign * matrix[i, i] + abs(matrix[i, i])
        least = min(least, own - size * (1.0 + _rounding(d)))
    return least


@inner
def known_slope(problem: Problem, action: int, centre: Floats, radius: float) -> float:
    """Within a ball, the reward and its floor are within slope·radius of that at the centre."""
    squared, bend = 0.0, 0.0
    for i in range(len(centre)):
        squared += known_gradient(problem, action, centre, i)[0] ** 2
        for j in range(len(centre)):
            bend += abs(problem.known[action, i, j])
    return math.sqrt(squared) + bend * radius


@routine
def known_floor(
    problem: Problem, action: int, centre: Floats, radius: float, widths: Floats, slope: Floats
) -> tuple[float, float]:
    """A level with reward ≥ level + slope·δ at centre + δ, rounded down, and its multiplier.

    It holds for ‖δ‖ ≤ radius and |δ_i| ≤ widths[i]. Any multiplier μ ≥ 0 gives one: add
    μ·(‖δ‖² − radius²), and minimise coordinate by coordinate.
    """
    matrix, d = problem.known[action], len(centre)
    level, error = known_value(problem, action, centre)
    size, high, pulls = abs(level), 0.0, np.empty(d)
    for i in range(d):
        gradient, doubt = known_gradient(problem, action, centre, i)
        error += doubt * widths[i]
        pulls[i] = abs(gradient - slope[i])
        size += pulls[i] * widths[i]
        high += pulls[i] / max(radius, TINY) + abs(matrix[i, i])
        for j in range(d):
            size += abs(matrix[i, j]) * widths[i] * widths[j]
            if j != i:
                level -= abs(matrix[i, j]) * widths[i] * widths[j]
    # The floor is concave in μ, and rises while the lowest point is outside the ball.
    low, multiplier = 0.0, 0.0
    least, squared = _separable(problem, action, pulls, widths, 0.0)
    for _ in range(_SEARCH_STEPS if squared > radius * radius else 0):
        middle = 0.5 * (low + high)
        value, squared = _separable(problem, action, pulls, widths, middle)
        if value - middle * radius * radius > least:
            least, multiplier = value - middle * radius * radius, middle
        low, high = (middle, high) if squared > radius * radius else (low, middle)
    size += multiplier * radius * radius * (d + 1)
    return level + least - error - (d + 2) * _rounding(d) * size, multiplier


@inner
def _separable(
    problem: Problem, action: int, pulls: Floats, widths: Floats, multiplier: float
) -> tuple[float, float]:
    """The least of the terms in one coordinate, and the squared norm of where it is."""
    least, squared = 0.0, 0.0
    for i in range(len(pulls)):
        pull = pulls[i]
        bend = problem.sign * problem.known[action, i, i] + multiplier
        at = 0.5 * pull / bend if pull < 2.0 * bend * widths[i] else widths[i]
        least, squared = least + (bend * at - pull) * at, squared + at * at
    return least, squared
