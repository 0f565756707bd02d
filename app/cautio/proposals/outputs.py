"""A polynomial fitted to one output of a log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.proposals.constants import TAIL
from cautio.proposals.polynomial import Polynomial, fit
from cautio.reachability.observations import Observations
from cautio.reachability.plant import Label

_MOST_ROWS = 3200
# Misses whose largest is within this many medians are noise. Others are mostly the fit's own fault.
_NOISE_LIKE = 12.0


@dataclass
class Fitted:
    """One output under one action."""

    points: Floats
    polynomial: Polynomial
    rounding: float

    def limits(self, factors: list[tuple[int, ...]]) -> Floats:
        found = self.polynomial.largest_derivatives(self.points, factors)
        # Over all of the log's span, so small a derivative does less than rounding does.
        spans = np.array([np.ptp(self.points, axis=0)[[*own]].prod() for own in factors])
        return np.asarray(found * (found * spans > 0.1 * self.rounding))

    @property
    def rest(self) -> float:
        """All that the fit leaves, with room for extremes that were not yet seen."""
        largest = np.sort(self.polynomial.misses)[-TAIL:]
        return float(2 * largest[-1] - largest[0]) if largest[-1] > self.rounding else 0.0

    @property
    def noise(self) -> float:
        small, usual = np.quantile(self.polynomial.misses, [0.25, 0.5]).tolist()
        if self.polynomial.misses.max() <= _NOISE_LIKE * usual:
            return self.rest
        # Noise that is spread evenly could still hide below the fit's fault, up to this size.
        return 4 * small if 4 * small > self.rounding else 0.0


def fit_output(
    observations: Observations,
    labels: Sequence[Label],
    i: int,
    held_out: Ints,
    deadline: Deadline,
    unused: Sequence[int] = (),
) -> Fitted:
    """The label's place among these is one more variable. A periodic output is fitted as its
    change.

    Its terms are chosen on the `held_out` places, or else on every fourth row.
    """
    coordinates, modes = observations.coordinates, [observations.modes[own] for own in labels]
    parts = [
        np.column_stack([own.tree.table, np.full(len(own.places), k), own.outputs[i], own.places])[
            :: len(own.places) * len(modes) // _MOST_ROWS + 1
        ]
        for k, own in enumerate(modes)
    ]
    variables, (outputs, places) = np.vstack(parts)[:, :-2], np.vstack(parts)[:, -2:].T
    is_held_out, values = np.isin(places, held_out), outputs
    if not 0.05 < is_held_out.mean() < 0.6:
        is_held_out = np.arange(len(values)) % 4 == 0
    values = values - variables[:, i] if i in coordinates.branches else values
    variables[:, [*unused]] = 0.0
    causes = np.column_stack([variables - variables.mean(axis=0), np.ones(len(values))])
    slopes = np.abs(np.linalg.lstsq(causes, outputs, rcond=1e-9)[0][:-2])
    rounding = float(observations.output_rounding[i] + slopes @ observations.rounding)
    periods = np.append(coordinates.lengths, 0.0)
    found = fit(variables, values, is_held_out, periods, rounding, deadline)
    if i == coordinates.states and coordinates.branches and found.score > rounding:
        # A reward may be of the angle itself, as a log would have it.
        for j, (start, period) in coordinates.branches.items():
            variables[:, j] = start + (variables[:, j] - start) % period
        other = fit(variables, values, is_held_out, 0 * periods, rounding, deadline)
        found = min(found, other, key=lambda own: own.score)
    return Fitted(variables, found, rounding)
