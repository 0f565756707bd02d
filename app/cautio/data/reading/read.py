"""Read a file as a log."""

import re
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from cautio.data.log import Log
from cautio.data.reading.layout import lay_out
from cautio.data.reading.plan import plan
from cautio.data.reading.rows import read_rows
from cautio.data.reading.series import with_lags
from cautio.tables.cells import looks_numeric
from cautio.tables.opening import opened_in_turn
from cautio.tables.options import Options, Roles
from cautio.tables.source import Limits, Source, quoted, unreadable


class Reading(NamedTuple):
    log: Log
    format: str
    roles: Roles
    rows_read: int


def read_files(files: list[BinaryIO], options: Options, limits: Limits) -> Reading:
    with opened_in_turn(files, options, limits) as source:
        options = options.for_file(source.names)
        roles = plan(source.names, options.columns, lambda names: _numeric(source, names))
        rows, bits = read_rows(source, roles, limits)
    count = len(rows)
    if rows.is_series:
        _require_episodes_by_row(source, roles)
    log = lay_out(rows, bits, options)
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
    return Reading(log, source.format, {**roles, "ignore": ignored}, count)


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
