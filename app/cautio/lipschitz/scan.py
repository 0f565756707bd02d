"""Find the transitions whose rules a point breaks most, without visiting the others."""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.fits import LEVEL, NORM, RESIDUAL
from cautio.data.tree import (
    RIGHT,
    START,
    STOP,
    half_width,
    middle,
    squared_distance,
    squared_gap,
    squared_reach,
)
from cautio.lipschitz.problem import Problem, best_reward_in, reward_of
from cautio.numerics.arrays import STACK_SIZE, TINY, Floats, Ints, stack_memory, stack_numbers
from cautio.numerics.jit import inline, inner, kernel, routine


class Score(NamedTuple):
    """reward_weight·r_k + successor_weight·dist(successor, y_k) − slope·dist(state, x_k).

    A point of the relaxation stands above the state space, by the root of its `height`.
    """

    reward_weight: float
    successor_weight: float
    slope: float
    state: Floats
    height: float
    successor: Floats
    successor_height: float


@routine
def reward_score(state: Floats, height: float, lipschitz: float) -> Score:
    """The reward that a transition guarantees here, before its tolerance."""
    return Score(1.0, 0.0, lipschitz, state, height, state, 0.0)


@routine
def nearness_score(state: Floats) -> Score:
    return Score(0.0, 0.0, 1.0, state, 0.0, state, 0.0)


@inline
def score_of(problem: Problem, score: Score, row: int) -> float:
    table = problem.tree.table
    value = score.reward_weight * reward_of(problem, row)
    if score.successor_weight:
        squared = squared_distance(score.successor, table, row, len(score.state))
        value += score.successor_weight * math.sqrt(squared + score.successor_height)
    squared = squared_distance(score.state, table, row, 0)
    return value - score.slope * math.sqrt(squared + score.height)


@inline
def most_in(problem: Problem, score: Score, node: int, floor: float) -> float:
    """A limit on the scores in a node. It is not refined once it is at or below `floor`."""
    boxes = problem.tree.boxes
    value = score.reward_weight * best_reward_in(problem, node)
    if score.successor_weight:
        squared = squared_reach(score.successor, score.successor, boxes, node, len(score.state))
        value += score.successor_weight * math.sqrt(squared + score.successor_height)
    squared = squared_gap(score.state, score.state, boxes, node, 0)
    value -= score.slope * math.sqrt(squared + score.height)
    slots, has_outputs = problem.planes.slots, score.reward_weight or score.successor_weight
    if len(slots) and has_outputs and value > floor and squared > 0.0 and slots[node] >= 0:
        value = min(value, _most_on_plane(problem, score, node))
        if value > floor and score.successor_weight and not score.reward_weight:
            return min(
                value, _most_if_rigid(problem, score, node, math.sqrt(squared + score.height))
            )
    return value


@inner
def _most_on_plane(problem: Problem, score: Score, node: int) -> float:
    """Linearise the score at the centre of the box, where its terms largely cancel.

    A distance is above its tangent, and ‖v‖ ≤ (‖v‖²/τ + τ)/2 for any τ.
    """
    boxes, d = problem.tree.boxes, len(score.state)
    plane, weight = (
        problem.planes.numbers[problem.planes.slots[node]],
        problem.sign * score.reward_weight,
    )
    apart, tau = score.height, score.successor_height + TINY * TINY
    for i in range(d):
        apart += (middle(boxes, node, i) - score.state[i]) ** 2
        tau += (plane[i, LEVEL] - score.successor[i]) ** 2
        tau += (plane[0, NORM] * half_width(boxes, node, i)) ** 2
    apart, tau = math.sqrt(apart), math.sqrt(tau)
    value = weight * plane[d, LEVEL] + score.reward_weight * plane[d, RESIDUAL]
    value += score.successor_weight * (tau + plane[0, RESIDUAL]) - score.slope * apart
    outwards, inwards = score.successor_weight / tau, score.slope / apart
    for i in range(d):
        trend = weight * plane[d, i] - inwards * (middle(boxes, node, i) - score.state[i])
        for j in range(d if outwards else 0):
            trend += outwards * (plane[j, LEVEL] - score.successor[j]) * plane[j, i]
        value += abs(trend) * half_width(boxes, node, i)
    return float(value)


