"""A log as it was uploaded: every row in its order, with what is known about episodes."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cautio.compiled import Floats
from cautio.transitions.sample import Action, Sample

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

    def sample(self, rows: NDArray[np.bool_], *, has_successors: bool = True) -> Sample:
        return Sample(
            self.table,
            self.codes,
            self.actions,
            rows=None if rows.all() else np.flatnonzero(rows),
            bits=self.bits,
            has_successors=has_successors,
        )
