"""Exact arithmetic. Where a result is not rational, or grows long, it is rounded the safe way."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from operator import mul

from cautio.checker.reading import RejectedError

# Far finer than the 53 bits of the numbers in a certificate.
BITS = 128
# Far outside the doubles, in both directions. It keeps each operation quick.
_MOST_BITS = 8192

Point = tuple[int, ...]
# A numerator and a power of two. Unlike a Fraction, it costs nothing to make.
Ratio = tuple[int, int]


class Grid:
    """Holds doubles as whole multiples of one power of two, which makes vector sums fast."""

    def __init__(self, numbers: Iterable[float]) -> None:
        # Twice the finest step in use, so that the middle of any two numbers is whole too.
        self.denominator = 2 * max(number.as_integer_ratio()[1] for number in numbers)

    def whole(self, number: float) -> int:
        numerator, denominator = number.as_integer_ratio()
        return numerator * (self.denominator // denominator)

    def point(self, numbers: Sequence[float]) -> Point:
        return tuple(map(self.whole, numbers))

    def doubles(self, point: Point) -> tuple[float, ...]:
        return tuple(x / self.denominator for x in point)

    def squared_distance(self, p: Point, q: Point) -> Fraction:
        return Fraction(squared_steps(p, q), self.denominator**2)

    def distance_above(self, p: Point, q: Point) -> Fraction:
        scaled = squared_steps(p, q) << 2 * BITS
        root = math.isqrt(scaled)
        return Fraction(root + (root * root < scaled), self.denominator << BITS)


def squared_steps(p: Point, q: Point) -> int:
    return sum([(a - b) ** 2 for a, b in zip(p, q, strict=True)])


def wholes(numbers: Sequence[float] | Sequence[Fraction]) -> tuple[list[int], int]:
    """As whole numbers over one denominator, which for binary fractions is a power of two."""
    ratios = [number.as_integer_ratio() for number in numbers]
    common = math.lcm(*[denominator for _, denominator in ratios])
    return [numerator * (common // denominator) for numerator, denominator in ratios], common


def total(ratios: Sequence[Ratio]) -> Fraction:
    bits = max([bottom for _, bottom in ratios], default=1).bit_length()
    return Fraction(
        sum([top << bits - bottom.bit_length() for top, bottom in ratios]), 1 << bits - 1
    )


def dot(p: Sequence[int], q: Sequence[int]) -> int:
    return sum(map(mul, p, q))


def root_above(numerator: int, denominator: int) -> Fraction:
    """Just at or above √(numerator/denominator)."""
    shift = max(BITS + (denominator.bit_length() - numerator.bit_length()) // 2, 0)
    scaled = -(-(numerator << 2 * shift) // denominator)
    root = math.isqrt(scaled)
    return Fraction(root + (root * root < scaled), 1 << shift)


def norm_above(vector: Iterable[Fraction]) -> Fraction:
    numbers, denominator = wholes(list(vector))
    return root_above(dot(numbers, numbers), denominator**2)


def below(value: Fraction) -> Fraction:
    """A short binary fraction just at or below the value."""
    return _shortened(value, 1)


def above(value: Fraction) -> Fraction:
    return _shortened(value, -1)


def _shortened(value: Fraction, sign: int) -> Fraction:
    numerator, denominator = value.as_integer_ratio()
    exponent = numerator.bit_length() - denominator.bit_length()
    if exponent > _MOST_BITS:
        raise RejectedError(f"The proof's numbers grow past 2^{_MOST_BITS}.")
    shift = min(max(BITS - exponent, 0), _MOST_BITS)
    whole, rest = divmod(sign * numerator << shift, denominator)
    return Fraction(sign * whole, 1 << shift) if rest else value


def float_below(value: Fraction) -> float:
    """The largest double at or below the value."""
    try:
        nearest = float(value)
    except OverflowError:
        return math.nextafter(math.inf, 0) if value > 0 else -math.inf
    return nearest if nearest <= value else math.nextafter(nearest, -math.inf)
