"""A set that holds the state: a centre plus errors, each carried by a matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from operator import mul

from cautio.checker.exact import (
    BITS,
    Point,
    Ratio,
    above,
    dot,
    norm_above,
    total,
    wholes,
)

# Half-widths of a box, then the radius of a ball.
Sizes = list[Fraction]
# Whole numbers, and the power of two that they are divided by.
Vector = tuple[list[int], int]


def tightened(sizes: Sizes) -> Sizes:
    radius = above(sizes[-1])
    widths = [min(above(width), radius) for width in sizes[:-1]]
    return [*widths, min(radius, norm_above(widths))]


class Error:
    """An unknown vector within sizes."""

    def __init__(self, sizes: Sizes) -> None:
        self._whole, self._denominator = wholes(sizes)
        self.radius = sizes[-1]

    def reach(self, direction: Vector) -> Ratio:
        """The most that its product with a direction can be."""
        numbers, denominator = direction
        boxed, squared = dot(self._whole, [*map(abs, numbers)]), dot(numbers, numbers)
        radius, denominator = self._whole[-1], denominator * self._denominator
        if boxed * boxed <= radius * radius * squared:
            return boxed, denominator
        shift = max(BITS - squared.bit_length() // 2, 0)
        return radius * (math.isqrt(squared << 2 * shift) + 1), denominator << shift


@dataclass(slots=True)
class Carried:
    """A matrix, as columns over a power of two, times an error."""

    columns: list[list[int]]
    denominator: int
    error: Error

    def pulled(self, direction: Vector) -> Vector:
        return [sum(map(mul, c, direction[0])) for c in self.columns], self.denominator * direction[
            1
        ]


@dataclass(frozen=True)
class Enclosure:
    centre: Point
    sizes: Sizes
    parts: list[Carried]

    def carried_reach(self, direction: Vector, tick: Callable[[], None]) -> Fraction:
        reaches = []
        for part in self.parts:
            tick()
            reaches.append(part.error.reach(part.pulled(direction)))
        return total(reaches)


def _identity(d: int) -> list[list[int]]:
    return [[int(i == j) for i in range(d)] for j in range(d)]


def fresh(centre: Point, sizes: Sizes) -> Enclosure:
    return Enclosure(centre, sizes, [Carried(_identity(len(centre)), 1, Error(sizes))])


def carry(
    enclosure: Enclosure,
    jacobian: list[tuple[float, ...]],
    centre: Point,
    error: Sizes,
    flat: Sizes,
    tick: Callable[[], None],
) -> Enclosure:
    """centre + jacobian·(state − old centre) + error, which is also within `flat` of the centre."""
    d = len(centre)
    entries, denominator = wholes([x for row in jacobian for x in row])
    rows, parts, cuts = [entries[i * d : (i + 1) * d] for i in range(d)], [], []
    for part in enclosure.parts:
        columns = []
        for column in part.columns:
            tick()
            columns.append([dot(row, column) for row in rows])
        divisor = part.denominator * denominator
        # Products are cut to a fixed length, and what that loses joins the new error.
        longest = max(map(abs, chain(*columns))).bit_length()
        if (shift := min(longest - BITS, divisor.bit_length() - 1)) > 0:
            columns, divisor = (
                [[x >> shift for x in column] for column in columns],
                divisor >> shift,
            )
            cuts.append((d * part.error.radius.numerator, part.error.radius.denominator * divisor))
        parts.append(Carried(columns, divisor, part.error))
    lost = total(cuts)
    parts.append(Carried(_identity(d), 1, Error([above(size + lost) for size in error])))
    carried = Enclosure(centre, flat, parts)
    widths = [min(flat[i], carried.carried_reach((e, 1), tick)) for i, e in enumerate(_identity(d))]
    return Enclosure(centre, tightened([*widths, flat[-1]]), parts)
