"""A user's own file, for checking a certificate without a server."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from cautio.assumptions.declared import Action
from cautio.data.reading.read import read_files
from cautio.tables.options import Options
from cautio.tables.source import Limits

# But for actions: so many distinct ones are a column of real numbers.
_NO_LIMITS = Limits(sys.maxsize, sys.maxsize, sys.maxsize, 65_536, sys.maxsize)


def lookup_in(
    files: list[BinaryIO], columns: Mapping[str, str | list[str]] | None = None, **options: Any
) -> Callable[[Action, Sequence[float], float, Sequence[float]], bool]:
    """Whether the files hold a transition. The arguments are those of an upload."""
    named = Options.of(columns, **options)
    log = read_files(files, named, _NO_LIMITS).log
    rows = np.flatnonzero(log.usable() | log.terminal())
    rows = rows[np.argsort(log.table[rows, 0])]
    firsts = log.table[rows, 0]

    def has(
        action: Action, state: Sequence[float], reward: float, successor: Sequence[float]
    ) -> bool:
        wanted = [*state, *successor, reward]
        if len(wanted) != log.table.shape[1] or action not in log.actions:
            return False
        near = rows[firsts.searchsorted(wanted[0]) : firsts.searchsorted(wanted[0], "right")]
        near = near[log.codes[near] == log.actions.index(action)]
        return bool((log.table[near] == wanted).all(axis=1).any())

    return has
