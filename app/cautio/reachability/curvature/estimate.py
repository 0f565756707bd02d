"""Enclose the system's value, or one derivative, in a ball and a box with one centre."""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import squared_distance
from cautio.numerics.arrays import TINY, Floats, Ints, copy_into
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import inner, routine
from cautio.reachability.curvature.arrays import (
    CURVATURE,
    DECLARED,
    LIPSCHITZ,
    NOISE,
    Outputs,
    rounding_bound,
)
from cautio.reachability.curvature.interpolation import Measure, error_of, interpolate, measure
from cautio.reachability.curvature.neighbourhood import WORK, Neighbourhood
from cautio.reachability.curvature.simplex import (
    Basis,
    copy_of,
    first_basis,
    optimise,
    read_weights,
)

# A cause of error is worth linear programs of its own from this share of the whole.
_MATERIAL = 0.1
# Weights that interpolate have Σ|β| = 1. Above this, the state is outside the transitions' hull.
_EXTRAPOLATING = 1.001
# In many dimensions each such program is long, and narrows only one side of a box.
_MOST_SIDED_WORK = 5e6


class Estimate(NamedTuple):
    centre: Floats
    sizes: Floats  # the box's half-widths, then the ball's radius
    rows: Ints  # of the interpolants that prove it
    weights: Floats
    is_empty: bool  # if so, the data contradict the assumptions


class _Candidates(NamedTuple):
    rows: Ints
    weights: Floats
    means: Floats  # as `interpolate` writes them
    errors: Floats  # by output, then for the norm


@routine
def estimate(nearby: Neighbourhood, outputs: Outputs, axis: Floats, singles: Ints) -> Estimate:
    """The value if there are `singles`, transitions to try alone; else the derivative."""
    m, is_value = outputs.size, len(singles) > 0
    room, width = len(singles) + 1 + 2 * m, len(nearby.state) + 2
    found = _Candidates(
        np.empty((room, width), np.int64),
        np.zeros((room, width)),
        np.empty((room, 2 * m)),
        np.empty((room, m + 1)),
    )
    count = 0
    for row in singles:
        found.rows[count].fill(-1)
        found.rows[count, 0] = row
        _evaluate(nearby, outputs, found, count, axis, True)
        count += 1
    if _may_interpolate(nearby, outputs, is_value):
        basis, focus = best_basis(nearby, outputs.norm, axis, is_value, found.rows[count])
        read_weights(basis, found.rows[count], found.weights[count])
        plain = _evaluate(nearby, outputs, found, count, axis, is_value)
        count += 1
        last = nearby.tally[WORK] + _MOST_SIDED_WORK
        for output in range(outputs.first, outputs.first + m):
            if nearby.tally[WORK] > last or expired(nearby.deadline):
                break
            sides = _sides_worth_trying(nearby.limits[output], plain, is_value)
            for side in range(sides):
                own, lean = copy_of(basis), 0.0 if sides == 1 else 1.0 - 2.0 * side
                optimise(nearby, own, output, lean, focus)
                read_weights(own, found.rows[count], found.weights[count])
                _evaluate(nearby, outputs, found, count, axis, is_value)
                count += 1
    return _combine(found, count, m)


@inner
def _may_interpolate(nearby: Neighbourhood, outputs: Outputs, is_value: bool) -> bool:
    """Far from all transitions, the curvature costs more than interpolating saves."""
    nearest = math.sqrt(squared_distance(nearby.state, nearby.tree.table, nearby.rows[0], 0))
    limits = nearby.limits[outputs.norm]
    is_near = not is_value or 0.5 * limits[CURVATURE] * nearest <= limits[LIPSCHITZ]
    for o in range(outputs.first, outputs.first + outputs.size):
        is_near |= 0.5 * nearby.limits[o, CURVATURE] * nearest < nearby.limits[o, LIPSCHITZ]
    return bool(is_near and nearby.limits[outputs.norm, CURVATURE] < math.inf)


@routine
def best_basis(
    nearby: Neighbourhood, output: int, axis: Floats, is_value: bool, rows: Ints
) -> tuple[Basis, Floats]:
    """The weights with the least error, and the point that the error is measured from.

    Outside the data that point lies between the state and the transitions. `rows` is scratch.
    """
    basis, focus = first_basis(nearby, axis, is_value), nearby.state.copy()
    optimise(nearby, basis, output, 0.0, focus)
    weights, mass = np.empty(len(rows)), 1.0
    read_weights(basis, rows, weights)
    for k in range(len(rows)):
        mass += abs(weights[k]) if rows[k] >= 0 else 0.0
    if is_value and mass > 1.0 + _EXTRAPOLATING:
        for k in range(len(rows)):
            for i in range(len(focus) if rows[k] >= 0 else 0):
                focus[i] += (
                    abs(weights[k]) / mass * (nearby.tree.table[rows[k], i] - nearby.state[i])
                )
        optimise(nearby, basis, output, 0.0, focus)
    return basis, focus


