"""Whether every state of an enclosure is near some logged state."""

import numpy as np

from cautio.data.tree import RIGHT, START, STOP, Tree, squared_distance, squared_gap
from cautio.numerics.arrays import Floats, copy_into, stack_memory
from cautio.numerics.jit import inner, routine
from cautio.reachability.curvature.enclosure import Enclosure

# An enclosure that needs more cells than this, or finer ones, is not proved to be near.
_MOST_CELLS, _MOST_HALVINGS = 2048, 48


@routine
def is_near(tree: Tree, root: int, enclosure: Enclosure, distance: float) -> tuple[bool, int]:
    """Also returns how many cells it took.

    Noise makes an enclosure far wider than the gaps of a dense log, so no single row is near all of
    it. Its box is halved until each cell has a row of its own.
    """
    d, radius = len(enclosure.centre), enclosure.sizes[-1]
    middles, halves = np.empty((_MOST_HALVINGS + 1, d)), np.empty((_MOST_HALVINGS + 1, d))
    copy_into(middles[0], enclosure.centre)
    copy_into(halves[0], enclosure.sizes[:d])
    top, cells = 0, 0
    while top >= 0:
        middle, half, cells = middles[top], halves[top], cells + 1
        offset, gap, widest = 0.0, 0.0, 0
        for i in range(d):
            offset += (middle[i] - enclosure.centre[i]) ** 2
            gap += max(abs(middle[i] - enclosure.centre[i]) - half[i], 0.0) ** 2
            widest = i if half[i] > half[widest] else widest
        row = _nearest(tree, root, middle, distance)
        if gap > radius**2 or (row >= 0 and _reach(tree.table, row, middle, half) < distance**2):
            top -= 1
        elif (row < 0 and offset <= radius**2) or cells >= _MOST_CELLS or top == _MOST_HALVINGS:
            return False, cells
        else:
            half[widest] *= 0.5
            top += 1
            copy_into(middles[top], middle)
            copy_into(halves[top], half)
            middle[widest] -= half[widest]
            middles[top, widest] += half[widest]
    return True, cells


@inner
def _reach(table: Floats, row: int, middle: Floats, half: Floats) -> float:
    """The squared distance from a row's state to the furthest corner of a cell."""
    total = 0.0
    for i in range(len(middle)):
        total += (abs(table[row, i] - middle[i]) + half[i]) ** 2
    return total


@inner
def _nearest(tree: Tree, root: int, state: Floats, distance: float) -> int:
    """The nearest row that is closer than `distance`, or −1."""
    stack, best, least = stack_memory(), -1, distance**2
    stack[0], depth = root, 1
    while depth > 0:
        depth -= 1
        node = stack[depth]
        if squared_gap(state, state, tree.boxes, node, 0) >= least:
            continue
        near, far = node + 1, tree.nodes[node, RIGHT]
        if far >= 0:
            to_far = squared_gap(state, state, tree.boxes, far, 0)
            if to_far < squared_gap(state, state, tree.boxes, near, 0):
                near, far = far, near
            stack[depth], stack[depth + 1] = far, near
            depth += 2
            continue
        for row in range(tree.nodes[node, START], tree.nodes[node, STOP]):
            squared = squared_distance(state, tree.table, row, 0)
            if squared < least:
                best, least = row, squared
    return best
