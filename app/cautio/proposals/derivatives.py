"""Limits on each derivative, read off a fitted polynomial, audited and back-tested."""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from cautio.assumptions.coordinates import Angle, Coordinates
from cautio.assumptions.declared import Region, Vector
from cautio.assumptions.domain import domain_of
from cautio.assumptions.taylor import Smoothness, TaylorAssumptions, TaylorMode
from cautio.audit.taylor import audit_output, audit_taylor
from cautio.data.sample import Sample
from cautio.errors import ContradictionError
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline
from cautio.proposals.back_test import BackTest, Split
from cautio.proposals.constants import MARGINS, rounded_up
from cautio.proposals.geometry import geometry_of
from cautio.proposals.outputs import fit_output
from cautio.proposals.tube_test import back_test_tubes
from cautio.reachability.observations import observations_of
from cautio.reachability.plant import Label, Output, Plant

_MOST_VARIABLES, _MOST_UNKNOWNS, _MOST_POOLED = 16, 60, 4
_ROWS_FOR_EACH_UNKNOWN = 6
_TUNING_TRIALS = 12
# A higher order asks the user to vouch for more, so it must narrow the bounds by this factor.
_WORTH_AN_ORDER = 1.5


@dataclass
class ProposedDerivatives:
    """Every action that has a distance shares one mode. They passed the audit of all rows."""

    assumptions: TaylorAssumptions
    mode: TaylorMode
    back_test: BackTest
    widths: dict[int, float | None]  # of a short back-test of each order that was tried

    @property
    def disturbances(self) -> list[float]:
        """Of the logged coordinates in scaled units, and then of the angles."""
        coordinates, found = (
            self.assumptions.coordinates,
            [0.0] * self.assumptions.coordinates.count,
        )
        for number, own in zip(coordinates.variables, self.mode.dynamics, strict=False):
            for i in (
                number,
                *(
                    coordinates.angles[number - coordinates.logged]
                    if number >= coordinates.logged
                    else ()
                ),
            ):
                found[i] = own.disturbance / (
                    self.assumptions.scale[i] if i < coordinates.logged else 1.0
                )
        return found


