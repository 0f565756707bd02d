"""Clears most pairs of two tree nodes in float32, eight at a time.

‖Δoutput‖² − L²·‖Δx‖² is bilinear in features of the two rows. With a margin for rounding, a pair
for which it is low enough certainly passes. The rest are tested in full.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cautio.data.tree import HIGH, LOW, START, STOP, Tree, squared_reach
from cautio.numerics.jit import inline, inner, routine

Singles = NDArray[np.float32]

_AT_ONCE = 4


class Prefilter(NamedTuple):
    """For each of two nodes, by feature and row: the state, the output, zeros, and a constant."""

    left: Singles
    right: Singles
    doubts: Singles  # for one left row, by right row: at most 0 where the pair passes


@routine
def new_prefilter(rows: int, columns: int) -> Prefilter:
    left = np.zeros((-(-columns // _AT_ONCE) * _AT_ONCE + 1, rows), np.float32)
    return Prefilter(left, left.copy(), np.empty(rows, np.float32))


@inner
def load(
    prefilter: Prefilter,
    tree: Tree,
    a: int,
    b: int,
    first: int,
    stop: int,
    slope: float,
    floor: float,
) -> None:
    """Prepare to test ‖Δoutput‖ ≤ slope·‖Δx‖ + floor between nodes a and b."""
    table, d = tree.table, tree.table.shape[1] // 2
    low, high = tree.boxes[a, LOW], tree.boxes[a, HIGH]
    furthest = math.sqrt(squared_reach(low[:d], high[:d], tree.boxes, b, 0)) + 1e-300
    spread = math.sqrt(squared_reach(low[first:stop], high[first:stop], tree.boxes, b, first))
    # ‖Δx‖ ≥ ‖Δx‖²/furthest turns the cross term of the square into more slope.
    slope = math.sqrt(slope * (slope + 2.0 * floor / furthest))
    unit = 1.0 / (spread + slope * furthest + floor)
    margin, origin = (len(prefilter.left) + 8) * 2.0**-21, table[tree.nodes[a, START]]
    for node, features, is_left in ((a, prefilter.left, True), (b, prefilter.right, False)):
        rows, constant = table[tree.nodes[node, START] : tree.nodes[node, STOP]], features[-1]
        constant.fill(1e-30 - 0.499 * (floor * unit) ** 2)
        for k in range(d + stop - first):
            column = k if k < d else first + k - d
            scale, sign = (slope * unit, -1.0) if k < d else (unit, 1.0)
            feature, factor = features[k], np.float32(-2.0 * sign if is_left else 1.0)
            for i in range(len(rows)):
                feature[i] = scale * (rows[i, column] - origin[column])
            for i in range(len(rows)):
                constant[i] += np.float32(sign + margin) * feature[i] * feature[i]
                feature[i] *= factor


@inline
def has_doubts(prefilter: Prefilter, i: int, count: int) -> bool:
    """Fill in the doubts of left row i against the first `count` right rows."""
    left, right, doubts = prefilter
    own, constants = left[-1, i], right[-1]
    for j in range(count):
        doubts[j] = own + constants[j]
    for k in range(0, len(left) - 1, _AT_ONCE):
        p, q, r, s = left[k, i], left[k + 1, i], left[k + 2, i], left[k + 3, i]
        ps, qs, rs, ss = right[k], right[k + 1], right[k + 2], right[k + 3]
        for j in range(count):
            doubts[j] += (p * ps[j] + q * qs[j]) + (r * rs[j] + s * ss[j])
    are_clear = True
    for j in range(count):
        are_clear &= doubts[j] <= np.float32(0.0)
    return not are_clear
