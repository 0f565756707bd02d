"""Find where episodes end, from flags, ids and clocks."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cautio.compiled import Floats, Ints
from cautio.transitions.log import ENDS_EPISODE, TERMINAL, TIMEOUT
from cautio.transitions.readers.cells import flags, labels, numbers
from cautio.transitions.readers.names import is_fallback
from cautio.transitions.readers.plan import Roles
from cautio.transitions.readers.source import (
    Batch,
    CellError,
    Cells,
    Source,
    cell_error,
    quoted,
    unreadable,
)
from cautio.transitions.readers.unplaced import Watched

Flags = NDArray[np.uint8]

_FLAG_ROLES = {"terminal": TERMINAL, "timeout": TIMEOUT, "episode_end": ENDS_EPISODE}
_OTHERWISE = 'If it is not a clock, say what it is in columns: under "state" or "ignore"'


class Episodes:
    def __init__(self, source: Source, roles: Roles) -> None:
        self._roles, self._decimal_comma = roles, source.decimal_comma
        # A clock matters only when successors are taken from the next row.
        self._clocks = [] if "next_state" in roles else roles.get("step", [])
        self._watched = [Watched(name) for name in roles.get("unplaced", [])]
        self._last_ids: dict[str, Any] = {}
        self._flags: list[Flags] = []
        self._starts: list[NDArray[np.bool_]] = []
        self._times: list[Floats] = []

    def add(self, batch: Batch) -> Flags:
        """The batch's flags, as far as its own rows show them. The caller may add to them."""
        marks, starts = np.zeros(len(batch), np.uint8), np.zeros(len(batch), bool)
        for role, bit in _FLAG_ROLES.items():
            for name in self._roles.get(role, []):
                marks[batch.read(name, flags)] |= bit | ENDS_EPISODE
        for name in self._roles.get("not_terminal", []):
            marks[~batch.read(name, flags)] |= TERMINAL | ENDS_EPISODE
        for name in self._roles.get("episode_start", []):
            starts |= batch.read(name, flags)
        for name in self._roles.get("episode", []):
            distinct, codes = batch.read(name, labels)
            starts[0] |= self._last_ids.get(name) != distinct[codes[0]]
            starts[1:] |= codes[1:] != codes[:-1]
            self._last_ids[name] = distinct[codes[-1]]
        starts[0] |= batch.episode is not None
        self._times += [batch.read(name, self._times_of) for name in self._clocks]
        for column in self._watched:
            column.add(batch)
        self._flags.append(marks)
        self._starts.append(starts)
        return marks

    def finish(self, without_successor: list[tuple[Ints, Ints | None]]) -> Flags:
        """Every row's flags. The given rows, with their lines, must each end an episode."""
        marks = np.concatenate(self._flags)
        marks[:-1][np.concatenate(self._starts)[1:]] |= ENDS_EPISODE
        self._place_watched(marks)
        timeouts = marks & TIMEOUT > 0
        is_done = all(is_fallback("terminal", name) for name in self._roles.get("terminal", []))
        if is_done and (marks[timeouts] & TERMINAL).all():
            # Here `done` is set at every timeout too, so it is terminal only elsewhere.
            marks[timeouts] &= ~np.uint8(TERMINAL)
        if "episode" in self._roles:
            marks[-1] |= ENDS_EPISODE
        for rows, lines in without_successor:
            for i in np.flatnonzero(marks[rows] & ENDS_EPISODE == 0)[:1]:
                line, name = None if lines is None else int(lines[i]), self._roles["next_state"][0]
                raise cell_error(name, int(rows[i]), "is empty or NaN", line=line)
        marks[-1] |= ENDS_EPISODE
        if self._times:
            self._end_where_the_clock_slips(marks[:-1])
        return marks

    def _place_watched(self, marks: Flags) -> None:
        has_terminals = bool(self._roles.keys() & {"terminal", "not_terminal"})
        for column in self._watched:
            starts = column.starts()
            # An id that is 0 and then 1 is no flag, but a flag that is set once at the end is.
            if not has_terminals and (starts is None or starts[-1]):
                column.require_no_flag()
            is_used = starts is not None and "next_state" not in self._roles
            if starts is not None and is_used:
                marks[:-1][starts[1:]] |= ENDS_EPISODE
            self._roles.setdefault("episode" if is_used else "ignore", []).append(column.name)
        self._roles.pop("unplaced", None)

    def _end_where_the_clock_slips(self, marks: Flags) -> None:
        """A clock that goes back, or skips, shows that the next row is not the successor."""
        ticks, goes_on = np.diff(np.concatenate(self._times)), marks & ENDS_EPISODE == 0
        forward = ticks[goes_on & (ticks > 0)]
        usual = np.percentile(forward, 25) if len(forward) else 0.0
        usual = 1.0 if forward.min(initial=2.0) == 1.0 and not (ticks % 1).any() else usual
        is_even = (ticks > 0.5 * usual) & (ticks < 1.5 * usual)
        if 2 * np.count_nonzero(is_even & goes_on) < np.count_nonzero(goes_on):
            (name,) = self._clocks
            detail = f"The column {quoted(name)} does not count up evenly. {_OTHERWISE}."
            raise unreadable(detail, column=name[:64])
        marks[~is_even] |= ENDS_EPISODE

    def _times_of(self, cells: Cells) -> Floats:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
            cells = cells.astype(np.int64)
        try:
            return numbers(cells, self._decimal_comma)[:, 0].astype(np.float64)
        except CellError as error:
            for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.int64()):
                try:
                    times = pa.array(cells).cast(kind, safe=False).cast(pa.int64())
                except pa.ArrowException:
                    continue
                return numbers(times, False)[:, 0]
            raise CellError(error.row, f"{error.fault}. {_OTHERWISE}") from None