def angles_in(whole: Sample) -> tuple[Angle, ...]:
    """Pairs of coordinates that keep to the unit circle. By default the cosine is first."""
    d, names = whole.dimension, [name.casefold() for name in whole.coordinates]
    table = np.delete(whole.tree.table, whole.terminal, axis=0)[:: len(whole.rows) // 4000 + 1]
    if len(table) < 8:
        return ()
    geometry = geometry_of(table[:, :d], table[:, d:-1])
    pairs = ((geometry.free[a], geometry.free[b]) for a, b in geometry.circles)
    return tuple(
        Angle(b, a) if "sin" in names[a] or "cos" in names[b] else Angle(a, b) for a, b in pairs
    )


class _Proposer:
    def __init__(
        self, whole: Sample, held: Split, blank: TaylorAssumptions, deadline: Deadline
    ) -> None:
        self.whole, self.held, self.blank, self.deadline = whole, held, blank, deadline
        observations = observations_of(whole, blank.coordinates, blank.domain)
        self.labels = [
            label
            for label, mode in blank.modes.items()
            if mode.max_distance and label in observations.modes
        ]
        self.names = blank.coordinates.by_number
        self.rows = min(len(observations.modes[label].places) for label in self.labels)
        self.training = whole.part(np.setdiff1d(held.training, whole.terminal))
        self.training.episodes_end = whole.episodes_end
        # A few actions share one fit, with the action as one more variable.
        groups = (
            [self.labels] if len(self.labels) <= _MOST_POOLED else [[own] for own in self.labels]
        )
        self.fits = map_on_cores(
            lambda i: [
                fit_output(observations, group, i, np.concatenate(held.runs), deadline)
                for group in groups
            ],
            range(blank.coordinates.states + whole.has_reward),
        )

    def allows(self, order: int) -> bool:
        unknowns = math.comb(len(self.blank.coordinates.variables) + order - 1, order - 1)
        return unknowns <= _MOST_UNKNOWNS and self.rows >= _ROWS_FOR_EACH_UNKNOWN * unknowns

    def shown(self, order: int) -> list[Smoothness]:
        """What the fits show, with no margin."""
        n = len(self.blank.coordinates.variables)
        factors = [*combinations_with_replacement(range(n), order)]
        # A variable with few values cannot show its higher powers, which must then be absent.
        points = self.fits[0][0].points
        counts = [len(np.unique(points[:, j])) for j in range(n)]
        absent = [((j,) * count, 0.0) for j, count in enumerate(counts) if count < order]
        found = []
        for fits in self.fits:
            limits = np.max([own.limits(factors) for own in fits], axis=0).tolist()
            entries = [(by, limit) for by, limit in zip(factors, limits, strict=True) if limit]
            found.append(
                Smoothness(order, 0.0, (*absent, *entries), 0.0, max(own.noise for own in fits))
            )
        return found

    def assuming(self, outputs: list[Smoothness]) -> tuple[TaylorAssumptions, TaylorMode]:
        count = self.blank.coordinates.states
        mode = TaylorMode(tuple(outputs[:count]), outputs[count] if self.whole.has_reward else None)
        modes = {
            label: mode._replace(max_distance=self.blank.modes[label].max_distance)
            for label in self.labels
        }
        return replace(self.blank, modes=modes), mode

    def passing(self, outputs: list[Smoothness]) -> list[Smoothness]:
        """Where rows do not fit, more of what the fit leaves is taken for noise."""

        def passing(i: int) -> Smoothness:
            own, rest = outputs[i], max(fitted.rest for fitted in self.fits[i])
            noises = [
                own.disturbance,
                *(
                    rest * share
                    for share in (1 / 64, 1 / 16, 1, 2)
                    if rest * share > own.disturbance
                ),
            ]
            for noise in noises:
                plant = Plant(
                    self.whole,
                    self.assuming(
                        [*outputs[:i], own._replace(disturbance=noise), *outputs[i + 1 :]]
                    )[0],
                    self.names,
                )
                tested: list[Output] = [listed[i] for listed in plant.outputs.values()]
                try:
                    for output in tested:
                        audit_output(plant, output, self.deadline)
                except ContradictionError:
                    if noise == noises[-1]:
                        raise
                else:
                    # A share that only just passes may be far short of what the rows hide.
                    return own._replace(
                        disturbance=noise if noise in (own.disturbance, rest) else 3 * noise
                    )
            return own

        return map_on_cores(passing, range(len(outputs)))

    def tested(self, outputs: list[Smoothness], horizon: int, trials: int) -> BackTest:
        plant = Plant(self.training, self.assuming(outputs)[0], self.names)
        return back_test_tubes(self.whole, self.held, plant, horizon, trials, self.deadline)


def _with_margins(outputs: list[Smoothness]) -> list[Smoothness]:
    return [
        own._replace(
            entries=tuple((by, rounded_up(MARGINS["derivatives"] * x)) for by, x in own.entries),
            disturbance=rounded_up(MARGINS["disturbance"] * own.disturbance),
        )
        for own in outputs
    ]


def size_of(tested: BackTest, floor: float) -> float:
    """Smaller is better. A return that is known to within `floor` leaves it to the enclosures."""
    width, enclosure = tested["median_width"], tested["median_enclosure"]
    if width is None or enclosure is None:
        return math.inf
    return (
        math.sqrt((width + floor) * (enclosure + 1e-9))
        / max(tested["steps_in_region"] or 0.0, 0.01) ** 4
    )


def propose_derivatives(
    whole: Sample,
    held: Split,
    space: Region | None,
    scale: Vector,
    distances: dict[Label, float],
    where_sparse: float,
    horizon: int,
    deadline: Deadline,
) -> ProposedDerivatives | None:
    """In `held.region`. None if there are too many variables or too few rows.

    Raises ContradictionError if no limits pass the audit.
    """
    d = whole.dimension
    coordinates = Coordinates(d, len(space.low) if space else 0, angles_in(whole)[:8])
    if len(coordinates.variables) > _MOST_VARIABLES:
        return None
    sides = np.hstack([held.region, np.outer([-1, 1], [math.inf] * len(coordinates.angles))])
    domain = domain_of(sides, space, coordinates, whole.tree.table[:, :d])
    modes = {label: TaylorMode((), max_distance=distance) for label, distance in distances.items()}
    proposer = _Proposer(
        whole,
        held,
        TaylorAssumptions(coordinates, domain, modes, True, None, scale, where_sparse),
        deadline,
    )
    best, least, widths, floor = None, math.inf, {}, 1e-5 * whole.reward.magnitude + 1e-30
    for order in filter(proposer.allows, (2, 3, 4)):
        outputs = proposer.shown(order)
        tested = proposer.tested(_with_margins(outputs), horizon, _TUNING_TRIALS)
        widths[order], size = tested["median_width"], size_of(tested, floor)
        if _WORTH_AN_ORDER * size > least:
            break
        best, least = outputs, size
        if not any(own.entries for own in outputs):
            break
    if best is None:
        return None
    outputs = _with_margins(proposer.passing(best))
    unknowns = math.comb(len(coordinates.variables) + outputs[0].order - 1, outputs[0].order - 1)
    tested = proposer.tested(
        outputs, horizon, 100 if unknowns <= 10 else 48 if unknowns <= 21 else 24
    )
    assumptions, mode = proposer.assuming(outputs)
    audit_taylor(Plant(whole, assumptions, proposer.names), deadline)
    return ProposedDerivatives(assumptions, mode, tested, widths)
