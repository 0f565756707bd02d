"""The rows near a point, in a weighted distance that may wrap around."""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import HIGH, LOW, RIGHT, START, STOP, Tree, arrange, enclose, lay_out
from cautio.numerics.arrays import Floats, Ints, stack_memory
from cautio.numerics.jit import inline, inner, kernel, routine

_THINNING, _MOST_LEVELS = 10, 12
_MOST_CELLS, _NEIGHBOURS = 512, 16
_HULL_ROWS, _HULL_STEPS = 32, 24
# No plan asks for a greater depth in the data.
_DEEP = 0.4
# Rows along one slow run are close together, however far apart the runs are.
_TO_OTHER_RUNS = 2.5


def tree_of(points: Floats, weights: Floats) -> tuple[Tree, Ints]:
    """A k-d tree that is balanced in these weights, and its rows' places among the points."""
    order, (nodes, _) = np.arange(len(points)), lay_out(np.array([0, len(points)]))
    arrange(np.ascontiguousarray(points * weights), order, nodes, points.shape[1])
    table = np.ascontiguousarray(points[order])
    return Tree(table, nodes, enclose(table, nodes)), order


@inline
def offset(value: float, centre: float, period: float) -> float:
    """From the centre to the value's nearest copy."""
    found = value - centre
    return float(found - period * np.rint(found / period)) if period > 0.0 else found


@inner
def _to_node(tree: Tree, node: int, centre: Floats, weights: Floats, periods: Floats) -> float:
    total = 0.0
    for j in range(len(centre)):
        low, high = tree.boxes[node, LOW, j], tree.boxes[node, HIGH, j]
        gap = abs(offset(0.5 * (low + high), centre[j], periods[j])) - 0.5 * (high - low)
        total += (weights[j] * max(gap, 0.0)) ** 2
    return total


@routine
def _nearest(
    tree: Tree,
    centre: Floats,
    weights: Floats,
    periods: Floats,
    stride: int,
    count: int,
    other_than: float,
) -> tuple[Ints, float]:
    """Of every stride-th row. Returns them and the squared distance of the furthest.

    It passes over the rows whose last column is `other_than`.
    """
    rows, distances = np.zeros(count, np.int64), np.full(count, math.inf)
    stack, depth = stack_memory(), 1
    stack[0] = 0
    while depth > 0:
        depth -= 1
        node = stack[depth]
        if _to_node(tree, node, centre, weights, periods) >= distances[0]:
            continue
        start, stop, right = (
            tree.nodes[node, START],
            tree.nodes[node, STOP],
            tree.nodes[node, RIGHT],
        )
        if right >= 0 and stop - start > 8 * stride:
            to_left = _to_node(tree, node + 1, centre, weights, periods)
            is_left = to_left <= _to_node(tree, right, centre, weights, periods)
            stack[depth], stack[depth + 1] = (right, node + 1) if is_left else (node + 1, right)
            depth += 2
            continue
        for row in range(start + -start % stride, stop, stride):
            total = 0.0
            for j in range(len(centre)):
                total += (weights[j] * offset(tree.table[row, j], centre[j], periods[j])) ** 2
            if total < distances[0] and tree.table[row, -1] != other_than:
                _replace_furthest(rows, distances, row, total)
    return rows, distances[0]


@inner
def _replace_furthest(rows: Ints, distances: Floats, row: int, distance: float) -> None:
    """They are a heap, with the furthest first."""
    at = 0
    while 2 * at + 1 < len(rows):
        child = 2 * at + 1
        child += child + 1 < len(rows) and distances[child + 1] > distances[child]
        if distances[child] <= distance:
            break
        rows[at], distances[at], at = rows[child], distances[child], child
    rows[at], distances[at] = row, distance


