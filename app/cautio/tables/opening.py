"""Open a file of any supported format. The format is told by content, not by name."""

import codecs
import csv
import gzip
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import zip_longest
from typing import BinaryIO, cast
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from cautio.tables.arrow import FILE_MAGIC, STREAM_MAGIC, read_arrow
from cautio.tables.delimited import read_delimited
from cautio.tables.hdf5 import read_hdf5
from cautio.tables.json_records import read_json
from cautio.tables.matlab import read_matlab
from cautio.tables.note import joined_note
from cautio.tables.npz import read_npz
from cautio.tables.options import Options
from cautio.tables.parquet import read_parquet
from cautio.tables.source import Batch, Limits, Source, Step, listed, quoted, unreadable
from cautio.tables.text import CHUNK, as_utf8, encoding_of, no_log, require_text
from cautio.tables.workbook import sheet_as_csv

_HEAD_BYTES = 2**17
_FORMATS: dict[bytes | tuple[bytes, ...], str] = {
    b"PAR1": "Parquet",
    (b"PK\x03\x04", b"PK\x05\x06"): "zip",
    b"\x89HDF": "HDF5",
    (b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file"): "MATLAB",
    (FILE_MAGIC, STREAM_MAGIC): "Arrow",
    b"\x1f\x8b": "gzip",
}
_REFUSED = {
    b"\x80": "The file is a Python pickle, which is never loaded. Save it as Parquet or npz.",
    b"\x93NUMPY": "The file is one array without names. Save named arrays with numpy.savez.",
}
# What the libraries raise on damaged bytes. Broken XML is a SyntaxError.
_DAMAGE = (
    *(pa.ArrowException, BadZipFile, zlib.error, csv.Error, struct.error, EOFError, OSError),
    *(ValueError, LookupError, TypeError, OverflowError, RuntimeError, SyntaxError),
)


@contextmanager
def opened(file: BinaryIO, options: Options, limits: Limits) -> Iterator[Source]:
    """Damage that shows while it is read is refused with its cause."""
    kind = _kind_of(_head_of(file))
    try:
        with ExitStack() as stack:
            if kind == "gzip":
                file = _spooled(_unpacked(file), stack, limits)
                kind = _kind_of(_head_of(file))
            source = _open(file, kind, options, limits, stack)
            limits.require("columns", len(source.names))
            limits.require("rows", source.rows or 0)
            yield source
    except UnicodeDecodeError:
        raise unreadable("The file's text is not all in one encoding. Save it as UTF-8.") from None
    except RecursionError:
        raise unreadable("The file's values are nested too deeply.") from None
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200]
        raise unreadable(f"The {kind} file is truncated or damaged: {cause}") from None


def _head_of(file: BinaryIO) -> bytes:
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    # It must not end within a character.
    while head[-1:] >= b"\x80" and len(head) < _HEAD_BYTES + 4096 and (more := file.read(2)):
        head += more
    return head


def _kind_of(head: bytes) -> str:
    return next((name for magic, name in _FORMATS.items() if head.startswith(magic)), "text")


def _unpacked(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    with gzip.GzipFile(fileobj=file, mode="rb") as packed:
        yield from iter(lambda: packed.read(CHUNK), b"")


def _spooled(parts: Iterable[bytes], stack: ExitStack, limits: Limits) -> BinaryIO:
    copy, size = stack.enter_context(tempfile.TemporaryFile()), 0  # noqa: SIM115
    for part in parts:
        limits.require("unpacked_bytes", size := size + len(part))
        copy.write(part)
    return cast(BinaryIO, copy)


def _open(file: BinaryIO, kind: str, options: Options, limits: Limits, stack: ExitStack) -> Source:
    head = _head_of(file)
    members = ZipFile(file).namelist() if kind == "zip" else []
    if "xl/workbook.xml" in members:
        file = _spooled(sheet_as_csv(file, options.sheet, limits), stack, limits)
        return replace(read_delimited(file, _text_of(file), options, ","), format="xlsx")
    if options.sheet is not None:
        raise unreadable("sheet is given, but the file is no xlsx workbook.")
    if any(name.endswith(".npy") for name in members):
        return read_npz(file, options, limits)
    if kind == "Parquet":
        return read_parquet(file, limits)
    if kind == "Arrow":
        return read_arrow(file, head, options, limits)
    if kind == "HDF5":
        return read_hdf5(file, options, limits)
    if kind == "MATLAB":
        return read_matlab(file, head, options, limits)
    for reason in (reason for magic, reason in _REFUSED.items() if head.startswith(magic)):
        raise unreadable(reason)
    require_text(head)
    if kind != "text" or (encoding := encoding_of(head)) is None:
        raise no_log(head)
    if encoding != "utf-8":
        file = _spooled(as_utf8(file, encoding), stack, limits)
    if not (text := _text_of(file)).strip():
        raise unreadable("The file is empty.")
    if text.lstrip().startswith(("[", "{", "//")):
        return read_json(file, text, options, limits)
    return read_delimited(file, text, options)


def _text_of(file: BinaryIO) -> str:
    return codecs.getincrementaldecoder("utf-8-sig")().decode(_head_of(file))


def can_crash(file: BinaryIO) -> bool:
    """Whether a damaged file of this format can crash or hang its reader."""
    head = _head_of(file)
    if _kind_of(head) == "gzip":
        # The damage is named when the file is opened.
        with suppress(*_DAMAGE):
            head = next(_unpacked(file), b"")
    return _kind_of(head) in ("HDF5", "MATLAB")


@contextmanager
def opened_in_turn(files: list[BinaryIO], options: Options, limits: Limits) -> Iterator[Source]:
    """Several files as one table, in which each starts a new run."""
    with ExitStack() as stack:
        sources = [stack.enter_context(opened(file, options, limits)) for file in files]
        yield _joined(sources) if len(sources) > 1 else sources[0]


def _joined(sources: list[Source]) -> Source:
    first, *others = sources
    for position, other in enumerate(others, 1):
        if odd := sorted(set(first.names) ^ set(other.names)):
            raise unreadable(f"Only one of runs 0 and {position} has {listed(odd)}.")
        if other.decimal_comma != first.decimal_comma:
            raise unreadable(f"Only one of runs 0 and {position} has decimal commas.")

    for name in first.names:
        if len(units := {source.units.get(name, "") for source in sources} - {""}) > 1:
            raise unreadable(
                f"The files give {quoted(name)} in the units {listed(sorted(units))}. "
                "Convert them to one.",
                column=name[:64],
            )

    def batches(names: list[str]) -> Iterator[Batch]:
        for position, source in enumerate(sources):
            for count, batch in enumerate(source.batches(names)):
                batch.episode = batch.episode or (None if count else str(position))
                yield batch

    steps: list[Step] = [step for source in sources for step in source.preparation]
    return replace(
        first,
        # If any run is text, "1" must be the action 1 in all of them.
        format=next((source.format for source in sources if source.is_text), first.format),
        batches=batches,
        rows=sum(source.rows or 0 for source in sources) or None,
        extras=[*{name: None for source in sources for name in source.extras}],
        preparation=steps,
        note=joined_note([source.note for source in sources]),
        rounding={
            name: [
                *map(max, zip_longest(*(s.rounding.get(name, ()) for s in sources), fillvalue=0))
            ]
            for name in {name for source in sources for name in source.rounding}
        },
    )
