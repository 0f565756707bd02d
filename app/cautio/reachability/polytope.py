"""The extremes of the coefficients θ that fit every row: |value_k − terms_k·θ| ≤ error_k.

This is set-membership estimation (Milanese and Vicino, 1991), by the dual simplex method with a
bound-flipping ratio test. Any independent rows are a dual feasible basis, so it can stop anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import inner, routine

OPTIMAL, INFEASIBLE, UNFINISHED = range(3)
# Rows of `Polytope.columns` that follow those of the terms.
VALUE, ERROR, PLACE = -3, -2, -1
# Rows of `Polytope.vectors`.
_SIDE, _WEIGHT, _SHARE, _RATIO, VERTEX = range(5)

_VIOLATED = 1e-7
# A term that the others explain to this share of its size cannot be told from them.
_DEPENDENT = 1e-10


class Polytope(NamedTuple):
    """Rows of the log are columns here. Pricing tries the first `working[0]` before the others."""

    columns: Floats
    working: Ints
    basis: Ints
    inverse: Floats  # basis position × term: the weights that isolate each coefficient
    vectors: Floats
    misses: Floats


@routine
def polytope_of(columns: Floats) -> Polytope:
    """The rows with the smallest errors are tried first."""
    size, count = len(columns) - 3, columns.shape[1]
    wanted, stride = 6 * size + 24, count // 96 + 1
    # A quantile of some of the errors will do, and needs no sort.
    limit, taken = -1.0, 0
    while taken * stride < wanted and limit < math.inf:
        least = math.inf
        for k in range(0, count, stride):
            least = min(least, columns[ERROR, k]) if columns[ERROR, k] > limit else least
        limit, taken = least, taken + 1
    working = 0
    for k in range(count):
        if columns[ERROR, k] < limit or (columns[ERROR, k] == limit and k % stride == 0):
            _swap(columns, working, k)
            working += 1
    basis, inverse = np.zeros(size, np.int64), np.empty((size, size))
    return Polytope(
        columns, np.full(1, working), basis, inverse, np.zeros((5, size)), np.empty(count)
    )


@inner
def _swap(columns: Floats, a: int, b: int) -> None:
    for i in range(len(columns)):
        columns[i, a], columns[i, b] = columns[i, b], columns[i, a]


@routine
def choose_basis(polytope: Polytope) -> int:
    """By elimination with the largest pivots. Returns a term that no rows tell apart, or −1."""
    dependent = _eliminate(polytope, polytope.working[0])
    if dependent >= 0 and polytope.working[0] < len(polytope.misses):
        dependent = _eliminate(polytope, len(polytope.misses))
        polytope.working[0] = len(polytope.misses)
    return dependent


@routine
def _eliminate(polytope: Polytope, count: int) -> int:
    columns, size = polytope.columns, len(polytope.basis)
    left, largest = np.empty((size, count)), np.zeros(size)
    for i in range(size):
        for k in range(count):
            left[i, k] = columns[i, k] / columns[ERROR, k]
    for i in range(size):
        best = -1
        for k in range(count):
            # Against its own size, since the errors of rows differ by many powers of ten.
            is_clear = abs(left[i, k]) * columns[ERROR, k] > _DEPENDENT * abs(columns[i, k])
            if is_clear and abs(left[i, k]) > largest[i]:
                best, largest[i] = k, abs(left[i, k])
        own = 0.0
        for k in range(count):
            own = max(own, abs(columns[i, k]))
        if best < 0 or largest[i] * columns[ERROR, best] <= _DEPENDENT**1.5 * own:
            return i
        polytope.basis[i] = best
        for other in range(i + 1, size):
            factor = left[other, best] / left[i, best]
            for k in range(count):
                left[other, k] -= factor * left[i, k]
            left[other, best] = 0.0
    return -1


@routine
def invert(polytope: Polytope) -> None:
    """Gauss–Jordan on the basis, with each row in units of its error."""
    columns, basis, size = polytope.columns, polytope.basis, len(polytope.basis)
    work = np.zeros((size, 2 * size))
    for p in range(size):
        work[p, size + p] = unit = 1.0 / columns[ERROR, basis[p]]
        for i in range(size):
            work[p, i] = columns[i, basis[p]] * unit
    for i in range(size):
        best = i
        for p in range(i, size):
            best = p if abs(work[p, i]) > abs(work[best, i]) else best
        unit = 1.0 / work[best, i]
        for j in range(2 * size):
            pivot = work[best, j] * unit
            work[best, j] = work[i, j]
            work[i, j] = pivot
        for p in range(size):
            factor = work[p, i] if p != i else 0.0
            for j in range(2 * size):
                work[p, j] -= factor * work[i, j]
    for p in range(size):
        for i in range(size):
            polytope.inverse[p, i] = work[i, size + p]


@inner
def find_vertex(polytope: Polytope) -> None:
    columns, vectors, size = polytope.columns, polytope.vectors, len(polytope.basis)
    for i in range(size):
        vectors[VERTEX, i] = 0.0
    for p in range(size):
        k = polytope.basis[p]
        level = columns[VALUE, k] + vectors[_SIDE, p] * columns[ERROR, k]
        for i in range(size):
            vectors[VERTEX, i] += level * polytope.inverse[p, i]


@inner
def _worst_row(polytope: Polytope, count: int) -> int:
    """Among the first `count`. Leaves each one's miss at the vertex in `misses`."""
    columns, misses = polytope.columns, polytope.misses
    for k in range(count):
        misses[k] = -columns[VALUE, k]
    for i in range(len(polytope.basis)):
        coefficient = polytope.vectors[VERTEX, i]
        for k in range(count):
            misses[k] += coefficient * columns[i, k]
    for k in polytope.basis:
        misses[k] = 0.0
    worst, excess = -1, 1.0 + _VIOLATED
    for k in range(count):
        if abs(misses[k]) > excess * columns[ERROR, k]:
            worst, excess = k, abs(misses[k]) / columns[ERROR, k]
    return worst


