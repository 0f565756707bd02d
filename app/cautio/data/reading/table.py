"""Gather states, successors and rewards into one table."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cautio.numerics.arrays import Floats
from cautio.tables.cells import numbers, require_finite
from cautio.tables.options import Roles
from cautio.tables.source import Batch, CellError, Limits, Source, unreadable


class Table:
    def __init__(self, source: Source, roles: Roles, limits: Limits) -> None:
        self._source, self._limits = source, limits
        self._state, self._successors = roles["state"], roles.get("next_state", [])
        self._order = [*self._state, *(self._successors or self._state), *roles.get("reward", [])]
        self._has_reward = "reward" in roles
        self._table: Floats = np.empty((0, 0))
        self._widths: dict[str, int] = {}
        self._bits = dict.fromkeys(self._order, 64)

    def add(self, batch: Batch) -> None:
        """Some rows need no successor or reward, and a series may lack samples."""
        convert = partial(numbers, decimal_comma=self._source.decimal_comma)
        values = {name: batch.read(name, convert) for name in self._bits}
        if not self._widths:
            self._start(values)
        rows, column = self._rows(batch.first_row, batch.first_row + len(batch)), 0
        for name in self._order:
            with batch.placing_errors(name):
                self._check(name, values[name])
            rows[:, column : column + self._widths[name]] = values[name]
            column += self._widths[name]
        rows[:, column:] = 0.0

    def finish(self, count: int) -> Floats:
        self._table.resize((count, self._table.shape[1]), refcheck=False)
        return self._table

    def coordinates(self) -> list[str]:
        return [
            name if self._widths[name] == 1 else f"{name}[{i}]"
            for name in self._state
            for i in range(self._widths[name])
        ]

    def sources(self) -> list[str]:
        found = [name for name in self._order for _ in range(self._widths[name])]
        return found if self._has_reward else [*found, ""]

    def bits(self) -> list[int]:
        return [self._bits.get(name, 64) for name in self.sources()]

    def _start(self, values: dict[str, NDArray[Any]]) -> None:
        self._widths = {name: array.shape[1] for name, array in values.items()}
        d, following, rewards = (
            sum(self._widths[name] for name in names)
            for names in (self._state, self._successors or self._state, self._order[-1:])
        )
        rewards = rewards if self._has_reward else 1
        self._limits.require("dimensions", d)
        if d == 0 or following != d or rewards != 1:
            raise unreadable(
                f"The state has {d} coordinates, the next state {following} and the reward "
                f"{rewards}. The first two must be equal, and the reward one number. Give "
                "parallel environments their own rows."
            )
        self._limits.require("unpacked_bytes", 8 * (self._source.rows or 0) * (2 * d + 1))
        self._table = np.empty((self._source.rows or 0, 2 * d + 1))

    def _rows(self, start: int, stop: int) -> Floats:
        length, width = self._table.shape
        self._limits.require("unpacked_bytes", 8 * stop * width)
        if stop > length:
            self._table.resize((max(stop, length * 5 // 4), width), refcheck=False)
        return self._table[start:stop]

    def _check(self, name: str, values: NDArray[Any]) -> None:
        is_needed = name in self._state and bool(self._successors)
        is_unwritten = not is_needed and values.shape[1] == 1 and np.isnan(values).all()
        if values.shape[1] != self._widths[name] and not is_unwritten:
            fault = f"has {values.shape[1]} coordinates, but earlier rows have {self._widths[name]}"
            raise CellError(0, fault)
        if is_needed:
            require_finite(values)
        elif name not in self._successors:
            require_finite(values, np.isnan(values).any(axis=1))
        if values.dtype.kind == "f":
            self._bits[name] = min(self._bits[name], 8 * values.dtype.itemsize)
