"""What clocks and counters say about the order of rows, and about gaps between them."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from cautio.errors import UnreadableFileError
from cautio.numerics.arrays import Floats, Ints
from cautio.tables.column import Column, Mask
from cautio.tables.names import is_index
from cautio.tables.source import quoted, unreadable
from cautio.tables.times import DAY

# A tick within this share of the usual one is jitter. Beyond it, a row may be missing.
_JITTER = 0.5
# A whole run whose ticks differ by this share was logged at another rate.
_OTHER_RATE = 0.02
# A column with no clock's name must tick evenly in this share of its rows.
STEADY, _FEWEST_TICKS = 0.8, 4


class Clock(NamedTuple):
    name: str
    times: Floats
    is_named: bool  # if not, it may as well count down as run backwards

    def taken(self, rows: Ints) -> "Clock":
        return self._replace(times=self.times[rows])


class Ticks(NamedTuple):
    direction: int
    is_even: Mask  # from each row to the next
    share: float  # of the ticks that matter


def ticks_of(times: Floats, matters: Mask) -> Ticks:
    """`matters` is false where the next row is known to start another episode."""
    with np.errstate(invalid="ignore", over="ignore"):
        ticks = np.diff(times, append=np.nan)
    own = ticks[:-1][matters[:-1]]
    direction = -1 if np.count_nonzero(own < 0) > np.count_nonzero(own > 0) else 1
    ticks, forward = direction * ticks, np.abs(own[direction * own > 0])
    if len(forward) == 0:
        return Ticks(direction, np.zeros(len(ticks), bool), float(len(own) == 0))
    short, usual = np.percentile(forward, [25, 50], method="lower")
    if forward.min() == 1 and usual <= 2 and not (forward % 1).any():
        usual = 1.0
    elif short < 0.55 * usual:
        # Many rows are missing, so the usual tick is itself a gap.
        usual = short
    is_even = np.abs(ticks - usual) < _JITTER * usual
    return Ticks(direction, is_even, np.count_nonzero(is_even & matters) / len(own))


def counts_evenly(times: Floats, matters: Mask) -> bool:
    if np.count_nonzero(matters[:-1]) < _FEWEST_TICKS:
        return False
    ticks = ticks_of(times, matters)
    by_one = np.count_nonzero((np.diff(times) == ticks.direction) & matters[:-1])
    rises = ticks.direction * np.diff(times)[matters[:-1]] > 0
    return bool(ticks.share >= STEADY or (2 * by_one > len(rises) and rises.mean() >= 0.6))


def clocks_among(named: list[Column], others: list[Column]) -> list[Clock]:
    """Those that are called clocks or hold times, and then other columns of numbers."""
    for column in (*named, *(column for column in others if column.looks_like_times())):
        if column.numbers is None and column.seconds is None:
            fault = f"is in no form of number or time that can be read{_first_unread(column)}"
            raise not_a_clock(column.name, fault)
    timed = [column for column in (*named, *others) if column.seconds is not None]
    clocks = _with_dates([Clock(c.name, c.seconds, True) for c in timed if c.seconds is not None])
    counted = [(c, True) for c in named] + [(c, False) for c in others]
    return clocks + [Clock(c.name, c.numbers, sure) for c, sure in counted if c.numbers is not None]


def _first_unread(column: Column) -> str:
    def is_unread(last: int) -> bool:
        part = column.taken(np.arange(last + 1))
        return part.numbers is None and part.seconds is None

    row = bisect_left(range(len(column) - 1), True, key=is_unread)
    return f", as in row {row}: {quoted(column.labels[column.codes[row]])}"


def _with_dates(clocks: list[Clock]) -> list[Clock]:
    """A time of day gets the date beside it or, failing that, goes on past midnight."""
    of_day = [clock for clock in clocks if np.nanmax(np.abs(clock.times), initial=0) < DAY]
    others = [clock for clock in clocks if not any(clock is own for own in of_day)]
    dates = [clock for clock in others if not np.nansum(clock.times % DAY)]
    if len(of_day) == len(dates) == 1:
        rest = [clock for clock in others if clock is not dates[0]]
        return [of_day[0]._replace(times=of_day[0].times + dates[0].times), *rest]
    for clock in of_day:
        is_known = ~np.isnan(clock.times)
        clock.times[is_known] = np.unwrap(clock.times[is_known], period=DAY)
    return clocks


def in_time_order(
    clocks: list[Clock], groups: Ints, interval: float | None
) -> tuple[Ints | None, Mask, list[str]]:
    """The rows oldest first, unless they are so already; where a run breaks; and the clocks used.

    Rows of one group stand together, and stay so.
    """
    matters = np.append(groups[1:] == groups[:-1], False)
    named, order = [clock for clock in clocks if clock.is_named], None
    steady = [c for c in clocks if not c.is_named and counts_evenly(c.times, matters)]
    indices = [clock for clock in clocks if not clock.is_named and _may_order(clock)]
    if leading := named or steady or indices:
        lead = max(leading, key=lambda clock: _merit(ticks_of(clock.times, matters)))
        order = _order_by(lead, groups, matters)
    if order is not None:
        named, steady = ([clock.taken(order) for clock in some] for some in (named, steady))
        matters = np.append(groups[order][1:] == groups[order][:-1], False)
    breaks, used = np.zeros(len(groups), bool), []
    for clock in (*named, *steady) if named or steady else indices:
        ticks = ticks_of(clock.times, matters)
        if clock.name == lead.name or ticks.share >= STEADY or not clock.is_named:
            is_lead = clock.name == lead.name and clock.is_named
            breaks |= ~(
                _even_in_each_run(clock, ticks, matters, interval) if is_lead else ticks.is_even
            )
            used.append(clock.name)
        elif (np.diff(clock.times)[matters[:-1]] < 0).mean() > 1 - STEADY:
            raise not_a_clock(clock.name, "does not count up evenly")
    return order, breaks, used


def _even_in_each_run(clock: Clock, ticks: Ticks, matters: Mask, interval: float | None) -> Mask:
    """Runs at different rates are of different systems, unless they are resampled to an
    `interval`.
    """
    runs, steps = np.append(0, (~matters[:-1]).cumsum()), np.diff(clock.times, append=np.nan)
    if runs[-1] == 0 or not (is_used := ticks.is_even & matters).any():
        return ticks.is_even
    counts, sizes = (np.bincount(runs, weights) for weights in (is_used, matters))
    means = np.bincount(runs, np.where(is_used, steps, 0.0)) / counts.clip(1)
    usual, jitter = (
        np.percentile(steps[is_used], 50, method="lower"),
        (steps - means[runs])[is_used].std(),
    )
    is_odd = np.abs(means - usual) > _OTHER_RATE * usual + 4 * jitter / np.sqrt(counts.clip(1))
    is_even = ticks.is_even.copy()
    for run in np.flatnonzero(is_odd & (sizes >= 2 * _FEWEST_TICKS)):
        rows = slice(*runs.searchsorted([run, run + 1]))
        if (own := ticks_of(clock.times[rows], matters[rows])).share < STEADY:
            continue
        step = np.nanmedian(steps[rows][:-1])
        if not 0 < step <= (1 + _OTHER_RATE) * (interval or 0):
            advice = (
                "Put each oldest first" if step < 0 else "Give an interval at least as long as both"
            )
            raise unreadable(
                f"{quoted(clock.name)} moves by {step:.4g} in run {run}, and by {usual:.4g} in "
                f'others. {advice}, or list it under "ignore" if it is not the system\'s time.',
                column=clock.name[:64],
            )
        is_even[rows] = own.is_even
    return is_even


def _may_order(clock: Clock) -> bool:
    """A frame's index, or whole numbers that only fall, as 202401252200 does newest first."""
    ticks = np.diff(clock.times)
    only_falls = len(ticks) > _FEWEST_TICKS and (ticks < 0).all() and not (ticks % 1).any()
    return is_index(clock.name) or bool(only_falls)


