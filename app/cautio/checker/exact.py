"""Exact arithmetic. Where a result is not rational, or grows long, it is rounded the safe way."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

# Far finer than the 53 bits of the numbers in a certificate.
_BITS = 128

Point = tuple[int, ...]


class Grid:
    """Holds doubles as whole multiples of one power of two, which makes vector sums fast."""

    def __init__(self, numbers: Iterable[float]) -> None:
        # Twice the finest step in use, so that the middle of any two numbers is whole too.
        self.denominator = 2 * max(number.as_integer_ratio()[1] for number in numbers)

    def whole(self, number: float) -> int:
        numerator, denominator = number.as_integer_ratio()
        return numerator * (self.denominator // denominator)

    def point(self, numbers: Sequence[float]) -> Point:
        return tuple(self.whole(number) for number in numbers)

    def squared_distance(self, p: Point, q: Point) -> Fraction:
        return Fraction(squared_steps(p, q), self.denominator**2)

    def distance_above(self, p: Point, q: Point) -> Fraction:
        scaled = squared_steps(p, q) << 2 * _BITS
        root = math.isqrt(scaled)
        return Fraction(root + (root * root < scaled), self.denominator << _BITS)


def squared_steps(p: Point, q: Point) -> int:
    return sum([(a - b) ** 2 for a, b in zip(p, q, strict=True)])


def below(value: Fraction) -> Fraction:
    """A short binary fraction just at or below the value."""
    numerator, denominator = value.as_integer_ratio()
    shift = max(_BITS + denominator.bit_length() - numerator.bit_length(), 0)
    return Fraction((numerator << shift) // denominator, 1 << shift)


def above(value: Fraction) -> Fraction:
    return -below(-value)


def float_below(value: Fraction) -> float:
    """The largest double at or below the value."""
    try:
        nearest = float(value)
    except OverflowError:
        return math.nextafter(math.inf, 0) if value > 0 else -math.inf
    return nearest if nearest <= value else math.nextafter(nearest, -math.inf)
