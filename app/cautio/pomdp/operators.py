"""Policies that keep a vector, and move it by one matrix for each observation and action.

Controllers with internal beliefs, predictive policies and imitated ones all have this form:
P(actions ‖ observations) = start·M(o₀, a₀)·…·M(o_t, a_t)·normaliser.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.deadlines import Deadline, overdue
from cautio.numerics.jit import inner, kernel
from cautio.pomdp.chains import chain_of, value_in
from cautio.pomdp.closure import out_of_time
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Bounds, Objective

# Fewer rows than this are followed to their end however late it is.
_ROWS_BETWEEN_LOOKS = 4096


class Operators(NamedTuple):
    start: Floats
    matrices: Floats  # observation × action × from × to; the last observation is "none yet"
    normaliser: Floats
    outputs: Floats  # matrices·normaliser
    floor: float  # a probability below this is rounding or misfit, and counts as 0

    @classmethod
    def of(
        cls, start: Floats, matrices: Floats, normaliser: Floats, floor: float = 0.0
    ) -> "Operators":
        matrices = np.ascontiguousarray(matrices)
        return cls(start.copy(), matrices, normaliser.copy(), matrices @ normaliser, float(floor))

    @classmethod
    def controller(cls, matrices: Floats) -> "Operators":
        """From probabilities of the action and the next node. It starts in the first node."""
        return cls.of(np.eye(1, matrices.shape[2])[0], matrices, np.ones(matrices.shape[2]))

    @property
    def is_proper(self) -> bool:
        """Whether its vector is a distribution over nodes, so that its value is a linear system."""
        sums = np.append(self.outputs.sum(axis=1), self.start.sum())
        is_plain = self.floor == 0 and (self.normaliser == 1).all()
        return bool(
            is_plain
            and min(self.matrices.min(), self.start.min()) >= 0
            and np.abs(sums - 1).max() < 1e-13
        )


@inner
def _weigh(policy: Operators, state: Floats, seen: int, chances: Floats) -> None:
    """A state that gives no action a chance starts again, and failing that all are equal."""
    for _ in range(2):
        total = 0.0
        for action in range(len(chances)):
            chance = 0.0
            for i in range(len(state)):
                chance += state[i] * policy.outputs[seen, action, i]
            chances[action] = chance if chance > policy.floor else 0.0
            total += chances[action]
        if 0.0 < total < 1e100:
            for action in range(len(chances)):
                chances[action] /= total
            return
        copy_into(state, policy.start)
    chances.fill(1.0 / len(chances))


@inner
def _move(policy: Operators, state: Floats, seen: int, action: int, following: Floats) -> None:
    """After an action that had no chance, it starts again."""
    following.fill(0.0)
    chance = 0.0
    for i in range(len(state)):
        chance += state[i] * policy.outputs[seen, action, i]
        for j in range(len(state)):
            following[j] += state[i] * policy.matrices[seen, action, i, j]
    for j in range(len(state)):
        following[j] = (
            following[j] / chance if chance > max(policy.floor, 1e-200) else policy.start[j]
        )


@kernel
def _weigh_all(policy: Operators, states: Floats, seen: Ints) -> Floats:
    chances = np.empty((len(states), policy.matrices.shape[1]))
    for i in range(len(states)):
        _weigh(policy, states[i], seen[i], chances[i])
    return chances


@kernel
def _move_all(policy: Operators, states: Floats, seen: Ints, actions: Ints) -> Floats:
    following = np.empty_like(states)
    for i in range(len(states)):
        _move(policy, states[i], seen[i], actions[i], following[i])
    return following


class Tracks(NamedTuple):
    """Episodes, row after row."""

    starts: Ints  # each one's first row, and then the number of rows
    seen: Ints  # what was observed just before each action
    actions: Ints


class Followed(NamedTuple):
    """By row."""

    chances: Floats  # of the action that was taken
    likeliest: Ints
    states: Floats  # before it


def follow(policy: Operators, tracks: Tracks, deadline: Deadline) -> Followed:
    followed = _follow(policy, tracks, deadline)
    if len(followed.chances) < len(tracks.actions):
        raise out_of_time()
    return followed


@inner
def _is_late(row: int, deadline: Deadline) -> bool:
    return (row + 1) % _ROWS_BETWEEN_LOOKS == 0 and overdue(deadline)


@kernel
def _follow(policy: Operators, tracks: Tracks, deadline: Deadline) -> Followed:
    """Too few rows mean that time ran out."""
    rows, chances = len(tracks.actions), np.empty(policy.matrices.shape[1])
    taken, likeliest, states = (
        np.empty(rows),
        np.zeros(rows, np.int64),
        np.empty((rows + 1, len(policy.start))),
    )
    for episode in range(len(tracks.starts) - 1):
        copy_into(states[tracks.starts[episode]], policy.start)
        for row in range(tracks.starts[episode], tracks.starts[episode + 1]):
            if _is_late(row, deadline):
                return Followed(taken[:0], likeliest[:0], states[:0])
            _weigh(policy, states[row], tracks.seen[row], chances)
            _move(policy, states[row], tracks.seen[row], tracks.actions[row], states[row + 1])
            taken[row] = chances[tracks.actions[row]]
            for action in range(len(chances)):
                likeliest[row] = (
                    action if chances[action] > chances[likeliest[row]] else likeliest[row]
                )
    return Followed(taken, likeliest, states[:rows])


def likelihood_gradient(
    policy: Operators, tracks: Tracks, followed: Followed, weights: Floats, deadline: Deadline
) -> Floats:
    """Of Σ weights·log(chance) by the matrices of a proper policy, back through its normalised
    states.
    """
    gradient = _likelihood_gradient(policy, tracks, followed, weights, deadline)
    if len(gradient) == 0:
        raise out_of_time()
    return gradient


@kernel
def _likelihood_gradient(
    policy: Operators, tracks: Tracks, followed: Followed, weights: Floats, deadline: Deadline
) -> Floats:
    gradient, size = np.zeros(policy.matrices.shape), len(policy.start)
    pull, moved = np.empty(size), np.empty(size)
    for episode in range(len(tracks.starts) - 1):
        pull.fill(0.0)
        stop = tracks.starts[episode + 1]
        for row in range(stop - 1, tracks.starts[episode] - 1, -1):
            if _is_late(row, deadline):
                return np.zeros((0, 0, 0, 0))
            seen, action, shared = tracks.seen[row], tracks.actions[row], weights[row]
            for j in range(size if row + 1 < stop else 0):
                shared -= pull[j] * followed.states[row + 1, j]
            inverse = 1.0 / followed.chances[row] if followed.chances[row] > 1e-200 else 0.0
            for j in range(size):
                moved[j] = (pull[j] + shared) * inverse
            for i in range(size):
                pull[i] = 0.0
                for j in range(size):
                    gradient[seen, action, i, j] += followed.states[row, i] * moved[j]
                    pull[i] += policy.matrices[seen, action, i, j] * moved[j]
    return gradient


@dataclass
class OperatorPolicy:
    operators: Operators
    observes_first: bool

    def begin(self, states: Ints) -> tuple[Floats, Ints]:
        """Where it observes first, `states` are those observations."""
        seen = (
            states
            if self.observes_first
            else np.full(len(states), len(self.operators.matrices) - 1)
        )
        return np.tile(self.operators.start, (len(states), 1)), seen

    def chances(self, memory: tuple[Floats, Ints], step: int) -> Floats:
        return _weigh_all(self.operators, *memory)

    def after(
        self, memory: tuple[Floats, Ints], actions: Ints, observations: Ints
    ) -> tuple[Floats, Ints]:
        return _move_all(self.operators, *memory, actions), observations

    def value(self, model: Model, objective: Objective, deadline: Deadline) -> Bounds:
        if not self.operators.is_proper:
            raise InvalidInputError(
                "This policy's matrices are not probabilities, so it has no exact value. Simulate "
                "it.",
                field="policy",
            )
        chain = chain_of(model, self.observes_first, len(self.operators.start))
        return value_in(
            model, chain, self.operators.matrices, self.operators.start, objective, deadline
        )
