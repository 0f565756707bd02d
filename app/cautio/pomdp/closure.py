"""The smallest space that holds some vectors and all that a set of matrices make of them."""

from typing import NamedTuple

import numpy as np

from cautio.errors import TimeLimitError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, is_overdue
from cautio.pomdp.model import Matrix
from cautio.pomdp.residues import eliminate, residues

# As a share of what a matrix could have made.
_INDEPENDENT = 1e-9
_MOST_WAITING = 2_000_000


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


def _furthest(rests: Floats) -> int | None:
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

    Floating point can take its own errors for new directions, and exact arithmetic takes the errors
    in the data for them. Each can only find too many, so the smaller answer stands.
    """
    rounded = _by_projection(seeds, matrices, deadline, most, depth)
    exact = _exact_dimension(seeds, matrices, deadline, len(rounded.words))
    if exact < len(rounded.words):
        found = most_distinct(seeds, matrices, deadline, exact, depth)
        return found if len(found.words) == exact else rounded
    return rounded


def _exact_dimension(seeds: Floats, matrices: Matrix, deadline: Deadline, most: int) -> int:
    """Or `most`, if that is less."""
    size, whole = seeds.shape[1], matrices.copy()
    largest = abs(matrices).max(axis=1).toarray().reshape(-1, size).max(axis=1)
    whole.data = residues(matrices.data, largest.repeat(np.diff(matrices.indptr[::size])))
    rows, pivots, parent = np.empty((most, size)), np.empty(most, np.int64), 0
    count = eliminate(residues(seeds, np.abs(seeds).max(axis=1, keepdims=True)), rows, pivots, 0)
    while parent < count < most:
        require_time(deadline)
        count, parent = (
            eliminate((whole @ rows[parent]).reshape(-1, size), rows, pivots, count),
            parent + 1,
        )
    return count


def most_distinct(
    seeds: Floats, matrices: Matrix, deadline: Deadline, count: int, depth: int | None = None
) -> Closure:
    """The independent seeds, and then again and again the extension furthest from those so far."""
    size = seeds.shape[1]
    span, chosen = Span(size, count), list[tuple[Word, Floats]]()
    waiting, rests = [(Word((), i), seed) for i, seed in enumerate(seeds)], unit_rows(seeds)
    while waiting and not span.is_full:
        require_time(deadline)
        lengths = np.linalg.norm(rests, axis=1)
        lengths += [
            not word.letters and left > _INDEPENDENT
            for (word, _), left in zip(waiting, lengths, strict=True)
        ]
        best, *kept = np.argsort(-lengths, kind="stable")[: 2 + _MOST_WAITING // size].tolist()
        if not lengths[best]:
            break
        added, ((letters, seed), vector) = span.add(rests[best]), waiting[best]
        more = (matrices @ vector).reshape(-1, size)[: 0 if len(letters) == depth else None]
        chosen.append(waiting[best])
        waiting = [
            *(waiting[i] for i in kept),
            *((Word((letter, *letters), seed), own) for letter, own in enumerate(more)),
        ]
        rests = np.vstack(
            [rests[kept] - np.outer(rests[kept] @ added, added), span.outside(unit_rows(more))]
        )
    chosen.sort(key=lambda own: (len(own[0].letters), own[0].seed))
    return Closure(
        [word for word, _ in chosen],
        np.array([own for _, own in chosen]).reshape(-1, size),
        span.basis,
        True,
    )


def _by_projection(
    seeds: Floats, matrices: Matrix, deadline: Deadline, most: int, depth: int | None
) -> Closure:
    """The orthonormal vectors are the ones extended, since long words become nearly parallel."""
    size = seeds.shape[1]
    span, words, vectors = Span(size, min(most, size)), list[Word](), list[Floats]()
    norms = np.sqrt(matrices.power(2).sum(axis=1).reshape(-1, size).sum(axis=1)).clip(min=1e-300)
    parent, rests = -1, unit_rows(seeds)
    while True:
        while span.count < size and (chosen := _furthest(rests)) is not None:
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
        raise out_of_time()


def out_of_time() -> TimeLimitError:
    return TimeLimitError("This did not end in time. Raise time_limit, or submit it as a job.")
