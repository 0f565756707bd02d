"""Arrow's types as plain cells, for Parquet and Arrow files. A struct's fields get a dot."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cautio.tables.cells import without_decimals
from cautio.tables.source import Cells, Limits, unreadable
from cautio.values import LARGEST_NUMBER

# The key in a schema's metadata for the rounding that the values of its columns no longer show.
ROUNDING_KEY = b"cautio.rounding"


def flattened(table: Any) -> Any:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table.rename_columns([name.strip() for name in table.column_names])


def names_in(schema: Any) -> list[str]:
    return [*flattened(pa.Table.from_batches([], schema)).column_names]


def plain(cells: Cells, rows: int, limits: Limits) -> Cells:
    """`rows` is the length of the whole column."""
    cells = cells.combine_chunks()
    if isinstance(cells.type, pa.BaseExtensionType):
        order = getattr(cells.type, "permutation", None) or []
        if order != sorted(order):
            raise unreadable("A tensor is stored with its axes permuted. Save it contiguous.")
        is_ragged = cells.type.extension_name == "arrow.variable_shape_tensor"
        cells = cells.storage.field("data") if is_ragged else cells.storage
    if pa.types.is_dictionary(cells.type):
        if not pa.types.is_primitive(cells.type.value_type):
            texts = cells.dictionary.cast(pa.large_binary())
            limits.require("unpacked_bytes", (pc.max(pc.binary_length(texts)).as_py() or 0) * rows)
        values = cells.dictionary
        cells = (values.cast(pa.string()) if _is_view(values) else values).take(cells.indices)
    return cells.cast(pa.string()) if _is_view(cells) else without_decimals(cells)


def _is_view(cells: Cells) -> bool:
    return bool(pa.types.is_string_view(cells.type))


def rounding_in(schema: Any) -> dict[str, list[float]]:
    stated = dict(json.loads((schema.metadata or {}).get(ROUNDING_KEY, "{}")))
    found = {name: [*map(float, errors)] for name, errors in stated.items()}
    if not all(0 <= error <= LARGEST_NUMBER for errors in found.values() for error in errors):
        raise ValueError("its note on rounding is not of sizes")
    return found
