"""The smallest space that holds some vectors and all that a set of matrices make of them."""

from typing import NamedTuple

import numpy as np

from cautio.compiled import Deadline, Floats, is_overdue
from cautio.errors import TimeLimitError
from cautio.predictive.model import Matrix

# As a share of what a matrix could have made.
_INDEPENDENT = 1e-9


class Word(NamedTuple):
    """The product of these matrices, in this order, and a seed."""

    letters: tuple[int, ...]
    seed: int


class Closure(NamedTuple):
    words: list[Word]  # shortest first
    vectors: Floats  # one row for each
    basis: Floats  # orthonormal rows with the same span
    is_closed: bool


class Span:
    def __init__(self, size: int, most: int) -> None:
        self._rows, self.count = np.empty((most, size)), 0

    @property
    def basis(self) -> Floats:
        return self._rows[: self.count]

    @property
    def is_full(self) -> bool:
        return self.count == len(self._rows)

    def outside(self, vectors: Floats) -> Floats:
        return vectors - vectors @ self.basis.T @ self.basis

    def add(self, rest: Floats) -> Floats:
        """`rest` is outside already. A second pass removes what rounding left."""
        rest = self.outside(rest)
        self._rows[self.count] = rest / np.linalg.norm(rest)
        self.count += 1
        return np.asarray(self._rows[self.count - 1])


def furthest(rests: Floats) -> int | None:
    """The first of the longest rows, unless they are all rounding."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rests, rests))
    longest = lengths.max(initial=0.0)
    return int((lengths >= 0.999999 * longest).argmax()) if longest > _INDEPENDENT else None


def unit_rows(vectors: Floats) -> Floats:
    vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-300)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1))


def closure(
    seeds: Floats, matrices: Matrix, deadline: Deadline, most: int, depth: int | None = None
) -> Closure:
    """`matrices` are square and stacked. It stops at `most` vectors, or at words of this depth.

    The orthonormal vectors are the ones extended, since long words become nearly parallel.
    """
    size = seeds.shape[1]
    span, words, vectors = Span(size, min(most, size)), list[Word](), list[Floats]()
    norms = np.sqrt(matrices.power(2).sum(axis=1).reshape(-1, size).sum(axis=1)).clip(min=1e-300)
    parent, rests = -1, unit_rows(seeds)
    while True:
        while span.count < size and (chosen := furthest(rests)) is not None:
            if span.is_full or (parent >= 0 and len(words[parent].letters) == depth):
                return Closure(words, np.array(vectors).reshape(-1, size), span.basis, False)
            added = span.add(rests[chosen])
            rests -= np.outer(rests @ added, added)
            if parent < 0:
                words.append(Word((), chosen))
                vectors.append(seeds[chosen])
            else:
                words.append(Word((chosen, *words[parent].letters), words[parent].seed))
                vectors.append(matrices[chosen * size : (chosen + 1) * size] @ vectors[parent])
            require_time(deadline)
        parent += 1
        if parent == span.count or span.count == size:
            return Closure(words, np.array(vectors).reshape(-1, size), span.basis, True)
        require_time(deadline)
        rests = span.outside((matrices @ span.basis[parent]).reshape(-1, size) / norms[:, None])


def require_time(deadline: Deadline) -> None:
    if is_overdue(deadline):
        raise TimeLimitError("This did not end in time. Raise time_limit, or submit it as a job.")
