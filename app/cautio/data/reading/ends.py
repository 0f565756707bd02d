"""Where episodes end and why. A column that could say otherwise is never passed over."""

import numpy as np
import pyarrow as pa

from cautio.data.lengths import is_chained_in_order
from cautio.data.log import ENDS_EPISODE, RESUMES, TERMINAL, TIMEOUT
from cautio.data.reading.rows import Rows
from cautio.tables.clocks import counts_evenly
from cautio.tables.column import GLANCE, Column, Mask
from cautio.tables.flags import (
    MOST_LABELS,
    beyond_the_rest,
    blips,
    could_be_time_limit,
    flags_of,
    follows_action,
    is_switch,
    latches,
    marks_at_ends,
    possible_flag,
    unusual_rows,
)
from cautio.tables.names import is_fallback, is_index, is_info, is_note, plays
from cautio.tables.options import Options
from cautio.tables.source import listed, quoted, unreadable

_BITS = {"terminal": TERMINAL, "not_terminal": TERMINAL, "timeout": TIMEOUT, "episode_end": 0}


def marked_by(rows: Rows, role: str, column: Column, options: Options) -> Mask:
    is_excused = rows.codes < 0
    if is_excused.any() and (is_excused := is_excused & column.is_blank).any():
        # A row without an action is no step, and needs no flags.
        usual = int(unusual_rows(column, ~is_excused).argmin())
        column = column.taken(np.where(is_excused, usual, np.arange(len(rows))))
        return _marked(rows, role, column, options) & ~is_excused
    return _marked(rows, role, column, options)


def _marked(rows: Rows, role: str, column: Column, options: Options) -> Mask:
    with rows.placing_errors(column.name):
        values = options.values_marking(role, column.name)
        if role == "not_terminal" and not values and column.numbers is not None:
            # A discount is 0 where the episode terminates, whatever it is elsewhere.
            return column.numbers == 0 if column.label_count == 2 else ~flags_of(column)
        return flags_of(column, values) ^ (role == "not_terminal")


def read_flags(rows: Rows, options: Options) -> None:
    for role, bit in _BITS.items():
        for column in rows.having(role):
            rows.flags[marked_by(rows, role, column, options)] |= bit | ENDS_EPISODE
    timeouts = rows.flagged(TIMEOUT)
    is_done = all(is_fallback("terminal", name) for name in rows.roles.get("terminal", []))
    if is_done and rows.flagged(TERMINAL)[timeouts].all():
        # Here `done` is set at every timeout too, so it is terminal only elsewhere.
        rows.flags[timeouts] &= ~np.uint8(TERMINAL)


def read_starts(rows: Rows, options: Options) -> None:
    for column in rows.having("episode_start"):
        starts = marked_by(rows, "episode_start", column, options)
        rows.flags[:-1][starts[1:]] |= ENDS_EPISODE
        rows.flags[rows.is_first & ~starts & ~np.append(False, rows.is_explained[:-1])] |= RESUMES
    for column in rows.having("resumes"):
        resumes = marked_by(rows, "resumes", column, options)
        rows.flags[:-1][resumes[1:]] |= ENDS_EPISODE
        rows.flags[resumes] |= RESUMES


def require_no_other_flags(rows: Rows, options: Options) -> None:
    """Refuse a column that may tell of terminations which the known flags do not."""
    doubted = [c for c in rows.having("episode_end") if _may_mean_terminal(c.name, options)]
    others = [c for c in rows.having("unplaced") if c.label_count > 1 and not is_index(c.name)]
    if not (doubted or others):
        return
    is_last = _visible_ends(rows)
    for column in doubted:
        marked = flags_of(column) & ~rows.is_explained
        if not could_be_time_limit(marked, is_last):
            terminals = listed(rows.roles["terminal"])
            raise unreadable(
                f"The column {quoted(column.name)} ends episodes of uneven lengths where "
                f"{terminals} is not set, as at rows {rows.some(marked)}, so either may be the "
                'termination. Name the one that is in columns, as {"terminal": "…"}, and a column '
                'of time limits as the "timeout".',
                column=column.name[:64],
                rows=rows.some(marked),
            )
    for column in others:
        if (found := _open_marks(rows, column, is_last)) is not None and found.any():
            raise possible_flag(column, found, rows.some(found))


