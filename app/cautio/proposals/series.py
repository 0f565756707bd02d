"""Assumptions for a measured series: outputs that follow filters of the past, within bounded
noise.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from cautio.assumptions.coordinates import Coordinates
from cautio.assumptions.declared import Region
from cautio.assumptions.taylor import UNUSED, Smoothness, TaylorAssumptions, TaylorMode
from cautio.audit.taylor import audit_taylor
from cautio.checker.filters import Exogenous
from cautio.data.filters import Filtering, chains_of, filtered
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline
from cautio.proposals.back_test import BackTest, Split
from cautio.proposals.constants import rounded_up
from cautio.proposals.probes import require_time
from cautio.proposals.structures import Fit, Series, Structure, memory_of, minimax
from cautio.proposals.tube_test import back_test_tubes
from cautio.reachability.plant import Plant

# The least noise that fits can only grow with more rows. It is multiplied by a little more than it
# grew over the later rows, and at least by the first of these. Past the second, it has not settled.
_LEAST_MARGIN, _MOST_MARGIN, _BEYOND_GROWTH = 1.15, 1.35, 1.03
_LEAST_ROWS, _LEAST_RUN, _MOST_OUTPUTS, _MOST_SEARCHED = 60, 20, 6, 3000
_RUNS_TO_HOLD_OUT, _HELD_OUT = 4, 0.25
_SOLVED, _TRIED = 20, 10  # for each family of structures, and in all
_TUNING_STEPS, _LEAST_TRIALS, _MOST_STEPS = 32, 8, 400
# A trend over the log, as a share of the noise, that is said to be a drift, and that is refused. It
# must also have this F statistic.
_DRIFTS, _DRIFTS_TOO_MUCH, _SIGNIFICANT = 0.4, 1.5, 16.0
# As shares of a logged range: how far each input may be from logged ones, the most that the region
# is wider than the log, and how far it stays from a limit at which an output saturates.
_REACH, _MOST_ROOM, _BELOW_SATURATION = 0.15, 0.25, 0.03


class DriftError(InvalidInputError):
    """No model of the earlier rows holds for the later ones."""


@dataclass
class ProposedSeries:
    """They passed the audit of all rows. `drift` is each output's over the log, if it shows one."""

    assumptions: TaylorAssumptions
    back_test: BackTest
    structure: Structure
    margin: float
    half_widths: list[float]
    drift: list[float] | None

    @property
    def memory(self) -> int:
        return memory_of(self.structure)


class _Candidate(NamedTuple):
    """`growth` is that of the least noise, from the earlier rows to all."""

    early: Fit
    whole: Fit
    growth: float
    margin: float
    guess: float