@inner
def _sides_worth_trying(limits: Floats, plain: Measure, is_value: bool) -> int:
    """2 for a program on each side of an output, 1 for one with its own costs, or 0."""
    error = error_of(limits, plain)
    is_missed = limits[LIPSCHITZ] * plain.miss > _MATERIAL * error
    if limits[CURVATURE] == 0.0 and limits[DECLARED] == 0.0:
        return 1 if is_missed and error > 100.0 * limits[NOISE] * plain.mass else 0
    is_noisy = limits[DECLARED] * plain.mass > _MATERIAL * error
    return 2 if is_value or is_noisy or is_missed else 0


@inner
def _evaluate(
    nearby: Neighbourhood,
    outputs: Outputs,
    found: _Candidates,
    j: int,
    axis: Floats,
    is_value: bool,
) -> Measure:
    rows, weights, m = found.rows[j], found.weights[j], outputs.size
    if rows[0] < 0:
        rows[0] = nearby.rows[0]
    measured = measure(nearby, rows, weights, axis, is_value)
    rounding = interpolate(nearby, outputs, rows, weights, is_value, found.means[j])
    found.errors[j, m] = error_of(nearby.limits[outputs.norm], measured) + rounding
    for o in range(m):
        found.errors[j, o] = error_of(nearby.limits[outputs.first + o], measured)
        found.errors[j, o] += found.means[j, m + o]
    if not found.errors[j, m] < 1e120:
        found.errors[j].fill(math.inf)
        found.means[j].fill(0.0)
    return measured


@routine
def _combine(found: _Candidates, count: int, m: int) -> Estimate:
    """Centre on the best ball or on the middle of the box, whichever leaves less."""
    means, errors = found.means, found.errors
    best, middle, is_empty = 0, np.empty(m), False
    for j in range(count):
        best = j if errors[j, m] < errors[best, m] else best
    for o in range(m):
        low, high = -math.inf, math.inf
        for j in range(count):
            low, high = max(low, means[j, o] - errors[j, o]), min(high, means[j, o] + errors[j, o])
        middle[o], is_empty = 0.5 * (low + high), is_empty or low > high
    centre = means[best, :m].copy()
    sizes, used = _sizes_about(found, count, centre)
    boxed, boxed_used = _sizes_about(found, count, middle)
    if _typical_support(boxed) < _typical_support(sizes):
        centre, sizes, used = middle, boxed, boxed_used
    kept = 0
    for j in range(count):
        if used[j]:
            copy_into(found.rows[kept], found.rows[j])
            copy_into(found.weights[kept], found.weights[j])
            kept += 1
    return Estimate(centre, sizes, found.rows[:kept], found.weights[:kept], is_empty)


@routine
def _sizes_about(found: _Candidates, count: int, centre: Floats) -> tuple[Floats, Ints]:
    """Half-widths and a radius, rounded up, and which candidates they rest on."""
    m, means, errors = len(centre), found.means, found.errors
    sizes, used, up = np.empty(m + 1), np.zeros(count, np.int64), 1.0 + rounding_bound(m)
    for o in range(m + 1):
        sizes[o] = TINY
        for side in range(2 if o < m else 1):
            least, best = math.inf, 0
            for j in range(count):
                if o < m:
                    apart = (1 - 2 * side) * (means[j, o] - centre[o])
                else:
                    apart = math.sqrt(squared_distance(centre, means, j, 0))
                reach = apart + rounding_bound(m) * abs(apart) + up * errors[j, o]
                least, best = (reach, j) if reach < least else (least, best)
            sizes[o], used[best] = max(sizes[o], least), 1
    tighten(sizes)
    return sizes, used


@inner
def tighten(sizes: Floats) -> None:
    """Neither a half-width nor the radius need be more than the other allows."""
    squared = 0.0
    for i in range(len(sizes) - 1):
        sizes[i] = min(sizes[i], sizes[-1])
        squared += sizes[i] * sizes[i]
    if sizes[-1] > 0.0:
        sizes[-1] = min(sizes[-1], math.sqrt(squared) * (1.0 + rounding_bound(len(sizes))) + TINY)


@inner
def _typical_support(sizes: Floats) -> float:
    """Along a coordinate, plus along a diagonal."""
    m, total = len(sizes) - 1, 0.0
    for i in range(m):
        total += sizes[i]
    return float(total / m + min(sizes[m], total / math.sqrt(m)))