def _may_mean_terminal(name: str, options: Options) -> bool:
    is_settled = "terminal" in options.columns or name in options.columns.get("episode_end", [])
    return plays("terminal", name) and not is_settled


def _visible_ends(rows: Rows) -> Mask:
    return rows.is_last if rows.is_series else rows.is_last | ~is_chained_in_order(rows.table)


def _open_marks(rows: Rows, column: Column, is_last: Mask) -> Mask | None:
    """The rows that it may mark as terminal, and that nothing else explains."""
    has_terminals, timeouts = rows.flagged(TERMINAL), rows.flagged(TIMEOUT)
    has_column = bool(rows.roles.keys() & {"terminal", "not_terminal"})
    shows_episodes = is_last[:-1].any() and 2 * np.count_nonzero(is_last) <= len(rows)
    if shows_episodes and (marked := marks_at_ends(column, is_last)) is not None:
        if marked[:-1][is_last[:-1]].all() and column.label_count > MOST_LABELS:
            # A figure for each episode, such as its return.
            return None
        # Marks at some of the timeouts tell two kinds of end apart.
        marked &= ~has_terminals & ~(timeouts & marked[timeouts].all())
        if not (has_column and could_be_time_limit(marked, is_last)):
            return marked
        return marked & timeouts
    if has_terminals.any() or is_note(column.name) or column.label_count > MOST_LABELS:
        return None
    if not (shows_episodes or rows.is_series):
        marked = beyond_the_rest(column, rows.successors)
        if marked is not None:
            return marked
    if follows_action(column, rows.codes):
        return None
    if shows_episodes and (marked := latches(column, is_last)) is not None:
        return marked
    if is_switch(column) and not (has_column or is_info(column.name)):
        is_held = np.count_nonzero(column.changes) == 1 and not column.changes[-2:].any()
        # A value for each of two runs is judged with the links between them.
        return (
            None if is_held and rows.is_series else unusual_rows(column, ~is_last | is_last.all())
        )
    return None if shows_episodes else blips(column)


def require_plain_state(rows: Rows, names: list[str]) -> None:
    """`names` are the coordinates, which were taken as the state only for being numbers."""
    matters = ~rows.is_last
    for i, name in enumerate(names if len(names) > 1 else ()):
        if Column(name, pa.array(rows.states[:GLANCE, i])).is_measurement():
            continue
        column = Column(name, pa.array(rows.states[:, i]))
        marked = marks_at_ends(column, rows.is_last) if column.label_count <= MOST_LABELS else None
        if (marked := blips(column) if marked is None else marked) is not None and marked.any():
            raise possible_flag(column, marked, rows.some(marked))
        runs, codes = np.count_nonzero(column.changes) + 1, column.codes
        is_whole, period = not (rows.states[:, i] % 1).any(), column.label_count
        if period == 1:
            behaviour = "never changes"
        elif counts_evenly(rows.states[:, i], matters):
            behaviour = "counts evenly, as a clock does"
        elif is_whole and runs == period <= len(rows) / 2:
            behaviour = "has a new value for each run of rows, as an id does"
        elif is_whole and 1 < period < len(rows) / 2 and (codes[period:] == codes[:-period]).all():
            behaviour = "repeats its values in turn, as the ids of several runs do"
        else:
            continue
        raise unreadable(
            f"The column {quoted(name)} {behaviour}, so it may not be part of the state. Say what "
            'it is in columns: "state", "step", "episode" or "ignore".',
            column=name[:64],
        )
