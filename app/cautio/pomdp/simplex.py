"""Small linear programs that are solved by the thousand. Their answers are only proposals."""

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.conic.banded import add_scaled
from cautio.numerics.jit import inner

_SMALLEST_PIVOT = 1e-9


@inner
def maximise(
    tableau: Floats, labels: Ints, height: int, width: int, pivots: int, tolerance: float
) -> None:
    """The simplex method for c·y with A·y ≤ b and y ≥ 0, where b ≥ 0.

    The tableau's rows are (A, b) and then (−c, 0). `labels` name the rows' slacks and then the
    columns, and are swapped as they pivot.
    """
    goal = height * width
    for _ in range(pivots):
        entering, most = -1, tolerance * tableau[goal + width - 1]
        for j in range(width - 1):
            if -tableau[goal + j] > most:
                entering, most = j, -tableau[goal + j]
        leaving, least = -1, np.inf
        for i in range(height if entering >= 0 else 0):
            pivot = tableau[i * width + entering]
            if pivot > _SMALLEST_PIVOT and tableau[i * width + width - 1] + 1e-13 < least * pivot:
                leaving, least = i, (tableau[i * width + width - 1] + 1e-13) / pivot
        if leaving < 0:
            return
        row = tableau[leaving * width : (leaving + 1) * width]
        inverse, row[entering] = 1.0 / row[entering], 1.0
        for j in range(width):
            row[j] *= inverse
        for i in range(height + 1):
            factor = tableau[i * width + entering]
            if i != leaving and factor != 0.0:
                tableau[i * width + entering] = 0.0
                add_scaled(tableau, i * width, -factor, row, 0, width)
        labels[leaving], labels[height + entering] = labels[height + entering], labels[leaving]
