"""The log as a local model sees it: for each mode, its variables and what they led to."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cautio.assumptions.coordinates import Coordinates
from cautio.assumptions.declared import Action, Region
from cautio.data.sample import Sample
from cautio.data.tree import Tree
from cautio.errors import ContradictionError
from cautio.numerics.arrays import Floats, Ints
from cautio.reachability.neighbours import tree_of

# Of a column's magnitude. The simplex method cannot resolve a smaller error.
_LEAST_ROUNDING, _LEAST_ERROR = 1e-11, 1e-30
_OFF_CIRCLE = 0.02


@dataclass
class Points:
    """Rows in the order of their tree. `places` are those in the sample's table."""

    tree: Tree
    outputs: Floats  # the successor's variables and then the reward, each for all rows
    places: Ints

    @classmethod
    def of(cls, variables: Floats, outputs: Floats, places: Ints) -> "Points":
        tree, order = tree_of(variables, 1 / spreads_of(variables))
        return cls(tree, np.ascontiguousarray(outputs[order].T), places[order])

    @cached_property
    def spreads(self) -> Floats:
        return spreads_of(self.tree.table)


def spreads_of(variables: Floats) -> Floats:
    spreads = variables[:: len(variables) // 2000 + 1].std(axis=0)
    return np.asarray(np.where(spreads > 0, spreads, 1.0))


class Observations:
    """The rows that start in the domain and go on. With continuous actions the mode is None."""

    def __init__(self, whole: Sample, coordinates: Coordinates, domain: Region) -> None:
        self.whole, self.coordinates, self.domain = whole, coordinates, np.array(domain)
        d, table = whole.dimension, whole.tree.table
        self.rounding, self.output_rounding = self._rounding()
        variables = self.variables_of(table, whole.rows)
        is_used = self.is_inside(variables)
        is_used[whole.terminal] = False
        places = np.flatnonzero(is_used)
        for first in (0, d):
            self._require_circles(table[places, first : first + d], places)
        outputs = np.column_stack([coordinates.of_states(table[places, d:-1]), table[places, -1]])
        for j, (_, period) in coordinates.branches.items():
            # A step turns by less than half a period.
            turns = (variables[places, j] - outputs[:, j]) / period
            outputs[:, j] += period * np.rint(turns)
            is_clear = np.abs(turns - np.rint(turns)) < 0.499999
            places, outputs = places[is_clear], outputs[is_clear]
        codes = np.zeros_like(places) if coordinates.inputs else whole.codes_of(places)
        labels: list[Action | None] = [None] if coordinates.inputs else [*whole.actions]
        self.modes = {
            label: Points.of(variables[places[own]], outputs[own], places[own])
            for code, label in enumerate(labels)
            if (own := codes == code).any()
        }

    @property
    def arrays(self) -> list[NDArray[np.generic]]:
        return [a for own in self.modes.values() for a in (*own.tree, own.outputs, own.places)]

    def variables_of(self, table: Floats, rows: Ints) -> Floats:
        """A periodic variable with limits takes its copy that is nearest to them."""
        states = self.coordinates.of_states(table[:, : self.whole.dimension])
        inputs = [self.whole.inputs.values[rows]] if self.coordinates.inputs else []
        variables = np.hstack([states, *inputs])
        for j, (_, period) in self.coordinates.branches.items():
            if math.isfinite(self.domain[0, j]):
                variables[:, j] += period * np.rint(
                    (self.domain[:, j].mean() - variables[:, j]) / period
                )
        return variables

    @property
    def spreads(self) -> Floats:
        """Of the variables under the first mode, as a rough unit for each."""
        return next(iter(self.modes.values())).spreads

    def is_inside(self, variables: Floats) -> NDArray[np.bool_]:
        low, high = self.domain
        return np.asarray(((low <= variables) & (variables <= high)).all(axis=1))

    def _rounding(self) -> tuple[Floats, Floats]:
        """How far it can have moved each variable, and each output."""
        whole, coordinates, d = self.whole, self.coordinates, self.whole.dimension
        errors = np.maximum(whole.column_errors, _LEAST_ROUNDING * whole.magnitudes + _LEAST_ERROR)
        plain = coordinates.variables[: coordinates.states - len(coordinates.angles)]
        # Near the circle an angle moves by little more than its point does.
        states, successors = (
            np.array(
                [*own[plain], *(1.1 * math.hypot(*own[[*a]]) + 1e-10 for a in coordinates.angles)]
            )
            + _LEAST_ROUNDING * coordinates.lengths[: coordinates.states]
            for own in (errors[:d], errors[d:-1])
        )
        if coordinates.inputs:
            least = _LEAST_ROUNDING * whole.inputs.magnitudes + _LEAST_ERROR
            states = np.append(states, np.maximum(whole.inputs.errors, least))
        return states, np.append(successors, errors[-1])

    def _require_circles(self, states: Floats, places: Ints) -> None:
        for j, angle in enumerate(self.coordinates.angles):
            radii = np.hypot(*states[:, [*angle]].T)
            for k in np.flatnonzero(np.abs(radii - 1) > _OFF_CIRCLE)[:1]:
                cos, sin = (self.whole.coordinates[i] for i in angle)
                raise ContradictionError(
                    f"{cos} and {sin} are not a cosine and a sine: in row "
                    f"{self.whole.rows[places[k]]} their squares add up to {radii[k] ** 2:.4g}.",
                    field=f"angles[{j}]",
                    rows=[self.whole.rows.item(places[k])],
                )


def observations_of(whole: Sample, coordinates: Coordinates, domain: Region) -> Observations:
    return whole.memo.get(
        (coordinates, domain), lambda: Observations(whole, coordinates, domain), lambda o: o.arrays
    )
