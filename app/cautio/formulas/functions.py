"""A function of one variable on an interval: its range, and a line that it stays near."""

import math

from cautio.checker.formula import ABS, COS, EXP, LOG, POWER, SIN, TANH
from cautio.numerics.arrays import ROUNDOFF
from cautio.numerics.jit import inner
from cautio.numerics.outwards import SMALLEST, down, up

# Below this share of its scale, an interval's secant would be mostly rounding.
_NARROW = 1e-4
_BISECTIONS = 40


@inner
def value_of(kind: int, exponent: float, x: float) -> float:
    if kind == POWER:
        power = x * x if exponent == 2.0 else x**exponent
        return math.copysign(max(abs(power), SMALLEST), power) if x != 0.0 else 0.0
    if kind == EXP:
        return max(math.exp(x), SMALLEST)
    if kind == LOG:
        return math.log(x)
    if kind == TANH:
        return math.tanh(x)
    return abs(x) if kind == ABS else math.sin(x) if kind == SIN else math.cos(x)


@inner
def _slope(kind: int, exponent: float, x: float) -> float:
    if kind == POWER:
        return 2.0 * x if exponent == 2.0 else exponent * math.pow(x, exponent) / x if x else 0.0
    if kind == EXP:
        return math.exp(x)
    if kind == LOG:
        return 1.0 / x
    if kind == TANH:
        return 1.0 / math.cosh(x) ** 2
    return math.copysign(1.0, x) if kind == ABS else math.cos(x) if kind == SIN else -math.sin(x)


@inner
def is_defined(kind: int, exponent: float, low: float, high: float) -> bool:
    if kind == LOG:
        return low > 0.0
    if kind != POWER:
        return True
    if exponent < 0.0 and low <= 0.0 <= high:
        return False
    return low >= 0.0 or exponent == math.floor(exponent)


@inner
def range_of(kind: int, exponent: float, low: float, high: float) -> tuple[float, float]:
    first, last = value_of(kind, exponent, low), value_of(kind, exponent, high)
    least, most = min(first, last), max(first, last)
    least, most = (least, most) if kind == ABS else (down(least), up(most))
    if kind in (ABS, POWER) and low < 0.0 < high:
        least = min(least, 0.0)
    if kind in (SIN, COS):
        # In turns since a peak. Dividing errs by a few roundoffs of the quotient.
        peak, room = 0.25 * (kind == SIN), 8 * ROUNDOFF * (abs(low) + abs(high) + 1.0)
        start, stop = low / math.tau - peak - room, high / math.tau - peak + room
        most = 1.0 if -(-start // 1.0) <= stop else most
        least = -1.0 if -((0.5 - start) // 1.0) <= stop - 0.5 else least
    return (max(least, -1.0), min(most, 1.0)) if kind in (SIN, COS, TANH) else (least, most)


@inner
def line_near(kind: int, exponent: float, low: float, high: float) -> tuple[float, float, float]:
    """A slope s, and the least and the most of f(x) − s·x. They vary continuously with the ends."""
    least, most = range_of(kind, exponent, low, high)
    middle, radius, size = 0.5 * (low + high), 0.5 * (high - low), max(abs(low), abs(high))
    if radius == 0.0:
        return 0.0, least, most
    slope, values = _slope(kind, exponent, middle), max(abs(least), abs(most))
    if kind in (SIN, COS):
        # The second derivative is minus the function.
        bend = 0.5 * (radius + 2 * ROUNDOFF * size) ** 2
        below, above = max(most, 0.0) * bend, max(-least, 0.0) * bend
        if radius > _NARROW and below + above > 2.0 * (most - least):
            return 0.0, least, most
        level = value_of(kind, exponent, middle) - slope * middle
        least, most = level - below, level + above
    else:
        if kind == ABS or radius > _NARROW * (size if kind in (POWER, LOG) else 1.0):
            slope = (value_of(kind, exponent, high) - value_of(kind, exponent, low)) / (high - low)
        # On each side of 0, each function is convex or concave.
        turn = 0.0 if low < 0.0 < high else high
        least, most = _on_one_side(kind, exponent, slope, low, turn)
        if turn < high:
            other = _on_one_side(kind, exponent, slope, turn, high)
            least, most = min(least, other[0]), max(most, other[1])
    # Each end sums a value, a product and a tangent's rise, which err by four ulps apiece.
    rounding = 32 * ROUNDOFF * (values + abs(slope) * size) + 1e-9 * (most - least)
    return slope, least - rounding, most + rounding


@inner
def _on_one_side(
    kind: int, exponent: float, slope: float, low: float, high: float
) -> tuple[float, float]:
    """A convex or concave function lies between its chord and any tangent."""
    left, right, quarter = low, high, 0.25 * (high - low)
    if kind == POWER and exponent == 2.0:
        left = right = min(max(0.5 * slope, low), high)
    elif kind != ABS:
        rises = _slope(kind, exponent, high - quarter) > _slope(kind, exponent, low + quarter)
        for _ in range(_BISECTIONS):
            middle = 0.5 * (left + right)
            is_past = (_slope(kind, exponent, middle) > slope) == rises
            left, right = (left, middle) if is_past else (middle, right)
    x = 0.5 * (left + right)
    own = _slope(kind, exponent, x)
    level, tilt = value_of(kind, exponent, x) - slope * x, own - slope
    first, last = (
        value_of(kind, exponent, low) - slope * low,
        value_of(kind, exponent, high) - slope * high,
    )
    before, after = level + tilt * (low - x), level + tilt * (high - x)
    rounding = 16 * ROUNDOFF * abs(own) * (high - low)
    return min(first, last, before, after) - rounding, max(first, last, before, after) + rounding
