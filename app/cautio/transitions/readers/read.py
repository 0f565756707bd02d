"""Read a file of any supported format. The format is told by content, not by name."""

import codecs
import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple
from zipfile import BadZipFile

import pyarrow as pa

from cautio.transitions.log import Log
from cautio.transitions.readers.cells import looks_numeric
from cautio.transitions.readers.delimited import read_delimited
from cautio.transitions.readers.hdf5 import read_hdf5
from cautio.transitions.readers.json_records import read_json
from cautio.transitions.readers.layout import lay_out
from cautio.transitions.readers.npz import read_npz
from cautio.transitions.readers.options import Options, Roles
from cautio.transitions.readers.parquet import read_parquet
from cautio.transitions.readers.plan import plan
from cautio.transitions.readers.rows import read_rows
from cautio.transitions.readers.series import with_lags
from cautio.transitions.readers.source import Limits, Source, quoted, unreadable

HDF5_MAGIC = b"\x89HDF"
_HEAD_BYTES = 2**17
_FORMATS = {b"PAR1": "Parquet", b"PK": "npz", HDF5_MAGIC: "HDF5"}
_REFUSED = {
    b"\x1f\x8b": "The file is compressed with gzip. Upload it unpacked.",
    b"\x80": "The file is a Python pickle, which is never loaded. Save it as Parquet or npz.",
    b"\x93NUMPY": "The file is one array without names. Save named arrays with numpy.savez.",
}
# What the libraries raise on damaged bytes.
_DAMAGE = (
    *(pa.ArrowException, BadZipFile, zlib.error, csv.Error, EOFError, OSError),
    *(ValueError, KeyError, TypeError, OverflowError, RuntimeError),
)


class Reading(NamedTuple):
    log: Log
    format: str
    roles: Roles
    rows_read: int


@contextmanager
def opened(file: BinaryIO, options: Options, limits: Limits) -> Iterator[Source]:
    """Damage that shows while it is read is refused with its cause."""
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    kind = next((name for magic, name in _FORMATS.items() if head.startswith(magic)), "text")
    try:
        source = _open(file, head, kind, options, limits)
        limits.require("columns", len(source.names))
        limits.require("rows", source.rows or 0)
        yield source
    except UnicodeDecodeError:
        raise unreadable("The file's text is not UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise unreadable("The file's values are nested too deeply.") from None
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200]
        raise unreadable(f"The {kind} file is truncated or damaged: {cause}") from None


def read_file(file: BinaryIO, options: Options, limits: Limits) -> Reading:
    with opened(file, options, limits) as source:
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


def _open(file: BinaryIO, head: bytes, kind: str, options: Options, limits: Limits) -> Source:
    if kind == "Parquet":
        return read_parquet(file, limits)
    if kind == "HDF5":
        return read_hdf5(file, options, limits)
    if kind == "npz" and head[2:3] < b" ":
        return read_npz(file, options, limits)
    for reason in (reason for magic, reason in _REFUSED.items() if head.startswith(magic)):
        raise unreadable(reason)
    text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
    if not text.strip():
        raise unreadable("The file is empty.")
    if text.lstrip().startswith(("[", "{", "//")):
        return read_json(file, text, options)
    return read_delimited(file, text, options)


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
