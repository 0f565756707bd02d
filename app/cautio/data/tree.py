"""Balanced trees of bounding boxes over the rows of a table."""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints, stack_memory
from cautio.numerics.jit import inline, inner, kernel

LEAF_ROWS = 16
# Columns of `Tree.nodes`. A node's left child follows it; a leaf has RIGHT = -1.
START, STOP, RIGHT = 0, 1, 2
LOW, HIGH = 0, 1


class Tree(NamedTuple):
    """Nodes in preorder. Each holds a range of the table's rows and a box around them."""

    table: Floats
    nodes: Ints
    boxes: Floats  # node × (LOW, HIGH) × column


@kernel
def lay_out(offsets: Ints) -> tuple[Ints, Ints]:
    """Halve each range between two offsets down to leaves. Returns the nodes and the roots."""
    roots = np.empty(len(offsets) - 1, np.int64)
    nodes = np.empty((4 * offsets[-1] // LEAF_ROWS + len(roots), 3), np.int64)
    waiting = stack_memory()
    count = 0
    for group in range(len(roots)):
        roots[group] = count
        start, stop, depth = offsets[group], offsets[group + 1], 0
        while True:
            nodes[count, START], nodes[count, STOP], nodes[count, RIGHT] = start, stop, -1
            count += 1
            if stop - start > LEAF_ROWS:
                waiting[depth] = count - 1
                depth += 1
                stop = (start + stop) // 2
            elif depth == 0:
                break
            else:
                depth -= 1
                parent = waiting[depth]
                nodes[parent, RIGHT] = count
                start, stop = stop, nodes[parent, STOP]
    return nodes[:count], roots


@kernel
def enclose(table: Floats, nodes: Ints) -> Floats:
    """The bounding box of each node's rows."""
    boxes = np.empty((len(nodes), 2, table.shape[1]))
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        for column in range(table.shape[1]):
            if right >= 0:
                low = min(boxes[node + 1, LOW, column], boxes[right, LOW, column])
                high = max(boxes[node + 1, HIGH, column], boxes[right, HIGH, column])
            else:
                low, high = math.inf, -math.inf
                for row in range(nodes[node, START], nodes[node, STOP]):
                    low, high = min(low, table[row, column]), max(high, table[row, column])
            boxes[node, LOW, column], boxes[node, HIGH, column] = low, high
    return boxes


@kernel
def arrange(table: Floats, labels: Ints, nodes: Ints, dimension: int) -> None:
    """Reorder rows and their labels into a k-d tree on the first `dimension` columns.

    `nodes` may be any run of whole trees.
    """
    for node in range(len(nodes)):
        if nodes[node, RIGHT] >= 0:
            start, stop = nodes[node, START], nodes[node, STOP]
            axis = _widest_axis(table, start, stop, dimension)
            _select(table, labels, axis, start, stop - 1, nodes[node + 1, STOP])


@inner
def _widest_axis(table: Floats, start: int, stop: int, dimension: int) -> int:
    widest, widest_span = 0, -1.0
    for axis in range(dimension):
        low, high = math.inf, -math.inf
        for row in range(start, stop, 1 + (stop - start) // 48):
            low, high = min(low, table[row, axis]), max(high, table[row, axis])
        if high - low > widest_span:
            widest, widest_span = axis, high - low
    return widest


@inner
def _select(table: Floats, labels: Ints, axis: int, first: int, last: int, rank: int) -> None:
    """Hoare's selection, with scattered pivots so that no natural order makes it quadratic."""
    seed = first + 1
    while first < last:
        seed = seed * 48271 % 2147483647
        pivot = table[first + seed % (last - first + 1), axis]
        left, right = first, last
        while left <= right:
            while table[left, axis] < pivot:
                left += 1
            while table[right, axis] > pivot:
                right -= 1
            if left <= right:
                labels[left], labels[right] = labels[right], labels[left]
                for c in range(table.shape[1]):
                    table[left, c], table[right, c] = table[right, c], table[left, c]
                left, right = left + 1, right - 1
        if rank <= right:
            last = right
        elif rank >= left:
            first = left
        else:
            return


@kernel
def contains(tree: Tree, root: int, wanted: Floats) -> bool:
    """Whether a row below `root` equals `wanted` in every column."""
    stack = stack_memory()
    stack[0], depth = root, 1
    while depth > 0:
        depth -= 1
        node = stack[depth]
        if squared_gap(wanted, wanted, tree.boxes, node, 0) > 0.0:
            continue
        if tree.nodes[node, RIGHT] >= 0:
            stack[depth], stack[depth + 1] = node + 1, tree.nodes[node, RIGHT]
            depth += 2
            continue
        for row in range(tree.nodes[node, START], tree.nodes[node, STOP]):
            is_same = True
            for column in range(len(wanted)):
                is_same &= tree.table[row, column] == wanted[column]
            if is_same:
                return True
    return False


@inline
def middle(boxes: Floats, node: int, i: int) -> float:
    return float(0.5 * (boxes[node, LOW, i] + boxes[node, HIGH, i]))


@inline
def half_width(boxes: Floats, node: int, i: int) -> float:
    return float(0.5 * (boxes[node, HIGH, i] - boxes[node, LOW, i]))


# In the functions below, a point or a box takes up len(point) columns from `column` on.


@inline
def squared_distance(point: Floats, table: Floats, row: int, column: int) -> float:
    total = 0.0
    for i in range(len(point)):
        total += (point[i] - table[row, column + i]) ** 2
    return total


@inline
def squared_gap(low: Floats, high: Floats, boxes: Floats, node: int, column: int) -> float:
    """The least squared distance between the box [low, high] and a node's box."""
    total = 0.0
    for i in range(len(low)):
        below, above = boxes[node, LOW, column + i], boxes[node, HIGH, column + i]
        total += max(max(below - high[i], low[i] - above), 0.0) ** 2
    return total


@inline
def squared_reach(low: Floats, high: Floats, boxes: Floats, node: int, column: int) -> float:
    """The greatest squared distance between the box [low, high] and a node's box."""
    total = 0.0
    for i in range(len(low)):
        below, above = boxes[node, LOW, column + i], boxes[node, HIGH, column + i]
        total += max(above - low[i], high[i] - below) ** 2
    return total
