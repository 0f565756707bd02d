"""A table that is given by entries with wildcards, where later entries override earlier ones.

A wildcard is never written out unless its value is needed, so a short file cannot fill the memory.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product

import numpy as np

from cautio.numerics.arrays import Floats, Ints

# The positions that an entry names along one axis, or None for all.
Selector = Sequence[int] | None
_Pattern = tuple[bool, ...]


class Entries:
    def __init__(self, shape: tuple[int, ...], reserve: Callable[[int], None]) -> None:
        """`reserve` is told of each number of entries before they are stored, and may refuse."""
        self.shape, self._reserve = shape, reserve
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        # Where each statement stands in its file.
        self.places: list[int | str] = []
        self._given: dict[_Pattern, tuple[array[int], array[float], array[int]]] = defaultdict(
            lambda: (array("q"), array("d"), array("q"))
        )

    def put(self, selectors: Sequence[Selector], value: float, place: int | str) -> None:
        """One value for all the selected cells. Axes that are left out are wildcards."""
        self.places.append(place)
        pattern = (
            *(s is not None for s in selectors),
            *[False] * (len(self.shape) - len(selectors)),
        )
        keys, values, orders = self._given[pattern]
        for key in self._keys(selectors, 1):
            keys.append(key)
            values.append(value)
            orders.append(len(self.places) - 1)

    def put_many(
        self, selectors: Sequence[Selector], cells: Ints, numbers: Floats, place: int | str
    ) -> None:
        """Values at these flat positions of the remaining axes, and 0 at the others."""
        self.put(selectors, 0.0, place)
        pattern = (
            *(s is not None for s in selectors),
            *[True] * (len(self.shape) - len(selectors)),
        )
        self._extend(
            pattern, np.add.outer(self._keys(selectors, len(cells)), cells), numbers, place
        )

    def put_all(self, selectors: Sequence[Selector], numbers: Floats, place: int | str) -> None:
        cells = np.flatnonzero(numbers)
        self.put_many(selectors, cells, numbers[cells], place)

    def put_leading(self, numbers: Floats, place: int | str) -> None:
        """The first entries of a table, as an array over its leading axes."""
        self.put([], 0.0, place)
        cells = np.flatnonzero(numbers)
        self._reserve(len(cells))
        pattern = tuple(axis < numbers.ndim for axis in range(len(self.shape)))
        self._extend(pattern, cells * self._strides[numbers.ndim - 1], numbers.flat[cells], place)

    def _extend(self, pattern: _Pattern, cells: Ints, numbers: Floats, place: int | str) -> None:
        self.places.append(place)
        keys, values, orders = self._given[pattern]
        keys.frombytes(cells.tobytes())
        values.frombytes(np.broadcast_to(numbers, cells.shape).tobytes())
        orders.extend(array("q", [len(self.places) - 1]) * cells.size)

    def _keys(self, selectors: Sequence[Selector], each: int) -> list[int]:
        steps = [[i * n for i in s] for s, n in zip(selectors, self._strides, strict=False) if s]
        self._reserve(each * math.prod(map(len, steps)))
        return [*map(sum, product(*steps))]

    @cached_property
    def _latest(self) -> dict[_Pattern, tuple[Ints, Floats, Ints]]:
        """By pattern, the last entry for each key, in the order of the keys."""
        latest = {}
        for pattern, given in self._given.items():
            keys, values, orders = (np.array(column)[::-1] for column in given)
            unique, firsts = np.unique(keys, return_index=True)
            if len(unique):
                latest[pattern] = unique, values[firsts], orders[firsts]
        return latest

    @property
    def depth(self) -> int:
        """How many leading axes some entry names."""
        return max((axis + 1 for p in self._latest for axis in range(len(p)) if p[axis]), default=0)

    def at(self, cells: Ints) -> tuple[Floats, Ints]:
        """The values at flat positions, and the statement that set each, or −1."""
        found, winners = np.zeros(len(cells)), np.full(len(cells), -1)
        for pattern, (keys, values, orders) in self._latest.items():
            wanted = cells.copy()
            for is_named, size, stride in zip(pattern, self.shape, self._strides, strict=True):
                if not is_named:
                    wanted -= cells // stride % size * stride
            near = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            wins = (keys[near] == wanted) & (orders[near] > winners)
            found[wins], winners[wins] = values[near[wins]], orders[near[wins]]
        return found, winners

    def nonzero(self, reserve: Callable[[int], None]) -> tuple[Ints, Floats]:
        """Flat positions in order, and their values."""
        candidates, count = [np.empty(0, np.int64)], 0
        for pattern, (keys, values, _) in self._latest.items():
            cells = keys[values != 0]
            open_axes = [axis for axis, is_named in enumerate(pattern) if not is_named]
            count += len(cells) * math.prod(self.shape[axis] for axis in open_axes)
            reserve(count)
            for axis in open_axes:
                cells = np.add.outer(
                    cells, np.arange(self.shape[axis]) * self._strides[axis]
                ).ravel()
            candidates.append(cells)
        cells = np.sort(np.concatenate(candidates))
        cells = cells[np.diff(cells, prepend=-1) > 0]
        values = self.at(cells)[0]
        return cells[values != 0], values[values != 0]
