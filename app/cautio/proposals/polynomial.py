"""A sparse polynomial for one output, whose terms are chosen on held-out episodes.

Terms that the rows do not show are left out, so most derivatives come out as exactly 0.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtri

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.proposals.probes import require_time

Term = tuple[int, ...]  # for each variable, its function's place in the basis

_LEVELS, _MOST_TERMS, _MOST_ROUNDS, _ROWS_FOR_EACH_TERM = 17, 320, 10, 2.5
# In standard errors: what a term needs to stay for the next round, and to be in the result.
_PROMISING, _SIGNIFICANT = 2.5, 4.0
_GAIN, _MOST_PRUNINGS = 0.9, 12
_MOST_PLACES = 300


class Basis:
    """Chebyshev polynomials of each variable, or sines and cosines of one that has a period."""

    def __init__(self, points: Floats, periods: Floats) -> None:
        self.periods, low, high = periods, points.min(axis=0), points.max(axis=0)
        self._counts = [len(np.unique(column)) for column in points.T]
        self.middles, self.halves = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)

    def values(self, points: Floats, order: int = 0) -> list[Floats]:
        """For each variable, level × row: its functions' derivatives of this order."""
        found, levels = [], np.arange(_LEVELS)
        for x, period, middle, half in zip(
            points.T, self.periods, self.middles, self.halves, strict=True
        ):
            if period:
                rates = (levels[:, None] + 1) // 2 * math.tau / period
                found.append(
                    rates**order * np.cos(rates * x + (order - levels[:, None] % 2) * math.pi / 2)
                )
            else:
                derivatives = chebyshev.chebder(np.eye(_LEVELS), order, 1 / half)
                found.append(
                    (
                        chebyshev.chebvander((x - middle) / half, len(derivatives) - 1)
                        @ derivatives
                    ).T
                )
        return found

    def after(self, term: Term) -> list[Term]:
        """A function that is odd or even skips a level."""
        return [
            (*term[:j], level + step, *term[j + 1 :])
            for j, level in enumerate(term)
            for step in range(1, 4 if self.periods[j] else 3)
            if level + step < min(_LEVELS, self._counts[j])
        ]


class Polynomial(NamedTuple):
    basis: Basis
    terms: Ints
    coefficients: Floats
    misses: Floats  # at each held-out row, and at each other row as if it had been held out
    score: float

    def largest_derivatives(self, points: Floats, factors: list[tuple[int, ...]]) -> Floats:
        """At some of the points, and at the outermost."""
        reach = np.abs(points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
        outer = np.argsort(-(reach**2).sum(axis=1))[: _MOST_PLACES // 4]
        ends = np.concatenate([outer, points.argmin(axis=0), points.argmax(axis=0)])
        places = np.vstack([points[:: len(points) // _MOST_PLACES + 1], points[ends]])
        tables = [self.basis.values(places, order) for order in range(max(map(len, factors)) + 1)]
        found = np.zeros(len(factors))
        for k, counts in enumerate(map(Counter, factors)):
            is_left = (self.terms[:, [*counts]] > 0).all(axis=1)
            own = [tables[counts[j]][j] for j in range(points.shape[1])]
            found[k] = np.abs(self.coefficients[is_left] @ _design(own, self.terms[is_left])).max()
        return found


def _design(tables: list[Floats], terms: Ints) -> Floats:
    design = tables[0][terms[:, 0]]
    for j, table in enumerate(tables[1:], 1):
        design *= table[terms[:, j]]
    return design


def _triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, "r"))


def fit(
    points: Floats,
    values: Floats,
    is_held_out: NDArray[np.bool_],
    periods: Floats,
    rounding: float,
    deadline: Deadline,
) -> Polynomial:
    """Each round adds the neighbours of the terms so far, and drops those that do nothing."""
    basis, n = Basis(points, periods), points.shape[1]
    tables, is_used = basis.values(points), ~is_held_out
    most = min(int(np.count_nonzero(is_used) / _ROWS_FOR_EACH_TERM), _MOST_TERMS)

    def pruned(terms: list[Term], least: float) -> tuple[list[Term], Polynomial]:
        """The terms that are left, strongest first, and their fit."""
        design = _design(tables, np.array(terms))
        whole = _triangle(np.vstack([design[:, is_used], values[is_used]]).T)
        kept, rounds = np.arange(len(terms)), 0
        while True:
            upper = whole if len(kept) == len(terms) else _triangle(whole[:, [*kept, -1]])
            if not (is_new := np.abs(upper.diagonal()[:-1]) > 1e-7 * math.sqrt(len(values))).all():
                kept = kept[is_new]
                continue
            inverse = dtrtri(upper[:-1, :-1])[0]
            coefficients, spare = inverse @ upper[:-1, -1], np.count_nonzero(is_used) - len(kept)
            noise = max(abs(upper[-1, -1]) / math.sqrt(spare), rounding / 4)
            sizes = np.abs(coefficients) / (noise * np.linalg.norm(inverse, axis=1))
            sizes[0], rounds = math.inf, rounds + 1
            if least <= sizes.min() or rounds == _MOST_PRUNINGS:
                break
            # A few at a time, since terms can stand in for each other.
            weak = sizes[sizes < least]
            kept = kept[sizes > (np.quantile(weak, 0.4) if len(weak) > 4 else weak.min())]
        misses = np.abs(values - coefficients @ design[kept])
        # A row pulls the fit towards itself, which hides part of its noise.
        pulls = ((inverse.T @ design[kept][:, is_used]) ** 2).sum(axis=0)
        misses[is_used] /= np.maximum(1 - pulls, 0.05)
        score = float(misses[is_held_out].mean()) + rounding / 8
        found = Polynomial(basis, np.array(terms)[kept], coefficients, misses, score)
        return [terms[k] for k in kept[np.argsort(-sizes, kind="stable")]], found

    one = (0,) * n
    kept, failures = (
        [one, *(term for term in basis.after(one) if sum(term) <= 1 or periods[np.argmax(term)])][
            :most
        ],
        0,
    )
    kept, best = pruned(kept, _PROMISING)
    best_terms = kept
    for _ in range(_MOST_ROUNDS):
        require_time(deadline)
        if best.score <= rounding / 2 or failures == 2:
            break
        seeds = [*kept, *(term for term in basis.after(one) if sum(term) == 1)]
        tried = [*dict.fromkeys([*kept, *(own for term in seeds for own in basis.after(term))])][
            :most
        ]
        kept, found = pruned(sorted(tried, key=sum), _PROMISING)
        failures = 0 if found.score < _GAIN * best.score else failures + 1
        best, best_terms = (found, kept) if failures == 0 else (best, best_terms)
    sparse = pruned(sorted(best_terms, key=sum), _SIGNIFICANT)[1]
    return sparse if _GAIN * sparse.score <= best.score else best
