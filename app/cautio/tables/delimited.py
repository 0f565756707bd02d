"""CSV, TSV and their kin."""

import csv
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cautio.errors import UnreadableFileError
from cautio.tables.heading import Heading, heading_of, is_comment
from cautio.tables.options import Options
from cautio.tables.source import Batch, Source, Step, quoted, unreadable

_WITH_COMMA = re.compile(r"[-+−]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


def read_delimited(
    file: BinaryIO, head: str, options: Options, delimiters: str = ",;\t| "
) -> Source:
    layout = heading_of(head, options, delimiters)
    commas = [c.strip() for row in layout.rows for c in row if _WITH_COMMA.fullmatch(c.strip())]
    is_decimal = any(layout.delimiter == ";" or not _THOUSANDS.fullmatch(cell) for cell in commas)
    actions = [i for i, name in enumerate(layout.names) if options.names("action", name)]
    units = Step("units", len(layout.units), "Units under the header were skipped.")
    return Source(
        "csv",
        layout.names,
        lambda names: _batches(file, layout, names, min(actions, default=0)),
        decimal_comma=is_decimal,
        preparation=[units] if units.rows else [],
        units={
            name: " ".join(cells).strip()
            for name, *cells in zip(layout.names, *layout.units, strict=False)
        },
    )


def _batches(file: BinaryIO, layout: Heading, wanted: list[str], action: int) -> Iterator[Batch]:
    """The table may end in a row that stops before the column `action`, and then in comments."""
    blank_lines: list[int] = []
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(layout.delimiter + ' \t"'):
            ragged.append(row)
            is_short = row.actual_columns <= action and any(map(str.isdigit, row.text))
            if not (is_comment(row.text) or (is_short and len(ragged) == 1)):
                return "error"
        blank_lines.append(row.number)
        return "skip"

    file.seek(0)
    keys, count = [str(column) for column in range(len(layout.names))], layout.skipped_lines
    try:
        for block in arrow_csv.open_csv(
            file,
            arrow_csv.ReadOptions(
                use_threads=False, block_size=2**20, skip_rows=count, column_names=keys
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        ):
            lines = np.arange(count, count + len(block)) + 1
            count += len(block)
            lines += np.searchsorted(blank_lines - np.arange(len(blank_lines)), lines, side="right")
            is_filled = np.zeros(len(block), bool)
            for column in block.columns:
                if not is_filled.all():
                    is_filled |= pc.utf8_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
            block = block if is_filled.all() else block.filter(is_filled)
            if len(block) and ragged and lines[is_filled][-1] > ragged[0].number:
                raise _ragged(ragged[0])
            if len(block):
                yield Batch(
                    {name: block[layout.names.index(name)] for name in wanted}, lines[is_filled]
                )
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(ragged[0]) from None
        if "Empty CSV" not in str(error):
            raise
    for row in (row for row in ragged if not is_comment(row.text)):
        # Without its line break, the last number may have been cut short.
        file.seek(-1, os.SEEK_END)
        if row is not ragged[0] or file.read(1) not in b"\r\n":
            raise _ragged(row)
        cells = next(csv.reader([row.text], delimiter=layout.delimiter)) + [""] * len(keys)
        last = {name: pa.array([cells[layout.names.index(name)]]) for name in wanted}
        yield Batch(last, np.array([row.number]))


def _ragged(row: Any) -> UnreadableFileError:
    return unreadable(
        f"Line {row.number} has {row.actual_columns} cells where the table has "
        f"{row.expected_columns}: {quoted(row.text)}.",
        line=row.number,
    )
