"""The lower bound: a policy graph, improved by backups at chosen points.

Its worth is always measured in the true model, so the search itself may be inexact.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.numerics.jit import kernel
from cautio.pomdp.graphs import END, Graph, settle
from cautio.pomdp.model import Dynamics, Model
from cautio.pomdp.objective import Objective
from cautio.pomdp.planning.outcomes import branch, outcomes_for
from cautio.pomdp.planning.points import Points
from cautio.pomdp.planning.spaces import Beliefs, Space

_GROWTH, _FEWEST_NEW, _EXPLORATION = 0.25, 16, 0.2
_MOST_NUMBERS, _CHUNK_NUMBERS = 4_000_000, 200_000
_SWEEPS, _EVALUATIONS = 2, 4


class _Backups(NamedTuple):
    graph: Graph  # its successors are the old nodes
    values: Floats
    witnesses: Ints  # for each node, a point at which it is best
    demands: Floats  # for each old node, the sum of the states that lead to it


class Lower:
    def __init__(
        self, model: Model, objective: Objective, space: Space, deadline: Deadline
    ) -> None:
        """It starts from the best policy that repeats one action."""
        self._model, self._objective, self._space, self._deadline = (
            model,
            objective,
            space,
            deadline,
        )
        self._rng, self.work, self._true = np.random.default_rng(0), 0.0, Beliefs(model)
        self._mixer = self._rng.integers(0, 2**63, 1 + len(model.observations))
        self.points = [Points(len(model.states)) for _ in range(objective.horizon or 1)]
        self.points[0].add(model.start[None])
        blind = _blind(model)
        values, self._values = np.zeros(model.rewards.shape), list[Floats]()
        if objective.horizon is None:
            self._values = [self._settled(blind, values, 1e-4 * np.ptp(model.rewards))]
        for _ in range(objective.horizon or 0):
            values = self._true.back_up(objective.discount, blind, values)
            self._values.insert(0, values)
        self.value, self.graph, self._vectors = -math.inf, blind, space.vectors(self._values[0])
        self._offer(blind, self._values)

    @property
    def is_full(self) -> bool:
        width = len(self._model.states) + len(self._model.observations)
        return sum(len(own.beliefs) for own in self.points) * width > _MOST_NUMBERS

    def floor(self, step: int, beliefs: Floats) -> Floats:
        return np.asarray((beliefs @ self._values[step].T).max(axis=1))

    def improve(self, suggested: list[Floats], gap: float) -> None:
        if not self.is_full:
            self._sample(suggested)
        self._plan_backwards() if self._objective.horizon else self._iterate(gap)

    def _sample(self, suggested: list[Floats]) -> None:
        """Add the beliefs that others suggest, and some that the policy meets."""
        horizon, discount = self._objective
        count = max(
            int(_GROWTH * sum(len(own.beliefs) for own in self.points)), _FEWEST_NEW, horizon or 0
        )
        draws = self._rng.random((count, 3))
        beliefs, steps = _wander(
            self._model.dynamics,
            self._model.start,
            self.graph,
            horizon or 0,
            discount,
            draws,
        )
        for step, (own, more) in enumerate(zip(self.points, suggested, strict=True)):
            own.add(np.vstack([more, beliefs[steps == step] if horizon else beliefs]))

    def _iterate(self, gap: float) -> None:
        """Each old node is replaced by the new one that is best where the old one was wanted."""
        space, discount = self._space, self._objective.discount
        points, vectors = space.coordinates(self.points[0].beliefs), self._vectors
        for _ in range(_SWEEPS):
            if (found := self._back_up(points, vectors)) is None:
                return
            heirs = (found.demands @ found.values.T).argmax(axis=1)
            graph, looped = Graph(found.graph.actions, heirs[found.graph.successors]), found.values
            for _ in range(_EVALUATIONS):
                looped = space.back_up(discount, graph, looped)
            witnesses = points[found.witnesses]
            vectors = _better(witnesses, found.values, looped)
            self.work += _EVALUATIONS * self._backup_work(graph)
        values = self._settled(graph, space.by_state(looped), 0.01 * gap)
        self._vectors = _better(witnesses, vectors, space.vectors(values))
        self._offer(graph, [values])

    def _plan_backwards(self) -> None:
        space, discount = self._space, self._objective.discount
        # At the last step every action is a node, so no points are needed there.
        actions = np.arange(len(space.rewards))
        layers = [Graph(actions, np.zeros((len(actions), len(self._model.observations)), np.int64))]
        vectors, values = space.rewards, [self._model.rewards]
        for own in reversed(self.points[:-1]):
            if (found := self._back_up(space.coordinates(own.beliefs), vectors)) is None:
                return
            vectors = found.values
            values.append(self._true.back_up(discount, found.graph, values[-1]))
            layers.insert(0, found.graph)
        stops = np.cumsum([len(layer.actions) for layer in layers])
        successors = np.vstack(
            [layer.successors + stop for layer, stop in zip(layers, stops, strict=True)]
        )
        successors[successors >= stops[-1]] = END
        self._offer(
            Graph(np.concatenate([layer.actions for layer in layers]), successors), values[::-1]
        )

    def _offer(self, graph: Graph, values: list[Floats]) -> None:
        at_start = values[0] @ self._model.start
        if at_start.max() >= self.value:
            self.value, self.graph, self._values = (
                float(at_start.max()),
                graph.from_node(int(at_start.argmax())),
                values,
            )

    def _settled(self, graph: Graph, guess: Floats, width: float) -> Floats:
        self.work += 40 * self._backup_work(graph)
        return settle(
            self._model.dynamics, self._objective.discount, graph, guess, width, self._deadline
        )[0]

    def _backup_work(self, graph: Graph) -> float:
        entries = (self._model.moves.nnz + self._model.signals.nnz) / len(self._model.actions)
        return float(3000 + len(graph.actions) * entries)

    def _back_up(self, points: Floats, vectors: Floats) -> _Backups | None:
        """The best node at each point, with copies merged. None if time ran out."""
        space, discount = self._space, self._objective.discount
        (actions, size), observations = space.rewards.shape, len(self._model.observations)
        # An observation that cannot happen at a point may at another that comes to share its node.
        middle = space.coordinates(
            np.full((1, len(self._model.states)), 1 / len(self._model.states))
        )
        children, origins = space.children(middle)
        usual, demands = np.zeros((actions, observations), np.int64), np.zeros(vectors.shape)
        usual[origins[:, 0], origins[:, 1]] = best = (children @ vectors.T).argmax(axis=1)
        np.add.at(demands, best, 1e-6 * children)
        precision = np.float32 if len(points) * vectors.size > 1e6 else np.float64
        # Taking out what all nodes share leaves more digits for what tells them apart.
        unit = float(np.abs(vectors - vectors[0]).max()) or 1.0
        rivals = ((vectors - vectors[0]).T / unit).astype(precision)
        nodes = np.empty((len(points), 1 + observations), np.int64)
        chunk = max(_CHUNK_NUMBERS // (actions * observations * max(size, len(vectors))), 1)
        for first in range(0, len(points), chunk):
            if seconds_left(self._deadline) <= 0:
                return None
            some = points[first : first + chunk]
            children, origins = space.children(some)
            best = (children.astype(precision) @ rivals).argmax(axis=1)
            _choose(
                some @ space.rewards.T,
                discount,
                children,
                origins,
                best,
                vectors,
                usual,
                nodes[first : first + chunk],
                demands,
            )
            self.work += 3e4 + len(children) * (4.0 * size + len(vectors) * (0.2 + size / 40))
        witnesses = np.sort(np.unique(nodes @ self._mixer, return_index=True)[1])
        graph = Graph(nodes[witnesses, 0], nodes[witnesses, 1:])
        return _Backups(graph, space.back_up(discount, graph, vectors), witnesses, demands)


def _blind(model: Model) -> Graph:
    actions = np.arange(len(model.actions))
    return Graph(actions, actions[:, None].repeat(len(model.observations), axis=1))


def _better(points: Floats, vectors: Floats, others: Floats) -> Floats:
    """Closing the loops can do harm, so each node keeps what is worth more at its own point."""
    return np.where((((others - vectors) * points).sum(axis=1) > 0)[:, None], others, vectors)


@kernel
def _choose(
    worth: Floats,
    discount: float,
    children: Floats,
    origins: Ints,
    best: Ints,
    vectors: Floats,
    usual: Ints,
    nodes: Ints,
    demands: Floats,
) -> None:
    """Write each point's best action and its successors, given the rewards in `worth`."""
    actions = worth.shape[1]
    for j in range(len(children)):
        total = 0.0
        for i in range(children.shape[1]):
            total += children[j, i] * vectors[best[j], i]
        worth[origins[j, 0] // actions, origins[j, 0] % actions] += discount * total
    for point in range(len(nodes)):
        chosen = 0
        for action in range(actions):
            chosen = action if worth[point, action] > worth[point, chosen] else chosen
        nodes[point, 0] = chosen
        copy_into(nodes[point, 1:], usual[chosen])
    for j in range(len(children)):
        point = origins[j, 0] // actions
        if origins[j, 0] % actions == nodes[point, 0]:
            nodes[point, 1 + origins[j, 1]] = best[j]
            for i in range(children.shape[1]):
                demands[best[j], i] += children[j, i]


@kernel
def _wander(
    dynamics: Dynamics,
    start: Floats,
    graph: Graph,
    horizon: int,
    discount: float,
    draws: Floats,
) -> tuple[Floats, Ints]:
    """Beliefs along runs of a policy that sometimes strays, and their steps. Horizon 0 is none."""
    found, beliefs, steps = (
        outcomes_for(dynamics),
        np.zeros((len(draws), len(start))),
        np.zeros(len(draws), np.int64),
    )
    node = END
    for j in range(len(draws)):
        if (
            node == END
            or steps[j - 1] + 1 == horizon
            or (horizon == 0 and draws[j, 0] < 0.5 * (1 - discount))
        ):
            node = 0
            copy_into(beliefs[j], start)
            continue
        action = graph.actions[node]
        if draws[j, 1] < _EXPLORATION:
            action = int(draws[j, 1] / _EXPLORATION * len(dynamics.rewards))
        branch(dynamics, beliefs[j - 1], 0, action, found)
        seen, left, chance = 0, draws[j, 2], 0.0
        for o in range(dynamics.observations):
            if found.starts[o] < found.starts[o + 1] and left >= 0.0:
                seen, chance = o, 0.0
                for at in range(found.starts[o], found.starts[o + 1]):
                    chance += found.masses[at]
                left -= chance
        for at in range(found.starts[seen], found.starts[seen + 1]):
            beliefs[j, found.states[at]] = found.masses[at] / chance
        node, steps[j] = graph.successors[node, seen], steps[j - 1] + 1
    return beliefs, steps
