"""A log as it was uploaded: every row in its order, with what is known about episodes."""

from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cautio.compiled import Floats
from cautio.packing import digest_of, pack, unpack
from cautio.transitions.assumptions import Action
from cautio.transitions.rounding import ERROR_BY_BITS, relative_errors
from cautio.transitions.sample import Sample

# Bits of `Log.flags`. The numbers are part of the stored format.
TERMINAL, TIMEOUT, ENDS_EPISODE, NO_SUCCESSOR, NO_HISTORY = 1, 2, 4, 8, 16


@dataclass
class Log:
    table: Floats  # state, next state, reward; without a successor, the state again
    codes: NDArray[np.int32]  # positions in `actions`
    flags: NDArray[np.uint8]
    actions: list[Action]
    coordinates: list[str]
    # For each column, the bits of the type in which it arrived: 16, 32 or 64.
    bits: list[int]

    def usable(self) -> NDArray[np.bool_]:
        """Rows with a successor that can be trusted. Exporters invent one for terminal rows."""
        return np.asarray(self.flags & (TERMINAL | NO_SUCCESSOR | NO_HISTORY) == 0)

    def terminal(self) -> NDArray[np.bool_]:
        return np.asarray(self.flags & (TERMINAL | NO_HISTORY) == TERMINAL)

    def digest(self) -> str:
        """The same transitions get the same digest, whatever file they came in."""
        return digest_of([self.actions, self.coordinates, self.bits], self._arrays())

    def save(self, file: BinaryIO) -> None:
        header = {"actions": self.actions, "coordinates": self.coordinates, "bits": self.bits}
        pack(file, header, self._arrays())

    @classmethod
    def load(cls, file: BinaryIO) -> "Log":
        header, (table, codes, flags) = unpack(file, 3)
        return cls(table, codes, flags, **header)

    def _arrays(self) -> list[NDArray[Any]]:
        return [self.table, self.codes, self.flags]

    def sample(self) -> Sample:
        """The usable rows and the terminal ones."""
        terminal = self.terminal()
        rows = self.usable() | terminal
        stated = [ERROR_BY_BITS[min(width, 64)] for width in self.bits]
        return Sample(
            self.table,
            self.codes,
            self.actions,
            rows=None if rows.all() else np.flatnonzero(rows),
            precision=lambda table: np.maximum(relative_errors(table), stated),
            terminal=terminal if terminal.any() else None,
        )
