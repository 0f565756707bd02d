"""A whole column that is not part of the transitions, kept to see what it does."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cautio.numerics.arrays import Floats, Ints
from cautio.tables.cells import is_text, numbers
from cautio.tables.source import Batch, CellError, Cells
from cautio.tables.times import looks_like_times, seconds_of

Mask = NDArray[np.bool_]

# After so many rows it is plain whether a column is only another measurement.
GLANCE = 2000


class Column:
    """One value for each row. A blank is a value like any other."""

    def __init__(self, name: str, cells: Cells, decimal_comma: bool = False) -> None:
        self.name, self._cells, self._decimal_comma = name, cells, decimal_comma

    def __len__(self) -> int:
        return len(self._cells)

    def taken(self, rows: Ints) -> "Column":
        return Column(self.name, self._cells.take(rows), self._decimal_comma)

    @cached_property
    def _encoded(self) -> Any:
        return self._cells.dictionary_encode(null_encoding="encode")

    @property
    def codes(self) -> NDArray[np.int32]:
        """Each row's position among the `labels`, which are in order of first appearance."""
        return np.asarray(self._encoded.indices.to_numpy())

    @property
    def label_count(self) -> int:
        return len(self._encoded.dictionary)

    @cached_property
    def labels(self) -> list[str]:
        values = self._encoded.dictionary.to_pylist()
        return ["" if value is None or value != value else str(value) for value in values]

    @property
    def is_blank(self) -> Mask:
        return np.asarray(np.array([not label for label in self.labels])[self.codes])

    @cached_property
    def changes(self) -> Mask:
        """Whether the next row has another value."""
        return np.append(self.codes[1:] != self.codes[:-1], False)

    @cached_property
    def numbers(self) -> Floats | None:
        if pa.types.is_temporal(self._cells.type):
            return None
        try:
            return numbers(self._cells, self._decimal_comma)[:, 0].astype(np.float64)
        except CellError:
            return None

    @cached_property
    def seconds(self) -> Floats | None:
        """None unless it holds dates or times."""
        return None if self.numbers is not None else seconds_of(self._cells)

    def looks_like_times(self) -> bool:
        """Even if their form is not one that can be read."""
        return (
            is_text(self._cells)
            and 2 * self.label_count > len(self)
            and looks_like_times(self._cells)
        )

    def is_measurement(self) -> bool:
        """Whether it has a new value in most rows, and is no clock."""
        if 2 * self.label_count <= len(self):
            return False
        if self.numbers is None:
            return self.seconds is None and not self.looks_like_times()
        rises = np.diff(self.numbers) > 0
        return bool(0.2 < rises.mean() < 0.8 and (self.numbers % 1 > 0).any())


class Gatherer:
    """Collects columns over all batches. The `optional` ones go once they cannot mark anything."""

    def __init__(self, needed: Iterable[str], optional: Iterable[str], decimal_comma: bool) -> None:
        self._optional, self._decimal_comma = set(optional), decimal_comma
        self._parts: dict[str, list[Cells]] = {name: [] for name in (*needed, *self._optional)}
        self.nbytes = 0

    def add(self, batch: Batch) -> None:
        for name in [*self._parts]:
            try:
                self._parts[name].append(batch.read(name, _scalars))
            except Exception:
                if name not in self._optional:
                    raise
                del self._parts[name]
        if batch.first_row < GLANCE <= batch.first_row + len(batch):
            for name in self._optional & self._parts.keys():
                if self._column(name).taken(np.arange(GLANCE)).is_measurement():
                    del self._parts[name]
        self.nbytes += sum(parts[-1].nbytes for parts in self._parts.values())

    def finish(self) -> dict[str, Column]:
        return {name: self._column(name) for name in self._parts}

    def _column(self, name: str) -> Column:
        parts = self._parts[name]
        if len({part.type for part in parts}) > 1:
            parts = [_scalars(part.cast(pa.string())) for part in parts]
        return Column(name, pa.concat_arrays(parts), self._decimal_comma)


def _scalars(cells: Cells) -> Cells:
    if isinstance(cells, np.ndarray) or hasattr(cells.type, "value_type"):
        values = cells.reshape(len(cells), -1) if isinstance(cells, np.ndarray) else None
        values = numbers(cells, False) if values is None else values
        if values.shape[1] != 1:
            raise CellError(0, f"has {values.shape[1]} values, where one is needed")
        column = values[:, 0].astype(values.dtype.newbyteorder("="), copy=False)
        cells = pa.array(column.astype(np.float32) if column.dtype == np.float16 else column)
    if pa.types.is_binary(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(pa.string())
    if is_text(cells):
        cells = pc.utf8_trim_whitespace(cells).cast(pa.string()).fill_null("")
    return cells
