"""Local models: on a set, each output lies within an error of an affine map."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cautio.assumptions.declared import Action
from cautio.formulas.enclosure import ERROR, HIGH, LOW
from cautio.numerics.arrays import ROUNDOFF, Floats, Ints
from cautio.numerics.jit import inner, kernel
from cautio.numerics.outwards import FLOOR
from cautio.reachability.lemma import Proof
from cautio.reachability.neighbours import offset
from cautio.reachability.zonotope import interval_of, radius_of

# Columns of `LocalModel.notes`.
_DISTURBANCE, _FIRST_ERROR, _OWN_PERIOD, _ENOUGH = range(4)
# A lemma serves while its error is within this factor of what a new one should give. No lemma takes
# the noise away, so the more of the error that is, the less room there is.
_AS_GOOD, _AS_NOISY = 1.25, 1.02
_MOST_KEPT = 1024


@dataclass(eq=False, slots=True)
class Lemma:
    """It holds on the whole domain, and is tight near its centre."""

    label: Action | None
    output: int
    centre: Floats
    proof: Proof
    first_error: float = np.inf  # on the set that it was made for


class Bank:
    """The lemmas of a long run, which may come back to where it has been."""

    def __init__(self) -> None:
        self._held: dict[object, tuple[list[Lemma], Floats]] = {}

    def copy(self) -> "Bank":
        found = Bank()
        found._held = self._held.copy()
        return found

    def add(self, key: object, lemma: Lemma) -> None:
        lemmas, centres = self._held.get(key) or ([], np.empty((0, len(lemma.centre))))
        self._held[key] = (
            [*lemmas[-_MOST_KEPT:], lemma],
            np.vstack([centres[-_MOST_KEPT:], lemma.centre]),
        )

    def nearest(
        self, key: object, centre: Floats, weights: Floats, periods: Floats
    ) -> Lemma | None:
        lemmas, centres = self._held.get(key) or ([], centre)
        return lemmas[_nearest(centres, centre.copy(), weights, periods)] if lemmas else None


@kernel
def _nearest(centres: Floats, centre: Floats, weights: Floats, periods: Floats) -> int:
    best, least = 0, np.inf
    for k in range(len(centres)):
        total = 0.0
        for j in range(len(centre)):
            total += (weights[j] * offset(centres[k, j], centre[j], periods[j])) ** 2
        best, least = (k, total) if total < least else (best, least)
    return best


class LocalModel(NamedTuple):
    """The lemmas that are in use for some outputs, as polynomials with interval coefficients."""

    lemmas: tuple[Lemma | None, ...]
    centres: Floats
    polynomials: Floats  # output × (middle, radius) × term
    notes: Floats

    @classmethod
    def empty(
        cls,
        disturbances: list[float],
        periods: Floats,
        enough: list[float],
        variables: int,
        terms: int,
    ) -> "LocalModel":
        """`periods` are those of the outputs themselves.

        An error of `enough` needs no better lemma.
        """
        count = len(disturbances)
        notes = np.column_stack([disturbances, np.full(count, -1.0), periods, enough])
        return cls(
            (None,) * count, np.zeros((count, variables)), np.zeros((count, 2, terms)), notes
        )

    def note_first_errors(self) -> None:
        for lemma, error in zip(self.lemmas, self.notes[:, _FIRST_ERROR].tolist(), strict=True):
            if lemma and lemma.first_error == np.inf:
                lemma.first_error = error

    def replaced(self, place: int, lemma: Lemma, unknown: Ints, remainder: Floats) -> "LocalModel":
        centres, polynomials, notes = (
            self.centres.copy(),
            self.polynomials.copy(),
            self.notes.copy(),
        )
        centres[place], notes[place, _FIRST_ERROR] = lemma.centre, lemma.first_error
        _as_polynomial(lemma.proof.coefficients, unknown, remainder, polynomials[place])
        lemmas = (*self.lemmas[:place], lemma, *self.lemmas[place + 1 :])
        return LocalModel(lemmas, centres, polynomials, notes)


@kernel
def _as_polynomial(coefficients: Floats, unknown: Ints, remainder: Floats, found: Floats) -> None:
    for t in range(len(remainder)):
        found[0, t], found[1, t] = 0.0, remainder[t]
    for i, t in enumerate(unknown):
        fit, above, below = coefficients[0, i], coefficients[1, i], coefficients[2, i]
        found[0, t] = fit + 0.5 * (above - below)
        found[1, t] = 0.5 * (above + below) + 4 * ROUNDOFF * (abs(fit) + above + below)


@kernel
def image(
    centres: Floats,
    polynomials: Floats,
    notes: Floats,
    tree: Ints,
    periods: Floats,
    forms: Floats,
    box: Floats,
) -> tuple[Floats, Floats, int]:
    """The outputs' forms and bounds on a set, and −1. Or else an output that needs a new lemma.

    A lemma's first use is noted, as the measure for its later ones.
    """
    (count, n), width = centres.shape, forms.shape[1]
    found, bounds = np.zeros((count, width)), np.empty((count, 3))
    sides, work = np.empty((5, n)), np.empty((5, len(tree)))
    for j in range(n):
        sides[3, j] = radius_of(forms, j)
    for i in range(count):
        turns = 0.0
        for j in range(n):
            centre = forms[j, 0]
            sides[0, j] = offset(centre, centres[i, j], periods[j])
            # Subtracting rounds, and so does a multiple of 2π.
            sides[4, j] = 8 * ROUNDOFF * (abs(centre) + abs(centres[i, j]))
            sides[1, j] = max(box[1, j] - centre, centre - box[0, j]) + sides[4, j]
            if j == i and notes[i, _OWN_PERIOD] > 0.0:
                turns = periods[j] * np.rint((centre - centres[i, j] - sides[0, j]) / periods[j])
        value, error, at_centre, size = _linearised(polynomials, i, tree, sides, work)
        size += abs(turns)
        for j in range(n):
            slope = sides[2, j]
            error, size = error + abs(slope) * sides[4, j], size + abs(slope) * sides[3, j]
            for g in range(1, width):
                found[i, g] += slope * forms[j, g]
        # The value and the slopes are sums over the terms, and a generator over the variables.
        noise = notes[i, _DISTURBANCE] + 4 * (len(tree) + n + 8) * ROUNDOFF * size + FLOOR
        found[i, 0], bounds[i, ERROR] = value + turns, (error + noise) * (1 + 1e-9)
        best = at_centre + noise
        room = _AS_NOISY + (_AS_GOOD - _AS_NOISY) * (at_centre / best) ** 2
        allowed = min(room * best, 2 * _AS_GOOD * notes[i, _FIRST_ERROR])
        if notes[i, _FIRST_ERROR] == np.inf:
            notes[i, _FIRST_ERROR] = bounds[i, ERROR]
        elif notes[i, _FIRST_ERROR] < 0.0 or not bounds[i, ERROR] <= max(
            allowed, notes[i, _ENOUGH]
        ):
            return found, bounds, i
        bounds[i, LOW], bounds[i, HIGH] = interval_of(found, i, bounds[i, ERROR])
    return found, bounds, -1


@inner
def _linearised(
    polynomials: Floats, i: int, tree: Ints, sides: Floats, work: Floats
) -> tuple[float, float, float, float]:
    """On the box of offsets sides[0] ± sides[1]. The slopes at its centre go to sides[2].

    Returns the value, the error, the error if the offset were 0, and the size of the terms. Each
    term is split into its value at the centre, a linear part, and the rest.
    """
    work[0, 0], work[1, 0], work[2, 0], work[3, 0] = 1.0, 0.0, 0.0, 1.0
    value, error = polynomials[i, 0, 0], polynomials[i, 1, 0]
    at_centre, size = error, abs(value)
    for t in range(1, len(tree)):
        parent, j = tree[t, 0], tree[t, 1]
        shift, radius, middle = sides[0, j], sides[1, j], polynomials[i, 0, t]
        work[0, t] = work[0, parent] * shift
        work[1, t] = work[1, parent] * abs(shift) + abs(work[0, parent]) * radius
        work[2, t] = work[2, parent] * (abs(shift) + radius) + work[1, parent] * radius
        work[3, t], work[4, t] = work[3, parent] * radius, middle
        largest = abs(work[0, t]) + work[1, t] + work[2, t]
        value, size = value + middle * work[0, t], size + abs(middle) * largest
        error += polynomials[i, 1, t] * largest + abs(middle) * work[2, t]
        at_centre += (polynomials[i, 1, t] + (abs(middle) if parent else 0.0)) * work[3, t]
    for j in range(sides.shape[1]):
        sides[2, j] = 0.0
    work[4, 0] = 0.0
    for t in range(len(tree) - 1, 0, -1):
        parent, j = tree[t, 0], tree[t, 1]
        sides[2, j] += work[4, t] * work[0, parent]
        work[4, parent] += work[4, t] * sides[0, j]
    return value, error, at_centre, size
