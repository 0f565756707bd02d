"""Zonotopes: a centre, plus generators that are each weighed by some number in [−1, 1]."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cautio.formulas.enclosure import ERROR, HIGH, LOW
from cautio.formulas.program import Enclosure
from cautio.numerics.arrays import ROUNDOFF, Floats, Ints
from cautio.numerics.jit import inner, kernel
from cautio.numerics.outwards import FLOOR, down, up

_BASIS_DIGITS = 6


class Zonotope(NamedTuple):
    """Its rows are the state's variables, the inputs, any of a controller, and last the return
    so far.

    The true values are in the `box` too, which can be the narrower of the two.
    """

    forms: Floats  # row × (centre, generators)
    box: Floats  # (low, high) × row


class Merge(NamedTuple):
    """Generators that are not `kept` were replaced by multiples of the columns of `basis`."""

    kept: list[int]
    basis: Floats


def around(box: Floats, rows: Sequence[int]) -> Zonotope:
    """With a generator for each of these rows. The others must be points."""
    centre = 0.5 * (box[0] + box[1])
    radius = np.maximum(box[1] - centre, centre - box[0]) * (1 + 4 * ROUNDOFF)
    forms = np.column_stack([centre, np.diag(radius)[:, [*rows]]])
    return Zonotope(np.ascontiguousarray(forms), np.ascontiguousarray(box))


@kernel
def advanced(
    forms: Floats, images: Floats, bounds: Floats, reward: Floats, weight: float, places: Ints
) -> tuple[Floats, Floats]:
    """The next set: the `images` in these rows, with a generator for each error, and the reward
    added.
    """
    (rows, width), count = forms.shape, len(images)
    found, box = np.zeros((rows, width + count)), np.zeros((2, rows))
    for i in range(count):
        for j in range(width):
            found[places[i], j] = images[i, j]
        found[places[i], width + i] = bounds[i, ERROR]
        box[0, places[i]], box[1, places[i]] = bounds[i, LOW], bounds[i, HIGH]
    for j in range(width):
        found[rows - 1, j] = forms[rows - 1, j] + weight * reward[0, j]
    box[0, rows - 1], box[1, rows - 1] = interval_of(found, rows - 1, 0.0)
    return found, box


def set_to(on: Zonotope, rows: slice, values: Sequence[float] | Floats) -> Zonotope:
    """These rows must have no generators."""
    forms, box = on.forms.copy(), on.box.copy()
    forms[rows, 0] = box[:, rows] = values
    return Zonotope(forms, box)


def placed(on: Zonotope, first: int, values: Enclosure) -> Zonotope:
    """With the values in the rows from `first` on, and a generator for each one's error."""
    return Zonotope(*_placed(*on, first, *values))


@kernel
def _placed(
    forms: Floats, box: Floats, first: int, values: Floats, bounds: Floats
) -> tuple[Floats, Floats]:
    (rows, width), count = forms.shape, len(values)
    found, ends = np.zeros((rows, width + count)), box.copy()
    for i in range(rows):
        for j in range(width):
            found[i, j] = values[i - first, j] if first <= i < first + count else forms[i, j]
    for i in range(count):
        found[first + i, width + i] = bounds[i, ERROR]
        ends[0, first + i], ends[1, first + i] = bounds[i, LOW], bounds[i, HIGH]
    return found, ends


def middle(box: Floats) -> Floats:
    """As a box with no width."""
    return np.tile(box.mean(axis=0), (2, 1))


def hull(boxes: Iterable[Floats]) -> Floats:
    first, *others = boxes
    if not others:
        return first
    every = np.array([first, *others])
    return np.array([every[:, 0].min(axis=0), every[:, 1].max(axis=0)])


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
