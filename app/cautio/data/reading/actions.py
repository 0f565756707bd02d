"""Collect a file's actions: as labels that equal those of a request, or else as numbers."""

import math
import re
import unicodedata
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cautio.assumptions.declared import Action
from cautio.data.sample import action_order
from cautio.numerics.arrays import Floats
from cautio.tables.cells import is_text, labels, numbers, require_finite
from cautio.tables.names import ALIKE_OR_APART, Spellings
from cautio.tables.source import Batch, CellError, Cells, Limits, Source, cell_error, quoted
from cautio.values import ACTION_RULE, is_action

# Fewer distinct fractions than this can be a small set of doses, however rarely each is used.
_SURELY_DISCRETE = 16
# R's and Excel's blanks. "None" may well be an action.
_MISSING = ("NA", "#N/A")
_SIGNS = str.maketrans("−－＋．，", "--+.,")
_ACCOUNTING = re.compile(r"\(\d*\.?\d+\)|\d*[.,]?\d+-")


class Taken(NamedTuple):
    """With `inputs`, the only label is 0. A blank's code is −1."""

    labels: list[Action]
    codes: NDArray[np.int32]
    inputs: Floats
    sources: list[str]  # for each input, the file's column
    bits: int


class _TooManyError(Exception):
    """The column has more values than labels may."""


class Actions:
    def __init__(self, source: Source, columns: list[str], limits: Limits) -> None:
        self._columns, self._limits, self._decimal_comma = columns, limits, source.decimal_comma
        self._text_is_typed = not source.is_text
        self._codes: dict[Action, int] = {}
        self._spellings = Spellings()
        self._coded: list[NDArray[np.int32]] = []
        self._inputs: list[Floats] = []
        self._widths: dict[str, int] = {}
        self._bits = 64
        # A download may have few inputs or many labels, after resampling or dropped rows.
        self._has_inputs = source.note.has_inputs if source.note and columns == ["action"] else None

    def add(self, batch: Batch) -> None:
        if len(self._columns) == 1 and not (self._inputs or self._has_inputs):
            try:
                encode = partial(self._encode, batch.numbers)
                return self._coded.append(batch.read(self._columns[0], encode))
            except _TooManyError:
                self._take_as_numbers()
        parts = [batch.read(name, partial(self._numbers, name)) for name in self._columns]
        self._limits.require("dimensions", width := sum(self._widths.values()))
        self._limits.require("unpacked_bytes", 8 * width * (batch.first_row + len(batch)))
        return self._inputs.append(np.hstack(parts, dtype=np.float64))

    def _numbers(self, name: str, cells: Cells) -> NDArray[Any]:
        values = numbers(cells, self._decimal_comma)
        is_blank = np.isnan(values).all(axis=1)
        width = self._widths.setdefault(name, values.shape[1])
        if values.shape[1] != width and not is_blank.all():
            raise CellError(0, f"has {values.shape[1]} inputs, but earlier rows have {width}")
        require_finite(values, is_blank)
        if values.dtype.kind == "f":
            self._bits = min(self._bits, 8 * values.dtype.itemsize)
        return np.broadcast_to(values[:, :width], (len(values), width))

    def _take_as_numbers(self) -> None:
        known = np.array([*self._codes, math.nan], np.float64)
        self._inputs = [known[codes, None] for codes in self._coded]
        self._widths = {self._columns[0]: 1} if self._coded else {}

    def _encode(self, spelt: dict[str, int | float], cells: Cells) -> NDArray[np.int32]:
        is_open = self._has_inputs is None and not self._coded
        if is_open and _has_several_numbers(cells, self._decimal_comma):
            raise _TooManyError
        distinct, positions = labels(cells)
        codes = np.empty(len(distinct), np.int32)
        for position, value in enumerate(distinct):
            action = self._action(spelt.get(value, value))
            if value is None or (isinstance(action, float) and math.isnan(action)):
                codes[position] = -1
                continue
            if isinstance(action, str) and (other := self._spellings.other_than(action)):
                fault = f"is {quoted(value)}, and others are {quoted(other)}. {ALIKE_OR_APART}"
            elif isinstance(action, str) and _ACCOUNTING.fullmatch(action):
                fault = f"is {quoted(value)}. Write a negative number with a minus before it"
            elif not is_action(action):
                fault = f"is {quoted(value)}, but {ACTION_RULE}"
            elif len(self._codes) == self._limits.actions and action not in self._codes:
                if not any(isinstance(own, str) for own in (*self._codes, action)):
                    raise _TooManyError
                fault = f"takes it past {self._limits.actions} distinct actions, and some are text"
            else:
                codes[position] = self._codes.setdefault(action, len(self._codes))
                continue
            raise CellError(int(np.argmax(positions == position)), fault)
        return np.asarray(codes[positions])

    def _action(self, value: Any) -> Any:
        if isinstance(value, str):
            if value in _MISSING and not self._text_is_typed:
                return math.nan
            text = value.translate(_SIGNS)
            try:
                number = float(text.replace(",", ".") if self._decimal_comma else text)
            except ValueError:
                return unicodedata.normalize("NFC", value)
            if self._text_is_typed or "_" in value:
                return value
            value = number
        if isinstance(value, bool):
            return int(value)
        if not isinstance(value, float | np.float32) or not abs(float(value)) <= 2**53:
            return value
        if value == math.floor(value):
            return int(value)
        # float32's 0.1 is 0.1, also once it has been widened to 0.10000000149.
        short = float(str(np.float32(value)))
        is_widened = math.isclose(np.float32(value), value, rel_tol=1e-14) and len(str(short)) < 9
        return short if isinstance(value, np.float32) or is_widened else value

    def finish(self) -> Taken:
        kinds, count = [*map(type, self._codes)], sum(map(len, self._coded))
        is_open = self._has_inputs is None and not self._inputs
        if is_open and kinds.count(float) > max(_SURELY_DISCRETE, count / 2):
            if str in kinds:
                row = int(np.argmax(np.concatenate(self._coded) == kinds.index(str)))
                text = quoted([*self._codes][kinds.index(str)])
                raise cell_error(self._columns[0], row, f"is {text}, not a number like the others")
            self._take_as_numbers()
        if self._inputs:
            inputs = np.ascontiguousarray(np.concatenate(self._inputs))
            sources = [name for name in self._columns for _ in range(self._widths[name])]
            return Taken(
                [0],
                -np.asarray(np.isnan(inputs).any(axis=1), np.int32),
                inputs,
                sources,
                self._bits,
            )
        ordered = sorted(self._codes, key=action_order)
        codes = np.array([*map(ordered.index, self._codes), -1], np.int32)[
            np.concatenate(self._coded)
        ]
        return Taken(ordered, codes, np.empty((count, 0)), [], 64)


def _has_several_numbers(cells: Cells, decimal_comma: bool) -> bool:
    """Text such as "[0, 1]" is a label while it has few values, as a pair of switches does."""
    try:
        if numbers(cells[:1], decimal_comma).shape[1] == 1:
            return False
        return not is_text(cells) or 2 * len(cells.unique()) > max(len(cells), 2 * _SURELY_DISCRETE)
    except CellError:
        return False
