"""Inverse reinforcement learning: weights on features, under which the demonstrations are best.

Bootstrapping takes the expert's occupancy from the best policy that agrees with the demonstrations,
where Monte Carlo takes it from their counts (Boularias and Chaib-draa).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, expired, seconds_left
from cautio.numerics.jit import kernel
from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.linear import minimise
from cautio.pomdp.model import Matrix, Model, Rows
from cautio.pomdp.planning.mdp import iterate

_ROUGH, _FINE = 2e-2, 1e-7


@kernel
def _visits(
    moves: Rows,
    actions: Ints,
    start: Floats,
    discount: float,
    guess: Floats,
    change: float,
    deadline: Deadline,
) -> Floats:
    while True:
        visits, moved = start.copy(), 0.0
        for state, action in enumerate(actions):
            row = action * len(start) + state
            for at in range(np.uint64(moves.starts[row]), np.uint64(moves.starts[row + 1])):
                visits[np.uint64(moves.columns[at])] += discount * guess[state] * moves.values[at]
        for state in range(len(start)):
            moved += abs(visits[state] - guess[state])
        if moved <= change or expired(deadline):
            return visits
        guess = visits


class Responder:
    """Solves one MDP for reward after reward, each time from the last solution."""

    def __init__(
        self,
        model: Model,
        discount: float,
        barred: Floats | float,
        accuracy: float,
        deadline: Deadline,
    ) -> None:
        """`barred` is −inf for the actions that may not be taken, and 0 for the others."""
        self._model, self._discount, self._barred, self._accuracy, self._deadline = (
            model,
            discount,
            barred,
            accuracy,
            deadline,
        )
        self._values, self._visits = np.zeros(len(model.states)), model.start
        self.actions = np.zeros(len(model.states), np.int64)

    def occupancy(self, rewards: Floats) -> Floats:
        """The discounted visits of the best policy, by action and state."""
        model, width = self._model, self._accuracy * float(np.abs(rewards).max())
        self.actions, self._values, _ = iterate(
            model.dynamics.moves,
            rewards + self._barred,
            self._discount,
            self._values,
            width,
            self._deadline,
        )
        self._visits = _visits(
            model.dynamics.moves,
            self.actions,
            model.start,
            self._discount,
            self._visits,
            self._accuracy,
            self._deadline,
        )
        occupancy = np.zeros(rewards.shape)
        occupancy[self.actions, np.arange(len(self.actions))] = self._visits
        return occupancy


class Inferred(NamedTuple):
    weights: Floats
    policy: Floats  # state × action
    objective: float
    is_whole: bool


class Margin(NamedTuple):
    loss: float
    regularisation: float
    iterations: int


@dataclass
class Apprentice:
    model: Model
    discount: float
    features: Floats  # feature × (1 or action) × state
    demonstrations: Episodes
    deadline: Deadline

    def __post_init__(self) -> None:
        shown, shape = self.demonstrations, self.model.rewards.shape
        cells = shown.actions * shape[1] + shown.states
        counts = np.bincount(cells, self.discount**shown.steps, math.prod(shape)).reshape(shape)
        # Short demonstrations would otherwise seem to avoid every feature.
        self._counts = counts / counts.sum() / (1 - self.discount)
        is_shown = np.bincount(cells, minlength=math.prod(shape)).reshape(shape) > 0
        self._contradicts = is_shown.any(axis=0) & ~is_shown

    def responder(self, agrees: bool, accuracy: float) -> Responder:
        barred = np.where(self._contradicts, -np.inf, 0.0) if agrees else 0.0
        return Responder(self.model, self.discount, barred, accuracy, self.deadline)

    def rewards(self, weights: Floats) -> Floats:
        return np.broadcast_to(np.tensordot(weights, self.features, 1), self._counts.shape)

    def expected(self, occupancy: Floats) -> Floats:
        return np.tensordot(
            self.features,
            occupancy if self.features.shape[1] > 1 else occupancy.sum(axis=0)[None],
            2,
        )

    def by_margin(self, is_bootstrapped: bool, margin: Margin) -> Inferred:
        """The bootstrapped objective is not convex, so it also starts where Monte Carlo ends."""

        def descend(stages: list[bool]) -> tuple[Floats, float]:
            end: tuple[Floats, float] = np.zeros(len(self.features)), math.inf
            for agrees in stages:
                end = self._descend(
                    end[0], self.responder(True, _ROUGH) if agrees else None, margin
                )
            return end

        routes = [[True], [False, True]] if is_bootstrapped else [[False]]
        weights, objective = min(map_on_cores(descend, routes), key=lambda end: end[1])
        final = self.responder(False, _FINE)
        final.occupancy(self.rewards(weights))
        return Inferred(
            weights,
            np.eye(len(self.model.actions))[final.actions],
            objective,
            seconds_left(self.deadline) > 0,
        )

    def _descend(
        self, weights: Floats, expert: Responder | None, margin: Margin
    ) -> tuple[Floats, float]:
        rival, best, length = self.responder(False, _ROUGH), (weights, math.inf), 1 - self.discount
        step = 0.1 * float(np.linalg.norm(weights)) or 1.0
        for iteration in range(margin.iterations):
            rewards = self.rewards(weights)
            tempted = rewards + margin.loss * self._contradicts
            theirs, ours = (
                rival.occupancy(tempted),
                expert.occupancy(rewards) if expert else self._counts,
            )
            objective = (
                length * float((tempted * theirs - rewards * ours).sum())
                + margin.regularisation * float(weights @ weights) / 2
            )
            if seconds_left(self.deadline) <= 0 and iteration:
                break
            # At 0 every policy ties, which says nothing.
            best = (
                (weights, objective)
                if objective < best[1] and (weights.any() or margin.iterations == 1)
                else best
            )
            slope = length * self.expected(theirs - ours) + margin.regularisation * weights
            if not (size := float(np.linalg.norm(slope))):
                return weights, objective
            weights = weights - step / math.sqrt(1 + iteration) * slope / size
        return best

    def by_program(self, is_bootstrapped: bool) -> Inferred:
        """Maximise the least lead over the expert in any feature, adding one policy at a time."""
        targets, count = self.expected(self._counts), len(self.features)
        if is_bootstrapped:
            expert = self.responder(True, _FINE)
            targets = np.array(
                [
                    (own * expert.occupancy(np.broadcast_to(own, self._counts.shape))).sum()
                    for own in self.features
                ]
            )
        rival, weights, found, leads, lead = (
            self.responder(False, _FINE),
            np.full(count, 1 / count),
            list[Matrix](),
            list[Floats](),
            -math.inf,
        )
        while not found or seconds_left(self.deadline) > 0:
            occupancy = rival.occupancy(self.rewards(weights))
            if (latest := self.expected(occupancy) - targets) @ weights <= lead + 1e-6 / (
                1 - self.discount
            ):
                break
            found, leads = [*found, Matrix(occupancy)], [*leads, latest]
            rules = np.block([[np.array(leads).T, -np.ones((count, 1))], [np.ones(len(leads)), 0]])
            low, high, least = (
                np.eye(1, count + 1, count)[0],
                np.append(np.full(count, np.inf), 1),
                np.append(np.zeros(len(leads)), -np.inf),
            )
            (*shares, lead), prices = minimise(
                -np.eye(1, len(least), len(leads))[0],
                Matrix(rules),
                low,
                high,
                least,
                self.deadline,
            )
            weights = prices[:count].clip(min=0)
        mixed = (
            sum(
                (max(share, 0) * own for share, own in zip(shares, found, strict=True)),
                Matrix(self._counts.shape),
            )
            .toarray()
            .T
        )
        # A state that is never reached does what is best under the last weights.
        mixed[np.arange(len(mixed)), rival.actions] += 1e-300
        return Inferred(
            weights,
            mixed / mixed.sum(axis=1, keepdims=True),
            float(lead),
            seconds_left(self.deadline) > 0,
        )
