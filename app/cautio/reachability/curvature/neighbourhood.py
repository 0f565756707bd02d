"""The transitions around one state that a linear program may choose from."""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import HIGH, LOW, RIGHT, START, STOP, Tree, squared_distance
from cautio.lipschitz.problem import Problem
from cautio.lipschitz.scan import insert_ranked
from cautio.numerics.arrays import Floats, Ints, stack_memory
from cautio.numerics.deadlines import Deadline
from cautio.numerics.jit import inline, inner, routine

# Entries of `Neighbourhood.tally`.
POOLED, WORK = range(2)

# The tree cannot prune when the curvature is near 0, so a scan stops after this many rows.
_MOST_SCANNED = 4096


class Neighbourhood(NamedTuple):
    """`rows` is a pool that starts with the nearest transitions, and grows as others help."""

    tree: Tree
    root: int
    limits: Floats  # the action's
    state: Floats
    is_left_out: bool  # whether transitions from this very state are off limits
    rows: Ints
    tally: Ints
    found: Ints  # scratch for a scan
    scores: Floats
    deadline: Deadline


class Prices(NamedTuple):
    """A transition scores |level + gradient·(x − state) − side·y| − bend·‖x − focus‖²."""

    level: float
    gradient: Floats
    side: float
    column: int  # of y
    bend: float
    focus: Floats


@routine
def neighbourhood_of(
    problem: Problem, action: int, limits: Floats, state: Floats, is_left_out: bool
) -> Neighbourhood:
    n = len(state) + 1
    rows, found = np.empty(48 * n, np.int64), np.empty(3 * n, np.int64)
    tally, scores = np.zeros(2, np.int64), np.empty(3 * n)
    tree, root, deadline = problem.tree, problem.roots[action], problem.deadline
    nearby = Neighbourhood(
        tree, root, limits, state, is_left_out, rows, tally, found, scores, deadline
    )
    add_highest(nearby, Prices(0.0, np.zeros(n - 1), 0.0, 0, 1.0, state), -math.inf, 3 * n)
    return nearby


@inline
def margin_of(nearby: Neighbourhood, prices: Prices, row: int) -> tuple[float, float]:
    """The two terms of a transition's score: the first with its sign, and the second."""
    table = nearby.tree.table
    value, squared = prices.level - prices.side * table[row, prices.column], 0.0
    for i in range(len(nearby.state)):
        value += prices.gradient[i] * (table[row, i] - nearby.state[i])
        squared += (table[row, i] - prices.focus[i]) ** 2
    return value, prices.bend * squared


@inline
def _most_in(nearby: Neighbourhood, prices: Prices, node: int) -> float:
    """Either sign of the first term makes the score a sum of one parabola for each coordinate."""
    boxes = nearby.tree.boxes
    first = prices.level - prices.side * boxes[node, LOW, prices.column]
    second = prices.level - prices.side * boxes[node, HIGH, prices.column]
    above, below = max(first, second), -min(first, second)
    for i in range(len(nearby.state)):
        slope, focus = prices.gradient[i], prices.focus[i]
        shift = slope / max(2.0 * prices.bend, 1e-200)
        up = min(max(focus + shift, boxes[node, LOW, i]), boxes[node, HIGH, i])
        down = min(max(focus - shift, boxes[node, LOW, i]), boxes[node, HIGH, i])
        above += slope * (up - nearby.state[i]) - prices.bend * (up - focus) ** 2
        below -= slope * (down - nearby.state[i]) + prices.bend * (down - focus) ** 2
    return float(max(above, below))


@inner
def add_highest(nearby: Neighbourhood, prices: Prices, floor: float, most: int) -> bool:
    """Pool up to `most` transitions with the highest scores above `floor`. False if none."""
    table, nodes = nearby.tree.table, nearby.tree.nodes
    most = min(most, len(nearby.rows) - nearby.tally[POOLED])
    rows, scores, stack = nearby.found[:most], nearby.scores, stack_memory()
    stack[0], depth, count, scanned = nearby.root, 1, 0, 0
    while depth > 0 and scanned < _MOST_SCANNED and most > 0:
        depth -= 1
        node = stack[depth]
        best = _most_in(nearby, prices, node)
        while best > floor and nodes[node, RIGHT] >= 0:
            node, other, scanned = node + 1, nodes[node, RIGHT], scanned + 2
            best, other_best = _most_in(nearby, prices, node), _most_in(nearby, prices, other)
            if other_best > best:
                node, other, best, other_best = other, node, other_best, best
            if other_best > floor:
                stack[depth] = other
                depth += 1
        for row in range(nodes[node, START], nodes[node, STOP] if best > floor else 0):
            value, cost = margin_of(nearby, prices, row)
            scanned += 1
            if abs(value) - cost > floor and not (
                nearby.is_left_out and squared_distance(nearby.state, table, row, 0) == 0.0
            ):
                count = insert_ranked(table, row, abs(value) - cost, rows, scores, count)
                floor = scores[count - 1] if count == most else floor
    for j in range(count):
        nearby.rows[nearby.tally[POOLED] + j] = rows[j]
    nearby.tally[POOLED] += count
    nearby.tally[WORK] += (scanned + 20) * (8 + 2 * len(nearby.state))
    return count > 0
