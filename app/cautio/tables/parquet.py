"""Parquet."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
from pyarrow import parquet

from cautio.tables.columnar import flattened, names_in, plain, rounding_in
from cautio.tables.note import note_in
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
    names = names_in(reader.schema_arrow)
    note, rounding = note_in(reader.schema_arrow, names), rounding_in(reader.schema_arrow)

    def batches(wanted: list[str]) -> Iterator[Batch]:
        tops = [
            n for n in reader.schema_arrow.names if any(w.startswith(n.strip()) for w in wanted)
        ]
        for block in reader.iter_batches(BATCH_ROWS, columns=tops, use_threads=False):
            table = flattened(pa.Table.from_batches([block]))
            columns = {name: plain(table[name], metadata.num_rows, limits) for name in wanted}
            yield Batch(columns, numbers=note.numbers if note else {})

    return Source("parquet", names, batches, metadata.num_rows, rounding=rounding, note=note)
