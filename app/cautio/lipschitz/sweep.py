"""The lowest of a few thousand cones, by trying them all, several at a time.

That beats a tree when the cones nearly tie, as they do on an isometry.
"""

import math

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.numerics.jit import inner, routine

_CHUNK = 32


@routine
def by_column(points: Floats) -> Floats:
    """The coordinates, each as a row, and one more row to work in."""
    columns = np.empty((points.shape[1] + 1, len(points)))
    for j in range(len(points)):
        for i in range(points.shape[1]):
            columns[i, j] = points[j, i]
    return columns


@inner
def sweep(
    columns: Floats, costs: Floats, slope: float, point: Floats, ceiling: float, guess: int
) -> tuple[float, int]:
    """The least value below `ceiling` at a point, and its cone or −1. A good guess saves roots."""
    squares = columns[-1]
    squares.fill(0.0)
    for i in range(len(point)):
        column, x = columns[i], point[i]
        for j in range(len(squares)):
            squares[j] += (column[j] - x) ** 2
    best, found = costs[guess] + slope * math.sqrt(squares[guess]), guess
    if not best < ceiling:
        best, found = ceiling, -1
    for start in range(0, len(costs), _CHUNK):
        some, their_squares = costs[start : start + _CHUNK], squares[start : start + _CHUNK]
        may_win = False
        for j in range(len(some)):
            may_win |= slope * slope * their_squares[j] <= (best - some[j]) * abs(best - some[j])
        for j in range(len(some) if may_win else 0):
            value = some[j] + slope * math.sqrt(their_squares[j])
            if value < best:
                best, found = value, start + j
    return best, found
