"""The variables of a local model: the logged coordinates, derived angles, and the inputs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cautio.checker.filters import Exogenous, Filter, Known, known_dynamics
from cautio.numerics.arrays import Floats


class Angle(NamedTuple):
    """The angle in [−π, π] whose cosine and sine are these logged coordinates."""

    cos: int
    sin: int


class Period(NamedTuple):
    """This logged coordinate wraps from `high` to `low`."""

    of: int
    low: float
    high: float


@dataclass(frozen=True)
class Coordinates:
    """Users number the logged coordinates, then the angles, then the inputs, and last the step.

    A model's variables are those numbers without the step, the cosines and the sines.
    """

    logged: int
    inputs: int = 0
    angles: tuple[Angle, ...] = ()
    periods: tuple[Period, ...] = ()
    # With either of these there are no angles and no periods.
    filters: tuple[Filter, ...] = ()
    exogenous: tuple[Exogenous, ...] = ()

    @cached_property
    def measured(self) -> int:
        """The logged coordinates are these, and then the filters' stages."""
        return self.logged - sum(own.length for own in self.filters)

    @cached_property
    def known(self) -> dict[int, Known]:
        """By variable, the dynamics that are not learnt from the log."""
        return known_dynamics(self.filters, self.exogenous, self.measured)

    @cached_property
    def learnt(self) -> list[int]:
        return [j for j in range(self.states) if j not in self.known]

    @property
    def count(self) -> int:
        return self.logged + len(self.angles)

    @cached_property
    def variables(self) -> list[int]:
        on_circles = {i for angle in self.angles for i in angle}
        return [i for i in range(self.count + self.inputs) if i not in on_circles]

    @cached_property
    def states(self) -> int:
        """How many of the variables are the state's."""
        return self.logged - len(self.angles)

    @cached_property
    def branches(self) -> dict[int, tuple[float, float]]:
        """For each periodic variable, where its principal branch starts, and its period."""
        found = {of: (low, high - low) for of, low, high in self.periods}
        found |= dict.fromkeys(range(self.logged, self.count), (-math.pi, math.tau))
        return {self.variables.index(i): found[i] for i in sorted(found)}

    @cached_property
    def lengths(self) -> Floats:
        """Each variable's period, or 0."""
        return np.array([self.branches.get(j, (0.0, 0.0))[1] for j in range(len(self.variables))])

    @property
    def by_number(self) -> list[str]:
        return [*map(self.spelt, range(self.count + self.inputs))]

    def spelt(self, number: int) -> str:
        return f"x[{number}]" if number < self.count else f"u[{number - self.count}]"

    def of_states(self, logged: Floats) -> Floats:
        """The variables of these rows of logged states."""
        plain = logged[:, self.variables[: self.states - len(self.angles)]]
        angles = (np.arctan2(logged[:, sin], logged[:, cos]) for cos, sin in self.angles)
        return np.column_stack([plain, *angles])
