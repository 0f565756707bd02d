"""The fully observed case, where a state's value is one number."""

from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import inline, kernel
from cautio.pomdp.closure import require_time
from cautio.pomdp.graphs import conclude
from cautio.pomdp.model import Model, Rows
from cautio.pomdp.objective import Bounds, Objective
from cautio.pomdp.planning.planner import Plan, status_of


class Solved(NamedTuple):
    """The actions are worth at least `values`, and none are worth `width` more."""

    actions: Ints
    values: Floats
    width: float


@inline
def _expected(moves: Rows, row: int, values: Floats) -> float:
    total = 0.0
    # Unsigned positions spare the test for counting from the end.
    for at in range(np.uint64(moves.starts[row]), np.uint64(moves.starts[row + 1])):
        total += moves.values[at] * values[np.uint64(moves.columns[at])]
    return total


@kernel
def iterate(
    moves: Rows, rewards: Floats, discount: float, guess: Floats, width: float, deadline: Deadline
) -> Solved:
    """Modified policy iteration. A reward of −inf forbids an action."""
    size = len(guess)
    later, values, actions = guess.copy(), np.empty(size), np.zeros(size, np.int64)
    while True:
        for state in range(size):
            values[state] = -np.inf
            for action in range(len(rewards)):
                worth = rewards[action, state] + discount * _expected(
                    moves, action * size + state, later
                )
                if worth > values[state]:
                    values[state], actions[state] = worth, action
        left = conclude(values, later, discount, width, expired(deadline))
        if left >= 0.0:
            return Solved(actions, values, left)
        for _ in range(2 * len(rewards) - 2):
            later, values = values, later
            for state, chosen in enumerate(actions):
                values[state] = rewards[chosen, state] + discount * _expected(
                    moves, int(chosen) * size + state, later
                )
        later, values = values, later


def plan_mdp(model: Model, objective: Objective, gap: float, deadline: Deadline) -> Plan[Ints]:
    """The policy is an action for each step and state, or one row for all steps."""
    (horizon, discount), values, rounding = (
        objective,
        np.zeros(len(model.states)),
        objective.rounding(model),
    )
    if horizon is None:
        # A policy that is within the gap at the start may be poor elsewhere, so aim well inside it.
        wanted = max(1e-6 * gap, rounding)
        actions, values, width = iterate(
            model.dynamics.moves, model.rewards, discount, values, wanted, deadline
        )
        steps = [actions]
    else:
        steps, width = [], 0.0
        for _ in range(horizon):
            require_time(deadline)
            worth = model.rewards + discount * (model.moves @ values).reshape(model.rewards.shape)
            steps, values = [worth.argmax(axis=0), *steps], worth.max(axis=0)
    value = float(model.start @ values)
    status = status_of(width + 2 * rounding <= gap, True, False, deadline) or "solved"
    return Plan(np.array(steps), [Bounds(value - rounding, value + width + rounding)], status)
