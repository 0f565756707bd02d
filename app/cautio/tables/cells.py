"""Turn a column's cells into numbers, flags or labels, or say which cell will not do."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cautio.tables.source import CellError, Cells, quoted
from cautio.values import LARGEST_NUMBER

_NEARLY_A_NUMBER = r"^\s*(true|false|[\[(].*\d.*|\W?[\d.,]*\d\s*\D{0,4})\s*$"
_MISSING = pa.array(["", "NA", "None", "null", "#N/A"])


def is_text(cells: Cells) -> bool:
    return isinstance(cells, pa.Array) and (
        pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    )


def without_decimals(cells: Cells) -> Cells:
    """By way of text, since Arrow's own cast does not always give the nearest double."""
    return cells.cast(pa.string()).cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells


def numbers(cells: Cells, decimal_comma: bool) -> NDArray[Any]:
    """Row × coordinate, in the type in which they came. A missing number is NaN."""
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind not in "biuf":
            raise CellError(0, f"holds {cells.dtype}, not numbers")
        return cells.reshape(len(cells), -1)
    if is_text(cells):
        cells = pc.utf8_trim_whitespace(cells)
        if (cells[0].as_py() or "").startswith(("[", "(")):
            for row in pc.indices_nonzero(pc.match_substring_regex(cells, r"^\([\d.]+\)$"))[:1]:
                raise CellError(row.as_py(), "is in brackets. Write a negative number with a minus")
            # NumPy prints each number of a list as np.float64(0.1).
            inside = pc.replace_substring_regex(cells, r"np\.\w+\(([^)]*)\)", r"\1")
            inside = pc.utf8_trim(inside, "[]() \n")
            inside = pc.if_else(pc.equal(inside, ""), None, inside)
            cells, decimal_comma = pc.split_pattern_regex(inside, r"[\s,;]+"), False
    if hasattr(cells.type, "value_type"):
        return _vectors(cells, decimal_comma)
    if is_text(cells):
        cells = _parsed(cells, decimal_comma)
    elif not pa.types.is_floating(cells.type):
        try:
            cells = without_decimals(cells).cast(pa.float64(), safe=False)
        except pa.ArrowException:
            raise CellError(0, f"holds {quoted(cells.type)}, not numbers") from None
    return np.asarray(cells.to_numpy(zero_copy_only=False))[:, None]


def _vectors(cells: Cells, decimal_comma: bool) -> NDArray[Any]:
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    present = np.flatnonzero(lengths)
    if len(present) == 0:
        return np.full((len(cells), 1), np.nan)
    width = lengths[present[0]]
    for row in present[lengths[present] != width][:1]:
        raise CellError(row, f"has {lengths[row]} coordinates, but earlier rows have {width}")
    try:
        values = numbers(cells.flatten(), decimal_comma).reshape(len(present), -1)
    except CellError as error:
        raise CellError(present[error.row // width], error.fault) from None
    if len(present) == len(cells):
        return values
    filled = np.full((len(cells), values.shape[1]), np.nan, values.dtype)
    filled[present] = values
    return filled


def _parsed(cells: Cells, decimal_comma: bool) -> Cells:
    text = cells
    if decimal_comma:
        # Beside decimal commas, a point could mark thousands, so it must not parse.
        text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(pc.utf8_lower(text), word), digit, text)
        text = pc.if_else(pc.is_in(text, _MISSING), None, pc.replace_substring(text, "−", "-"))
    good, bad = 0, len(text) + 1
    while bad - good > 1:
        middle = len(text) if good == 0 and bad > len(text) else (good + bad) // 2
        try:
            parsed, good = text[:middle].cast(pa.float64()), middle
        except pa.ArrowInvalid:
            bad = middle
    if good == len(text):
        return parsed
    value = cells[good].as_py()
    mark = "a comma" if decimal_comma else "a point"
    hint = (
        f" (decimals take {mark} here, and thousands no mark)"
        if re.fullmatch(r"[-+\d\s.,]+", value)
        else ""
    )
    raise CellError(good, f"is {quoted(value)}, not a number{hint}")


def require_finite(values: NDArray[Any], excused: NDArray[np.bool_] | None = None) -> None:
    if (
        values.dtype.kind != "f"
        or -LARGEST_NUMBER <= float(values.min()) <= float(values.max()) <= LARGEST_NUMBER
    ):
        return
    is_bad = ~(np.abs(values, dtype=np.float64) <= LARGEST_NUMBER).all(axis=1)
    for row in np.flatnonzero(is_bad if excused is None else is_bad & ~excused)[:1]:
        is_empty = np.isnan(values[row]).any()
        raise CellError(row, "is empty or NaN" if is_empty else f"is beyond ±{LARGEST_NUMBER}")


def looks_numeric(cells: Cells, decimal_comma: bool) -> bool:
    """Blank, bad or badly written cells must not hide a coordinate."""
    if is_text(cells):
        has_number = pc.any(
            pc.match_substring_regex(cells, r"^\s*[-+−]?[\d.,]*\d([eE][-+]?\d+)?\s*$")
        )
        nearly = pc.match_substring_regex(cells, _NEARLY_A_NUMBER, ignore_case=True)
        return bool(has_number.as_py()) or 2 * (pc.sum(nearly).as_py() or 0) > len(cells)
    try:
        return not np.isnan(numbers(cells, decimal_comma)).all()
    except CellError as error:
        return error.row > 0


def labels(cells: Cells) -> tuple[list[Any], NDArray[Any]]:
    """The distinct values, and each row's position among them. A blank is None."""
    if isinstance(cells, np.ndarray) or hasattr(cells.type, "value_type"):
        is_words = isinstance(cells, np.ndarray) and cells.dtype.kind in "SUO"
        values = cells.reshape(len(cells), -1) if is_words else numbers(cells, False)
        if values.shape[1] != 1:
            raise CellError(0, f"has {values.shape[1]} coordinates; discretise it into one label")
        column = values[:, 0].astype(values.dtype.newbyteorder("="), copy=False)
        cells = pa.array(column.astype(np.float32) if column.dtype == np.float16 else column)
    if pa.types.is_binary(cells.type):
        cells = cells.cast(pa.string())
    if is_text(cells):
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if pa.types.is_null(cells.type):
        cells = cells.cast(pa.string())
    encoded = cells.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary
    is_single = distinct.type == pa.float32()
    values = distinct.to_numpy(zero_copy_only=False) if is_single else distinct.to_pylist()
    return [None if x != x else x for x in values], encoded.indices.to_numpy()
