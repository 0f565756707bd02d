"""From a file's rows to a log: their order, their episodes, and which are transitions at all."""

import numpy as np

from cautio.data.lengths import is_chained_in_order
from cautio.data.log import ENDS_EPISODE, NO_SUCCESSOR, RESUMES, TERMINAL, Log
from cautio.data.reading.ends import (
    read_flags,
    read_starts,
    require_no_other_flags,
    require_plain_state,
)
from cautio.data.reading.links import check_given_links, check_own_links
from cautio.data.reading.missing import drop_missing_states, drop_missing_steps
from cautio.data.reading.padding import drop_padding, drop_unfilled
from cautio.data.reading.plan import require_one_input
from cautio.data.reading.rows import STORED_EPISODE, Rows
from cautio.tables.clocks import Clock, clocks_among, counts_evenly
from cautio.tables.column import Column, Mask
from cautio.tables.flags import MOST_LABELS
from cautio.tables.names import coordinate_of, is_info, may_be_id, plays
from cautio.tables.options import Options
from cautio.tables.roles import require_present
from cautio.tables.runs import ends_of, groups_of, runs_of, takes_turns
from cautio.tables.source import listed, unreadable
from cautio.values import LARGEST_NUMBER


def lay_out(rows: Rows, bits: list[int], options: Options) -> Log:
    """Each unplaced column is moved to the role that it turns out to have."""
    _ignore_settings(rows)
    constants = [column.name for column in rows.having("unplaced") if column.label_count == 1]
    require_one_input(rows.roles, options.columns, constants)
    read_flags(rows, options)
    if options.padding is not False:
        drop_unfilled(rows, ends_of(groups_of(_ids(rows), len(rows))))
    is_before_gap = _put_in_order(rows, options)
    read_starts(rows, options)
    gaps = rows.break_after(is_before_gap)
    rows.note("gaps", gaps, f"Runs break at gaps in the clock, as after rows {rows.some(gaps)}.")
    if rows.is_series:
        drop_missing_states(rows)
    require_no_other_flags(rows, options)
    if rows.is_series:
        names = rows.roles["state"]
        is_named = "state" in options.columns or coordinate_of(names[0])[0].startswith("state:")
        require_plain_state(rows, [] if is_named else rows.coordinates)
        rows.successors[:-1] = rows.states[1:]
    _mark_missing_successors(rows)
    drop_padding(rows, options)
    drop_missing_steps(rows, options)
    (check_own_links if rows.is_series else check_given_links)(rows, options)
    if (options.lags or options.action_lags) and not rows.is_series:
        rows.break_after(~is_chained_in_order(rows.table))
    for name in [*rows.roles.get("unplaced", [])]:
        rows.assign(name, "ignore")
    return _as_log(rows, bits, options)


def _ids(rows: Rows) -> list[Column]:
    stored = [rows.columns[STORED_EPISODE]] if STORED_EPISODE in rows.columns else []
    return [*stored, *rows.having("episode")]


def _ignore_settings(rows: Rows) -> None:
    """One number in several spellings, or a value in each file's first row alone, as a period."""
    for column in rows.having("unplaced"):
        values = column.numbers if 1 < column.label_count <= MOST_LABELS else None
        if values is not None and (values == values[0]).all():
            rows.assign(column.name, "ignore")
    stored = rows.columns.get(STORED_EPISODE)
    is_later = np.append(False, ~stored.changes[:-1] if stored else np.ones(len(rows) - 1, bool))
    for column in rows.having("unplaced") if is_later.mean() >= 0.9 else ():
        codes = column.codes[is_later]
        if (codes == codes[0]).all() and not column.labels[codes[0]]:
            rows.assign(column.name, "ignore")


