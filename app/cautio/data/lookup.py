"""Whether a log holds a transition, for checking a certificate."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cautio.numerics.arrays import Floats, Ints

Lookup = Callable[[Any, Sequence[float], float, Sequence[float]], bool]


def lookup(table: Floats, rows: Ints, action_at: Callable[[int], Any]) -> Lookup:
    """Among these rows of a table. An action is a label, or a list of inputs."""
    rows = rows[np.argsort(table[rows, 0])]
    firsts = table[rows, 0]

    def has(action: Any, state: Sequence[float], reward: float, successor: Sequence[float]) -> bool:
        wanted = [*map(float, (*state, *successor, reward))]
        if len(wanted) != table.shape[1]:
            return False
        near = rows[firsts.searchsorted(wanted[0]) : firsts.searchsorted(wanted[0], "right")]
        found = map(action_at, near[(table[near] == wanted).all(axis=1)].tolist())
        # A label that is a number is one input too.
        return any(action in (own, [own]) for own in found)

    return has
