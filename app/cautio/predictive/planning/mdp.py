"""The fully observed case, where a state's value is one number."""

from typing import NamedTuple

import numpy as np

from cautio.compiled import Deadline, Floats, Ints, expired
from cautio.jit import kernel
from cautio.predictive.closure import require_time
from cautio.predictive.graphs import conclude
from cautio.predictive.model import Model, Rows
from cautio.predictive.objective import Bounds, Objective
from cautio.predictive.planning.planner import Plan, status_of


class Solved(NamedTuple):
    """The actions are worth at least `values`, and none are worth `width` more."""

    actions: Ints
    values: Floats
    width: float


@kernel
def iterate(
    moves: Rows, rewards: Floats, discount: float, guess: Floats, width: float, deadline: Deadline
) -> Solved:
    """Value iteration. A reward of −inf forbids an action."""
    size = len(guess)
    later, values, actions = guess.copy(), np.empty(size), np.zeros(size, np.int64)
    while True:
        for state in range(size):
            values[state] = -np.inf
            for action in range(len(rewards)):
                row, total = action * size + state, 0.0
                for at in range(moves.starts[row], moves.starts[row + 1]):
                    total += moves.values[at] * later[moves.columns[at]]
                if rewards[action, state] + discount * total > values[state]:
                    values[state], actions[state] = (
                        rewards[action, state] + discount * total,
                        action,
                    )
        left = conclude(values, later, discount, width, expired(deadline))
        if left >= 0.0:
            return Solved(actions, values, left)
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
