"""Put each run's rows together and oldest first, by ids and clocks."""

from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Ints
from cautio.tables.clocks import Clock, in_time_order
from cautio.tables.column import Column, Mask
from cautio.tables.names import is_episode_id
from cautio.tables.options import Options
from cautio.tables.source import quoted, unreadable


class Runs(NamedTuple):
    order: Ints | None  # None if the file's is right
    is_last: Mask  # of its id's rows, in that order
    is_before_gap: Mask
    is_id_back: Mask  # whether the row is the first of an id that has had rows before
    clocks: list[str]


def groups_of(ids: list[Column], count: int) -> Ints:
    """A number for each combination of ids."""
    groups = np.zeros(count, np.int64)
    for column in ids:
        groups = groups * column.label_count + column.codes
        groups = np.unique(groups, return_inverse=True)[1] if len(ids) > 2 else groups
    return groups


def ends_of(groups: Ints) -> Mask:
    return np.append(groups[1:] != groups[:-1], True)


def takes_turns(groups: Ints) -> bool:
    """If not, an id that comes back after a block of rows is another run."""
    return bool(2 * np.count_nonzero(ends_of(groups)) > len(groups) + 1)


def runs_of(ids: list[Column], clocks: list[Clock], count: int, options: Options) -> Runs:
    groups, order = groups_of(ids, count), None
    if takes_turns(groups):
        if not ("episode" in options.columns or any(clock.is_named for clock in clocks)):
            _require_turns(ids)
        order = np.argsort(groups, kind="stable")
        groups, clocks = groups[order], [clock.taken(order) for clock in clocks]
    blocks = np.append(0, ends_of(groups)[:-1].cumsum())
    by_time, breaks, used = in_time_order(clocks, blocks, options.interval)
    if by_time is not None:
        blocks, order = blocks[by_time], by_time if order is None else order[by_time]
        groups = groups[by_time]
    is_last, is_back = ends_of(blocks), np.zeros(count, bool)
    firsts = np.flatnonzero(np.append(True, is_last[:-1]))
    is_back[np.delete(firsts, np.unique(groups[firsts], return_index=True)[1])] = True
    return Runs(order, is_last, breaks, is_back, used)


def _require_turns(ids: list[Column]) -> None:
    for column in ids:
        codes, period = column.codes, column.label_count
        is_regular = period < len(codes) and (codes[period:] == codes[:-period]).mean() > 0.9
        if column.changes.mean() > 0.5 and not (is_regular or is_episode_id(column.name)):
            raise unreadable(
                f"The column {quoted(column.name)} changes in most rows, so it may tell runs "
                'apart or be a measurement. Say what it is in columns: "episode", "state" or '
                '"ignore".',
                column=column.name[:64],
            )
