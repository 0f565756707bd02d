"""CSV, TSV and their kin. The header is the first line that names the action."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cautio.tables.options import Options
from cautio.tables.source import Batch, Source, quoted, unreadable

_DELIMITERS = ",;\t| "
_HEAD_ROWS = 200
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+−]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


class _Layout(NamedTuple):
    delimiter: str
    names: list[str]
    skipped_lines: int
    rows: list[list[str]]  # the first few


def read_delimited(file: BinaryIO, head: str, options: Options) -> Source:
    layout = _layout(head, options)
    commas = [c.strip() for row in layout.rows for c in row if _WITH_COMMA.fullmatch(c.strip())]
    is_decimal = any(layout.delimiter == ";" or not _THOUSANDS.fullmatch(cell) for cell in commas)
    return Source(
        "csv", layout.names, lambda names: _batches(file, layout, names), decimal_comma=is_decimal
    )


def _layout(head: str, options: Options) -> _Layout:
    """Of all delimiters and lines: one that names the action, or else the widest and earliest."""
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        rows = [(row, reader.line_num) for row in islice(reader, _HEAD_ROWS)]
        for position, (row, line) in enumerate(rows[:30]):
            names = [cell.strip().strip('"').removeprefix("# ") for cell in row]
            filled, below = (
                [name for name in names if name],
                [row for row, _ in rows[position + 1 :]],
            )
            if len(filled) < 2:
                continue
            # A cell such as `u` or `r` may be a heading, but also an action.
            named = sum(
                max(options.names(r, n) * min(len(n), 3) for n in filled)
                for r in ("action", "reward")
            )
            is_numbered = len(filled) > 2 and filled == [str(i) for i in range(len(filled))]
            if below and all(
                other[:1] == [str(i)] and len(other) > len(row) and other[-1]
                for i, other in enumerate(below, 1)
            ):
                # R writes row numbers with no heading above them.
                names, row = ["", *names], ["", *row]
            if not is_numbered and all(_NUMBER.fullmatch(name) for name in filled):
                # No header: the columns are called by their positions.
                numbered = [str(column) for column in range(len(row))]
                layout = _Layout(
                    delimiter, numbered, rows[position - 1][1] * (position > 0), [row, *below]
                )
                candidates.append(((0, delimiter != " ", len(filled), -position), layout))
                break
            is_even = sum(len(other) == len(row) for other in below) * 2 >= len(below)
            rank = named * (1 + is_even), delimiter != " ", len(filled) * is_even, -position
            candidates.append((rank, _Layout(delimiter, names, line, below)))
    if not candidates:
        raise unreadable("No line has several columns separated by commas, semicolons or tabs.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _batches(file: BinaryIO, layout: _Layout, wanted: list[str]) -> Iterator[Batch]:
    blank_lines: list[int] = []
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(layout.delimiter + ' \t"'):
            ragged.append(row)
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
            if len(block):
                yield Batch(
                    {name: block[layout.names.index(name)] for name in wanted}, lines[is_filled]
                )
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise unreadable(
                f"Line {row.number} has {row.actual_columns} cells where the table has "
                f"{row.expected_columns}: {quoted(row.text)}.",
                line=row.number,
            ) from None
        if "Empty CSV" not in str(error):
            raise
