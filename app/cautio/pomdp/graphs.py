"""Policy graphs: each node has an action, and a next node for each observation."""

from typing import NamedTuple

import numpy as np

from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import inner, kernel
from cautio.pomdp.model import Dynamics, Model
from cautio.pomdp.objective import Bounds, Objective

# The successor of a node at the last step.
END = -1


class Graph(NamedTuple):
    """It starts in node 0."""

    actions: Ints
    successors: Ints

    def from_node(self, first: int) -> "Graph":
        """Only the nodes that can follow this one, nearest first."""
        order = _reachable(self.successors, first)
        # The spare place maps END to itself.
        places = np.full(len(self.actions) + 1, END)
        places[order] = np.arange(len(order))
        return Graph(self.actions[order], places[self.successors[order]])


@kernel
def _reachable(successors: Ints, first: int) -> Ints:
    order, is_seen = np.empty(len(successors), np.int64), np.zeros(len(successors), np.int64)
    order[0], is_seen[first], count, done = first, 1, 1, 0
    while done < count:
        for node in successors[order[done]]:
            if node != END and not is_seen[node]:
                order[count], is_seen[node], count = node, 1, count + 1
        done += 1
    return order[:count]


@inner
def _back_up_node(
    dynamics: Dynamics,
    discount: float,
    action: int,
    successors: Ints,
    later: Floats,
    arrived: Floats,
    values: Floats,
) -> None:
    moves, signals, rewards, _ = dynamics
    size = len(values)
    for state in range(size):
        row, total = action * size + state, 0.0
        for at in range(signals.starts[row], signals.starts[row + 1]):
            total += signals.values[at] * later[successors[signals.columns[at]], state]
        arrived[state] = total
    for state in range(size):
        row, total = action * size + state, 0.0
        for at in range(moves.starts[row], moves.starts[row + 1]):
            total += moves.values[at] * arrived[moves.columns[at]]
        values[state] = rewards[action, state] + discount * total


@kernel
def back_up(dynamics: Dynamics, discount: float, graph: Graph, later: Floats) -> Floats:
    """Each node's value by state, given those of its successors."""
    values, arrived = np.empty((len(graph.actions), later.shape[1])), np.empty(later.shape[1])
    for node, action in enumerate(graph.actions):
        _back_up_node(
            dynamics, discount, action, graph.successors[node], later, arrived, values[node]
        )
    return values


@inner
def conclude(values: Floats, before: Floats, discount: float, width: float, is_late: bool) -> float:
    """After a backup: −1 to go on, or else how far the limit can be above `values`, once lowered.

    If one backup moves all values by between a and b, all later ones together move them by between
    a and b times γ/(1 − γ).
    """
    least, most, size, tail = np.inf, -np.inf, 0.0, discount / (1.0 - discount)
    for i, value in enumerate(values):
        least, most, size = (
            min(least, value - before[i]),
            max(most, value - before[i]),
            max(size, abs(value)),
        )
    if not is_late and tail * (most - least) > width and most - least > 4e-15 * size:
        return -1.0
    for i in range(len(values)):
        values[i] += tail * least
    return tail * (most - least)


@kernel
def settle(
    dynamics: Dynamics,
    discount: float,
    graph: Graph,
    values: Floats,
    width: float,
    deadline: Deadline,
) -> tuple[Floats, float]:
    """From a guess: values that the graph's own are at least, and how much higher those can be."""
    while True:
        later, values = values, back_up(dynamics, discount, graph, values)
        left = conclude(values.ravel(), later.ravel(), discount, width, expired(deadline))
        if left >= 0.0:
            return values, left


def levels_of(graph: Graph, horizon: int) -> list[Ints]:
    """The nodes that can be reached at each step."""
    levels = [np.zeros(1, np.int64)]
    while len(levels) < horizon:
        levels.append(np.unique(graph.successors[levels[-1]]))
        if levels[-1][0] == END:
            raise ends_early(len(levels) - 1)
    return levels


def ends_early(steps: int | None = None) -> InvalidInputError:
    after = "" if steps is None else f" after {steps} steps"
    return InvalidInputError(
        f"The policy can end{after}, so it does not cover this horizon.", field="horizon"
    )


def node_values(
    model: Model, graph: Graph, objective: Objective, deadline: Deadline, step: int = 0
) -> tuple[Ints, Floats, float]:
    """The nodes of a step, their values by state, and how much higher those can be."""
    horizon, discount = objective
    if horizon is None:
        if (graph.successors == END).any():
            raise ends_early()
        blank = np.zeros((len(graph.actions), len(model.states)))
        values, width = settle(
            model.dynamics, discount, graph, blank, objective.rounding(model), deadline
        )
        return np.arange(len(values)), values, width
    values, following = np.zeros((1, len(model.states))), np.zeros(0, np.int64)
    for level in reversed(levels_of(graph, horizon)[step:]):
        successors = following.searchsorted(graph.successors[level])
        values, following = (
            back_up(model.dynamics, discount, Graph(graph.actions[level], successors), values),
            level,
        )
    return following, values, 0.0


def value_of(model: Model, graph: Graph, objective: Objective, deadline: Deadline) -> Bounds:
    _, values, width = node_values(model, graph, objective, deadline)
    value, rounding = float(values[0] @ model.start), objective.rounding(model)
    return Bounds(value - rounding, value + width + rounding)