def _put_in_order(rows: Rows, options: Options) -> Mask:
    """Returns the rows before gaps in the clock.

    Transitions that bring their own successors need only the ends of their episodes.
    """
    if options.interval and not rows.is_series:
        raise unreadable(
            f"interval resamples a series, but {listed(rows.roles['next_state'])} gives each row "
            'its own successor. List that under "ignore" in columns if the rows follow each other.'
        )
    if not (rows.is_series or options.lags or options.action_lags or options.shift):
        groups = groups_of(_ids(rows), len(rows))
        if takes_turns(groups) and (np.diff(order := groups.argsort(kind="stable")) < 0).any():
            rows.keep(order)
            groups = groups[order]
        rows.flags[ends_of(groups)] |= ENDS_EPISODE
        restarts = np.zeros(len(rows), bool)
        for column in rows.having("step"):
            if column.numbers is not None and counts_evenly(column.numbers, ~rows.is_last):
                ticks = np.diff(column.numbers)
                restarts[:-1] |= ticks * np.median(ticks) < 0
        if restarts.any():
            # Where the state goes on, the counter has only wrapped around.
            rows.flags[restarts & ~is_chained_in_order(rows.table)] |= ENDS_EPISODE
        return restarts
    for column in rows.having("unplaced") if "episode" not in options.columns else ():
        if may_be_id(column.name) and 3 * column.label_count <= 2 * len(rows):
            rows.assign(column.name, "episode")
    others = [column for column in rows.having("unplaced") if not is_info(column.name)]
    clocks = clocks_among(rows.having("step"), [] if options.columns.get("step") == [] else others)
    runs = runs_of(_ids(rows), clocks, len(rows), options)
    if runs.order is not None:
        rows.keep(runs.order)
        is_moved = runs.order != np.arange(len(rows))
        rows.note("reordered", is_moved, "Each run's rows were put together, oldest first.")
    rows.flags[runs.is_last] |= ENDS_EPISODE
    rows.flags[runs.is_id_back] |= RESUMES
    for name in runs.clocks:
        rows.assign(name, "step")
    if options.interval:
        clock = _clock_among([clock for clock in clocks if clock.name in runs.clocks], options)
        times = clock.times if runs.order is None else clock.times[runs.order]
        rows.clock, rows.times = clock.name, np.column_stack([times, np.roll(times, -1)])
    return runs.is_before_gap


def _clock_among(clocks: list[Clock], options: Options) -> Clock:
    """The one in whose units the interval is."""
    named = [clock for clock in clocks if clock.is_named]
    named = [clock for clock in named if clock.name in options.columns.get("step", ())] or named
    if len(named) != 1:
        names = listed([clock.name for clock in named])
        raise unreadable(
            "interval is in the clock's units, but "
            f"{f'{names} are each' if named else 'no column is'}"
            ' a clock. Name one in columns, as {"step": "…"}.'
        )
    return named[0]


def _mark_missing_successors(rows: Rows) -> None:
    """A terminal row's successor may be anything, and that of any last row may be blank."""
    if rows.is_series:
        rows.flags[rows.is_last] |= NO_SUCCESSOR
        return
    if -LARGEST_NUMBER <= rows.successors.min() <= rows.successors.max() <= LARGEST_NUMBER:
        return
    is_missing = ~(np.abs(rows.successors) <= LARGEST_NUMBER).all(axis=1)
    is_blank = np.isnan(rows.successors).all(axis=1) & rows.is_last
    for row in np.flatnonzero(is_missing & ~is_blank & ~rows.flagged(TERMINAL))[:1].tolist():
        column = int(np.argmin(np.abs(rows.successors[row]) <= LARGEST_NUMBER))
        is_empty = np.isnan(rows.successors[row, column])
        fault = "is empty or NaN" if is_empty else f"is beyond ±{LARGEST_NUMBER}"
        raise rows.fault(rows.sources[len(rows.coordinates) + column], row, fault)
    rows.flags[is_missing] |= NO_SUCCESSOR
    rows.successors[is_missing] = rows.states[is_missing]


def _as_log(rows: Rows, bits: list[int], options: Options) -> Log:
    lacking = rows.flagged(NO_SUCCESSOR)
    rows.successors[lacking] = rows.states[lacking]
    is_taken = np.bincount(rows.codes, minlength=len(rows.actions)) > 0
    actions = [action for action, taken in zip(rows.actions, is_taken, strict=True) if taken]
    codes = rows.codes if is_taken.all() else (is_taken.cumsum() - 1).astype(np.int32)[rows.codes]
    bits = [min(width, 32) for width in bits] if options.float32 else bits
    log = Log(rows.table, codes, rows.flags, actions, rows.coordinates, bits)
    if rows.roles.keys() & {"terminal", "not_terminal"} and not rows.flagged(TERMINAL).any():
        log.marks_terminals = True
    if not np.array_equal(rows.file_rows, np.arange(len(rows))):
        log.file_rows = rows.file_rows
    names = [*dict.fromkeys([*rows.sources, *rows.roles["action"]])]
    exact = names if options.exact is True else options.exact or []
    require_present(exact, names)
    log.has_reward, log.has_exact_inputs = (
        "reward" in rows.roles,
        {*rows.roles["action"]} <= {*exact},
    )
    if sources := rows.input_sources:
        log.inputs, log.input_bits = (
            rows.inputs,
            min(rows.input_bits, 32 if options.float32 else 64),
        )
        log.input_names = [
            name if sources.count(name) == 1 else f"{name}[{j - sources.index(name)}]"
            for j, name in enumerate(sources)
        ]
    elif not plays("action", rows.roles["action"][0]):
        log.input_names = rows.roles["action"]
    log.exact = [i for i, name in enumerate(rows.sources) if name in exact]
    return log