def _merit(ticks: Ticks) -> tuple[bool, int, float]:
    return ticks.share >= 0.5, ticks.direction, ticks.share


def _order_by(clock: Clock, groups: Ints, matters: Mask) -> Ints | None:
    ticks = ticks_of(clock.times, matters)
    if ticks.share >= 0.5 and ticks.direction > 0:
        return None
    if not clock.is_named:
        raise out_of_order(clock.name, "counts down" if ticks.share >= 0.5 else "jumps about")
    if ticks.share >= 0.5:
        return np.arange(len(groups))[::-1]
    order = np.lexsort([clock.times, groups])
    gaps = np.diff(clock.times[order])[matters[:-1]]
    # Only exact ticks show that shuffled rows are one run, and not several that overlap.
    if gaps.min() > 0 and np.isclose(gaps, gaps.min(), rtol=1e-6, atol=0).mean() >= STEADY:
        return order
    if 2 * np.count_nonzero(gaps == 0) >= len(gaps):
        backwards = ", and put them oldest first" if ticks.direction < 0 else ""
        raise unreadable(
            f"Several rows have the same {quoted(clock.name)}, so the next row may not be the "
            'successor. If they are of several runs, name their column: {"episode": "…"} in '
            f'columns. If the clock is only coarse, list it under "ignore"{backwards}.',
            column=clock.name[:64],
        )
    raise not_a_clock(clock.name, "does not count up evenly")


def out_of_order(name: str, fault: str) -> UnreadableFileError:
    return unreadable(
        f"The column {quoted(name)} {fault}, so the rows may not run oldest first. If it is a "
        'clock, name it as the "step" in columns. If not, list it under "ignore".',
        column=name[:64],
    )


def not_a_clock(name: str, fault: str) -> UnreadableFileError:
    return unreadable(
        f"The column {quoted(name)} {fault}. If it is not a clock, say what it is in columns: "
        'under "state" or "ignore". The rows are then taken to run oldest first, with no gaps.',
        column=name[:64],
    )
