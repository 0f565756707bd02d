"""The best weights on transitions, by the simplex method. They are only a proposal.

The weights β must reproduce a target: Σβ = 1 and Σβ·(x − state) = 0 for a value, or Σβ = 0 and
Σβ·(x − state) = u for a derivative along u. Each costs |β|·(K/2·‖x − focus‖² + ε), and what they
miss of the target costs L for each unit of length. With a `side`, ±Σβ·y joins the cost, which
then is the bound itself on that side.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import squared_distance
from cautio.numerics.arrays import ROUNDOFF, Floats, Ints, copy_into
from cautio.numerics.conic.banded import add_scaled, dot
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import inner, routine
from cautio.reachability.curvature.arrays import CURVATURE, LIPSCHITZ, NOISE
from cautio.reachability.curvature.neighbourhood import (
    POOLED,
    WORK,
    Neighbourhood,
    Prices,
    add_highest,
    margin_of,
)

# Rows of `Basis.vectors`.
_TARGET, _AMOUNTS, _DUAL, _COLUMN, _CHANGE, _GRADIENT = range(6)
_MISS = -1
_OPTIMALITY, _SMALLEST_PIVOT = 1e-4, 1e-9
# How far to follow a ray along which the cost falls without end. Such data contradict K.
_FAR = 1e4
# Pivots × their size, before the clock matters.
_UNWATCHED = 1000


class Basis(NamedTuple):
    """Column j is ±(1, (x − state)/unit) for transition rows[j], or (0, direction) for a _MISS."""

    rows: Ints  # with one more place, for a ray
    columns: Floats
    inverse: Floats
    vectors: Floats
    unit: float


@routine
def first_basis(nearby: Neighbourhood, axis: Floats, is_value: bool) -> Basis:
    """The nearest transition, and a miss along each coordinate."""
    table, nearest, n = nearby.tree.table, nearby.rows[0], len(nearby.state) + 1
    squared = squared_distance(
        nearby.state, table, nearby.rows[min(nearby.tally[POOLED], 2 * n) - 1], 0
    )
    unit = math.sqrt(squared) if squared > 1e-200 else 1.0
    rows, columns = np.empty(n + 1, np.int64), np.zeros((n + 1, n))
    basis = Basis(rows, columns, np.zeros((n, n)), np.zeros((6, n + 1)), unit)
    rows.fill(_MISS)
    rows[0], columns[0, 0], basis.inverse[0, 0] = nearest, 1.0, 1.0
    basis.vectors[_TARGET, 0] = basis.vectors[_AMOUNTS, 0] = 1.0 if is_value else 0.0
    for i in range(1, n):
        columns[0, i] = (table[nearest, i - 1] - nearby.state[i - 1]) / unit
        missed = -columns[0, i] if is_value else axis[i - 1]
        sign = 1.0 if missed >= 0.0 else -1.0
        columns[i, i], basis.inverse[i, i], basis.inverse[i, 0] = sign, sign, -sign * columns[0, i]
        basis.vectors[_TARGET, i] = 0.0 if is_value else missed
        basis.vectors[_AMOUNTS, i] = abs(missed)
    return basis


@routine
def copy_of(basis: Basis) -> Basis:
    rows, columns, inverse, vectors, unit = basis
    return Basis(rows.copy(), columns.copy(), inverse.copy(), vectors.copy(), unit)


@inner
def optimise(nearby: Neighbourhood, basis: Basis, output: int, side: float, focus: Floats) -> None:
    """Pivot until no transition helps, looking beyond the pool only when none in it does."""
    n, vectors = len(basis.inverse), basis.vectors
    slope, noise = nearby.limits[output, LIPSCHITZ], nearby.limits[output, NOISE]
    for pivot in range(1, 41 + 25 * n):
        # Any basis gives true weights. Small programs end before the first look.
        if pivot * n > _UNWATCHED and expired(nearby.deadline):
            return
        prices, tolerance = _prices(nearby, basis, output, side, focus)
        entering, sign, most = _MISS, 1.0, tolerance
        # The newest transitions are the likeliest to help, so the rest are often not priced.
        priced = 0
        while priced < nearby.tally[POOLED] and (entering == _MISS or priced < 6 * n):
            priced += 1
            row = nearby.rows[nearby.tally[POOLED] - priced]
            value, cost = margin_of(nearby, prices, row)
            if abs(value) - cost - noise > most:
                entering, sign, most = row, math.copysign(1.0, value), abs(value) - cost - noise
        nearby.tally[WORK] += (priced + 3 * n) * (2 + n)
        steepness = math.sqrt(dot(prices.gradient, 0, prices.gradient, 0, n - 1))
        if entering != _MISS:
            vectors[_COLUMN, 0] = sign
            for i in range(1, n):
                offset = nearby.tree.table[entering, i - 1] - nearby.state[i - 1]
                vectors[_COLUMN, i] = sign * offset / basis.unit
        elif add_highest(nearby, prices, noise + tolerance, n):
            continue
        elif steepness > 1.02 * slope and (steepness - slope) * basis.unit > tolerance:
            vectors[_COLUMN, 0] = 0.0
            for i in range(1, n):
                vectors[_COLUMN, i] = prices.gradient[i - 1] / steepness
        else:
            return
        if not _pivot(basis, entering):
            return


@routine
def _prices(
    nearby: Neighbourhood, basis: Basis, output: int, side: float, focus: Floats
) -> tuple[Prices, float]:
    """The dual solution, and the score below which a transition is not worth a pivot."""
    table, n, vectors = nearby.tree.table, len(basis.inverse), basis.vectors
    column, bend = min(n - 1 + output, table.shape[1] - 1), 0.5 * nearby.limits[output, CURVATURE]
    reference = side * table[nearby.rows[0], column]
    error, total, size = 0.0, 0.0, abs(reference)
    vectors[_DUAL].fill(0.0)
    for j in range(n):
        row, cost, worth = basis.rows[j], nearby.limits[output, LIPSCHITZ] * basis.unit, 0.0
        if row != _MISS:
            cost = bend * squared_distance(focus, table, row, 0) + nearby.limits[output, NOISE]
            worth = basis.columns[j, 0] * (side * table[row, column] - reference)
        error, total = error + cost * vectors[_AMOUNTS, j], total + vectors[_AMOUNTS, j]
        for i in range(n):
            vectors[_DUAL, i] += (cost + worth) * basis.inverse[j, i]
            size += abs((cost + worth) * basis.inverse[j, i])
    for i in range(1, n):
        vectors[_GRADIENT, i - 1] = vectors[_DUAL, i] / basis.unit
    level, gradient = vectors[_DUAL, 0] + reference, vectors[_GRADIENT, : n - 1]
    tolerance = _OPTIMALITY * error / max(total, 1.0) + 16 * ROUNDOFF * size
    return Prices(level, gradient, side, column, bend, focus), tolerance


@inner
def _pivot(basis: Basis, entering: int) -> bool:
    """Bring in the column in `vectors[_COLUMN]`. False if it is a ray."""
    n, vectors, inverse = len(basis.inverse), basis.vectors, basis.inverse
    change, amounts, largest = vectors[_CHANGE], vectors[_AMOUNTS], 0.0
    for j in range(n):
        change[j] = 0.0
        for i in range(n):
            change[j] += inverse[j, i] * vectors[_COLUMN, i]
        largest = max(largest, abs(change[j]))
    leaving, length, least = n, _FAR, math.inf
    for j in range(n):
        # Among near ties, the small shift prefers a large pivot.
        if change[j] > _SMALLEST_PIVOT * largest and (amounts[j] + 1e-13) / change[j] < least:
            leaving, length, least = j, amounts[j] / change[j], (amounts[j] + 1e-13) / change[j]
    for j in range(n):
        amounts[j] = max(amounts[j] - length * change[j], 0.0)
    basis.rows[leaving], amounts[leaving] = entering, length
    copy_into(basis.columns[leaving], vectors[_COLUMN, :n])
    if leaving == n:
        return False
    for i in range(n):
        inverse[leaving, i] /= change[leaving]
    for j in range(n):
        if j != leaving:
            add_scaled(inverse[j], 0, -change[j], inverse[leaving], 0, n)
    return True


@inner
def read_weights(basis: Basis, rows: Ints, weights: Floats) -> None:
    """Write the transitions that have weight, then −1s. One refinement mends the pivots' drift."""
    n, vectors = len(basis.inverse), basis.vectors
    for i in range(n):
        vectors[_COLUMN, i] = vectors[_TARGET, i]
        for j in range(n + 1):
            vectors[_COLUMN, i] -= vectors[_AMOUNTS, j] * basis.columns[j, i]
    count, unit = 0, 1.0 if vectors[_TARGET, 0] else basis.unit
    rows.fill(-1)
    for j in range(n + 1):
        amount = vectors[_AMOUNTS, j]
        for i in range(n if j < n and amount > 0.0 else 0):
            amount += basis.inverse[j, i] * vectors[_COLUMN, i]
        if basis.rows[j] != _MISS and amount > 0.0:
            rows[count], weights[count] = basis.rows[j], basis.columns[j, 0] * amount / unit
            count += 1
