"""A set that holds the state: a centre plus errors, each carried by a matrix."""

from dataclasses import dataclass
from fractions import Fraction

from cautio.checker.exact import BITS, Point, above, dot, norm_above, root_above, wholes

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

    def reach(self, direction: Vector) -> Fraction:
        """The most that its product with a direction can be."""
        numbers, denominator = direction
        boxed = dot(self._whole, [abs(x) for x in numbers])
        balled = self._whole[-1] ** 2 * dot(numbers, numbers)
        denominator *= self._denominator
        if boxed * boxed <= balled:
            return Fraction(boxed, denominator)
        return root_above(balled, denominator**2)


@dataclass(frozen=True)
class Carried:
    """A matrix, as columns over a power of two, times an error."""

    columns: list[list[int]]
    denominator: int
    error: Error

    def pulled(self, direction: Vector) -> Vector:
        return [dot(c, direction[0]) for c in self.columns], self.denominator * direction[1]


@dataclass(frozen=True)
class Enclosure:
    centre: Point
    sizes: Sizes
    parts: list[Carried]

    def carried_reach(self, direction: Vector) -> Fraction:
        return sum((part.error.reach(part.pulled(direction)) for part in self.parts), Fraction(0))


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
) -> Enclosure:
    """centre + jacobian·(state − old centre) + error, which is also within `flat` of the centre."""
    d = len(centre)
    entries, denominator = wholes([x for row in jacobian for x in row])
    rows, parts, lost = [entries[i * d : (i + 1) * d] for i in range(d)], [], Fraction(0)
    for part in enclosure.parts:
        columns = [[dot(row, column) for row in rows] for column in part.columns]
        divisor = part.denominator * denominator
        # Products are cut to a fixed length, and what that loses joins the new error.
        longest = max(abs(x) for column in columns for x in column).bit_length()
        if (shift := min(longest - BITS, divisor.bit_length() - 1)) > 0:
            columns, divisor = (
                [[x >> shift for x in column] for column in columns],
                divisor >> shift,
            )
            lost += d * part.error.radius / divisor
        parts.append(Carried(columns, divisor, part.error))
    parts.append(Carried(_identity(d), 1, Error([above(size + lost) for size in error])))
    carried = Enclosure(centre, flat, parts)
    widths = [min(flat[i], carried.carried_reach((e, 1))) for i, e in enumerate(_identity(d))]
    return Enclosure(centre, tightened([*widths, flat[-1]]), parts)
