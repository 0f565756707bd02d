"""Read a file as a log."""

import re
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from cautio.data.log import Log
from cautio.data.reading.downloads import SETTLED, as_downloaded, stated_roles, with_names_and_bits
from cautio.data.reading.layout import lay_out
from cautio.data.reading.plan import plan
from cautio.data.reading.resampling import resampled
from cautio.data.reading.rows import Rows, read_rows
from cautio.data.reading.series import with_lags
from cautio.tables.cells import looks_numeric
from cautio.tables.opening import opened_in_turn
from cautio.tables.options import Options, Roles
from cautio.tables.source import Limits, Source, Step, quoted, unreadable


class Reading(NamedTuple):
    log: Log
    format: str
    roles: Roles
    rows_read: int
    padding_rows: int
    preparation: list[Step]


def read_files(files: list[BinaryIO], options: Options, limits: Limits) -> Reading:
    return _read(files, options, limits, may_be_download=len(files) == 1 and options == Options())


def _read(
    files: list[BinaryIO], options: Options, limits: Limits, may_be_download: bool
) -> Reading:
    with opened_in_turn(files, options, limits) as source:
        options = options.for_file(source.names)
        given = stated_roles(source.note, options.columns)
        roles = plan(source.names, given, lambda names: _numeric(source, names))
        rows, bits = read_rows(source, roles, limits)
    count = len(rows)
    if rows.is_series:
        _require_episodes_by_row(source, roles)
    log = lay_out(rows, bits, SETTLED if may_be_download and source.note else options)
    if source.rounding:
        log.hidden_errors = _stated_errors(source, rows)
    if source.note:
        log = with_names_and_bits(log, rows, source.note)
    if source.note and may_be_download:
        if (same := as_downloaded(log, rows, source.note, limits)) is None:
            del log, rows
            return _read(files, options, limits, may_be_download=False)
        log = same
    if options.interval:
        log = resampled(log, rows, options.interval)
    runs = Step("runs", count, f"Each of the {len(files)} files starts a new run.")
    steps, padding = (
        [runs] * (len(files) > 1) + source.preparation + rows.preparation,
        rows.padding_rows,
    )
    del rows
    # Arrow would keep its buffers, on top of the index that is built next.
    pa.default_memory_pool().release_unused()
    if options.lags or options.action_lags:
        log = with_lags(log, options.lags, options.action_lags, limits)
    if not (log.usable().any() or log.terminal().any()):
        raise unreadable(
            f"None of the {len(log.table)} rows has a successor. Add next-state columns, or put "
            "each episode's rows together and in order."
        )
    ignored = [*roles.get("ignore", []), *source.extras]
    return Reading(log, source.format, {**roles, "ignore": ignored}, count, padding, _merged(steps))


def _stated_errors(source: Source, rows: Rows) -> list[float]:
    """By column of the table, and then by input."""
    errors: list[float] = []
    for names in (rows.sources, rows.input_sources):
        for i, name in enumerate(names):
            stated = source.rounding.get(name) or [0.0]
            errors.append(stated[(i - names.index(name)) % len(stated)])
    return errors


def _merged(steps: list[Step]) -> list[Step]:
    """The same thing may have been done to each of many files."""
    counts: dict[tuple[str, str], int] = {}
    for what, rows, detail in steps:
        counts[what, detail] = counts.get((what, detail), 0) + rows
    return [Step(what, rows, detail) for (what, detail), rows in counts.items()]


def _require_episodes_by_row(source: Source, roles: Roles) -> None:
    marked = roles.keys() & {"episode", "episode_start", "episode_end", "terminal", "timeout"}
    for name in source.extras:
        if not marked and source.rows is not None and re.match("ep|traj", name, re.IGNORECASE):
            raise unreadable(
                f"{quoted(name)} describes episodes, but does not have an entry for each row. Add "
                "an array `episode` that has, so that no rows are joined across episodes.",
                column=name[:64],
            )


def _numeric(source: Source, names: list[str]) -> list[str]:
    first = next(source.batches(names), None) if names else None
    if first is None:
        return names
    return [name for name in names if looks_numeric(first.columns[name], source.decimal_comma)]
