"""Parquet. A struct's fields become columns, named with a dot."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from cautio.tables.source import BATCH_ROWS, Batch, Limits, Source


def read_parquet(file: BinaryIO, limits: Limits) -> Source:
    metadata = parquet.read_metadata(file)
    limits.require("rows", metadata.num_rows)
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
    limits.require("unpacked_bytes", size)
    # Text stays packed until its size is known: one long value can stand for every row.
    texts = list({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
    reader = parquet.ParquetFile(file, read_dictionary=texts, pre_buffer=False, buffer_size=2**20)

    def unpacked(cells: Any) -> Any:
        cells = cells.combine_chunks()
        if pa.types.is_dictionary(cells.type):
            longest = pc.max(pc.binary_length(cells.dictionary.cast(pa.binary()))).as_py() or 0
            limits.require("unpacked_bytes", longest * metadata.num_rows)
            return cells.dictionary_decode()
        return cells

    def batches(wanted: list[str]) -> Iterator[Batch]:
        tops = [
            n for n in reader.schema_arrow.names if any(w.startswith(n.strip()) for w in wanted)
        ]
        for block in reader.iter_batches(BATCH_ROWS, columns=tops, use_threads=False):
            table = _flattened(pa.Table.from_batches([block]))
            yield Batch({name: unpacked(table[name]) for name in wanted})

    names = _flattened(reader.schema_arrow.empty_table()).column_names
    return Source("parquet", names, batches, metadata.num_rows)


def _flattened(table: Any) -> Any:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table.rename_columns([name.strip() for name in table.column_names])
