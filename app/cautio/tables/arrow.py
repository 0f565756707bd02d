"""Arrow's own files and streams, also called Feather."""

import os
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from cautio.tables.arrays import Arrays, episode_source
from cautio.tables.buffers import with_last_flag
from cautio.tables.columnar import flattened, names_in, plain, rounding_in
from cautio.tables.options import Options
from cautio.tables.source import BATCH_ROWS, Batch, Limits, Source

FILE_MAGIC, STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"


def read_arrow(file: BinaryIO, head: bytes, options: Options, limits: Limits) -> Source:
    """A file is a stream between a magic word and a footer."""
    start = head.index(STREAM_MAGIC)
    file.seek(-len(FILE_MAGIC), os.SEEK_END)
    if start and file.read() != FILE_MAGIC:
        raise EOFError("it has no footer")
    file.seek(start)
    rows = _measured(file, limits)
    file.seek(start)
    schema = pa.ipc.open_stream(file).schema

    def tables(length: int) -> Iterator[Any]:
        file.seek(start)
        for block in pa.ipc.open_stream(file, options=pa.ipc.IpcReadOptions(use_threads=False)):
            block.validate(full=True)
            for first in range(0, len(block), length):
                yield flattened(pa.Table.from_batches([block.slice(first, length)]))

    def batches(wanted: list[str]) -> Iterator[Batch]:
        for table in tables(BATCH_ROWS):
            yield Batch({name: plain(table[name], rows, limits) for name in wanted})

    def trajectories() -> Iterator[tuple[str, Arrays]]:
        for count, table in enumerate(tables(1)):
            kept = [name for name in ("obs", "acts", "rews") if name in table.column_names]
            arrays = {name: table[name].combine_chunks().flatten() for name in kept}
            yield (
                str(count),
                with_last_flag(arrays, "acts", "terminal", table["terminal"][0].as_py()),
            )

    if (
        rows
        and {"obs", "acts", "infos", "terminal"} <= {*schema.names}
        and _is_list(schema, "infos")
    ):
        # imitation has a row for each trajectory.
        return episode_source("imitation", trajectories, options)
    return Source("arrow", names_in(schema), batches, rows, rounding=rounding_in(schema))


def _is_list(schema: Any, name: str) -> bool:
    kind = schema.field(name).type
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def _measured(file: BinaryIO, limits: Limits) -> int:
    """The number of rows. PyArrow tells sizes only by unpacking, so they are read from the headers.

    The positions of the fields are those of Message.fbs in Arrow's specification.
    """
    rows, size = 0, 0
    for message in pa.ipc.MessageReader.open_stream(file):
        if message.type == "schema":
            continue
        header = message.metadata.to_pybytes()
        batch = _followed(header, _field(header, _followed(header, 0), 2))
        if message.type == "dictionary":
            batch = _followed(header, _field(header, batch, 1))
        elif at := _field(header, batch, 0):
            rows += struct.unpack_from("<Q", header, at)[0]
        unpacked = message.body.size
        if _field(header, batch, 3):
            # A compressed buffer starts with its true length, or −1 if it was left as it is.
            starts = [start for start, length in _pairs(header, batch, 2) if length]
            unpacked += sum(max(struct.unpack_from("<q", message.body, at)[0], 0) for at in starts)
        size += max(unpacked, 8 * sum(count for count, _ in _pairs(header, batch, 1)))
        limits.require("rows", rows)
        limits.require("unpacked_bytes", size)
    return rows


def _followed(header: bytes, at: int) -> int:
    return at + int(struct.unpack_from("<I", header, at)[0])


def _field(header: bytes, table: int, position: int) -> int:
    """Where a FlatBuffers table has a field, or 0 if it has none."""
    index = table - struct.unpack_from("<i", header, table)[0]
    entry = 4 + 2 * position
    if entry >= struct.unpack_from("<H", header, index)[0]:
        return 0
    offset = int(struct.unpack_from("<H", header, index + entry)[0])
    return offset and table + offset


def _pairs(header: bytes, table: int, position: int) -> list[list[int]]:
    if not (at := _field(header, table, position)):
        return []
    at = _followed(header, at)
    (count,) = struct.unpack_from("<I", header, at)
    return [*np.frombuffer(header, "<u8", 2 * count, at + 4).reshape(-1, 2).tolist()]
