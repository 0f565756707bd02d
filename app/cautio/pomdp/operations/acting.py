"""Questions about a given policy."""

from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import require_time
from cautio.pomdp.graphs import ends_early, node_values
from cautio.pomdp.model import Model
from cautio.pomdp.names import Names
from cautio.pomdp.objective import Objective
from cautio.pomdp.operations.plans import Progress
from cautio.pomdp.operators import OperatorPolicy
from cautio.pomdp.policies import Graphs, Policy, Table
from cautio.pomdp.psr import Steps, filtered
from cautio.pomdp.simulation import Estimate, simulate, steps_for


class ActionAnswer(TypedDict):
    """`action` is the likeliest. `followed` is false if the history has an action of no chance."""

    action: str
    probabilities: dict[str, float]
    followed: bool


class ConfidenceInterval(TypedDict):
    mean: float
    low: float
    high: float


class SimulationAnswer(ConfidenceInterval):
    """The mean return and its confidence interval, which is an estimate and not a bound."""

    confidence: float
    episodes: int
    steps: int
    reward_per_step: ConfidenceInterval


class ValueAnswer(Progress):
    """The policy's own value lies between these."""


class LeftPolicyError(InvalidInputError):
    pass


class Situation(NamedTuple):
    history: Steps
    state: int | None  # now, for a table
    first_observation: int | None  # for a policy that observes first


def act(policy: Policy, actions: Names, situation: Situation, deadline: Deadline) -> ActionAnswer:
    history, state, first = situation
    if isinstance(policy, Table):
        if state is None and not history:
            raise InvalidInputError("A table acts on the state. Give state.", field="state")
        now = np.array([history[-1][1] if state is None else state])
        return _answer(actions, policy.chances(now, len(history))[0], True)
    if state is not None:
        raise InvalidInputError(
            "state applies only to a table. Give this policy a history, and first_observation if "
            "it observes first.",
            field="state",
        )
    if (first is None) == (isinstance(policy, OperatorPolicy) and policy.observes_first):
        raise InvalidInputError(
            "Give first_observation just if the policy observes first.", field="first_observation"
        )
    memory, followed = policy.begin(np.array([first or 0])), True
    for t, (action, observation) in enumerate(history):
        require_time(deadline)
        followed &= bool(policy.chances(memory, t)[0, action] > 0)
        if not followed and isinstance(policy, Graphs):
            raise LeftPolicyError(
                f"history[{t}].action is not what this policy does, so it has no next action.",
                field=f"history[{t}].action",
                step=t,
            )
        memory = policy.after(memory, np.array([action]), np.array([observation]))
    return _answer(actions, policy.chances(memory, len(history))[0], followed)


def act_in(
    model: Model,
    policy: Policy,
    situation: Situation,
    objective: Objective | None,
    deadline: Deadline,
) -> ActionAnswer:
    """A graph that the history has left starts again, from its best node for the belief."""
    if isinstance(policy, Table) or situation.first_observation is not None:
        return act(policy, model.actions, situation, deadline)
    belief, steps = filtered(model, situation.history, deadline)[0], len(situation.history)
    try:
        return act(policy, model.actions, situation, deadline)
    except LeftPolicyError:
        if not isinstance(policy, Graphs) or len(policy.graphs) > 1 or objective is None:
            raise
    if steps >= (objective.horizon or np.inf):
        raise ends_early(objective.horizon)
    nodes, values, _ = node_values(
        model, policy.as_one(model, deadline), objective, deadline, steps
    )
    return _answer(
        model.actions,
        policy.chances(nodes[None, None, (values @ belief).argmax()], steps)[0],
        False,
    )


def _answer(actions: Names, chances: Floats, followed: bool) -> ActionAnswer:
    named = {actions[action]: chances.item(action) for action in np.flatnonzero(chances)}
    return {"action": actions[chances.argmax()], "probabilities": named, "followed": followed}


def evaluate(model: Model, policy: Policy, objective: Objective, deadline: Deadline) -> ValueAnswer:
    low, high = policy.value(model, objective, deadline)
    return {"lower_bound": low, "upper_bound": high}


def simulation(
    model: Model,
    policy: Policy,
    objective: Objective,
    episodes: int,
    confidence: float,
    seed: int,
    deadline: Deadline,
) -> SimulationAnswer:
    returns, rewards, ended = simulate(
        model, policy, objective, episodes, confidence, seed, deadline
    )
    return {
        **_interval(returns),
        "confidence": confidence,
        "episodes": ended,
        "steps": steps_for(objective),
        "reward_per_step": _interval(rewards),
    }


def _interval(estimate: Estimate) -> ConfidenceInterval:
    return {"mean": estimate.mean, "low": estimate.low, "high": estimate.high}
