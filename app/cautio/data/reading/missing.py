"""Samples that a series lacks. The run breaks there, and nothing is filled in."""

import numpy as np

from cautio.data.log import ENDS_EPISODE, NO_SUCCESSOR, TERMINAL, TIMEOUT
from cautio.data.reading.rows import STORED_EPISODE, Rows
from cautio.tables.column import Mask
from cautio.tables.options import Options
from cautio.tables.source import listed

_EMPTY = "is empty or NaN"


def drop_missing_states(rows: Rows) -> None:
    """Before successors are taken from the next row."""
    if not np.isnan(rows.states.min()):
        return
    blanks: dict[str, Mask] = {}
    for name, values in zip(rows.sources, rows.states.T, strict=False):
        blanks[name] = np.isnan(values) | blanks.get(name, False)
    _drop(rows, blanks)


def drop_missing_steps(rows: Rows, options: Options) -> None:
    """A row without its action or reward has still given the row before it a successor."""
    blanks = {name: np.zeros(len(rows), bool) for name in rows.roles["action"]}
    for name, values in zip(rows.input_sources, rows.inputs.T, strict=True):
        blanks[name] |= np.isnan(values)
    if not rows.input_sources:
        blanks[rows.roles["action"][0]] = rows.codes < 0
    for name in rows.roles.get("reward", []):
        blanks[name] = np.isnan(rows.rewards) | blanks.get(name, False)
    for name, is_blank in blanks.items():
        if is_blank.any() and not rows.is_series:
            raise rows.fault(name, int(is_blank.argmax()), _EMPTY)
        for edge, is_edge, by in (("first", rows.begins_run, -1), ("last", rows.ends_run, 1)):
            if is_edge.any() and is_blank[is_edge].all() and name not in (options.shift or {}):
                raise rows.fault(
                    name,
                    int(is_edge.argmax()),
                    f"{_EMPTY}, like the {edge} row of every run, so its values may be a row out. "
                    f'If so, upload with shift={{"{name}": {by}}}. If not, delete those rows',
                )
    _drop(rows, blanks)


def _drop(rows: Rows, blanks: dict[str, Mask]) -> None:
    blanks = {name: is_blank for name, is_blank in blanks.items() if is_blank.any()}
    if not blanks:
        return
    for name, is_blank in blanks.items():
        _require_few(rows, name, is_blank)
    is_missing = np.logical_or.reduce([*blanks.values()])
    if is_missing.all():
        name = next(iter(blanks))
        raise rows.fault(name, int(blanks[name].argmax()), f"{_EMPTY}, and no row is whole")
    rows.note(
        "missing",
        is_missing,
        f"Rows that lack {listed([*blanks])} were dropped, and break their runs, as at rows "
        f"{rows.some(is_missing)}.",
    )
    before = np.flatnonzero(is_missing[1:] & ~rows.is_last[:-1])
    lacks_state = np.isnan(rows.states[before + 1]).any(axis=1)
    rows.flags[before] |= ENDS_EPISODE | (rows.flags[before + 1] & TIMEOUT)
    rows.flags[before[lacks_state]] |= NO_SUCCESSOR
    rows.drop(is_missing)


def _require_few(rows: Rows, name: str, is_blank: Mask) -> None:
    for row in np.flatnonzero(is_blank & rows.flagged(TERMINAL))[:1].tolist():
        raise rows.fault(name, row, f"{_EMPTY}, and dropping the row would lose its termination")
    for column in rows.having("episode") if not rows.roles.get("step") else ():
        for row in np.flatnonzero(is_blank & column.is_blank)[:1].tolist():
            raise rows.fault(
                column.name, row, "is empty, so the run that lacks a sample is unknown"
            )
    if stored := rows.columns.get(STORED_EPISODE):
        has_values = np.bincount(stored.codes, ~is_blank) > 0
        is_long = np.bincount(stored.codes) > 1
        for row in np.flatnonzero((is_long & ~has_values)[stored.codes])[:1].tolist():
            raise rows.fault(name, row, f"{_EMPTY}, like all of its run")
    if 2 * np.count_nonzero(is_blank) >= len(rows):
        raise rows.fault(
            name,
            int(is_blank.argmax()),
            f"{_EMPTY}, like half of the rows or more. A blank may then mean 0, or the value "
            "above, or a slower sensor. Fill the cells in, or delete the rows",
        )
