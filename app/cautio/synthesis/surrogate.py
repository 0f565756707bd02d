"""What a step earns on a model fitted to the log, less penalties for what a proof could not
cover.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cautio.formulas.program import Program
from cautio.numerics.arrays import Floats
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline
from cautio.proposals.outputs import fit_output
from cautio.proposals.polynomial import Polynomial
from cautio.reachability.plant import Label, Plant
from cautio.reachability.specification import Specification
from cautio.synthesis.kernels import NOTHING, POLYNOMIAL, Model, depths_at, formula_at, outputs_at

# What using up a whole room costs at a step, in the usual size of a reward.
_PENALTY = 50.0
_MOST_ROWS, _WHILE_GATHERING = 500, 0.1


class Rooms(NamedTuple):
    """What a plan leaves free: shares of the actuator's half-range, of a spread, and of a row's
    reach.
    """

    actuator: float
    limits: float
    data: float
    # For so many first steps most of the actuator is left to feedback, which gathers a wide start.
    gathering: int = 0
    back_off: tuple[float, ...] = ()  # from each constraint, for the width of the tube


class Outcomes(NamedTuple):
    """`shortfall` and `beyond` are penalties. A run that ends at the goal is spared the second."""

    successors: Floats
    rewards: Floats
    shortfall: Floats
    beyond: Floats  # for the next state's being near the region's edge
    to_goal: Floats  # how far the next state is from being at the goal with room, in rooms


def _fits(plant: Plant, deadline: Deadline) -> dict[tuple[Label, int], Polynomial]:
    def fit(key: tuple[Label, int]) -> Polynomial:
        own = plant.outputs[key[0]][key[1]].smoothness
        unused = [by[0] for by, limit in own.entries if len(by) == 1 and limit == 0]
        return fit_output(
            plant.observations, key[:1], key[1], np.empty(0, np.int64), deadline, unused
        ).polynomial

    keys = [(label, own.number) for label in plant.outputs for own in plant.assumed_of(label)]
    return plant.whole.memo.get(
        ("fits", plant.assumptions),
        lambda: dict(zip(keys, map_on_cores(fit, keys), strict=True)),
        lambda found: [own.misses for own in found.values()],
    )


class Surrogate:
    """With no reward it prefers to be quick to a goal, or else to use little of the actuator."""

    def __init__(self, plant: Plant, asked: Specification, deadline: Deadline) -> None:
        self.plant, self.asked, self.states = plant, asked, plant.coordinates.states
        self.labels = [label for label in plant.outputs if plant.mode(label).max_distance > 0]
        self._conditions = [own.holds for own in asked.constraints] + (
            [asked.goal] if asked.goal else []
        )
        fits = _fits(plant, deadline)
        self.models = {label: self._model(label, fits) for label in self.labels}
        self._near = {
            label: plant.nearness[label]
            for label in self.labels
            if plant.mode(label).max_distance < math.inf
        }
        self.spreads, self.domain = plant.observations.spreads, plant.domain
        logged = plant.observations.modes[self.labels[0]].tree.table
        rows, model = (
            np.ascontiguousarray(logged[:: len(logged) // _MOST_ROWS + 1]),
            self.models[self.labels[0]],
        )
        steps = np.zeros(len(rows))
        self._units = [
            float(_defined(formula_at(model, k, rows, steps)).std()) or 1.0
            for k in range(len(self._conditions))
        ]
        rewards = _defined(self._rewards(outputs_at(model, rows, steps)[:, -1], rows))
        self.reward_unit = float(rewards.std() + 1e-3 * np.abs(rewards).mean()) or 1.0
        # A fitted polynomial soon grows wild beyond its rows.
        every = np.array([own.tree.boxes[0] for own in plant.observations.modes.values()])
        fitted = np.array([every[:, 0].min(axis=0), every[:, 1].max(axis=0)]) + np.outer(
            [-1, 1], self.spreads
        )
        self.fitted = np.where(plant.coordinates.lengths > 0, [[-math.inf], [math.inf]], fitted)

    def _model(self, label: Label, fits: dict[tuple[Label, int], Polynomial]) -> Model:
        plant, n = self.plant, len(self.plant.names)
        formulas: dict[int, Program] = {
            j: own for j, (own, _) in zip(plant.coordinates.known, plant.known, strict=True)
        }
        formulas |= (
            {self.states: self.asked.formulas[label]} if label in self.asked.formulas else {}
        )
        programs, sources = (
            [*self._conditions, *formulas.values()],
            np.full(self.states + 1, NOTHING),
        )
        sources[[*formulas]] = range(len(self._conditions), len(programs))
        own = [fits.get((label, i)) for i in range(self.states + 1)]
        sources[[i for i, fit in enumerate(own) if fit]] = POLYNOMIAL
        stops = np.cumsum([0, *(len(fit.terms) if fit else 0 for fit in own)]).tolist()
        ends = np.cumsum([0, *(len(program.numbers) for program in programs)]).tolist()
        branches = np.zeros((2, n))
        for j, branch in plant.coordinates.branches.items():
            branches[:, j] = branch
        return Model(
            sources,
            np.array([*pairwise(stops)], np.int64),
            np.ascontiguousarray(np.vstack([fit.terms[:, :n] for fit in own if fit])),
            np.concatenate([fit.coefficients for fit in own if fit]),
            np.array(
                [
                    np.array([fit.basis.middles, fit.basis.halves, fit.basis.periods])[:, :n]
                    if fit
                    else np.ones((3, n))
                    for fit in own
                ]
            ),
            np.vstack([np.empty((0, 3), np.int64), *(program.operations for program in programs)]),
            np.concatenate([np.empty(0), *(program.numbers for program in programs)]),
            np.array(
                [
                    (*span, program.results[0])
                    for span, program in zip(pairwise(ends), programs, strict=True)
                ],
                np.int64,
            ).reshape(-1, 3),
            branches,
            float(label) if isinstance(label, int | float) else math.nan,
        )

    def _rewards(self, modelled: Floats, points: Floats) -> Floats:
        if self.asked.has_return:
            return modelled
        effort = (
            ((points - self.domain.clip(-1e30, 1e30).mean(axis=0)) / self.spreads)[:, self.states :]
            ** 2
        ).sum(axis=1)
        return np.asarray(-0.01 * effort - bool(self.asked.goal))

    def outcomes(self, label: Label, points: Floats, steps: Floats, rooms: Rooms) -> Outcomes:
        model, d = self.models[label], self.states
        found = outputs_at(model, points, steps)
        after, shortfall = np.hstack([found[:, :d], points[:, d:]]), np.zeros(len(points))
        for k, (_, first, last, has_action) in enumerate(self.asked.constraints):
            times = steps + (not has_action)
            margins = formula_at(model, k, points if has_action else after, times)
            margins = (margins - rooms.back_off[k] if rooms.back_off else margins) / self._units[k]
            shortfall += _used(margins, rooms.limits) ** 2 * ((first <= times) & (times <= last))
        if label in self._near:
            shortfall += (
                _used(depths_at(self._near[label], self._as_logged(points)), rooms.data) ** 2
            )
        edges = (
            np.minimum(found[:, :d] - self.domain[0, :d], self.domain[1, :d] - found[:, :d])
            / self.spreads[:d]
        )
        to_goal = np.full(len(points), math.inf)
        if self.asked.goal:
            to_goal = _used(
                formula_at(model, len(self._units) - 1, after, steps + 1) / self._units[-1],
                rooms.limits,
            )
        weights = self.asked.discount**steps
        return Outcomes(
            found[:, :d],
            weights * self._rewards(found[:, d], points),
            self.penalty * shortfall,
            self.penalty * (_used(edges, rooms.limits) ** 2).sum(axis=1),
            to_goal,
        )

    @property
    def penalty(self) -> float:
        return _PENALTY * self.reward_unit

    def _as_logged(self, points: Floats) -> Floats:
        coordinates = self.plant.coordinates
        found = np.empty((len(points), coordinates.count + coordinates.inputs))
        found[:, coordinates.variables] = points
        for a, (cos, sin) in enumerate(coordinates.angles):
            found[:, cos], found[:, sin] = (
                np.cos(found[:, coordinates.logged + a]),
                np.sin(found[:, coordinates.logged + a]),
            )
        return found

    def limits(self, rooms: Rooms, step: float = math.inf) -> Floats:
        """Of a plan's inputs."""
        space = self.domain[:, self.states :]
        return np.asarray(
            space.mean(axis=0)
            + (_WHILE_GATHERING if step < rooms.gathering else 1 - rooms.actuator)
            * (space - space.mean(axis=0))
        )


def _defined(values: Floats) -> Floats:
    return values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)


def _used(margins: Floats, room: float) -> Floats:
    """The share of the room that a margin does not leave. An undefined one is far past it."""
    return np.asarray(np.nan_to_num(np.maximum(1 - margins / room, 0.0), nan=1e3))
