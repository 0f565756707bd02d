"""A log as it was uploaded: every row, oldest first, with what is known about episodes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cautio.assumptions.declared import Action
from cautio.data.digits import printing_errors
from cautio.data.inputs import inputs_of
from cautio.data.lengths import early_ends
from cautio.data.rounding import ERROR_BY_BITS, relative_errors
from cautio.data.sample import Course, Sample, Unlinked
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.packing import digest_of, next_array, pack, unpack

# Bits of `Log.flags`. The numbers are part of the stored format.
TERMINAL, TIMEOUT, ENDS_EPISODE, NO_SUCCESSOR, NO_HISTORY = 1, 2, 4, 8, 16
# The row is the first after a gap, or after rows that were dropped: its run began earlier.
RESUMES = 32


@dataclass
class Log:
    table: Floats  # state, next state, reward; without a successor, the state again
    codes: NDArray[np.int32]  # positions in `actions`
    flags: NDArray[np.uint8]
    actions: list[Action]
    coordinates: list[str]
    # For each column, the bits of the type in which it arrived: 16, 32 or 64.
    bits: list[int]
    # Whether the file could have marked a terminal row. None where the flags alone tell.
    marks_terminals: bool | None = None
    # The columns that the user vouches for to the last digit.
    exact: list[int] = field(default_factory=list)
    # Each row's position in the file, unless that is its position here.
    file_rows: Ints | None = None
    # The actions as numbers, if they are too many or too long for labels. The only label is then 0.
    inputs: Floats | None = None
    input_bits: int = 64
    has_exact_inputs: bool = False
    # Those of the action's columns, unless there is one with a usual name.
    input_names: list[str] = field(default_factory=list)
    has_reward: bool = True  # if not, the rewards are 0
    # Rounding that the values no longer show, as after resampling: by column, and then by input.
    hidden_errors: list[float] = field(default_factory=list)

    def usable(self) -> NDArray[np.bool_]:
        """Rows with a successor that can be trusted. Exporters invent one for terminal rows."""
        return np.asarray(self.flags & (TERMINAL | NO_SUCCESSOR | NO_HISTORY) == 0)

    def terminal(self) -> NDArray[np.bool_]:
        return np.asarray(self.flags & (TERMINAL | NO_HISTORY) == TERMINAL)

    def digest(self) -> str:
        """The same transitions get the same digest, whatever file they came in."""
        header: list[Any] = [self.actions, self.coordinates, self.bits]
        return digest_of([*header, *filter(None, [self._optional_fields()])], self._arrays())

    def save(self, file: BinaryIO) -> None:
        header = {"actions": self.actions, "coordinates": self.coordinates, "bits": self.bits}
        pack(file, header | self._optional_fields(), self._arrays())

    @classmethod
    def load(cls, file: BinaryIO) -> "Log":
        header, (table, codes, flags) = unpack(file, 3)
        header |= {name: next_array(file) for name in ("file_rows", "inputs") if header.get(name)}
        return cls(table, codes, flags, **header)

    def _optional_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "marks_terminals": self.marks_terminals,
            "exact": self.exact or None,
        }
        fields |= {
            name: getattr(self, name) is not None or None for name in ("file_rows", "inputs")
        }
        fields["input_bits"] = self.input_bits if self.input_bits != 64 else None
        fields["has_exact_inputs"] = self.has_exact_inputs or None
        fields["input_names"] = self.input_names or None
        fields["has_reward"] = None if self.has_reward else False
        fields["hidden_errors"] = self.hidden_errors or None
        return {name: value for name, value in fields.items() if value is not None}

    def _arrays(self) -> list[NDArray[Any]]:
        optional = [array for array in (self.file_rows, self.inputs) if array is not None]
        return [self.table, self.codes, self.flags, *optional]

    def action_at(self, row: int) -> Action | list[float]:
        return (
            self.actions[self.codes.item(row)]
            if self.inputs is None
            else [*self.inputs[row].tolist()]
        )

    def in_file(self, rows: Ints) -> Ints:
        return rows if self.file_rows is None else self.file_rows[rows]

    @cached_property
    def printing_errors(self) -> Floats:
        """By column: half of the last digit, where it is plainly rounded."""
        hidden = np.array(self.hidden_errors[: len(self.bits)] or [0.0] * len(self.bits))
        if len(self.exact) == len(self.bits):
            return hidden
        errors = printing_errors(self.table)
        errors[self.exact] = 0.0
        return np.asarray(np.maximum(errors, hidden))

    @cached_property
    def unexplained_ends(self) -> Ints:
        """The rows at which an episode ends early, with nothing to say why."""
        if self.marks_terminals or (self.flags & TERMINAL).any():
            return np.empty(0, np.int64)
        is_end, lacks_successor = self.flags & ENDS_EPISODE > 0, self.flags & NO_SUCCESSOR > 0
        ends = early_ends(self.table, self.codes, is_end, lacks_successor, self.printing_errors)
        return np.asarray(ends[self.flags[ends] & TIMEOUT == 0])

    def sample(self, trusts_bits: bool = False) -> Sample:
        """The usable rows and the terminal ones. Unless it `trusts_bits`, digits can show fewer."""
        stated = np.array([ERROR_BY_BITS[min(width, 64)] for width in self.bits])
        is_plain = not self.flags.any()
        terminal = None if is_plain else self.terminal()
        left_out = np.flatnonzero(() if terminal is None else ~(self.usable() | terminal))
        sample = Sample(
            self.table,
            self.codes,
            self.actions,
            rows=np.delete(np.arange(len(self.flags)), left_out) if len(left_out) else None,
            precision=lambda rows: (
                stated if trusts_bits else np.maximum(relative_errors(rows), stated)
            ),
            terminal=terminal,
        )
        sample.rows, sample.coordinates = self.in_file(sample.rows), self.coordinates
        sample.may_terminate |= bool(self.marks_terminals)
        sample.printing_errors = self.printing_errors
        sample.has_reward, sample.input_names = self.has_reward, self.input_names
        sample.has_exact_inputs = self.has_exact_inputs
        if self.inputs is not None:
            rows = self.in_file(np.arange(len(self.inputs)))
            values = np.zeros((rows.max() + 1, self.inputs.shape[1]))
            values[rows] = self.inputs
            sample.continuous = inputs_of(
                values, self.inputs, self.input_bits, self.has_exact_inputs
            )
            if hidden := self.hidden_errors[len(self.bits) :]:
                own = sample.continuous
                errors = np.maximum(own.errors, own.float_errors + hidden)
                sample.continuous = own._replace(errors=errors)
        ends = np.flatnonzero(() if is_plain else self.flags & ENDS_EPISODE)
        is_series = len(ends) > 0 and bool((self.flags[ends] & NO_SUCCESSOR).mean() > 0.5)
        firsts = np.append(0, ends[ends < len(self.flags) - 1] + 1)
        firsts = self.in_file(firsts[self.flags[firsts] & RESUMES == 0])
        sample.course = Course(
            self.file_rows,
            self.in_file(ends),
            self.in_file(self.unexplained_ends),
            is_series,
            firsts,
        )
        if len(left_out):
            actions = [self.actions[code] for code in self.codes[left_out].tolist()]
            has_state = self.flags[left_out] & NO_HISTORY == 0
            sample.unlinked = Unlinked(
                self.table[left_out], actions, self.in_file(left_out), has_state
            )
        return sample
