"""Assumptions for a measured series: outputs that follow filters of the past, within bounded
noise.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from cautio.assumptions.coordinates import Coordinates
from cautio.assumptions.declared import Region
from cautio.assumptions.taylor import UNUSED, Smoothness, TaylorAssumptions, TaylorMode
from cautio.audit.taylor import audit_taylor
from cautio.checker.filters import Exogenous
from cautio.data.filters import Filtering, chains_of, filtered
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline
from cautio.proposals.back_test import BackTest, Split
from cautio.proposals.constants import rounded_up
from cautio.proposals.probes import require_time
from cautio.proposals.structures import Fit, Series, Structure, memory_of, minimax
from cautio.proposals.tube_test import back_test_tubes
from cautio.reachability.plant import Plant

# Of the least noise that fits. The first that the later rows do not refute is taken.
MARGINS = (1.15, 1.25, 1.5)
_LEAST_ROWS, _LEAST_RUN, _MOST_OUTPUTS, _MOST_SEARCHED = 60, 20, 6, 3000
_RUNS_TO_HOLD_OUT, _HELD_OUT = 4, 0.25
_SOLVED, _TRIED = 6, 2  # for each family of structures
_WORST_ROWS, _TUNING_TRIALS, _LEAST_TRIALS, _MOST_STEPS = 12, 3, 8, 600
# What is left of the noise if the outputs may also move with time: where that is said, and refused.
_DRIFTS, _DRIFTS_TOO_MUCH = 0.7, 0.5
# As shares of a logged range: how far an input may be from logged ones, the most that the region
# is wider than the log, and how far it stays from a limit at which an output saturates.
REACH, _MOST_ROOM, _BELOW_SATURATION = 0.15, 0.25, 0.03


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

    def candidates(self) -> list[Structure]:
        """The best few of each family, by fits alone."""
        series, count = self.series, len(self.every)
        among = np.arange(count) % (count // _MOST_SEARCHED + 1) == 0

        def score(structure: Structure, is_rough: bool) -> float:
            require_time(self.deadline)
            fit = series.fit(structure, among, is_rough)
            return (
                series.guess(fit, self.horizon) * series.handicap(fit, among) if fit else math.inf
            )

        rough = {own: score(own, True) for own in series.structures()}
        found = dict[Structure, float]()
        for family in ((False, False), (False, True), (True, False)):
            listed = [
                own
                for own in sorted(rough, key=rough.__getitem__)
                if (own.feedback > 0, own.has_squares) == family and rough[own] < math.inf
            ]
            scores = {
                own: score(own, False)
                for own in listed[:_SOLVED]
                if series.fit(own, self.is_early, True)
            }
            found |= {own: scores[own] for own in sorted(scores, key=scores.__getitem__)[:_TRIED]}
        return [own for own in found if found[own] <= 1.5 * min(found.values())]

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
            [j + len(stages) * (j >= d) for j in series.direct],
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
        mode = TaylorMode(tuple(dynamics), max_distance=REACH)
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

    def tried(self, structure: Structure) -> "_Trial":
        return _Trial(self, structure)

    def drift(self, fit: Fit) -> Floats | None:
        """Whole runs differ in more than their time, so only one long series is judged."""
        if self.by_runs:
            return None
        design = np.column_stack([fit.design, fit.rows / len(self.every) - 0.5])
        values = self.series.successors[fit.rows]
        found = np.column_stack([minimax(design, own) for own in values.T])
        left = np.abs(values - design @ found).max(axis=0) / (fit.noise + 1e-300)
        if left.min() < _DRIFTS_TOO_MUCH and fit.noise[left.argmin()] > 1e-6 * values.std():
            name = self.whole.coordinates[self.series.outputs[left.argmin()]]
            raise DriftError(
                f"The plant drifts: {name} moves with time in a way that its inputs do "
                "not explain, "
                "by more than its noise. Later rows would refute any proposal. Log what "
                "causes it as an "
                "exogenous column, or use a shorter stretch."
            )
        return np.abs(found[-1]) * (left < _DRIFTS) if left.min() < _DRIFTS else None


class _Trial:
    """One structure, fitted to the earlier rows and tested on the later ones."""

    def __init__(self, proposer: _Proposer, structure: Structure) -> None:
        self.proposer, self.structure, series = proposer, structure, proposer.series
        early, whole = (series.fit(structure, own) for own in (proposer.is_early, proposer.every))
        assert early
        assert whole
        self.early, self.whole = early, whole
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
        # The early fit, on the terms of the whole one.
        shared = np.isin(whole.rows, early.rows)
        fitted = np.linalg.lstsq(
            whole.design[shared],
            series.successors[whole.rows[shared]] - early.misses[np.isin(early.rows, whole.rows)],
        )[0]
        misses = np.zeros(len(logged))
        misses[whole.rows] = (
            np.abs(series.successors[whole.rows] - whole.design @ fitted) / (early.noise + 1e-300)
        ).max(axis=1)
        self._worst: Ints = np.argsort(-misses[times[is_late]])
        self.margin, self.tuning = self._tuned()

    def _tuned(self) -> tuple[float, BackTest | None]:
        for margin in MARGINS:
            if not self.test(margin, 1, self._worst[:_WORST_ROWS])["misses"]:
                return margin, self.test(
                    margin, self.proposer.horizon, self._spread(_TUNING_TRIALS)
                )
        return math.inf, None

    def _spread(self, count: int) -> Ints:
        return np.linspace(0, max(len(self._worst) - self.proposer.horizon, count), count).astype(
            np.int64
        )

    def test(self, margin: float, horizon: int, starts: Ints) -> BackTest:
        proposer = self.proposer
        # The later rows are tested with the exogenous values that they had.
        moves = np.abs(
            self.rows.tree.table[:, self.rows.dimension : -1]
            - self.rows.tree.table[:, : self.rows.dimension]
        ).max(axis=0)
        logged = tuple(
            Exogenous(
                own.of, *proposer.series.ranges[:, own.of].tolist(), moves.item(own.of) * (1 + 1e-9)
            )
            for own in proposer.exogenous
        )
        assumptions = proposer.assuming(self.structure, margin * self.early.noise, logged)
        assumptions = replace(
            assumptions, modes={None: assumptions.modes[None]._replace(max_distance=math.inf)}
        )
        plant = Plant(self._training, assumptions, assumptions.coordinates.by_number)
        return back_test_tubes(
            self.rows, self.held, plant, horizon, len(starts), proposer.deadline, starts
        )

    def in_full(self) -> BackTest:
        """Over all the later rows if they are few, and otherwise around those that fit worst."""
        horizon, count = self.proposer.horizon, len(self._worst)
        trials = max(
            min(math.ceil(count / horizon) + 1, _MOST_STEPS // horizon, 100), _LEAST_TRIALS
        )
        starts = (
            self._spread(trials)
            if trials * horizon >= count
            else np.maximum(self._worst[:trials] - horizon + 1, 0)
        )
        return self.test(self.margin, horizon, starts)

    @property
    def size(self) -> float:
        width = self.tuning and not self.tuning["misses"] and self.tuning["median_enclosure"]
        return (
            width * self.proposer.series.handicap(self.whole, self.proposer.every)
            if width
            else math.inf
        )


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
    if not (trials := map_on_cores(proposer.tried, proposer.candidates())):
        return None
    trials.sort(key=lambda own: own.size)
    drift = proposer.drift(
        min(trials, key=lambda own: (own.structure.feedback > 0, own.size)).whole
    )
    for trial in (own for own in trials if own.size < math.inf):
        if not (tested := trial.in_full())["misses"]:
            return _proposed(proposer, trial, tested, drift)
    if all(
        own.margin < math.inf and own.tuning and not own.tuning["misses"] and own.size == math.inf
        for own in trials
    ):
        return None
    raise DriftError(
        "The plant drifts, or its runs differ: no model of the earlier rows holds for "
        "the later ones, "
        f"even with {MARGINS[-1]} times the noise that those show. Log what differs as an "
        "exogenous column, "
        "or declare the disturbance yourself."
    )


def _proposed(
    proposer: _Proposer, trial: _Trial, tested: BackTest, drift: Floats | None
) -> ProposedSeries:
    series, fit = proposer.series, trial.whole
    # A drift may go on for as long again.
    noise = trial.margin * fit.noise + (0.0 if drift is None or fit.structure.feedback else drift)
    halves = (tested["median_enclosure"] or math.inf) * series.successors.std(axis=0)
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
    absent = tuple(((j,), 0.0) for j in range(coordinates.measured, coordinates.logged))
    if mode.dynamics[coordinates.learnt[0]].order > 2:
        others = [j for j in coordinates.variables if (j,) not in dict(absent)]
        absent += tuple((by, 0.0) for by in combinations_with_replacement(others, 2))
    noise = rounded_up(MARGINS[-1] * left) if left > rows.reward.error else 0.0
    reward = Smoothness(
        mode.dynamics[coordinates.learnt[0]].order, 0.0, tuple(sorted(absent)), 0.0, noise
    )
    return replace(assumptions, modes={None: mode._replace(reward=reward)})
