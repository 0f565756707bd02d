"""The rows near a point, in a weighted distance that may wrap around."""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import HIGH, LOW, RIGHT, START, STOP, Tree, arrange, enclose, lay_out
from cautio.numerics.arrays import Floats, Ints, stack_memory
from cautio.numerics.jit import inline, inner, kernel, routine

_THINNING, _MOST_LEVELS = 10, 12
_MOST_CELLS, _NEIGHBOURS = 512, 16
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


@kernel
def distance_beyond(
    tree: Tree, box: Floats, weights: Floats, periods: Floats, limit: float, where_sparse: float
) -> tuple[float, bool]:
    """From the box's centre to the nearest row, and whether some of it may be too far from all.

    A row reaches to `limit`, and beyond that as far as its own neighbours are, to `where_sparse`.
    The tree's last column numbers the runs.
    """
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
        if not is_covered and 0.0 < limit < where_sparse:
            for row in _nearest(tree, cell[0], weights, periods, 1, _NEIGHBOURS // 2, math.nan)[0]:
                reach = _reach(tree, row, weights, periods, where_sparse)
                is_touched |= _to_corner(tree, row, cell, weights, periods, 0.0) < reach
                is_covered |= _to_corner(tree, row, cell, weights, periods, 1.0) < reach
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


@inner
def _reach(tree: Tree, row: int, weights: Floats, periods: Floats, where_sparse: float) -> float:
    """Squared."""
    point, run = tree.table[row, : len(weights)], tree.table[row, len(weights)]
    own = _nearest(tree, point, weights, periods, 1, _NEIGHBOURS + 1, math.nan)[1]
    other = _nearest(tree, point, weights, periods, 1, 1, run)[1]
    return min(max(own, _TO_OTHER_RUNS**2 * other), where_sparse**2)


class Nearness(NamedTuple):
    """The rows of one mode. `reaches` is filled in as they are needed, and is NaN until then."""

    tree: Tree
    weights: Floats
    periods: Floats
    limit: float
    where_sparse: float
    reaches: Floats


@routine
def depth_in_data(near: Nearness, point: Floats) -> float:
    """How far inside the reach of a row it is, as a share of that reach. It is negative outside."""
    tree, weights, periods, found = near.tree, near.weights, near.periods, -math.inf
    for row in _nearest(tree, point, weights, periods, 1, min(3, len(tree.table)), math.nan)[0]:
        if math.isnan(near.reaches[row]):
            near.reaches[row] = max(
                near.limit, math.sqrt(_reach(tree, row, weights, periods, near.where_sparse))
            )
        squared = 0.0
        for j in range(len(weights)):
            squared += (weights[j] * offset(tree.table[row, j], point[j], periods[j])) ** 2
        found = max(found, 1.0 - math.sqrt(squared) / (near.reaches[row] + 1e-300))
    return found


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
