"""The exact predictive state representation (Littman, Sutton and Singh, 2002)."""

import numpy as np

from cautio.errors import ImpossibleHistoryError, TooLargeError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import Closure, closure, require_time
from cautio.pomdp.model import Model
from cautio.tables.source import quoted

MOST_STATES, MOST_NUMBERS = 2000, 20_000_000

# Actions, each with the observation that followed.
Steps = list[tuple[int, int]]


def seeds_of(model: Model, with_rewards: bool) -> Floats:
    """The empty test, and then each action's reward (Baisero and Amato, 2021)."""
    return np.vstack([np.ones(len(model.states)), *(model.rewards if with_rewards else ())])


def core_of(model: Model, with_rewards: bool, deadline: Deadline) -> Closure:
    size = len(model.states)
    if size > MOST_STATES:
        raise TooLargeError(
            f"A predictive representation takes at most {MOST_STATES} states.",
            field="id",
            limit=MOST_STATES,
        )
    require_room(_footprint(model))
    return model.memo.get(
        ("core", with_rewards),
        lambda: closure(seeds_of(model, with_rewards), model.operators, deadline, size),
        lambda core: [core.vectors, core.basis],
    )


def has_room(model: Model) -> bool:
    return len(model.states) <= MOST_STATES and _footprint(model) <= MOST_NUMBERS


def _footprint(model: Model) -> int:
    return max(model.outcome_count, model.rewards.size * len(model.observations))


def require_room(numbers: int) -> None:
    if numbers > MOST_NUMBERS:
        raise TooLargeError(
            f"This would take {numbers} numbers, and at most {MOST_NUMBERS} are allowed.",
            field="id",
            limit=MOST_NUMBERS,
        )


def moved(model: Model, basis: Floats) -> Floats:
    """G·F by action, observation, state and coordinate. `basis` is state × coordinate."""
    require_room(model.rewards.size * len(model.observations) * basis.shape[1])
    return np.asarray(model.operators @ basis).reshape(len(model.actions), -1, *basis.shape)


def filtered(model: Model, history: Steps, deadline: Deadline) -> tuple[Floats, float]:
    """The belief after a history, and the logarithm of its observations' probability."""
    belief, logarithm = model.start, 0.0
    for t, (action, observation) in enumerate(history):
        require_time(deadline)
        belief = model.after(belief, action, observation)
        if not (chance := belief.sum()) > 0:
            raise ImpossibleHistoryError(
                f"history[{t}]: {quoted(model.observations[observation])} cannot be observed after "
                f"{quoted(model.actions[action])} and the steps before it.",
                field=f"history[{t}].observation",
                step=t,
            )
        belief, logarithm = belief / chance, logarithm + float(np.log(chance))
    return belief, logarithm


def chance_of(model: Model, belief: Floats, test: Steps, deadline: Deadline) -> float:
    for step in test:
        require_time(deadline)
        belief = model.after(belief, *step)
    return min(float(belief.sum()), 1.0)
