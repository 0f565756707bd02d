"""An Excel workbook. Its sheet is turned into CSV, which may have titles and units as well."""

import csv
import io
import tempfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any, BinaryIO
from warnings import catch_warnings
from zipfile import ZipFile

from cautio.tables.source import Limits, listed, quoted, unreadable

_MOST_SHEET_ROWS = 2**20
# Titles, the header and units, which the limit on rows does not count.
_HEADINGS = 200


def sheet_as_csv(file: BinaryIO, sheet: str | None, limits: Limits) -> Iterator[bytes]:
    """A line for each row. A formula gives the value that was saved with it."""
    import openpyxl

    limits.require("unpacked_bytes", sum(part.file_size for part in ZipFile(file).infolist()))
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as ragged:
        # It warns of styles and extensions that it does not know.
        with (
            catch_warnings(action="ignore", category=UserWarning),
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            writer, width, size, filled = csv.writer(ragged), 0, 0, 0
            for row in _rows(_chosen(book.worksheets, sheet)):
                size += writer.writerow(row)
                width, filled = max(width, len(row)), filled + bool(row)
                limits.require("columns", width)
                limits.require("rows", filled - _HEADINGS)
                limits.require("unpacked_bytes", size)
        ragged.seek(0)
        for row in csv.reader(ragged):
            csv.writer(line := io.StringIO()).writerow(row + [""] * (width - len(row)))
            yield line.getvalue().encode()


def _chosen(sheets: list[Any], name: str | None) -> Any:
    filled = [sheet for sheet in sheets if any(_rows(sheet))]
    titles = listed([sheet.title for sheet in filled])
    if not filled:
        raise unreadable("The workbook is empty.")
    if name is None and len(filled) > 1:
        raise unreadable(f"The workbook has the sheets {titles}. Name the log's in `sheet`.")
    for sheet in filled:
        if name is None or sheet.title.casefold() == name.casefold():
            return sheet
    raise unreadable(f"sheet names {quoted(name)}, but the workbook has {titles}.")


def _rows(sheet: Any) -> Iterator[list[str]]:
    # Some writers state a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    for count, values in enumerate(sheet.iter_rows(values_only=True)):
        if count == _MOST_SHEET_ROWS:
            raise unreadable(f"The sheet {quoted(sheet.title)} has more rows than Excel allows.")
        row = ["" if value is None else _written(value) for value in values]
        while row and not row[-1]:
            row.pop()
        yield row


def _written(value: Any) -> str:
    is_duration = hasattr(value, "total_seconds")
    return str(value.total_seconds() if is_duration else value)
