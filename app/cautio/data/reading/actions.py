"""Collect a file's actions, so that they equal the actions of a request."""

import math
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cautio.assumptions.declared import Action
from cautio.data.sample import action_order
from cautio.tables.cells import labels
from cautio.tables.names import ALIKE_OR_APART, Spellings
from cautio.tables.source import CellError, Cells, Source, quoted, unreadable
from cautio.values import ACTION_RULE, is_action

_ADVICE = (
    "Cautio needs a few distinct actions: discretise the column, and cover the difference within "
    "a bin with a tolerance"
)
# Fewer distinct fractions than this can be a small set of doses, however rarely each is used.
_SURELY_DISCRETE = 16


class Actions:
    def __init__(self, source: Source, column: str, most: int) -> None:
        self._column, self._most, self._decimal_comma = column, most, source.decimal_comma
        # In a format with types, the text "1" is not the number 1.
        self._text_is_typed = source.format not in ("csv", "json")
        self._codes: dict[Action, int] = {}
        self._spellings = Spellings()

    def encode(self, cells: Cells) -> NDArray[np.int32]:
        """A blank is −1."""
        distinct, positions = labels(cells)
        codes = np.empty(len(distinct), np.int32)
        for position, value in enumerate(distinct):
            action = self._action(value)
            if value is None or (isinstance(action, float) and math.isnan(action)):
                codes[position] = -1
                continue
            if isinstance(action, str) and (other := self._spellings.other_than(action)):
                fault = f"is {quoted(value)}, and others are {quoted(other)}. {ALIKE_OR_APART}"
            elif not is_action(action):
                fault = f"is {quoted(value)}, but {ACTION_RULE}"
            elif len(self._codes) == self._most and action not in self._codes:
                fault = f"takes it past {self._most} distinct actions. {_ADVICE}"
            else:
                codes[position] = self._codes.setdefault(action, len(self._codes))
                continue
            raise CellError(int(np.argmax(positions == position)), fault)
        return np.asarray(codes[positions])

    def _action(self, value: Any) -> Any:
        if isinstance(value, str):
            try:
                number = float(value.replace(",", ".") if self._decimal_comma else value)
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

    def finish(self, codes: NDArray[np.int32]) -> tuple[list[Action], NDArray[np.int32]]:
        """The actions in order, and the codes renumbered to match."""
        fractions = sum(type(action) is float for action in self._codes)
        if fractions > max(_SURELY_DISCRETE, len(codes) / 2):
            detail = f"The column {quoted(self._column)} is continuous, with {fractions} values."
            raise unreadable(f"{detail} {_ADVICE}.", column=self._column[:64])
        ordered = sorted(self._codes, key=action_order)
        return ordered, np.array([*map(ordered.index, self._codes), -1], np.int32)[codes]
