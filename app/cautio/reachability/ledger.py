"""The return so far, as an affine function of the errors in an enclosure.

Errors that raise one reward and lower another then cancel. Side 0 is the least return, and side 1
the least of its negative.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import ROUNDOFF, TINY, Floats, copy_into
from cautio.numerics.jit import inner, routine
from cautio.reachability.enclosure import Enclosure, norm_above, pull_back, reach_of, rounding_of
from cautio.reachability.terms import slop


class Ledger(NamedTuple):
    levels: Floats  # by side
    slopes: Floats  # side × error × coordinate


@routine
def blank_ledger(errors: int, d: int) -> Ledger:
    return Ledger(np.zeros(2), np.zeros((2, errors, d)))


@routine
def carried_over(ledger: Ledger, errors: int) -> Ledger:
    """A copy with room for this many errors."""
    copy = blank_ledger(errors, ledger.slopes.shape[2])
    for side in range(2):
        copy.levels[side] = ledger.levels[side]
        for s in range(ledger.slopes.shape[1]):
            copy_into(copy.slopes[side, s], ledger.slopes[side, s])
    return copy


@routine
def closed(ledger: Ledger, enclosure: Enclosure) -> Ledger:
    """The ledger for a fresh enclosure, which forgets this one's errors."""
    copy = blank_ledger(1, len(enclosure.centre))
    for side in range(2):
        copy.levels[side] = balance(ledger, enclosure, side)
    return copy


@routine
def book(
    ledger: Ledger, enclosure: Enclosure, side: int, weight: float, level: float, slope: Floats
) -> None:
    """Add weight·(level + slope·(state − centre)). An empty slope is 0."""
    if level == -math.inf:
        ledger.levels[side] = level
        return
    doubt = slop(len(enclosure.carriers)) * weight * abs(level) + TINY * (1.0 + 1e-150 * abs(level))
    if len(slope):
        pulled = np.empty(len(slope))
        doubt += 2.0 * weight * rounding_of(enclosure) * norm_above(slope)
        for s in range(len(enclosure.carriers)):
            pull_back(enclosure.carriers[s], slope, pulled)
            for i in range(len(slope)):
                ledger.slopes[side, s, i] += weight * pulled[i]
            doubt += slop(0) * enclosure.errors[s, -1] * norm_above(ledger.slopes[side, s])
    total = ledger.levels[side] + weight * level - doubt
    ledger.levels[side] = total - 4.0 * ROUNDOFF * abs(total)


@inner
def balance(ledger: Ledger, enclosure: Enclosure, side: int) -> float:
    """The least that a side can be, rounded down."""
    loss = 0.0
    for s in range(len(enclosure.carriers)):
        loss += reach_of(enclosure.errors[s], ledger.slopes[side, s])
    total = ledger.levels[side] - loss * (1.0 + slop(len(enclosure.carriers)))
    return float(total - 4.0 * ROUNDOFF * abs(total))
