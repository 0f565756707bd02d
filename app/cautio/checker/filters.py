"""Coordinates whose dynamics are not learnt: filters of the past, and inputs that nobody
controls.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cautio.checker.elementary import BITS, Interval, fixed, fixed_above, times

MOST_STAGES, LONGEST_HISTORY = 64, 20_000


class Filter(NamedTuple):
    """A chain of `length` stages. Each keeps `pole` of itself, and takes the rest from the one
    before.

    The first takes it from `of`, a measured coordinate or, past those, an input. Before the log and
    before a history, that was between `low` and `high`.
    """

    of: int
    pole: float
    length: int
    low: float
    high: float


class Exogenous(NamedTuple):
    """This coordinate stays between `low` and `high`, and moves by at most `change` in a step."""

    of: int
    low: float
    high: float
    change: float = math.inf


class Known(NamedTuple):
    """A coordinate's next value is within `noise` of the formula, and between `low` and `high`."""

    formula: str
    noise: float = 0.0
    low: float = -1e100
    high: float = 1e100


def stages_of(filters: Sequence[Filter], measured: int) -> Iterator[tuple[int, Filter, str]]:
    """Each stage's coordinate, its filter, and the name of what feeds it."""
    number = measured
    for own in filters:
        source = f"x[{own.of}]" if own.of < measured else f"u[{own.of - measured}]"
        for _ in range(own.length):
            yield number, own, source
            source, number = f"x[{number}]", number + 1


def known_dynamics(
    filters: Sequence[Filter], exogenous: Sequence[Exogenous], measured: int
) -> dict[int, Known]:
    found = {
        number: Known(f"{own.pole!r}*x[{number}] + {1.0 - own.pole!r}*{source}")
        for number, own, source in stages_of(filters, measured)
    }
    for of, low, high, change in exogenous:
        middle = 0.5 * (low + high)
        half = math.nextafter(max(high - middle, middle - low), math.inf) * (low < high)
        found[of] = (
            Known(f"x[{of}]", change, low, high)
            if change < high - low
            else Known(repr(middle), half, low, high)
        )
    return found


def after_history(
    filters: Sequence[Filter],
    rows: Sequence[Sequence[float]],
    measured: int,
    before: Sequence[float] | None,
    tick: Callable[[], None],
) -> list[Interval]:
    """Each stage, after rows of measured coordinates and inputs.

    `before` are the inputs before those.
    """
    found = list[Interval]()
    for of, pole, length, low, high in filters:
        if before and of >= measured:
            low = high = before[of - measured]
        keep, take = ((fixed(x), fixed_above(x)) for x in (pole, 1.0 - pole))
        stages = [(fixed(low), fixed_above(high))] * length
        for row in rows:
            tick()
            fed = [(fixed(row[of]), fixed_above(row[of])), *stages]
            stages = [
                _sum(_scaled(keep, own), _scaled(take, source))
                for own, source in zip(stages, fed, strict=False)
            ]
        found += stages
    return found


def _scaled(factor: Interval, value: Interval) -> Interval:
    return min(x * value[0] for x in factor) >> BITS, max(times(x, value[1]) for x in factor)


def _sum(first: Interval, second: Interval) -> Interval:
    return first[0] + second[0], first[1] + second[1]
