"""A log as it was uploaded: every row in its order, with what is known about episodes."""

import hashlib
import json
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cautio.compiled import Floats
from cautio.errors import StorageError
from cautio.transitions.assumptions import Action
from cautio.transitions.rounding import ERROR_BY_BITS, relative_errors
from cautio.transitions.sample import Sample

FORMAT_VERSION = 1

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
        digest = hashlib.sha256(json.dumps([self.actions, self.coordinates, self.bits]).encode())
        for array in (self.table, self.codes, self.flags):
            digest.update(array.data)
        return digest.hexdigest()

    def save(self, file: BinaryIO) -> None:
        """A line of JSON, then the table, codes and flags, each in NumPy's npy format."""
        header = {"actions": self.actions, "coordinates": self.coordinates, "bits": self.bits}
        file.write(json.dumps({"format_version": FORMAT_VERSION, **header}).encode() + b"\n")
        for array in (self.table, self.codes, self.flags):
            # NumPy's own writer would hide the reason for a failed write.
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
            file.write(array.data)

    @classmethod
    def load(cls, file: BinaryIO) -> "Log":
        header = json.loads(file.readline())
        if header.pop("format_version") != FORMAT_VERSION:
            raise StorageError(
                "A later version of Cautio stored this data set. Upgrade to open it."
            )
        table, codes, flags = (npy.read_array(file, allow_pickle=False) for _ in range(3))
        return cls(table, codes, flags, **header)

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
