"""The coordinates in which a policy is improved: beliefs, or predictive states."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.pomdp.graphs import Graph, back_up
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Bounds
from cautio.pomdp.planning.outcomes import children_of


class Space(Protocol):
    @property
    def rewards(self) -> Floats: ...

    def coordinates(self, beliefs: Floats) -> Floats: ...

    def vectors(self, values: Floats) -> Floats:
        """Linear functions of a point, from values by state."""

    def by_state(self, vectors: Floats) -> Floats: ...

    def children(self, points: Floats) -> tuple[Floats, Ints]:
        """What follows each point by each action, as `children_of` gives it."""

    def back_up(self, discount: float, graph: Graph, later: Floats) -> Floats: ...


@dataclass
class Beliefs:
    model: Model

    @property
    def rewards(self) -> Floats:
        return self.model.rewards

    def coordinates(self, beliefs: Floats) -> Floats:
        return beliefs

    def vectors(self, values: Floats) -> Floats:
        return values

    def by_state(self, vectors: Floats) -> Floats:
        return vectors

    def children(self, points: Floats) -> tuple[Floats, Ints]:
        return children_of(self.model.dynamics, points, np.arange(len(points) * len(self.rewards)))

    def back_up(self, discount: float, graph: Graph, later: Floats) -> Floats:
        return back_up(self.model.dynamics, discount, graph, later)


@dataclass
class Predictions:
    """A state is belief·basis. Exact or compressed, it moves by one matrix for each outcome."""

    basis: Floats
    operators: Floats  # action × observation × from × to
    rewards: Floats
    # No value is outside these. A lossy model's would otherwise grow without end.
    extremes: Bounds
    # An outcome with less is rounding or misfit, which would choose its successor at random.
    least_chance: float = 1e-13

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.basis).T, np.float64)

    def coordinates(self, beliefs: Floats) -> Floats:
        return beliefs @ self.basis

    def vectors(self, values: Floats) -> Floats:
        return values @ self._inverse

    def by_state(self, vectors: Floats) -> Floats:
        return np.asarray((vectors @ self.basis.T).clip(*self.extremes))

    def children(self, points: Floats) -> tuple[Floats, Ints]:
        observations, size = self.operators.shape[1:3]
        children = np.tensordot(points, self.operators, (1, 2)).reshape(-1, size)
        kept = np.flatnonzero(children @ self._inverse.sum(axis=0) > self.least_chance)
        return children[kept], np.column_stack(np.divmod(kept, observations))

    def back_up(self, discount: float, graph: Graph, later: Floats) -> Floats:
        values = self.rewards[graph.actions]
        for action in np.unique(graph.actions):
            nodes = graph.actions == action
            following = later[graph.successors[nodes]]
            values[nodes] += discount * np.tensordot(
                following, self.operators[action], ((1, 2), (0, 2))
            )
        return self.vectors(self.by_state(values))
