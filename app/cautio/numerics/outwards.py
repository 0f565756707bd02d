"""Rounding outwards. Zero stays zero and no sign changes, so that √(x² + y²) stays defined."""

import math

from cautio.numerics.arrays import ROUNDOFF
from cautio.numerics.jit import inline

# Stands for any result that underflows.
SMALLEST = 1e-300
# Every error of a set has this much more, so that a checker's fixed point resolves it.
FLOOR = 1e-40


@inline
def down(x: float) -> float:
    """Below the true result of an operation that gave x, with an error of up to four ulps."""
    lower = x - 10 * ROUNDOFF * abs(x) - 2 * SMALLEST
    return max(lower, 0.0) if x >= 0.0 else lower


@inline
def up(x: float) -> float:
    return -down(-x)


@inline
def product(a: float, b: float) -> float:
    """It is 0 only if a factor is."""
    if a == 0.0 or b == 0.0:
        return 0.0
    return math.copysign(max(abs(a * b), SMALLEST), a * b)
