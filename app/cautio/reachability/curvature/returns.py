"""The return so far, as an affine function of the errors in an enclosure.

Errors that raise one reward and lower another then cancel. Side 0 is the least return, and side 1
the least of its negative.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import ROUNDOFF, TINY, Floats, copy_into
from cautio.numerics.jit import inner, routine
from cautio.reachability.curvature.arrays import rounding_bound
from cautio.reachability.curvature.enclosure import (
    Enclosure,
    norm_above,
    pull_back,
    rounding_of,
    support,
)


class AffineReturn(NamedTuple):
    levels: Floats  # by side
    slopes: Floats  # side × error × coordinate


@routine
def zero_return(errors: int, d: int) -> AffineReturn:
    return AffineReturn(np.zeros(2), np.zeros((2, errors, d)))


@routine
def carried_over(earned: AffineReturn, errors: int) -> AffineReturn:
    """A copy with room for this many errors."""
    copy = zero_return(errors, earned.slopes.shape[2])
    for side in range(2):
        copy.levels[side] = earned.levels[side]
        for s in range(earned.slopes.shape[1]):
            copy_into(copy.slopes[side, s], earned.slopes[side, s])
    return copy


@routine
def closed(earned: AffineReturn, enclosure: Enclosure) -> AffineReturn:
    """The return for a fresh enclosure, which forgets this one's errors."""
    copy = zero_return(1, len(enclosure.centre))
    for side in range(2):
        copy.levels[side] = least_return(earned, enclosure, side)
    return copy


@routine
def add_reward(
    earned: AffineReturn,
    enclosure: Enclosure,
    side: int,
    weight: float,
    level: float,
    slope: Floats,
) -> None:
    """Add weight·(level + slope·(state − centre)). An empty slope is 0."""
    if level == -math.inf:
        earned.levels[side] = level
        return
    # The weight is a power, and may have underflowed.
    doubt = rounding_bound(len(enclosure.generators)) * weight * abs(level) + TINY * (
        1.0 + 1e-150 * abs(level)
    )
    if len(slope):
        pulled = np.empty(len(slope))
        doubt += 2.0 * weight * rounding_of(enclosure) * norm_above(slope)
        for s in range(len(enclosure.generators)):
            pull_back(enclosure.generators[s], slope, pulled)
            for i in range(len(slope)):
                earned.slopes[side, s, i] += weight * pulled[i]
            doubt += (
                rounding_bound(0) * enclosure.errors[s, -1] * norm_above(earned.slopes[side, s])
            )
    total = earned.levels[side] + weight * level - doubt
    # One roundoff for each of the two sums, and as many for this line.
    earned.levels[side] = total - 4.0 * ROUNDOFF * abs(total)


@inner
def least_return(earned: AffineReturn, enclosure: Enclosure, side: int) -> float:
    """The least that a side can be, rounded down."""
    loss = 0.0
    for s in range(len(enclosure.generators)):
        loss += support(enclosure.errors[s], earned.slopes[side, s])
    total = earned.levels[side] - loss * (1.0 + rounding_bound(len(enclosure.generators)))
    return float(total - 4.0 * ROUNDOFF * abs(total))
