"""Open a file of any supported format. The format is told by content, not by name."""

import codecs
import csv
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import BinaryIO
from zipfile import BadZipFile

import pyarrow as pa

from cautio.tables.delimited import read_delimited
from cautio.tables.hdf5 import read_hdf5
from cautio.tables.json_records import read_json
from cautio.tables.npz import read_npz
from cautio.tables.options import Options
from cautio.tables.parquet import read_parquet
from cautio.tables.source import Batch, Limits, Source, listed, unreadable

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


def is_hdf5(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(HDF5_MAGIC)) == HDF5_MAGIC


@contextmanager
def opened_in_turn(files: list[BinaryIO], options: Options, limits: Limits) -> Iterator[Source]:
    """Several files as one table, in which each starts a new run."""
    with ExitStack() as stack:
        sources = [stack.enter_context(opened(file, options, limits)) for file in files]
        first, *others = sources
        for position, other in enumerate(others, 1):
            if odd := sorted(set(first.names) ^ set(other.names)):
                raise unreadable(f"Only one of runs 0 and {position} has {listed(odd)}.")
            if other.decimal_comma != first.decimal_comma:
                raise unreadable(f"Only one of runs 0 and {position} has decimal commas.")

        def batches(names: list[str]) -> Iterator[Batch]:
            for position, source in enumerate(sources):
                for count, batch in enumerate(source.batches(names)):
                    batch.episode = batch.episode or (None if count else str(position))
                    yield batch

        whole = replace(
            first,
            # If any run is text, "1" must be the action 1 in all of them.
            format=next((s.format for s in sources if s.format in ("csv", "json")), first.format),
            batches=batches,
            rows=sum(source.rows or 0 for source in sources) or None,
            extras=[*{name: None for source in sources for name in source.extras}],
        )
        yield whole if others else first
