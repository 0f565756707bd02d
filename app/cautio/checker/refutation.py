"""Signs that the rows of a proof fit no system, though they pass in pairs.

Weights can magnify such a contradiction into any claim. These tests only ever reject, so they may
use doubles, and each fails only by far more than doubles can be off.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import repeat
from operator import mul, sub

from cautio.checker.question import Doubles, Question, Rule, Transition
from cautio.checker.reading import Json

NO_SYSTEM = "shows that no system fits the data and the assumptions"
NO_TRAJECTORY = "shows that no trajectory fits the data and the assumptions"
# Relative and absolute limits on the error of these sums.
_SLACK, _TINY = 1e-11, 1e-150
# Enough for a whole blend in six dimensions. The cost grows with the cube.
_MOST_PREDICTED = 8
_MOST_BALLS, _MOST_ROUNDS = 64, 32


def require_near_rows(
    model: Json,
    rows: list[Transition],
    state: Doubles,
    centre: Doubles,
    sizes: list[Fraction],
    limits: list[Rule],
    is_reward: bool,
) -> None:
    """A value that is within `sizes` of `centre` must be one that each row alone allows."""
    apart = [math.dist(row.start, state) for row in rows]
    outputs = [row.output(is_reward) for row in rows]
    reaches = {rule: _reaches(rule, apart, rule.noise) for rule in set(limits)}
    for logged, middle, size, rule in zip(
        zip(*outputs, strict=True), map(Fraction, centre), sizes, limits, strict=False
    ):
        high = min(math.inf, *map(sum, zip(logged, reaches[rule], strict=True)))
        low = max(-math.inf, *map(sub, logged, reaches[rule]))
        is_met = middle - size <= high + _SLACK * abs(high)
        model.require(is_met and middle + size >= low - _SLACK * abs(low), NO_SYSTEM)
    gap = max(0.0, *map(sub, map(math.dist, outputs, repeat(centre)), reaches[limits[-1]]))
    model.require(gap == math.inf or gap * (1 - _SLACK) <= sizes[-1], NO_SYSTEM)


def _reaches(rule: Rule, apart: list[float], noise: Fraction) -> list[float]:
    slope = float(rule.slope) * (1 + _SLACK)
    slack = float(min(noise, Fraction(1e308))) * (1 + _SLACK) + _TINY * (1 + slope)
    return [slope * distance + slack for distance in apart]


def require_smooth(
    blend: Json, rows: list[Transition], weights: list[int], limits: list[Rule], is_reward: bool
) -> None:
    """Any weights n with the sum 0 must have, for any point p,

        ‖Σ n_k·y_k‖ ≤ L·‖Σ n_k·x_k‖ + ε·Σ |n_k| + K/2·Σ |n_k|·‖x_k − p‖²

    The blend's own `weights` show a contradiction that makes up most of them. Predicting each
    row from the heavier ones shows one that is mixed in at any strength.
    """
    order = sorted(range(len(rows)), key=lambda k: -abs(weights[k]))
    first, largest = rows[order[0]], abs(weights[order[0]]) or 1
    # Measured from the first row, whose weight is whatever makes the sum 0.
    states = [[*map(sub, rows[k].start, first.start)] for k in order[1:]]
    outputs = [[*map(sub, rows[k].output(is_reward), first.output(is_reward))] for k in order[1:]]
    inputs, columns = list(zip(*states, strict=True)), list(zip(*outputs, strict=True))
    for n in ([weights[k] / largest for k in order[1:]], *_predictions(states)):
        miss, gaps = math.hypot(*_sums(n, inputs)), _sums(n, columns)
        for gap, rule in zip([*map(abs, gaps), math.hypot(*gaps)], limits, strict=True):
            slope, noise, bend = rule.doubles
            if gap > slope * miss + noise * abs(n[-1]):
                sizes = [abs(sum(n)), *map(abs, n)]
                lengths = (
                    math.hypot(*y) + slope * math.hypot(*x)
                    for x, y in zip(states, outputs, strict=True)
                )
                doubt = _SLACK * sum(map(mul, sizes[1:], lengths)) + _TINY * (1 + slope + bend)
                allowed = slope * miss + noise * sum(sizes) + bend / 2 * _spread(sizes, states)
                blend.require(not gap > allowed * (1 + _SLACK) + doubt, NO_SYSTEM)


def _sums(weights: list[float], columns: Sequence[Sequence[float]]) -> list[float]:
    return [sum(map(mul, weights, column)) for column in columns]


def _predictions(states: list[list[float]]) -> Iterator[list[float]]:
    """For each state, weights that take from it what those before it span (Gram–Schmidt)."""
    d, basis = len(states[0]), list[tuple[list[float], float]]()
    for k, state in enumerate(states[: _MOST_PREDICTED - 1]):
        # The state's remainder, followed by the weights that give it.
        rest = [*state, *(float(j == k) for j in range(min(len(states), _MOST_PREDICTED - 1)))]
        for other, squared in basis:
            share = sum(map(mul, rest[:d], other)) / squared
            rest = [x - share * y for x, y in zip(rest, other, strict=True)]
        squared = sum(map(mul, rest[:d], rest))
        if squared > _SLACK**2 * sum(map(mul, state, state)):
            basis.append((rest, squared))
        if k > 0:
            yield rest[d : d + k + 1]


def _spread(sizes: list[float], states: list[list[float]]) -> float:
    """Σ size·‖x − p‖² about the weighted mean p. The first state, which is not listed, is 0."""
    points, mass = [[0.0] * len(states[0]), *states][: len(sizes)], sum(sizes)
    mean = [x / mass for x in _sums(sizes, list(zip(*points, strict=True)))]
    apart = [*map(math.dist, points, repeat(mean))]
    return sum([size * x * x for size, x in zip(sizes, apart, strict=True)])


def require_successors(question: Question, nodes: Json) -> None:
    """Follow one trajectory. At each of its states, the balls of all rows must have a common point.

    For weights λ with the sum 1 and the mean ȳ, that needs Σ λ_k·‖y_k − ȳ‖² ≤ Σ λ_k·R_k². Each
    round moves weight to the ball that ȳ is furthest outside (Frank–Wolfe).
    """
    state = question.grid.doubles(question.initial_state)
    for action in question.actions[:-1]:
        question.tick()
        rows, rule = question.by_action[action], question.rules[action].dynamics
        radii = _reaches(rule, [math.dist(row.start, state) for row in rows], rule.allowance)
        nearest = sorted(zip(radii, (row.end for row in rows), strict=True))[:_MOST_BALLS]
        origin = nearest[0][1]
        centres = [[*map(sub, centre, origin)] for _, centre in nearest]
        rooms = [radius * radius for radius, _ in nearest]
        mean, moment, room = centres[0], 0.0, rooms[0]
        for _ in range(_MOST_ROUNDS):
            excess = moment - sum(map(mul, mean, mean)) - room
            nodes.require(not excess > _SLACK * (moment + room), NO_TRAJECTORY)
            apart = [*map(math.dist, centres, repeat(mean))]
            outside, k = max(
                zip(map(sub, map(mul, apart, apart), rooms), range(len(rooms)), strict=True)
            )
            if not outside > 0:
                break
            share = min(max(outside - excess, 0.0) / (2 * apart[k] * apart[k]), 1.0)
            mean = [x + share * (y - x) for x, y in zip(mean, centres[k], strict=True)]
            moment = (1 - share) * moment + share * sum(map(mul, centres[k], centres[k]))
            room = (1 - share) * room + share * rooms[k]
        state = tuple(map(sum, zip(origin, mean, strict=True)))
