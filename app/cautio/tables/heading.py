"""Find the delimiter and the header of a text table: the first line that names the action."""

import csv
import io
import re
from itertools import islice
from typing import NamedTuple

from cautio.tables.names import compact
from cautio.tables.options import Options
from cautio.tables.source import unreadable

_HEAD_ROWS, _MOST_TITLES, _MOST_UNIT_ROWS = 400, 30, 2
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# What a row of data may hold, and a row of units does not. "1/min" is a unit.
_VALUE = re.compile(
    r"[\[(\s]*[-+−]?[.,]?\d(?!/[^\W\d]).*|[-+]?(nan|inf)|#?n/?a|none|null|true|false", re.IGNORECASE
)

# The cells of a row, and the line on which it ends.
Row = tuple[list[str], int]


class Heading(NamedTuple):
    delimiter: str
    names: list[str]
    skipped_lines: int
    rows: list[list[str]]  # the first few
    units: tuple[list[str], ...] = ()


def heading_of(head: str, options: Options, delimiters: str) -> Heading:
    """Of all delimiters and lines: one that names the action, or else the widest and earliest."""
    candidates: list[tuple[tuple[int, ...], Heading, list[Row]]] = []
    for delimiter in delimiters:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        rows = [(row, reader.line_num) for row in islice(reader, _HEAD_ROWS) if row]
        titles = _MOST_TITLES + sum(is_comment(row[0]) for row, _ in rows)
        for position, (row, line) in enumerate(rows[:titles]):
            names = [cell.strip().strip('"') for cell in row]
            if sum(map(bool, names)) < 2:
                continue
            following = rows[position + 1 :]
            below = [other for other, _ in following if not is_comment(other[0])]
            names = _without_comment_mark(names, below)
            filled = [name for name in names if name]
            is_numbered = len(filled) > 2 and filled == [str(i) for i in range(len(filled))]
            if below and all(
                other[:1] == [str(i)] and len(other) > len(names) and other[-1]
                for i, other in enumerate(below, 1)
            ):
                # R writes row numbers with no heading above them.
                names, row = ["", *names], ["", *row]
            if not is_numbered and all(_NUMBER.fullmatch(name) for name in filled):
                # No header: the columns are called by their positions.
                names = [str(column) for column in range(len(row))]
                is_under_comments = position > 0 and is_comment(rows[position - 1][0][0])
                named = 2 * _named(names, options) * is_under_comments
                heading = Heading(delimiter, names, line - 1, [row, *below])
                candidates.append(((named, delimiter != " ", len(filled), -position), heading, []))
                break
            is_even = sum(len(other) == len(names) for other in below) * 2 >= len(below)
            named = _named(filled, options) * (1 + is_even)
            rank = named, delimiter != " ", len(filled) * is_even, -position
            candidates.append((rank, Heading(delimiter, names, line, below), following))
    if not candidates:
        raise unreadable("No line has several columns separated by commas, semicolons or tabs.")
    _, heading, following = max(candidates, key=lambda candidate: candidate[0])
    return _past_units(heading, following)


def is_comment(text: str) -> bool:
    """Excel's #N/A is a value."""
    return text.lstrip().startswith("#") and not text.lstrip().startswith("#N/A")


def _without_comment_mark(names: list[str], below: list[list[str]]) -> list[str]:
    """A # alone is the heading of row numbers, unless the rows have no cell for it."""
    if names[0] == "#":
        return names[1:] if below and len(below[0]) < len(names) else names
    return [names[0].removeprefix("#").strip(), *names[1:]]


def _named(names: list[str], options: Options) -> int:
    """A cell such as `u` or `r` may be a heading, but also an action."""
    return sum(
        max((options.names(role, name) * min(len(compact(name)), 3) for name in names), default=0)
        for role in ("action", "reward")
    )


def _past_units(heading: Heading, following: list[Row]) -> Heading:
    """Rows of units, and comments, may stand between the header and the data."""
    for position, (row, line) in enumerate(following):
        if not any(cell.strip() for cell in row):
            continue
        below = [other for other, _ in following[position + 1 :]]
        is_remark = is_comment(row[0]) and (len(row) != len(heading.names) or _has_no_value(row))
        if not is_remark and (len(heading.units) == _MOST_UNIT_ROWS or not _is_units(row, below)):
            break
        units = heading.units if is_remark else (*heading.units, row)
        heading = heading._replace(skipped_lines=line, rows=below, units=units)
    return heading


def _has_no_value(row: list[str]) -> bool:
    return not any(_VALUE.fullmatch(cell.strip()) for cell in row)


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    """It has words above numbers, and nothing that a later row has."""
    if not _has_no_value(row):
        return False
    columns = [
        (cell.strip(), [other[i].strip() for other in below if i < len(other)])
        for i, cell in enumerate(row)
        if cell.strip()
    ]
    is_above_numbers = any(any(map(_NUMBER.fullmatch, cells)) for _, cells in columns)
    return is_above_numbers and not any(cell in cells[1:] for cell, cells in columns)
