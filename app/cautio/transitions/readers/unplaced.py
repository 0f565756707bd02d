"""Columns that no name places may still mark episodes. Ignoring one could make a bound false."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cautio.transitions.readers.cells import labels, numbers
from cautio.transitions.readers.names import is_index
from cautio.transitions.readers.source import Batch, CellError, quoted, unreadable

_OFF = ("0", "0.0", "0,0", "false")


class Watched:
    """What one such column looks like, over all batches."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._is_readable = True
        self._values: set[Any] = set()
        self._last: Any = None
        self._last_count = np.nan
        self._changes: list[NDArray[np.bool_]] = []
        self._slips: list[NDArray[np.bool_]] = []

    def add(self, batch: Batch) -> None:
        if not self._is_readable:
            return
        cells = batch.columns[self.name]
        try:
            distinct, codes = labels(cells)
            self._values.update(distinct if 2 * len(distinct) <= len(codes) + 8 else range(3))
        except (CellError, TypeError, pa.ArrowException):
            self._is_readable = False
            return
        self._changes.append(np.append(distinct[codes[0]] != self._last, codes[1:] != codes[:-1]))
        self._last = distinct[codes[-1]]
        try:
            counts = numbers(cells, False)[:, 0].astype(np.float64)
        except CellError:
            counts = np.full(len(codes), np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            self._slips.append(np.diff(counts, prepend=self._last_count) != 1)
        self._last_count = counts[-1]

    def require_no_flag(self) -> None:
        is_off = [str(value).casefold() in _OFF for value in self._values]
        if self._is_readable and not is_index(self.name) and sorted(is_off) == [False, True]:
            raise unreadable(
                f"The column {quoted(self.name)} looks like a flag, and may mark the end of an "
                'episode. Say what it is in columns: "terminal", "not_terminal", "timeout", '
                '"episode", "state" or "ignore".',
                column=self.name[:64],
            )

    def starts(self) -> NDArray[np.bool_] | None:
        """Where episodes start, if the column counts steps or has a value for each episode."""
        if not self._is_readable:
            return None
        changes, slips = np.concatenate(self._changes), np.concatenate(self._slips)
        if 2 * np.count_nonzero(slips) <= len(slips) and slips[1:].any():
            return slips
        runs = np.count_nonzero(changes)
        return changes if 1 < runs == len(self._values) and 3 * runs <= 2 * len(changes) else None
