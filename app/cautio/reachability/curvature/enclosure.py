"""The set that holds the state: a centre plus every earlier error, each carried by a matrix.

An error lies in a ball and in a box. With boxes alone the set is a zonotope, whose generators are
the matrices' columns (Kühn, Rigorously computed orbits of dynamical systems without the wrapping
effect, 1998). Carried so, an error grows only as the system itself does.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import HIGH, LOW
from cautio.numerics.arrays import TINY, Floats, copy_into
from cautio.numerics.jit import inner, routine
from cautio.reachability.curvature.arrays import rounding_bound
from cautio.reachability.curvature.estimate import tighten

# The most by which axes may fail to be orthonormal, in the Frobenius norm. It is a choice, which
# `principal_axes` tests: about 8,000 roundoffs, where each rotation costs a few.
SKEW = 2.0**-40
_SWEEPS = 6


class Enclosure(NamedTuple):
    """centre + Σ_s generators[s]·e_s, with e_s within errors[s]. The sum is also within `sizes`."""

    centre: Floats
    sizes: Floats  # half-widths, then a radius
    generators: Floats
    errors: Floats  # by s, laid out like `sizes`
    bulk: float  # Σ_s ‖generators[s]‖·‖e_s‖ at most, which limits rounding errors


@routine
def fresh(centre: Floats, sizes: Floats) -> Enclosure:
    d = len(centre)
    generators, errors = np.zeros((1, d, d)), np.empty((1, d + 1))
    for i in range(d):
        generators[0, i, i] = 1.0
    copy_into(errors[0], sizes)
    return Enclosure(centre, sizes, generators, errors, d * sizes[d])


@routine
def ball(centre: Floats, radius: float) -> Enclosure:
    sizes = np.empty(len(centre) + 1)
    sizes.fill(radius)
    return fresh(centre, sizes)


@inner
def norm_above(numbers: Floats) -> float:
    squared = 0.0
    for number in numbers.flat:
        squared += number * number
    return math.sqrt(squared) * (1.0 + rounding_bound(numbers.size)) + TINY


@inner
def support(sizes: Floats, direction: Floats) -> float:
    """The support function: the most of direction·e, for e within these sizes, rounded up."""
    boxed = 0.0
    for i in range(len(direction)):
        boxed += sizes[i] * abs(direction[i])
    return float(min(boxed * (1.0 + rounding_bound(len(sizes))), sizes[-1] * norm_above(direction)))


@inner
def pull_back(generator: Floats, direction: Floats, pulled: Floats) -> None:
    """carrierᵀ·direction."""
    pulled.fill(0.0)
    for i in range(len(direction)):
        for j in range(len(direction) if direction[i] else 0):
            pulled[j] += direction[i] * generator[i, j]


@routine
def generated_support(enclosure: Enclosure, direction: Floats) -> float:
    """The most that direction·(state − centre) can be by the carried errors alone."""
    total, pulled = 0.0, np.empty(len(direction))
    for s in range(len(enclosure.generators)):
        pull_back(enclosure.generators[s], direction, pulled)
        total += support(enclosure.errors[s], pulled)
    return total + rounding_of(enclosure) * norm_above(direction)


@inner
def rounding_of(enclosure: Enclosure) -> float:
    """SystemArrays the rounding error of carrying all errors along a vector or matrix of norm 1."""
    return rounding_bound(len(enclosure.centre) + len(enclosure.generators)) * enclosure.bulk


@routine
def carry(
    enclosure: Enclosure, jacobian: Floats, centre: Floats, error: Floats, limits: Floats
) -> Enclosure:
    """centre + jacobian·(state − old centre) + a new error. `limits` also hold for all that."""
    d, count = len(centre), len(enclosure.generators)
    generators, errors = np.zeros((count + 1, d, d)), np.empty((count + 1, d + 1))
    bulk = 0.0
    for s in range(count):
        copy_into(errors[s], enclosure.errors[s])
        for i in range(d):
            pull_back(enclosure.generators[s], jacobian[i], generators[s, i])
        bulk += norm_above(generators[s]) * errors[s, d]
    # The rounding of those products is one more error. Doubling covers that of this line.
    rounding = 2.0 * rounding_of(enclosure) * norm_above(jacobian)
    for i in range(d + 1):
        errors[count, i] = error[i] + rounding
    for i in range(d):
        generators[count, i, i] = 1.0
    carried = Enclosure(centre, limits.copy(), generators, errors, bulk + d * errors[count, d])
    for i in range(d):
        carried.sizes[i] = min(limits[i], generated_support(carried, generators[count, i]))
    tighten(carried.sizes)
    return carried


@inner
def girth(sizes: Floats) -> float:
    total = 0.0
    for i in range(len(sizes) - 1):
        total += sizes[i]
    return total


@inner
def is_within(enclosure: Enclosure, region: Floats) -> bool:
    for i, centre in enumerate(enclosure.centre):
        room = min(centre - region[LOW, i], region[HIGH, i] - centre)
        if not enclosure.sizes[i] * (1.0 + rounding_bound(0)) <= room:
            return False
    return True


@routine
def principal_axes(enclosure: Enclosure) -> Floats:
    """Orthonormal rows that follow the set's shape, by Jacobi's method on its second moments."""
    d = len(enclosure.centre)
    moments, axes = np.zeros((d, d)), np.zeros((d, d))
    for s in range(len(enclosure.generators)):
        for k in range(d):
            weight = (enclosure.errors[s, k] / enclosure.sizes[d]) ** 2
            for i in range(d):
                for j in range(d):
                    moments[i, j] += (
                        weight * enclosure.generators[s, i, k] * enclosure.generators[s, j, k]
                    )
    for sweeps in (_SWEEPS, 0):
        axes.fill(0.0)
        for i in range(d):
            axes[i, i] = 1.0
        for _ in range(sweeps):
            for p in range(d):
                for q in range(p):
                    if moments[p, q] ** 2 > 1e-3 * abs(moments[p, p] * moments[q, q]):
                        _rotate(moments, axes, p, q)
        if _skew(axes) <= 0.5 * SKEW:
            break
    return axes


@inner
def _rotate(moments: Floats, axes: Floats, p: int, q: int) -> None:
    angle = 0.5 * math.atan2(2.0 * moments[p, q], moments[p, p] - moments[q, q])
    c, s = math.cos(angle), math.sin(angle)
    for matrix in (axes, moments):
        for k in range(len(axes)):
            first, second = matrix[p, k], matrix[q, k]
            matrix[p, k], matrix[q, k] = c * first + s * second, c * second - s * first
    for k in range(len(axes)):
        first, second = moments[k, p], moments[k, q]
        moments[k, p], moments[k, q] = c * first + s * second, c * second - s * first


@inner
def _skew(axes: Floats) -> float:
    d, squared = len(axes), 0.0
    for i in range(d):
        for j in range(d):
            entry = -1.0 if i == j else 0.0
            for k in range(d):
                entry += axes[k, i] * axes[k, j]
            squared += entry * entry
    # Each of the d² entries is off by (d + 1) roundoffs at most, so their norm by d times that.
    return math.sqrt(squared) + (0.125 * d * rounding_bound(d) if squared else 0.0)


@routine
def extents_along(enclosure: Enclosure, axes: Floats) -> Floats:
    """How far the state can be from the centre along each axis, and then in all."""
    d = len(enclosure.centre)
    extents = np.empty(len(axes) + 1)
    for j in range(len(axes)):
        extents[j] = min(generated_support(enclosure, axes[j]), support(enclosure.sizes, axes[j]))
    extents[-1] = enclosure.sizes[d]
    if len(axes):
        extents[-1] = min(extents[-1], norm_above(extents[:-1]) * (1.0 + 2.0 * SKEW))
    return extents
