"""Questions about a given policy."""

from contextlib import suppress
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from cautio.errors import InvalidInputError, TooLargeError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import require_time
from cautio.pomdp.graphs import ends_early, node_values
from cautio.pomdp.model import Model
from cautio.pomdp.names import Names
from cautio.pomdp.objective import Objective
from cautio.pomdp.operations.plans import Progress
from cautio.pomdp.operations.requests import History, Seed, ValueRequest, model_of, steps_of
from cautio.pomdp.operators import OperatorPolicy
from cautio.pomdp.policies import Graphs, Policy, Table
from cautio.pomdp.policy_format import Alphabet, PolicyDocument, read_policy
from cautio.pomdp.psr import Steps, filtered
from cautio.pomdp.simulation import Estimate, simulate, steps_for
from cautio.questions.call import Call
from cautio.questions.fields import Action, TimedRequest
from cautio.questions.operation import operation

# Following a policy costs little for each step, unlike planning one.
_LONGEST_RUN = 1_000_000


class EvaluationRequest(ValueRequest):
    policy: PolicyDocument


class SimulationRequest(EvaluationRequest):
    episodes: Annotated[int, Field(ge=2, le=10**7)] = 1000
    confidence: Annotated[float, Field(gt=0, le=0.999999)] = 0.95
    seed: Seed = 0


class ActionRequest(TimedRequest):
    policy: PolicyDocument
    history: History = []
    state: Action | None = None
    """For a table. By default, the last observation."""
    first_observation: Action | None = None
    """For a policy that observes first: what it saw before the history."""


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


def _act(policy: Policy, actions: Names, situation: Situation, deadline: Deadline) -> ActionAnswer:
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


def act(request: ActionRequest, call: Call) -> ActionAnswer:
    """A policy's action after a history, with no model."""
    (actions,), (observations,), _ = alphabet = Alphabet.of_policy(request.policy)
    policy = read_policy(request.policy, alphabet)
    return _act(policy, actions, _situation(request, actions, observations), call.deadline(request))


@operation
def act_in_model(request: ActionRequest, call: Call) -> ActionAnswer:
    """A policy's action after a history."""
    model, objective = model_of(request, call), None
    policy = read_policy(request.policy, Alphabet.of(model))
    with suppress(InvalidInputError):
        objective = _objective(model, request.policy)
    situation, deadline = (
        _situation(request, model.actions, model.observations),
        call.deadline(request),
    )
    if isinstance(policy, Table) or situation.first_observation is not None:
        return _act(policy, model.actions, situation, deadline)
    belief, steps = filtered(model, situation.history, deadline)[0], len(situation.history)
    try:
        return _act(policy, model.actions, situation, deadline)
    except LeftPolicyError:
        if not isinstance(policy, Graphs) or len(policy.graphs) > 1 or objective is None:
            raise
    # A graph that the history has left starts again, from its best node for the belief.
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


@operation
def evaluate(request: EvaluationRequest, call: Call) -> ValueAnswer:
    """Bounds on a policy's own value."""
    model, policy, objective = _following(request, call)
    low, high = policy.value(model, objective, call.deadline(request))
    return {"lower_bound": low, "upper_bound": high}


@operation
def simulation(request: SimulationRequest, call: Call) -> SimulationAnswer:
    """Seeded episodes of a policy, with a confidence interval."""
    (model, policy, objective), confidence = _following(request, call), request.confidence
    returns, rewards, ended = simulate(
        model, policy, objective, request.episodes, confidence, request.seed, call.deadline(request)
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


def _objective(
    model: Model, policy: PolicyDocument, horizon: int | None = None, discount: float | None = None
) -> Objective:
    horizon = horizon or policy.get("horizon")
    if (horizon or 0) > _LONGEST_RUN:
        raise TooLargeError(
            f"A policy is followed for at most {_LONGEST_RUN} steps.",
            field="horizon",
            limit=_LONGEST_RUN,
        )
    return Objective.of(model, horizon, policy.get("discount") if discount is None else discount)


def _following(request: EvaluationRequest, call: Call) -> tuple[Model, Policy, Objective]:
    model = model_of(request, call)
    policy = read_policy(request.policy, Alphabet.of(model))
    return model, policy, _objective(model, request.policy, request.horizon, request.discount)


def _situation(request: ActionRequest, actions: Names, observations: Names) -> Situation:
    """Where there are states to see, they are the observations."""
    state, first = (
        None
        if (name := getattr(request, field)) is None
        else observations.code(name, field.removeprefix("first_"), field)
        for field in ("state", "first_observation")
    )
    return Situation(steps_of(actions, observations, request.history, "history"), state, first)