@inner
def _most_if_rigid(problem: Problem, score: Score, node: int, nearest: float) -> float:
    """For a plane as steep as the slope, on which the two distances of every row nearly tie.

    With S = dist(state, x), the other distance is at most √((norm·S)² + excess) + residual.
    """
    boxes, state, d = problem.tree.boxes, score.state, len(score.state)
    plane = problem.planes.numbers[problem.planes.slots[node]]
    norm, room = plane[0, NORM], score.slope - score.successor_weight * plane[0, NORM]
    if not (abs(room) < 0.01 * score.slope and d <= STACK_SIZE):
        return math.inf
    excess, pulls = score.successor_height - norm * norm * score.height, stack_numbers()
    for i in range(d):
        pulls[i] = 0.0
    for j in range(d):
        miss = plane[j, LEVEL] - score.successor[j]
        for i in range(d):
            miss += plane[j, i] * (state[i] - middle(boxes, node, i))
        excess += miss * miss
        for i in range(d):
            pulls[i] += 2.0 * miss * plane[j, i]
    for i in range(d):
        excess += pulls[i] * (middle(boxes, node, i) - state[i])
        excess += abs(pulls[i]) * half_width(boxes, node, i)
    furthest = math.sqrt(squared_reach(state, state, boxes, node, 0) + score.height)
    beyond = plane[0, RESIDUAL] + excess / (2.0 * norm * (nearest if excess > 0.0 else furthest))
    return float(score.successor_weight * beyond - room * (nearest if room > 0.0 else furthest))


@inner
def highest(
    problem: Problem, action: int, score: Score, floor: float, rows: Ints, values: Floats
) -> int:
    """Fill `rows` and `values` with the best scores above `floor`, best first. Returns how many."""
    table, nodes = problem.tree.table, problem.tree.nodes
    stack = stack_memory()
    stack[0], depth, count = problem.roots[action], 1, 0
    while depth > 0:
        depth -= 1
        node = stack[depth]
        most = most_in(problem, score, node, floor)
        while most > floor and nodes[node, RIGHT] >= 0:
            node, other = node + 1, nodes[node, RIGHT]
            most, other_most = (
                most_in(problem, score, node, floor),
                most_in(problem, score, other, floor),
            )
            if other_most > most:
                node, other, most, other_most = other, node, other_most, most
            if other_most > floor:
                stack[depth] = other
                depth += 1
        if not most > floor:
            continue
        for row in range(nodes[node, START], nodes[node, STOP]):
            value = score_of(problem, score, row)
            if value > floor:
                count = insert_ranked(table, row, value, rows, values, count)
                if count == len(rows):
                    floor = values[count - 1]
    return count


@inner
def insert_ranked(
    table: Floats, row: int, value: float, rows: Ints, values: Floats, count: int
) -> int:
    """Put a row among the first `count`, which are best first. Returns the new count."""
    place = count
    while place > 0 and values[place - 1] < value:
        place -= 1
    # Copies of one transition would otherwise crowd out the rest.
    is_tied = place > 0 and values[place - 1] == value
    if is_tied and squared_distance(table[row], table, rows[place - 1], 0) == 0.0:
        return count
    count = min(count + 1, len(rows))
    for later in range(count - 1, place, -1):
        rows[later], values[later] = rows[later - 1], values[later - 1]
    rows[place], values[place] = row, value
    return count


@kernel
def distances_to_data(problem: Problem, states: Floats) -> Floats:
    """From each step's state to the nearest logged one of that step's action."""
    distances, rows = np.empty(len(states)), np.empty(1, np.int64)
    for t in range(len(states)):
        score = nearness_score(states[t])
        highest(problem, problem.actions[t], score, -math.inf, rows, distances[t : t + 1])
        distances[t] = abs(distances[t])
    return distances


@inner
def scan_work(problem: Problem) -> float:
    """About how many nanoseconds a few scans take. The trees stop helping as dimensions grow."""
    d, rows = len(problem.start), len(problem.tree.table) / len(problem.roots)
    return float(1500.0 + (4.0 + d) * min(rows, 48.0 * 2.0**d))
