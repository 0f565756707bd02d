"""Zonotopes: a centre, plus generators that are each weighed by some number in [−1, 1]."""

from typing import NamedTuple

import numpy as np

from cautio.formulas.enclosure import ERROR, HIGH, LOW
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.jit import inner, kernel
from cautio.numerics.outwards import FLOOR, down, up

_BASIS_DIGITS = 6


class Zonotope(NamedTuple):
    """Its rows are the state's variables, the inputs, and last the return so far.

    The true values are in the `box` too, which can be the narrower of the two.
    """

    forms: Floats  # row × (centre, generators)
    box: Floats  # (low, high) × row


class Merge(NamedTuple):
    """Generators that are not `kept` were replaced by multiples of the columns of `basis`."""

    kept: list[int]
    basis: Floats


def around(box: Floats, generators: int) -> Zonotope:
    """With a generator for each of the first rows. The others must be points."""
    centre = 0.5 * (box[0] + box[1])
    radius = np.maximum(box[1] - centre, centre - box[0]) * (1 + 4 * ROUNDOFF)
    forms = np.column_stack([centre, np.diag(radius)[:, :generators]])
    return Zonotope(np.ascontiguousarray(forms), np.ascontiguousarray(box))


@kernel
def advanced(
    forms: Floats, images: Floats, bounds: Floats, reward: Floats, weight: float
) -> tuple[Floats, Floats]:
    """The next set: the `images` with a generator for each error, and the reward added."""
    (rows, width), count = forms.shape, len(images)
    found, box = np.zeros((rows, width + count)), np.zeros((2, rows))
    for i in range(count):
        for j in range(width):
            found[i, j] = images[i, j]
        found[i, width + i] = bounds[i, ERROR]
        box[0, i], box[1, i] = bounds[i, LOW], bounds[i, HIGH]
    for j in range(width):
        found[rows - 1, j] = forms[rows - 1, j] + weight * reward[0, j]
    box[0, rows - 1], box[1, rows - 1] = interval_of(found, rows - 1, 0.0)
    return found, box


@inner
def radius_of(forms: Floats, row: int) -> float:
    """A sum of n magnitudes errs by less than n roundoffs."""
    total = 0.0
    for j in range(1, forms.shape[1]):
        total += abs(forms[row, j])
    return float(total * (1.0 + (forms.shape[1] + 2) * ROUNDOFF))


@inner
def interval_of(forms: Floats, row: int, error: float) -> tuple[float, float]:
    radius = up(radius_of(forms, row) + error)
    return down(forms[row, 0] - radius), up(forms[row, 0] + radius)


def reduced(zonotope: Zonotope, rows: list[int], keep: int) -> tuple[Zonotope, Merge, float]:
    """Order reduction: the smallest generators are boxed along their own principal axes.

    Large generators are left alone, so an old error is not boxed again at every step. The number is
    what the return loses of its correlations.
    """
    forms, count = zonotope.forms, len(rows)
    generators = forms[rows, 1:]
    units = np.abs(generators).sum(axis=1, keepdims=True) + FLOOR
    scaled = generators / units
    order = np.argsort(-np.einsum("ij,ij->j", scaled, scaled), kind="stable")
    kept, merged = np.sort(order[:keep]), order[keep:]
    axes = np.linalg.eigh(scaled[:, merged] @ scaled[:, merged].T)[1]
    basis = _shortened(axes * units)
    small = generators[:, merged]
    weights = np.linalg.solve(basis / units, scaled[:, merged])
    # Each entry of a product of n terms errs by n roundoffs of the product of the magnitudes.
    inflation = (count + len(merged) + 8) * ROUNDOFF
    sizes = np.abs(weights).sum(axis=1) * (1 + inflation + 1e-12)
    left = np.abs(small - basis @ weights).sum(axis=1) + 2 * inflation * (np.abs(basis) @ sizes)
    found = np.zeros((len(forms), 1 + keep + 2 * count))
    found[:, 0], found[:, 1 : 1 + keep] = forms[:, 0], forms[:, 1 + kept]
    found[rows, 1 + keep :] = np.hstack([basis * sizes, np.diag(4 * left + FLOOR)])
    lost = float(np.abs(forms[-1, 1 + merged]).sum()) * (1 + inflation)
    return Zonotope(found, zonotope.box), Merge(kept.tolist(), basis), lost


def _shortened(basis: Floats) -> Floats:
    """Each row to a few digits, which keeps certificates short."""
    places = _BASIS_DIGITS - np.floor(np.log10(np.abs(basis).max(axis=1, keepdims=True)))
    return np.asarray(np.rint(basis * 10.0**places) / 10.0**places)
