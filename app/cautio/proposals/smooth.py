"""Part logged outputs into a smooth function and a rest, which is noise for all that a log shows.

The rest also takes in kinks and small jumps, since no polynomial follows those.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints

_HIGHEST_DEGREE, _MOST_TERMS = 4, 130
# With fewer rows than this for each term, a fit follows the noise.
_ROWS_FOR_EACH_TERM = 4
_MOST_CUTS, _MOST_PLACES = 6, 400
# Directions in which a polynomial varies less than this over the rows are only rounding.
_FLAT = 1e-6


class Fit(NamedTuple):
    """Polynomials of one degree on patches of the rows. Derivatives are at some of the rows."""

    misfits: Floats  # row × output, each as large as the noise behind it
    gradients: Floats  # place × output × coordinate
    hessians: Floats  # place × output × coordinate × coordinate


def fits(states: Floats, outputs: Floats) -> Iterator[Fit]:
    """From one affine fit of all rows, to the highest degree on the smallest patches."""
    d, n = states.shape[1], len(states)
    stride, cuts = math.ceil(n / _MOST_PLACES), [[np.arange(n)]]
    while len(cuts) <= _MOST_CUTS and len(cuts[-1][0]) > 3:
        cuts.append([half for patch in cuts[-1] for half in _halves(states, patch)])
    yield _fit(states, outputs, cuts[0], 1, n)
    for degree in range(2, _HIGHEST_DEGREE + 1):
        terms = math.comb(d + degree, d)
        usable = [cut for cut in cuts if n // len(cut) >= _ROWS_FOR_EACH_TERM * terms]
        # The whole and every second size from the smallest show enough.
        for patches in usable[:1] + usable[:0:-2] if terms <= _MOST_TERMS else ():
            yield _fit(states, outputs, patches, degree, stride)


def _halves(states: Floats, patch: Ints) -> list[Ints]:
    widest = states[patch].std(axis=0).argmax()
    return np.array_split(patch[np.argsort(states[patch, widest], kind="stable")], 2)


def _fit(states: Floats, outputs: Floats, patches: list[Ints], degree: int, stride: int) -> Fit:
    factors, derivatives = _monomials(states.shape[1], degree)
    misfits, gradients, hessians = np.empty_like(outputs), [], []
    prices = 100.0 ** (factors < states.shape[1]).sum(axis=1, keepdims=True)
    for patch in patches:
        size = states[patch].std(axis=0)
        size[np.ptp(states[patch], axis=0) == 0] = 1.0
        local = np.column_stack(
            [(states[patch] - states[patch].mean(axis=0)) / size, np.ones(len(patch))]
        )
        design, values = local[:, factors].prod(axis=2), outputs[patch] - outputs[patch[0]]
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        kept = singular > _FLAT * singular[0]
        left, weights = left[:, kept], left[:, kept].T @ values
        # A row pulls the fit towards itself, which hides part of its noise.
        shown = np.sqrt(np.maximum(1 - (left**2).sum(axis=1), 0.01))
        misfits[patch] = np.abs(values - left @ weights) / shown[:, None]
        by_coordinate = derivatives / size[:, None, None]
        coefficients = right[kept].T / singular[kept] @ weights
        # Rows on a surface, such as a circle, fit many polynomials. Take the least curved.
        spare = right[~kept].T
        coefficients -= spare @ np.linalg.lstsq(prices * spare, prices * coefficients)[0]
        first = by_coordinate @ coefficients
        second = by_coordinate[:, None] @ first
        gradients.append((design[::stride] @ first).transpose(1, 2, 0))
        hessians.append((design[::stride] @ second).transpose(2, 3, 0, 1))
    return Fit(misfits, np.concatenate(gradients), np.concatenate(hessians))


@cache
def _monomials(d: int, degree: int) -> tuple[Ints, Floats]:
    """Each one's factors, with d for a 1, and the matrices that differentiate coefficients."""
    factors = list(combinations_with_replacement(range(d + 1), degree))
    position = {monomial: k for k, monomial in enumerate(factors)}
    derivatives = np.zeros((d, len(factors), len(factors)))
    for k, monomial in enumerate(factors):
        for at, i in enumerate(monomial):
            if i < d:
                derivatives[i, position[(*monomial[:at], *monomial[at + 1 :], d)], k] += 1
    return np.array(factors), derivatives
