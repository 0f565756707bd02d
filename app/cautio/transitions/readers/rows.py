"""Read the planned columns of every batch into one table."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cautio.compiled import Floats
from cautio.transitions.log import ENDS_EPISODE, NO_SUCCESSOR, TERMINAL, TIMEOUT, Log
from cautio.transitions.readers.actions import Actions
from cautio.transitions.readers.cells import CellError, flags, labels, numbers, require_finite
from cautio.transitions.readers.plan import Roles
from cautio.transitions.readers.source import Batch, Cells, Limits, Source, quoted, unreadable
from cautio.transitions.sample import LARGEST_NUMBER

Result = TypeVar("Result")
_FLAG_ROLES = {"terminal": TERMINAL, "timeout": TIMEOUT, "episode_end": ENDS_EPISODE}


class RowReader:
    def __init__(self, source: Source, roles: Roles, limits: Limits) -> None:
        self._source, self._roles, self._limits = source, roles, limits
        self._actions = Actions(
            limits.actions, source.format not in ("csv", "json"), source.decimal_comma
        )
        self._numbers = partial(numbers, decimal_comma=source.decimal_comma)
        self._count, self._batch = 0, Batch({})
        self._table: Floats = np.empty((0, 0))
        self._widths: dict[str, int] = {}
        self._bits: dict[str, int] = {}
        self._last_ids: dict[str, Any] = {}
        self._parts: dict[str, list[NDArray[Any]]] = {
            "codes": [],
            "flags": [],
            "starts": [],
            "steps": [],
        }
        # Rows with no successor written, which is allowed only where an episode ends.
        self._open_ends: list[tuple[NDArray[Any], Any]] = []

    def read(self) -> Log:
        wanted = {
            name: None for role, names in self._roles.items() if role != "ignore" for name in names
        }
        for batch in self._source.batches(list(wanted)):
            self._batch = batch
            size = len(self._batch.columns[self._roles["action"][0]])
            self._limits.require("rows", self._count + size)
            self._read_episodes(size)
            self._read_numbers(size)
            self._parts["codes"].append(self._cells(self._roles["action"][0], self._actions.encode))
            self._count += size
        if self._count == 0:
            raise unreadable("The file has no rows.")
        return self._log()

    def _cells(self, name: str, convert: Callable[[Cells], Result]) -> Result:
        try:
            return convert(self._batch.columns[name])
        except CellError as error:
            lines, episode = self._batch.lines, self._batch.episode
            line = None if lines is None else int(lines[error.row])
            raise _cell_error(self._count + error.row, line, episode, name, error.fault) from None

    def _read_episodes(self, size: int) -> None:
        marks, starts = np.zeros(size, np.uint8), np.zeros(size, bool)
        for role, bit in _FLAG_ROLES.items():
            for name in self._roles.get(role, []):
                marks[self._cells(name, flags)] |= bit | ENDS_EPISODE
        for name in self._roles.get("not_terminal", []):
            marks[~self._cells(name, flags)] |= TERMINAL | ENDS_EPISODE
        for name in self._roles.get("episode_start", []):
            starts |= self._cells(name, flags)
        for name in self._roles.get("episode", []):
            distinct, codes = self._cells(name, labels)
            starts[0] |= self._last_ids.get(name) != distinct[codes[0]]
            starts[1:] |= codes[1:] != codes[:-1]
            self._last_ids[name] = distinct[codes[-1]]
        starts[0] |= self._batch.episode is not None
        if "next_state" not in self._roles:
            self._parts["steps"] += [
                self._cells(n, self._times) for n in self._roles.get("step", [])
            ]
        self._parts["flags"].append(marks)
        self._parts["starts"].append(starts)

    def _times(self, cells: Cells) -> Floats:
        if isinstance(cells, pa.Array):
            try:
                return self._numbers(cells)[:, 0].astype(np.float64)
            except CellError as error:
                try:
                    stamps = cells.cast(pa.timestamp("ns", getattr(cells.type, "tz", None)))
                except pa.ArrowException:
                    fault = (
                        f'{error.fault}. To go by row order alone, put it under "ignore" in columns'
                    )
                    raise CellError(error.row, fault) from None
                cells = stamps.cast(pa.int64())
        return self._numbers(cells)[:, 0].astype(np.float64)

    def _read_numbers(self, size: int) -> None:
        state, reward = self._roles["state"], self._roles["reward"]
        successors = self._roles.get("next_state", [])
        values = {name: self._cells(name, self._numbers) for name in [*state, *successors, *reward]}
        if not self._widths:
            self._start_table(values)
        needed = self._count + size
        self._limits.require("unpacked_bytes", 8 * needed * self._table.shape[1])
        if needed > len(self._table):
            self._table.resize(
                (max(needed, len(self._table) * 5 // 4), self._table.shape[1]), refcheck=False
            )

        is_open, is_terminal = np.zeros(size, bool), self._parts["flags"][-1] & TERMINAL > 0
        if successors and np.isnan(values[successors[0]][:, 0]).any():
            is_open = np.all([np.isnan(values[name]).all(axis=1) for name in successors], axis=0)
            lines = self._batch.lines
            self._open_ends.append(
                (self._count + np.flatnonzero(is_open), None if lines is None else lines[is_open])
            )
        rows, column = self._table[self._count : needed], 0
        for position, name in enumerate([*state, *(successors or state), *reward]):
            is_successor = bool(successors) and len(state) <= position < len(state) + len(
                successors
            )
            excused = is_open | is_terminal if is_successor else None
            self._cells(name, partial(self._check, name, values[name], excused))
            rows[:, column : column + self._widths[name]] = values[name]
            column += self._widths[name]
        d = rows.shape[1] // 2
        suspects = np.flatnonzero(is_open | is_terminal)
        missing = suspects[~(np.abs(rows[suspects, d:-1]) <= LARGEST_NUMBER).all(axis=1)]
        rows[missing, d:-1] = rows[missing, :d]
        self._parts["flags"][-1][missing] |= NO_SUCCESSOR

    def _check(
        self, name: str, values: NDArray[Any], excused: NDArray[np.bool_] | None, _: Cells
    ) -> None:
        if values.shape[1] != self._widths[name] and not (excused is not None and excused.all()):
            fault = f"has {values.shape[1]} coordinates, but earlier rows have {self._widths[name]}"
            raise CellError(0, fault)
        require_finite(values, excused)
        bits = 8 * values.dtype.itemsize if values.dtype.kind == "f" else 64
        self._bits[name] = min(bits, self._bits.get(name, 64))

    def _start_table(self, values: dict[str, NDArray[Any]]) -> None:
        self._widths = {name: array.shape[1] for name, array in values.items()}
        d, following, rewards = (
            sum(self._widths[name] for name in self._roles.get(role, self._roles["state"]))
            for role in ("state", "next_state", "reward")
        )
        self._limits.require("dimensions", d)
        if d == 0 or following != d or rewards != 1:
            raise unreadable(
                f"The state has {d} coordinates, the next state {following} and the reward "
                f"{rewards}. The first two must be equal, and the reward one number."
            )
        self._limits.require("unpacked_bytes", 8 * (self._source.rows or 0) * (2 * d + 1))
        self._table = np.empty((self._source.rows or 0, 2 * d + 1))

    def _log(self) -> Log:
        self._table.resize((self._count, self._table.shape[1]), refcheck=False)
        marks = np.concatenate(self._parts["flags"])
        marks[:-1][np.concatenate(self._parts["starts"])[1:]] |= ENDS_EPISODE
        if "episode" in self._roles:
            marks[-1] |= ENDS_EPISODE
        for rows, lines in self._open_ends:
            for i in np.flatnonzero(marks[rows] & ENDS_EPISODE == 0)[:1]:
                line, name = None if lines is None else int(lines[i]), self._roles["next_state"][0]
                raise _cell_error(int(rows[i]), line, None, name, "is empty or NaN")
        marks[-1] |= ENDS_EPISODE
        if self._parts["steps"] and self._count > 1:
            # A clock that goes back, or skips, shows that the next row is not the successor.
            ticks = np.diff(np.concatenate(self._parts["steps"]))
            usual = np.median(ticks[ticks > 0]) if (ticks > 0).any() else 0.0
            marks[:-1][~((ticks > 0) & (ticks < 1.5 * usual))] |= ENDS_EPISODE
        try:
            actions, codes = self._actions.finish(np.concatenate(self._parts["codes"]))
        except CellError as error:
            raise _cell_error(0, None, None, self._roles["action"][0], error.fault) from None

        state = self._roles["state"]
        order = [*state, *self._roles.get("next_state", state), *self._roles["reward"]]
        bits = [self._bits[name] for name in order for _ in range(self._widths[name])]
        coordinates = [
            name if self._widths[name] == 1 else f"{name}[{i}]"
            for name in state
            for i in range(self._widths[name])
        ]
        return Log(self._table, codes, marks, actions, coordinates, bits)


def _cell_error(
    row: int, line: int | None, episode: str | None, name: str, fault: str
) -> Exception:
    place = {key: v for key, v in (("line", line), ("episode", episode)) if v is not None}
    also = "".join(f" ({key} {value})" for key, value in place.items())
    detail = f"In column {quoted(name)}, row {row}{also} {fault}."
    return unreadable(detail, row=row, column=name[:64], **place)