@inner
def _entering(polytope: Polytope) -> int:
    """If only other rows are broken, the worst of those join the working ones."""
    working, misses = polytope.working[0], polytope.misses
    worst = _worst_row(polytope, working)
    if worst >= 0 or working == len(misses):
        return worst
    worst = _worst_row(polytope, len(misses))
    if worst < 0:
        return worst
    excess = abs(misses[worst]) / polytope.columns[ERROR, worst]
    for k in range(working, len(misses)):
        if abs(misses[k]) >= (0.5 + 0.5 * excess) * polytope.columns[ERROR, k]:
            _swap(polytope.columns, working, k)
            working += 1
    polytope.working[0] = working
    return _worst_row(polytope, working)


@routine
def maximise(polytope: Polytope, term: int, sign: float) -> tuple[int, int]:
    """Of sign × a coefficient. If infeasible, the second number is a row that the basis refutes."""
    columns, vectors, size = polytope.columns, polytope.vectors, len(polytope.basis)
    width = 0.0
    for p in range(size):
        width += abs(polytope.inverse[p, term]) * columns[ERROR, polytope.basis[p]]
    for p in range(size):
        weight = sign * polytope.inverse[p, term]
        vectors[_SIDE, p] = math.copysign(1.0, weight)
        # No weight is left at 0, where the method could go round in circles.
        nudge = 1e-10 * (1.0 + p / size) * width / columns[ERROR, polytope.basis[p]]
        vectors[_WEIGHT, p] = abs(weight) + nudge
    stale = 0
    for _ in range(40 * size + 200):
        find_vertex(polytope)
        row = _entering(polytope)
        if row >= 0 and _pivot(polytope, row):
            stale += 1
        elif stale == 0:
            return (OPTIMAL, -1) if row < 0 else (INFEASIBLE, row)
        else:
            # Only a fresh inverse decides.
            stale = 64
        if stale >= 64:
            invert(polytope)
            stale = 0
    invert(polytope)
    return UNFINISHED, -1


@inner
def _pivot(polytope: Polytope, row: int) -> bool:
    """False if no row can leave. Weights are held as magnitudes, with their signs in _SIDE."""
    columns, vectors, inverse = polytope.columns, polytope.vectors, polytope.inverse
    size, side = len(polytope.basis), math.copysign(1.0, polytope.misses[row])
    slope, leaving, step = columns[ERROR, row] - abs(polytope.misses[row]), -1, 0.0
    for p in range(size):
        share = 0.0
        for i in range(size):
            share += columns[i, row] * inverse[p, i]
        vectors[_SHARE, p] = share
        rate = side * share * vectors[_SIDE, p]
        vectors[_RATIO, p] = vectors[_WEIGHT, p] / rate if rate > 0.0 else math.inf
    while slope < 0.0:
        leaving = 0
        for p in range(size):
            leaving = p if vectors[_RATIO, p] < vectors[_RATIO, leaving] else leaving
        step = vectors[_RATIO, leaving]
        if not step < math.inf:
            return False
        vectors[_RATIO, leaving] = math.inf
        slope += 2.0 * abs(vectors[_SHARE, leaving]) * columns[ERROR, polytope.basis[leaving]]
    for p in range(size):
        weight = vectors[_WEIGHT, p] - step * side * vectors[_SHARE, p] * vectors[_SIDE, p]
        vectors[_SIDE, p] *= math.copysign(1.0, weight)
        vectors[_WEIGHT, p] = abs(weight)
    unit = 1.0 / vectors[_SHARE, leaving]
    for i in range(size):
        inverse[leaving, i] *= unit
    for p in range(size):
        share = vectors[_SHARE, p] if p != leaving else 0.0
        for i in range(size):
            inverse[p, i] -= share * inverse[leaving, i]
    polytope.basis[leaving], vectors[_SIDE, leaving], vectors[_WEIGHT, leaving] = row, side, step
    return True
