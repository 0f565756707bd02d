"""The last few things that were worked out from a sample, since questions come in runs."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

Value = TypeVar("Value")

_MOST_ENTRIES = 16
_MOST_BYTES = 32 * 2**20


class Memo:
    def __init__(self, sample_bytes: int = 0) -> None:
        self._most = max(_MOST_BYTES, 4 * sample_bytes)
        self._entries: dict[Hashable, tuple[Any, int]] = {}

    @property
    def nbytes(self) -> int:
        return sum(size for _, size in self._entries.values())

    def get(
        self,
        key: Hashable,
        make: Callable[[], Value],
        arrays: Callable[[Value], list[np.ndarray] | None],
    ) -> Value:
        """`arrays` names what a value holds of its own, or gives None if it must not be kept."""
        if found := self._entries.get(key):
            return cast(Value, found[0])
        value = make()
        if (held := arrays(value)) is not None:
            self._keep(key, value, sum(array.nbytes for array in held))
        return value

    def _keep(self, key: Hashable, value: Any, size: int) -> None:
        if size <= self._most:
            entries = [*self._entries.items(), (key, (value, size))]
            while len(entries) > _MOST_ENTRIES or sum(e[1] for _, e in entries) > self._most:
                del entries[0]
            # A new dictionary, as other threads may be reading the old one.
            self._entries = dict(entries)
