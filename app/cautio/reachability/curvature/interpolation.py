"""What weighted transitions prove about the system's value, or one derivative, at a state.

Any weights give a true limit, so `measure` and `error_of` alone decide whether it holds.
docs/certificates.md derives it.
"""

import math
from typing import NamedTuple

from cautio.numerics.arrays import TINY, Floats, Ints
from cautio.numerics.jit import inline, inner
from cautio.reachability.curvature.arrays import (
    CURVATURE,
    LIPSCHITZ,
    NOISE,
    Outputs,
    rounding_bound,
)
from cautio.reachability.curvature.neighbourhood import Neighbourhood


class Interpolants(NamedTuple):
    """Weights, one set in each row. The first transition's is whatever completes the sum."""

    rows: Ints  # padded with −1
    weights: Floats
    targets: Ints  # 0 for the value, j + 1 for the derivative along axis j


class Measure(NamedTuple):
    """Each is rounded up."""

    miss: float  # how far the weighted states are from the target
    spread: float  # Σ|β|·‖x − w‖², about the best point w
    mass: float  # Σ|β|


@inline
def _length(rows: Ints) -> int:
    count = 0
    while count < len(rows) and rows[count] >= 0:
        count += 1
    return count


@inner
def measure(
    nearby: Neighbourhood, rows: Ints, weights: Floats, axis: Floats, is_value: bool
) -> Measure:
    table, d, count = nearby.tree.table, len(nearby.state), _length(rows)
    whole, anchor, rounding = 1.0 if is_value else 0.0, rows[0], rounding_bound(d)
    first, mass = whole, 0.0
    for k in range(1, count):
        first, mass = first - weights[k], mass + abs(weights[k])
    first = abs(first) + rounding * mass
    mass += first

    missed, size, spread, lean = 0.0, 0.0, 0.0, 0.0
    for i in range(d):
        offset = table[anchor, i] - nearby.state[i]
        miss = offset if is_value else -axis[i]
        size, spread, pull = size + abs(miss), spread + first * offset * offset, first * offset
        for k in range(1, count):
            step = weights[k] * (table[rows[k], i] - table[anchor, i])
            miss, size, offset = miss + step, size + abs(step), table[rows[k], i] - nearby.state[i]
            spread += abs(weights[k]) * offset * offset
            pull += abs(weights[k]) * offset
        missed, lean = missed + miss * miss, lean + pull * pull
    spread = spread * (1.0 + 4.0 * rounding) - whole * lean / (mass + 1.0) + TINY * TINY * mass
    miss = math.sqrt(missed) * (1.0 + rounding) + rounding * size + TINY
    # One transition alone gives the first-order rule, which needs no curvature.
    return Measure(miss, spread if count > 1 else 0.0, mass * (1.0 + rounding))


@inner
def error_of(limits: Floats, measured: Measure) -> float:
    """For the output with these limits, rounded up."""
    error = limits[LIPSCHITZ] * measured.miss + limits[NOISE] * measured.mass
    if measured.spread > 0.0:
        error += 0.5 * limits[CURVATURE] * measured.spread
    return float(error * (1.0 + rounding_bound(0)))


@inner
def interpolate(
    nearby: Neighbourhood,
    outputs: Outputs,
    rows: Ints,
    weights: Floats,
    is_value: bool,
    means: Floats,
) -> float:
    """Write the weighted outputs, then a limit on the rounding of each. Returns that of all."""
    table, d, total = nearby.tree.table, len(nearby.state), 0.0
    for o in range(outputs.size):
        column = d + outputs.first + o
        anchor = table[rows[0], column]
        mean, size = 0.0, 0.0
        for k in range(1, _length(rows)):
            step = weights[k] * (table[rows[k], column] - anchor)
            mean, size = mean + step, size + abs(step)
        means[o] = mean + anchor if is_value else mean
        # The sum of differences errs with its size, and the last addition by a few roundoffs.
        means[outputs.size + o] = (
            rounding_bound(d) * size + 0.125 * rounding_bound(0) * abs(means[o]) + TINY
        )
        total += means[outputs.size + o]
    return total
