"""Affine arithmetic (Comba and Stolfi, 1993), with an interval beside each form.

Each nonlinear operation adds a generator, which all later uses of its result share.
"""

import math

import numpy as np

from cautio.checker.formula import ADD, CONSTANT, MAX, MULTIPLY, VARIABLE
from cautio.formulas.functions import is_defined, line_near, range_of
from cautio.numerics.arrays import ROUNDOFF, Floats, Ints
from cautio.numerics.jit import inner, kernel
from cautio.numerics.outwards import FLOOR, down, product, up

# Columns of `bounds`.
ERROR, LOW, HIGH, _RADIUS = range(4)
# Variables that are no rows of the set.
STEP, LABEL = -1, -2
_LARGEST = 1e100


@kernel
def enclose(
    operations: Ints,
    numbers: Floats,
    roundoffs: Floats,
    results: Ints,
    forms: Floats,
    box: Floats,
    step: float,
    label: float,
) -> tuple[Floats, Floats, int]:
    """The results' forms and bounds, and −1. Or else an operation that failed, on that interval.

    Each operation's result may be off by its own share in `roundoffs`.
    """
    count, shared = len(operations), forms.shape[1]
    work, bounds, width = np.zeros((count, shared + count)), np.zeros((count, 4)), shared
    found, ends = np.empty((len(results), shared)), np.empty((len(results), 3))
    for k in range(count):
        kind, a, b = operations[k, 0], operations[k, 1], operations[k, 2]
        if kind == VARIABLE and a >= 0:
            for j in range(shared):
                work[k, j] = forms[a, j]
            low, high = box[0, a], box[1, a]
        elif kind <= VARIABLE:
            low = high = work[k, 0] = (
                numbers[k] if kind == CONSTANT else step if a == STEP else label
            )
        elif kind == ADD:
            _combine(work, bounds, width, k, a, 1.0, b, 1.0, 0.0)
            low, high = down(bounds[a, LOW] + bounds[b, LOW]), up(bounds[a, HIGH] + bounds[b, HIGH])
        else:
            low, high, own = _nonlinear(work, bounds, width, k, kind, a, b, numbers[k])
            work[k, width] = own
            width += own != 0.0
        radius = _radius(work, bounds, k, 1, width)
        bounds[k, _RADIUS] = radius
        bounds[k, LOW] = max(low, down(work[k, 0] - radius)) if radius else low
        bounds[k, HIGH] = min(high, up(work[k, 0] + radius)) if radius else high
        if roundoffs[k] > 0.0:
            below, above = roundoffs[k] * abs(bounds[k, LOW]), roundoffs[k] * abs(bounds[k, HIGH])
            bounds[k, LOW], bounds[k, HIGH] = (
                down(bounds[k, LOW] - below),
                up(bounds[k, HIGH] + above),
            )
            bounds[k, ERROR] = up(bounds[k, ERROR] + max(below, above))
            bounds[k, _RADIUS] = up(radius + max(below, above))
        if not abs(work[k, 0]) + radius + abs(low) + abs(high) <= _LARGEST:
            operand = a if kind > VARIABLE else k
            ends[0, LOW], ends[0, HIGH] = bounds[operand, LOW], bounds[operand, HIGH]
            return found, ends, k
    for i, k in enumerate(results):
        for j in range(shared):
            found[i, j] = work[k, j]
        ends[i, ERROR] = _radius(work, bounds, k, shared, width) + FLOOR
        ends[i, LOW], ends[i, HIGH] = bounds[k, LOW], bounds[k, HIGH]
    return found, ends, -1


@inner
def _radius(work: Floats, bounds: Floats, k: int, first: int, stop: int) -> float:
    """A sum of n magnitudes errs by less than n roundoffs."""
    total = bounds[k, ERROR]
    for j in range(first, stop):
        total += abs(work[k, j])
    return float(total * (1.0 + (stop + 2) * ROUNDOFF))


@inner
def _combine(
    work: Floats, bounds: Floats, width: int, k: int, a: int, p: float, b: int, q: float, c: float
) -> None:
    """Form k becomes p·a + q·b + c. Each entry takes at most four roundings."""
    for j in range(width):
        work[k, j] = p * work[a, j] + q * work[b, j]
    work[k, 0] += c
    size = abs(p) * (abs(work[a, 0]) + bounds[a, _RADIUS]) + abs(c)
    size += abs(q) * (abs(work[b, 0]) + bounds[b, _RADIUS])
    carried = abs(p) * bounds[a, ERROR] + abs(q) * bounds[b, ERROR]
    bounds[k, ERROR] = carried + 8 * ROUNDOFF * size + FLOOR


@inner
def _nonlinear(
    work: Floats, bounds: Floats, width: int, k: int, kind: int, a: int, b: int, exponent: float
) -> tuple[float, float, float]:
    """Its interval, and the size of its own generator. They are infinite where it is undefined."""
    a_low, a_high, b_low, b_high = bounds[a, LOW], bounds[a, HIGH], bounds[b, LOW], bounds[b, HIGH]
    if kind == MULTIPLY:
        # a·b = q·a + p·b − p·q + (a − p)·(b − q), about the middles p and q.
        p, q = 0.5 * (a_low + a_high), 0.5 * (b_low + b_high)
        _combine(work, bounds, width, k, a, q, b, p, -p * q)
        first, second = product(a_low, b_low), product(a_low, b_high)
        third, fourth = product(a_high, b_low), product(a_high, b_high)
        own = up(product(max(a_high - p, p - a_low), max(b_high - q, q - b_low)))
        least, most = min(first, second, third, fourth), max(first, second, third, fourth)
        # A change of sign is exact, so a limit that is just met is seen to be.
        if a_low == a_high == -1.0 or b_low == b_high == -1.0:
            return least, most, own
        return down(least), up(most), own
    if kind == MAX:
        # b + max(a − b, 0), between the chord and its parallel through the kink.
        _combine(work, bounds, width, k, a, 1.0, b, -1.0, 0.0)
        radius = _radius(work, bounds, k, 1, width)
        least = max(down(a_low - b_high), down(work[k, 0] - radius))
        most = min(up(a_high - b_low), up(work[k, 0] + radius))
        share = 1.0 if least >= 0.0 else 0.0 if most <= 0.0 else most / (most - least)
        own = 0.5 * up(max(-share * least, (1.0 - share) * most, 0.0))
        _combine(work, bounds, width, k, a, share, b, 1.0 - share, own)
        return max(a_low, b_low), max(a_high, b_high), own
    if not is_defined(kind, exponent, a_low, a_high):
        return -math.inf, math.inf, 0.0
    slope, least, most = line_near(kind, exponent, a_low, a_high)
    _combine(work, bounds, width, k, a, slope, a, 0.0, 0.5 * (least + most))
    low, high = range_of(kind, exponent, a_low, a_high)
    return low, high, up(0.5 * (most - least))
