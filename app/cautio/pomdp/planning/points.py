"""A growing set of beliefs, without near-copies."""

from functools import cache

import numpy as np

from cautio.numerics.arrays import Floats, Ints


@cache
def _probe(size: int) -> Floats:
    return np.random.default_rng(0).random(size) * 2.0**40


class Points:
    def __init__(self, size: int) -> None:
        self.beliefs, self._marks = np.empty((0, size)), np.empty(0)

    def unknown(self, beliefs: Floats) -> Ints:
        """The position of the first of each belief that is not here yet."""
        marks = np.concatenate([self._marks, _marks_of(beliefs)])
        firsts = np.unique(marks, return_index=True)[1] - len(self._marks)
        return np.sort(firsts[firsts >= 0])

    def add(self, beliefs: Floats) -> Floats:
        """Returns those that were new."""
        beliefs = beliefs[self.unknown(beliefs)]
        self.beliefs = np.vstack([self.beliefs, beliefs])
        self._marks = np.concatenate([self._marks, _marks_of(beliefs)])
        return beliefs


def _marks_of(beliefs: Floats) -> Floats:
    return np.asarray(np.rint(beliefs @ _probe(beliefs.shape[1])))
