"""Cholesky's method for banded matrices. Entry (i, j ≤ i) is stored at (i + 1)·band + j."""

import math

from numba import uint64

from cautio.numerics.arrays import Floats
from cautio.numerics.jit import inline, inner

# Unsigned indices spare numba its test for negative ones, which stops vectorisation.


@inline
def add_scaled(target: Floats, to: int, factor: float, source: Floats, at: int, count: int) -> None:
    for k in range(count):
        target[uint64(to + k)] += factor * source[uint64(at + k)]


@inline
def dot(left: Floats, left_at: int, right: Floats, right_at: int, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += left[uint64(left_at + k)] * right[uint64(right_at + k)]
    return total


@inline
def add_outer(
    matrix: Floats, band: int, first: int, factor: float, vector: Floats, at: int, count: int
) -> None:
    """Add factor·v·vᵀ on the variables from `first` on."""
    for i in range(count):
        to = (first + i + 1) * band + first
        add_scaled(matrix, to, factor * vector[uint64(at + i)], vector, at, i + 1)


@inner
def factorise(matrix: Floats, band: int, size: int) -> None:
    """In place, with the diagonal inverted. A pivot lost to rounding freezes its variable."""
    for i in range(size):
        row, first = (i + 1) * band, max(i - band, 0)
        while first < i and matrix[row + first] == 0.0:
            first += 1
        for j in range(first, i):
            other = (j + 1) * band
            known = dot(matrix, row + first, matrix, other + first, j - first)
            matrix[row + j] = (matrix[row + j] - known) * matrix[other + j]
        pivot = matrix[row + i] - dot(matrix, row + first, matrix, row + first, i - first)
        matrix[row + i] = 1.0 / math.sqrt(pivot) if pivot > 1e-15 * matrix[row + i] else 0.0


@inner
def substitute(factor: Floats, band: int, vector: Floats) -> None:
    """Overwrite a right-hand side with the solution."""
    for i in range(len(vector)):
        row, first = (i + 1) * band, max(i - band, 0)
        known = dot(factor, row + first, vector, first, i - first)
        vector[i] = (vector[i] - known) * factor[row + i]
    for i in range(len(vector) - 1, -1, -1):
        row, first = (i + 1) * band, max(i - band, 0)
        vector[i] *= factor[row + i]
        add_scaled(vector, first, -vector[i], factor, row + first, i - first)