class _Proposer:
    def __init__(
        self,
        whole: Sample,
        series: Series,
        space: Region,
        exogenous: tuple[Exogenous, ...],
        horizon: int,
        deadline: Deadline,
    ) -> None:
        self.whole, self.series, self.space, self.exogenous = whole, series, space, exogenous
        self.horizon, self.deadline, count = horizon, deadline, len(series.successors)
        starts = series.chains.starts
        self.by_runs = len(starts) >= _RUNS_TO_HOLD_OUT
        cut = int((1 - _HELD_OUT) * count)
        cut = starts[1:][np.abs(starts[1:] - cut).argmin()] if self.by_runs else cut
        self.is_early, self.every = np.arange(count) < cut, np.ones(count, bool)
        self.sides = self._region()

    def _region(self) -> Floats:
        """Open, but for where an output is cut off at a limit that the inputs would take it
        past.
        """
        series, sides = self.series, np.outer([-1, 1], [math.inf] * self.series.measured)
        for k, j in enumerate(series.outputs):
            values = series.successors[:, k]
            for side, end in enumerate((values.min(), values.max())):
                if np.count_nonzero(values == end) >= max(
                    0.01 * len(values), 8
                ) and self._is_pushed_past(k, end, 2 * side - 1):
                    sides[side, j] = end - (2 * side - 1) * _BELOW_SATURATION * np.ptp(values)
        measured = series.chains.sources[:, : series.measured]
        series.is_inside = ((sides[0] <= measured) & (measured <= sides[1])).all(axis=1)
        return sides

    def _is_pushed_past(self, k: int, end: float, outwards: int) -> bool:
        """A plant that only rests at a level comes to it ever more slowly."""
        values = self.series.successors[:, k]
        arrivals = np.flatnonzero((values[1:] == end) & (values[:-1] != end)) + 1
        approach = outwards * (end - values[np.maximum(arrivals - 2, 0)])
        return bool(len(arrivals)) and bool(
            np.median(approach) > np.quantile(np.abs(values[2:] - values[:-2]), 0.6)
        )

    def candidates(self) -> list[_Candidate]:
        """The best few of each family by a least-squares fit, with their least noises."""
        series, count = self.series, len(self.every)
        among = np.arange(count) % (count // _MOST_SEARCHED + 1) == 0
        families: dict[tuple[bool, bool], list[tuple[float, Structure]]] = {}
        for own in series.structures():
            require_time(self.deadline)
            if fit := series.fit(own, among, is_rough=True):
                score = series.guess(fit, self.horizon) * series.handicap(fit, among)
                families.setdefault((own.feedback > 0, own.has_squares), []).append((score, own))
        best = [own for listed in families.values() for _, own in sorted(listed)[:_SOLVED]]
        return [*filter(None, map_on_cores(self._candidate, best))]

    def _candidate(self, structure: Structure) -> _Candidate | None:
        require_time(self.deadline)
        series = self.series
        early, whole = (series.fit(structure, own) for own in (self.is_early, self.every))
        if not (early and whole):
            return None
        floor = 1e-9 * series.successors.std(axis=0) + self.whole.column_errors[series.outputs]
        growth = float(((whole.noise + floor) / (early.noise + floor)).max())
        margin = round(max(_BEYOND_GROWTH * growth, _LEAST_MARGIN), 2)
        # A margin widens the noise, and about as much again the models that fit.
        guess = (
            series.guess(whole, self.horizon)
            * series.handicap(whole, self.every)
            * (2.4 * margin - 1.4)
        )
        return _Candidate(early, whole, growth, margin, guess)

    def assuming(
        self, structure: Structure, noise: Floats, exogenous: tuple[Exogenous, ...]
    ) -> TaylorAssumptions:
        series, d, filters = self.series, self.series.measured, self.series.filters(structure)
        stages = [*range(d, d + sum(own.length for own in filters))]
        coordinates = Coordinates(
            d + len(stages), len(self.space.low), filters=filters, exogenous=exogenous
        )
        variables, direct = (
            coordinates.variables,
            [j + len(stages) * (j >= d) for j in series.present(structure)],
        )
        causes = sorted([*series.outputs * (structure.feedback > 0), *stages, *direct])
        absent: list[tuple[tuple[int, ...], float]] = [
            ((j,), 0.0) for j in variables if j not in causes
        ]
        if structure.has_squares:
            absent += [
                (by, 0.0)
                for by in combinations_with_replacement(causes, 2)
                if by[0] != by[1] or by[0] not in stages
            ]
        order = 2 + structure.has_squares
        dynamics = [UNUSED] * coordinates.states
        for j, own in zip(series.outputs, noise.tolist(), strict=True):
            dynamics[j] = Smoothness(order, 0.0, tuple(sorted(absent)), 0.0, rounded_up(own))
        sides = np.hstack([self.sides, np.outer([-1, 1], [math.inf] * len(stages)), self.space])
        spans = [rounded_up(x) or 1.0 for x in np.ptp(series.chains.sources, axis=0).tolist()]
        scale = (
            [spans[j] if j in series.direct else 1.0 for j in range(d)]
            + [1.0] * len(stages)
            + spans[d:]
        )
        mode = TaylorMode(
            tuple(dynamics), max_distance=round(_REACH * min(len(series.direct), 3), 2)
        )
        return TaylorAssumptions(
            coordinates,
            Region(*map(tuple, sides.tolist())),
            {None: mode},
            True,
            None,
            tuple(scale),
            0.0,
            series.before,
        )

    def drift(self, fit: Fit) -> Floats | None:
        """Whole runs differ in more than their time, so only one long series is judged."""
        if self.by_runs:
            return None
        design, values = (
            np.column_stack([fit.design, fit.rows / len(self.every)]),
            self.series.successors[fit.rows],
        )
        found = np.linalg.lstsq(design, values)[0]
        left, before = values - design @ found, np.linalg.lstsq(fit.design, values)[1]
        squares = (left**2).sum(axis=0) + 1e-300
        # Misses that follow each other are one piece of evidence, not many.
        alike = ((left[1:] * left[:-1]).sum(axis=0) / squares).clip(0.0)
        evidence = (before / squares - 1) * len(values) * (1 - alike) / (1 + alike)
        is_real = (evidence > _SIGNIFICANT) & (fit.noise > 1e-6 * values.std(axis=0))
        # The fit's rows may begin late.
        shares = np.abs(found[-1]) * np.ptp(design[:, -1]) / (fit.noise + 1e-300) * is_real
        if shares.max() > _DRIFTS_TOO_MUCH:
            name = self.whole.coordinates[self.series.outputs[shares.argmax()]]
            raise DriftError(
                "The plant drifts, or the log is too short for how slowly it responds: "
                f"{name} moves "
                "with time by more than its noise, in a way that its inputs do not "
                "explain. Later rows "
                "would refute any proposal. Log for longer, or log the cause as an "
                "exogenous column."
            )
        return np.abs(found[-1]) * (shares > _DRIFTS) if shares.max() > _DRIFTS else None


class _Trial:
    """One structure, fitted to the earlier rows and tested on the later ones."""

    def __init__(self, proposer: _Proposer, candidate: _Candidate) -> None:
        self.proposer, (self.early, self.whole, growth, self.margin, _) = proposer, candidate
        structure, series = self.whole.structure, proposer.series
        self.rows = rows = filtered(
            proposer.whole, Filtering(series.filters(structure), series.before)
        )
        logged = proposer.whole.rows[series.chains.places]
        sorter = np.argsort(rows.rows)
        times = np.flatnonzero(np.isin(logged, rows.rows))
        places = sorter[rows.rows.searchsorted(logged[times], sorter=sorter)]
        is_late = ~proposer.is_early[times]
        breaks = (
            np.flatnonzero(
                (np.diff(times[is_late]) > 1) | np.isin(times[is_late][1:], series.chains.starts)
            )
            + 1
        )
        self.held = Split(
            places[~is_late],
            np.split(places[is_late], breaks),
            "episodes" if proposer.by_runs else "blocks",
            Region((), ()),
        )
        self._training = rows.part(np.sort(self.held.training))
        self._count = int(np.count_nonzero(is_late))
        # Without feedback, the width at a step does not depend on how far ahead that is.
        steps = proposer.horizon if structure.feedback else 1
        tuning = self.test(steps, max(_TUNING_STEPS // steps, 3))
        self.enclosure = math.inf if tuning["misses"] else tuning["median_enclosure"] or math.inf
        self.size = self.enclosure * growth * series.handicap(self.whole, proposer.every)

    def test(self, horizon: int, trials: int) -> BackTest:
        """From starts that are spread over the later rows."""
        starts = np.linspace(0, max(self._count - horizon, trials), trials).astype(np.int64)
        proposer, ranges = self.proposer, self.proposer.series.ranges
        # The later rows are tested with the exogenous values that they had.
        moves = np.abs(
            self.rows.tree.table[:, self.rows.dimension : -1]
            - self.rows.tree.table[:, : self.rows.dimension]
        ).max(axis=0)
        logged = tuple(
            Exogenous(
                own.of,
                ranges.item(0, own.of),
                ranges.item(1, own.of),
                moves.item(own.of) * (1 + 1e-9),
            )
            for own in proposer.exogenous
        )
        assumptions = proposer.assuming(
            self.whole.structure, self.margin * self.early.noise, logged
        )
        assumptions = replace(
            assumptions, modes={None: assumptions.modes[None]._replace(max_distance=math.inf)}
        )
        plant = Plant(self._training, assumptions, assumptions.coordinates.by_number)
        return back_test_tubes(
            self.rows, self.held, plant, horizon, len(starts), proposer.deadline, starts
        )

    def in_full(self) -> BackTest:
        horizon = self.proposer.horizon
        return self.test(horizon, max(min(self._count, _MOST_STEPS) // horizon + 1, _LEAST_TRIALS))


def series_of(
    whole: Sample, space: Region, exogenous: tuple[Exogenous, ...], before: tuple[float, ...] | None
) -> Series | None:
    """None unless the log is a few long runs of a few outputs."""
    d, chains, outside = whole.dimension, chains_of(whole, True), {own.of: own for own in exogenous}
    outputs, count = [j for j in range(d) if j not in outside], len(chains.places)
    if (
        len(whole.terminal)
        or len(outputs) > _MOST_OUTPUTS
        or count < max(_LEAST_ROWS, _LEAST_RUN * len(chains.starts))
    ):
        return None
    ranges = np.array([chains.sources.min(axis=0), chains.sources.max(axis=0)])
    declared = {j: (own.low, own.high) for j, own in outside.items()} | dict(
        enumerate(zip(*space, strict=True), d)
    )
    for j, (low, high) in declared.items():
        ranges[:, j] = min(low, ranges[0, j]), max(high, ranges[1, j])
    spans = np.ptp(ranges[:, outputs], axis=0)
    ranges[:, outputs] += np.outer([-1, 1], _MOST_ROOM * spans)
    moves = np.abs(np.diff(chains.sources, axis=0))
    moves[chains.starts[1:] - 1] = 0
    direct = [j for j in declared if np.ptp(chains.sources[:, j]) > 0]
    driving = [j for j in direct if moves[:, j].any() or (before and j >= d)]
    if not driving or not spans.all() or len(direct) < len(declared):
        return None
    successors = whole.tree.table[chains.places][:, [d + j for j in outputs]]
    return Series(
        chains, successors, outputs, direct, driving, ranges, before, d, np.ones(count, bool)
    )


def propose_series(
    whole: Sample,
    series: Series,
    space: Region,
    exogenous: tuple[Exogenous, ...],
    horizon: int,
    deadline: Deadline,
) -> ProposedSeries | None:
    """None if no structure has enough rows. Raises DriftError."""
    proposer = _Proposer(whole, series, space, exogenous, horizon, deadline)
    if not (candidates := sorted(proposer.candidates(), key=lambda own: own.guess)):
        return None
    drift = proposer.drift(
        min(
            candidates, key=lambda own: (own.whole.structure.feedback > 0, np.std(own.whole.misses))
        ).whole
    )
    settled = [own for own in candidates if own.margin <= _MOST_MARGIN][:_TRIED]
    trials = sorted(map_on_cores(partial(_Trial, proposer), settled), key=lambda own: own.size)
    for trial in (own for own in trials if own.size < math.inf):
        if not (tested := trial.in_full())["misses"]:
            return _proposed(proposer, trial, tested, drift)
    if trials:
        return None
    raise DriftError(
        "The plant drifts, or its runs differ: no model of the earlier rows holds for "
        "the later ones, "
        f"even with {_MOST_MARGIN} times the noise that those show. Log what differs as an "
        "exogenous column, "
        "or declare the disturbance yourself."
    )


def _proposed(
    proposer: _Proposer, trial: _Trial, tested: BackTest, drift: Floats | None
) -> ProposedSeries:
    series, fit = proposer.series, trial.whole
    # A drift may go on for as long again.
    noise = trial.margin * fit.noise + (0.0 if drift is None or fit.structure.feedback else drift)
    halves = (tested["median_enclosure"] or trial.enclosure) * series.successors.std(axis=0)
    values = series.chains.sources[:, series.outputs]
    rooms = np.minimum(np.maximum(halves, noise) + noise, _MOST_ROOM * np.ptp(values, axis=0))
    ends = np.array([values.min(axis=0) - rooms, values.max(axis=0) + rooms])
    own = proposer.sides[:, series.outputs]
    places = 3 - np.floor(np.log10(np.ptp(values, axis=0))).astype(int)
    proposer.sides[:, series.outputs] = [
        [*map(round, side, places.tolist())]
        for side in np.where(np.isfinite(own), own, ends).tolist()
    ]
    assumptions = proposer.assuming(fit.structure, noise, proposer.exogenous)
    assumptions = (
        _with_reward(assumptions, trial.rows) if proposer.whole.has_reward else assumptions
    )
    audit_taylor(
        Plant(trial.rows, assumptions, assumptions.coordinates.by_number), proposer.deadline
    )
    return ProposedSeries(
        assumptions,
        tested,
        fit.structure,
        trial.margin,
        halves.tolist(),
        None if drift is None else drift.tolist(),
    )


def _with_reward(assumptions: TaylorAssumptions, rows: Sample) -> TaylorAssumptions:
    """A logged reward is taken as affine in what is measured, with the rest as its noise."""
    coordinates, table, mode = assumptions.coordinates, rows.tree.table, assumptions.modes[None]
    design = np.column_stack(
        [table[:, : coordinates.measured], rows.inputs.values[rows.rows], np.ones(len(table))]
    )
    left = np.abs(table[:, -1] - design @ minimax(design, table[:, -1])).max()
    absent: tuple[tuple[tuple[int, ...], float], ...] = tuple(
        ((j,), 0.0) for j in range(coordinates.measured, coordinates.logged)
    )
    if mode.dynamics[coordinates.learnt[0]].order > 2:
        others = [j for j in coordinates.variables if (j,) not in dict(absent)]
        absent += tuple((by, 0.0) for by in combinations_with_replacement(others, 2))
    noise = rounded_up(_MOST_MARGIN * left) if left > rows.reward.error else 0.0
    reward = Smoothness(
        mode.dynamics[coordinates.learnt[0]].order, 0.0, tuple(sorted(absent)), 0.0, noise
    )
    return replace(assumptions, modes={None: mode._replace(reward=reward)})
