"""A file's rows as they stand, before it is known how they follow each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cautio.assumptions.declared import Action
from cautio.data.jumps import Misses, misses_of
from cautio.data.log import ENDS_EPISODE, RESUMES, TERMINAL, TIMEOUT
from cautio.data.reading.actions import Actions
from cautio.data.reading.table import Table
from cautio.errors import UnreadableFileError
from cautio.numerics.arrays import Floats, Ints
from cautio.tables.column import Column, Gatherer, Mask
from cautio.tables.options import Roles
from cautio.tables.source import CellError, Limits, Source, Step, cell_error, unreadable

# The name of the column that numbers episodes which the file stores apart.
STORED_EPISODE = "\0episode"
_ROWS_NAMED = 5
_TRANSITION_ROLES = ("state", "next_state", "action", "reward", "ignore", "unplaced")


@dataclass
class Rows:
    table: Floats  # as in a Log, but a blank successor or reward is NaN
    codes: NDArray[np.int32]  # positions in `actions`; a blank is −1
    flags: NDArray[np.uint8]
    actions: list[Action]
    coordinates: list[str]
    sources: list[str]  # for each column of the table, the file's
    columns: dict[str, Column]
    roles: Roles
    file_rows: Ints
    lines: Ints | None  # by file row, in a text file
    inputs: Floats  # with no columns if the actions are labels
    input_sources: list[str]
    input_bits: int
    # For resampling: the clock's name, and its time at each row's state and successor.
    clock: str = ""
    times: Floats | None = None
    preparation: list[Step] = field(default_factory=list)
    padding_rows: int = 0

    def __len__(self) -> int:
        return len(self.table)

    @property
    def is_series(self) -> bool:
        """Whether successors have to be taken from the next row."""
        return "next_state" not in self.roles

    @property
    def states(self) -> Floats:
        return self.table[:, : self.table.shape[1] // 2]

    @property
    def successors(self) -> Floats:
        return self.table[:, self.table.shape[1] // 2 : -1]

    @property
    def rewards(self) -> Floats:
        return self.table[:, -1]

    @property
    def is_last(self) -> Mask:
        return self.flagged(ENDS_EPISODE)

    @property
    def is_first(self) -> Mask:
        return np.append(True, self.is_last[:-1])

    @property
    def begins_run(self) -> Mask:
        """Whether it is a first row, and not just the first after a break."""
        return self.is_first & ~self.flagged(RESUMES)

    @property
    def ends_run(self) -> Mask:
        return np.append(self.begins_run[1:], True)

    @property
    def is_explained(self) -> Mask:
        """Whether the file says why the episode ends here."""
        return self.flagged(TERMINAL | TIMEOUT)

    @property
    def choices(self) -> NDArray[np.integer]:
        """Equal in rows that follow each other and take the same action."""
        if self.inputs.shape[1] == 0:
            return self.codes
        return np.append(0, (self.inputs[1:] != self.inputs[:-1]).any(axis=1).cumsum())

    def misses(self, trusted: Mask, is_wary: bool = False) -> Misses:
        return misses_of(
            self.states, self.successors, self.codes.clip(0), self.inputs, trusted, is_wary
        )

    def flagged(self, bits: int) -> Mask:
        return np.asarray(self.flags & bits > 0)

    def having(self, role: str) -> list[Column]:
        return [self.columns[name] for name in self.roles.get(role, []) if name in self.columns]

    def assign(self, name: str, role: str) -> None:
        """Give an unplaced column the role that it turns out to have."""
        if name in self.roles.get("unplaced", []):
            self.roles["unplaced"].remove(name)
            self.roles.setdefault(role, []).append(name)

    def keep(self, rows: Ints) -> None:
        """Only these rows, in this order."""
        self.table, self.codes, self.flags = self.table[rows], self.codes[rows], self.flags[rows]
        self.file_rows, self.inputs = self.file_rows[rows], self.inputs[rows]
        self.columns = {name: column.taken(rows) for name, column in self.columns.items()}
        self.times = None if self.times is None else self.times[rows]

    def drop(self, marked: Mask) -> None:
        """A run that goes on after them resumes there."""
        self.flags[1:][(marked & ~self.is_last)[:-1]] |= RESUMES
        self.keep(np.flatnonzero(~marked))

    def break_after(self, marked: Mask) -> Mask:
        """End episodes where the file does not say that a new one starts. Returns the new ends."""
        breaks = marked & ~self.is_last
        self.flags[breaks] |= ENDS_EPISODE
        self.flags[1:][breaks[:-1]] |= RESUMES
        return breaks

    def note(self, what: str, marked: Mask, detail: str) -> None:
        if count := int(np.count_nonzero(marked)):
            self.preparation.append(Step(what, count, detail))

    def some(self, marked: Mask) -> list[int]:
        """The first few marked rows, as the file counts them."""
        return [int(row) for row in np.sort(self.file_rows[marked])[:_ROWS_NAMED]]

    def fault(self, name: str, row: int, fault: str) -> UnreadableFileError:
        in_file = int(self.file_rows[row])
        line = None if self.lines is None else int(self.lines[in_file])
        stored = self.columns.get(STORED_EPISODE)
        episode = stored.labels[stored.codes[row]] if stored else None
        return cell_error(name, in_file, fault, line=line, episode=episode)

    @contextmanager
    def placing_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.fault(name, error.row, error.fault) from None


def read_rows(source: Source, roles: Roles, limits: Limits) -> tuple[Rows, list[int]]:
    """The rows, and the bits of the type in which each column of their table came."""
    actions, table = Actions(source, roles["action"], limits), Table(source, roles, limits)
    marking = [name for role in roles if role not in _TRANSITION_ROLES for name in roles[role]]
    others = Gatherer(marking, roles.get("unplaced", []), source.decimal_comma)
    wanted = {name: None for role, names in roles.items() if role != "ignore" for name in names}
    count, lines, starts = 0, [], []
    for batch in source.batches(list(wanted)):
        batch.first_row, count = count, count + len(batch)
        limits.require("rows", count)
        others.add(batch)
        limits.require("unpacked_bytes", others.nbytes)
        table.add(batch)
        actions.add(batch)
        lines += [] if batch.lines is None else [batch.lines]
        starts += [] if batch.episode is None else [batch.first_row]
    if count == 0:
        raise unreadable("The file has no rows.")
    columns = others.finish()
    if starts:
        numbered = np.arange(len(starts)).repeat(np.diff(starts, append=count))
        columns[STORED_EPISODE] = Column(STORED_EPISODE, pa.array(numbered))
    taken = actions.finish()
    is_text = sum(map(len, lines)) == count
    flags, in_text = np.zeros(count, np.uint8), np.concatenate(lines) if is_text else None
    described = taken.labels, table.coordinates(), table.sources(), columns, roles
    rows = Rows(
        table.finish(count), taken.codes, flags, *described, np.arange(count), in_text, *taken[2:]
    )
    return rows, table.bits()