@kernel
def pool_near(tree: Tree, centre: Floats, weights: Floats, periods: Floats, each: int) -> Ints:
    """The nearest rows, and as many of ever thinner samples: under noise, slopes need far rows."""
    count = len(tree.table)
    pool, size, stride = np.empty(min(count, each * _MOST_LEVELS) + 3 * each, np.int64), 0, 1
    while count // stride > 2 * each:
        for row in _nearest(tree, centre, weights, periods, stride, each, math.nan)[0]:
            pool[size], size = row, size + 1
        stride *= _THINNING
    for row in range(0, count, max(count // each, 1) if size else 1):
        pool[size], size = row, size + 1
    return pool[:size]


class Nearness(NamedTuple):
    """The rows of one mode, with their runs' numbers in the tree's last column.

    A row reaches to `limit`. Towards other rows, it reaches as far as its own neighbours are, up to
    `where_sparse`. It does not so reach outwards, where a cliff may be why the log ends.
    """

    tree: Tree
    weights: Floats
    periods: Floats
    states: int  # the columns before the inputs
    limit: float
    where_sparse: float
    reaches: Floats  # each is NaN until it is needed


@kernel
def distance_beyond(near: Nearness, box: Floats) -> tuple[float, bool]:
    """From the box's centre to the nearest row, and whether some of it may be too far from all."""
    tree, weights, periods, limit = near.tree, near.weights, near.periods, near.limit
    n = box.shape[1]
    cells, depth, first = np.empty((_MOST_CELLS + 1, 2, n)), 1, math.nan
    for j in range(n):
        cells[0, 0, j], cells[0, 1, j] = (
            0.5 * (box[0, j] + box[1, j]),
            0.5 * (box[1, j] - box[0, j]),
        )
    for visited in range(_MOST_CELLS):
        depth -= 1
        cell = cells[depth]
        rows, squared = _nearest(tree, cell[0], weights, periods, 1, 1, math.nan)
        first, is_touched = first if visited else math.sqrt(squared), squared < limit**2
        is_covered = _to_corner(tree, rows[0], cell, weights, periods, 1.0) < limit**2
        if not is_covered and 0.0 < limit < near.where_sparse:
            room = limit - _beyond_hull(near, cell[0])
            is_between = _radius(cell, weights[: near.states]) < room
            for row in _nearest(tree, cell[0], weights, periods, 1, _NEIGHBOURS // 2, math.nan)[0]:
                reach = _reach(near, row) ** 2 * (room > 0.0)
                is_touched |= _to_corner(tree, row, cell, weights, periods, 0.0) < reach
                is_covered |= (
                    _to_corner(tree, row, cell, weights, periods, 1.0) < reach * is_between
                )
        if not is_touched:
            break
        if not is_covered:
            widest = 0
            for j in range(n):
                widest = (
                    j if weights[j] * cell[1, j] > weights[widest] * cell[1, widest] else widest
                )
                cells[depth + 1, 0, j], cells[depth + 1, 1, j] = cell[0, j], cell[1, j]
            cells[depth + 1, 1, widest] = cell[1, widest] = 0.5 * cell[1, widest]
            cell[0, widest] -= cell[1, widest]
            cells[depth + 1, 0, widest] += cell[1, widest]
            depth += 2
        if depth == 0:
            return first, False
    return first, True


@routine
def depth_in_data(near: Nearness, point: Floats) -> float:
    """How far inside the reach of a row it is, as a share of that reach. It is negative outside."""
    tree, weights, periods = near.tree, near.weights, near.periods
    close, far = -math.inf, -math.inf
    for row in _nearest(tree, point, weights, periods, 1, min(3, len(tree.table)), math.nan)[0]:
        squared = 0.0
        for j in range(len(weights)):
            squared += (weights[j] * offset(tree.table[row, j], point[j], periods[j])) ** 2
        close = max(close, 1.0 - math.sqrt(squared) / (near.limit + 1e-300))
        far = max(far, 1.0 - math.sqrt(squared) / (_reach(near, row) + 1e-300))
    if close < min(far, _DEEP) and near.limit > 0.0:
        return max(close, min(far, 1.0 - _beyond_hull(near, point) / near.limit))
    return close


@routine
def _reach(near: Nearness, row: int) -> float:
    tree, weights, periods = near.tree, near.weights, near.periods
    if math.isnan(near.reaches[row]):
        point, run = tree.table[row, : len(weights)], tree.table[row, len(weights)]
        own = _nearest(tree, point, weights, periods, 1, _NEIGHBOURS + 1, math.nan)[1]
        other = _nearest(tree, point, weights, periods, 1, 1, run)[1]
        sparse = math.sqrt(max(own, _TO_OTHER_RUNS**2 * other))
        near.reaches[row] = max(near.limit, min(sparse, near.where_sparse))
    return float(near.reaches[row])


@routine
def _beyond_hull(near: Nearness, point: Floats) -> float:
    """At least the distance to the convex hull of the near rows' states, by Gilbert (1966)."""
    tree, weights, periods, n = near.tree, near.weights, near.periods, near.states
    count = min(_HULL_ROWS, len(tree.table))
    corners, size = np.empty((count, n)), 0
    for row in _nearest(tree, point, weights, periods, 1, count, math.nan)[0]:
        squared = 0.0
        for j in range(n):
            corners[size, j] = weights[j] * offset(tree.table[row, j], point[j], periods[j])
            squared += corners[size, j] ** 2
        size += squared < near.where_sparse**2
    nearest, squared = corners[0].copy(), math.inf
    for _ in range(_HULL_STEPS if size else 0):
        best, least, length, squared = 0, math.inf, 1e-300, 0.0
        for k in range(size):
            along = 0.0
            for j in range(n):
                along += corners[k, j] * nearest[j]
            best, least = (k, along) if along < least else (best, least)
        for j in range(n):
            length += (corners[best, j] - nearest[j]) ** 2
            squared += nearest[j] ** 2
        share = min(max((squared - least) / length, 0.0), 1.0)
        for j in range(n):
            nearest[j] += share * (corners[best, j] - nearest[j])
    return math.sqrt(squared)


@inner
def _radius(cell: Floats, weights: Floats) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += (weights[j] * cell[1, j]) ** 2
    return math.sqrt(total)


@inner
def _to_corner(
    tree: Tree, row: int, cell: Floats, weights: Floats, periods: Floats, share: float
) -> float:
    """Squared, to the furthest corner of this share of a cell: a centre and half-widths."""
    total = 0.0
    for j in range(len(weights)):
        gap = abs(offset(tree.table[row, j], cell[0, j], periods[j]))
        total += (weights[j] * (gap + share * cell[1, j])) ** 2
    return total
