"""Policies as things that act, for many episodes at once."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cautio.errors import TooLargeError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import require_time
from cautio.pomdp.graphs import END, Graph, ends_early, value_of
from cautio.pomdp.model import Matrix, Model, Rows
from cautio.pomdp.objective import Bounds, Objective
from cautio.pomdp.planning.mdp import iterate

_MOST_NUMBERS = 20_000_000


class Policy(Protocol):
    def begin(self, states: Ints) -> Any:
        """A memory for each episode. Only a table may look at the states."""

    def chances(self, memory: Any, step: int) -> Floats:
        """By episode and action."""

    def after(self, memory: Any, actions: Ints, observations: Ints) -> Any: ...

    def value(self, model: Model, objective: Objective, deadline: Deadline) -> Bounds: ...


@dataclass
class Graphs:
    """One for each agent."""

    graphs: list[Graph]
    action_counts: list[int]

    def begin(self, states: Ints) -> Ints:
        return np.zeros((len(self.graphs), len(states)), np.int64)

    def chances(self, memory: Ints, step: int) -> Floats:
        if (memory == END).any():
            raise ends_early(step)
        chances = np.zeros((memory.shape[1], int(np.prod(self.action_counts))))
        chances[np.arange(len(chances)), self._actions(memory)] = 1.0
        return chances

    def after(self, memory: Ints, actions: Ints, observations: Ints) -> Ints:
        own = np.unravel_index(observations, [graph.successors.shape[1] for graph in self.graphs])
        return np.array(
            [
                graph.successors[nodes, seen]
                for graph, nodes, seen in zip(self.graphs, memory, own, strict=True)
            ]
        )

    def value(self, model: Model, objective: Objective, deadline: Deadline) -> Bounds:
        return value_of(model, self.as_one(model, deadline), objective, deadline)

    def _actions(self, memory: Ints) -> Ints:
        own = [graph.actions[nodes] for graph, nodes in zip(self.graphs, memory, strict=True)]
        return np.asarray(np.ravel_multi_index(own, self.action_counts), np.int64)

    def as_one(self, model: Model, deadline: Deadline) -> Graph:
        """The graph of the nodes that the agents can be in together."""
        width = len(model.observations)
        if len(self.graphs) == 1:
            require_room(len(self.graphs[0].actions) * len(model.states))
            return self.graphs[0]
        places, successors = {(0,) * len(self.graphs): 0}, list[int]()
        while waiting := [*places][len(successors) // width :]:
            require_time(deadline)
            require_room(len(places) * max(len(model.states), 20 * width))
            memory = np.array(waiting).T.repeat(width, axis=1)
            following = self.after(memory, memory[0], np.tile(np.arange(width), len(waiting)))
            successors += [
                END if END in nodes else places.setdefault(nodes, len(places))
                for nodes in zip(*following.tolist(), strict=True)
            ]
        return Graph(self._actions(np.array([*places]).T), np.array(successors).reshape(-1, width))


def require_room(numbers: int) -> None:
    if numbers > _MOST_NUMBERS:
        raise TooLargeError(
            "The policy has too many nodes to be evaluated exactly in this model. Simulate it.",
            field="policy",
            limit=_MOST_NUMBERS,
        )


@dataclass
class Table:
    """For an MDP: probabilities by step, state and action. A single step stands for all."""

    steps: list[Matrix]

    def begin(self, states: Ints) -> Ints:
        return states

    def chances(self, memory: Ints, step: int) -> Floats:
        return np.asarray(self._at(step)[memory].toarray())

    def after(self, memory: Ints, actions: Ints, observations: Ints) -> Ints:
        return observations

    def value(self, model: Model, objective: Objective, deadline: Deadline) -> Bounds:
        (horizon, discount), values, width = objective, np.zeros(len(model.states)), 0.0
        rounding = objective.rounding(model) * (1 + len(model.actions))
        if horizon is None:
            if len(self.steps) > 1:
                raise ends_early(len(self.steps))
            mixer = mixer_of(self.steps[0])
            rewards = (mixer @ model.rewards.ravel())[None]
            _, values, width = iterate(
                Rows.of(mixer @ model.moves), rewards, discount, values, rounding, deadline
            )
        for step in reversed(range(horizon or 0)):
            require_time(deadline)
            values = mixer_of(self._at(step)) @ (
                model.rewards.ravel() + discount * (model.moves @ values)
            )
        value = float(model.start @ values)
        return Bounds(value - rounding, value + width + rounding)

    def _at(self, step: int) -> Matrix:
        if step >= len(self.steps) > 1:
            raise ends_early(len(self.steps))
        return self.steps[min(step, len(self.steps) - 1)]


def certain(actions: Ints, count: int) -> Matrix:
    """One step of a table that takes these actions."""
    return Matrix(
        (np.ones(len(actions)), actions, np.arange(len(actions) + 1)), (len(actions), count)
    )


def mixer_of(step: Matrix) -> Matrix:
    """Averages rows by action and state into rows by state."""
    (size, count), found = step.shape, step.tocoo()
    return Matrix(
        (found.data, (found.row, found.col.astype(np.int64) * size + found.row)),
        (size, count * size),
    )
