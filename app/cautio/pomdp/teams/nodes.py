"""Occupancies with some steps to go, each met once however it is reached."""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.pomdp.teams.occupancy import Condensed, marks_of
from cautio.pomdp.teams.trees import Forest

# What Python's objects cost, as a count of numbers.
_NODE_NUMBERS, _PART_NUMBERS = 300, 40
_MOST_ORIGINS = 3


class Part(NamedTuple):
    """What is left of an occupancy once all agents are told that their types are among these."""

    weight: float
    node: "Node"
    places: Ints  # of these types in a rule


@dataclass(eq=False, slots=True)
class Node:
    """`forest` earns `low`, and nothing earns more than `high`."""

    masses: Floats
    types: Ints
    steps: int
    high: float
    low: float = -math.inf
    forest: Forest | None = None
    # Bounds on the value of beginning with a rule. A single belief has them by joint action.
    tried: dict[bytes, tuple[float, float]] = field(default_factory=dict)
    limits: Floats = field(init=False)
    is_exact: list[bool] = field(init=False)
    # What each type was one, two and three steps earlier, on the way by which it was first reached.
    origins: list[Ints] | None = None
    beliefs: list[tuple[int, float, "Node"]] | None = None
    parts: dict[int, list[Part]] = field(default_factory=dict)


class Nodes:
    def __init__(self, informed: list[Floats], observations: Ints) -> None:
        """`informed` has limits by steps to go, state and joint action."""
        self._informed, self._observations = informed, observations
        self._alone = np.ones(len(observations), np.int64)
        self._known: dict[tuple[int, bytes, bytes], Node] = {}
        self.held = 0

    def at(self, masses: Floats, types: Ints, steps: int) -> Node:
        """`masses` sum to 1."""
        key = steps, types.tobytes(), marks_of(masses).tobytes()
        if (node := self._known.get(key)) is None:
            limits = masses @ self._informed[steps]
            node = self._known[key] = Node(masses, types, steps, float(limits.max(axis=1).sum()))
            if len(masses) == 1:
                node.limits, node.is_exact = limits[0], [False] * limits.size
            self.held += 2 * masses.size + _NODE_NUMBERS
        return node

    def at_belief(self, belief: Floats, steps: int) -> Node:
        return self.at(belief[None], self._alone, steps)

    def beliefs_in(self, node: Node) -> list[tuple[int, float, Node]]:
        """Each joint type that can happen, with its probability and its belief, likeliest first."""
        if node.beliefs is None:
            chances = node.masses.sum(axis=1)
            order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
            beliefs = (
                self.at_belief(b, node.steps) for b in node.masses[order] / chances[order, None]
            )
            node.beliefs = [*zip(order.tolist(), chances[order].tolist(), beliefs, strict=True)]
            self.held += _PART_NUMBERS * len(order)
        return node.beliefs

    def following(self, parent: Node, after: Condensed) -> list[Part]:
        """Groups that all agents can tell apart are separate problems."""
        if after.groups.any():
            return self._split(after.masses, after.types, after.groups, parent.steps - 1)
        node = self.at(after.masses, after.types, parent.steps - 1)
        if node.origins is None and len(node.masses) > 1:
            counts = parent.types * self._observations
            heirs = after.heirs + (np.cumsum(after.types) - after.types).repeat(counts)
            sources = np.arange(parent.types.sum()).repeat(self._observations.repeat(parent.types))
            parents = np.zeros(len(after.groups), np.int64)
            parents[heirs[::-1]] = sources[::-1]
            node.origins = [parents, *(labels[parents] for labels in parent.origins or [])][
                :_MOST_ORIGINS
            ]
        return [Part(1.0, node, after.groups[:0])]

    def by_origin(self, node: Node, lag: int) -> list[Part]:
        """The node if the types of some steps ago are revealed. Empty if that is idle."""
        if lag not in node.parts and node.origins:
            labels = node.origins[lag]
            groups = sum(
                len(set(own.tolist())) for own in np.split(labels, np.cumsum(node.types)[:-1])
            )
            is_useful = len(node.types) < groups < len(labels)
            node.parts[lag] = (
                self._split(node.masses, node.types, labels, node.steps) if is_useful else []
            )
            self.held += _PART_NUMBERS * len(node.parts[lag])
        return node.parts[lag]

    def _split(self, masses: Floats, types: Ints, labels: Ints, steps: int) -> list[Part]:
        firsts, whole, parts = (np.cumsum(types) - types).tolist(), masses.reshape(*types, -1), []
        groups = [
            [np.flatnonzero(own == label) for label in dict.fromkeys(own.tolist())]
            for own in np.split(labels, firsts[1:])
        ]
        for members in product(*groups):
            own = whole
            for agent, kept in enumerate(members):
                own = own.take(kept, axis=agent)
            if (weight := float(own.sum())) > 0:
                node = self.at(
                    own.reshape(-1, masses.shape[1]) / weight, np.array(own.shape[:-1]), steps
                )
                parts.append(
                    Part(
                        weight,
                        node,
                        np.concatenate(
                            [kept + first for kept, first in zip(members, firsts, strict=True)]
                        ),
                    )
                )
        return sorted(parts, key=lambda part: -part.weight)
