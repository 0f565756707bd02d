"""Every question about models: its path, its shapes, and the service function that answers it."""

from contextlib import suppress
from typing import Any

from cautio.errors import InvalidInputError, TooLargeError
from cautio.operations.context import require_at_most
from cautio.pomdp.model import Model
from cautio.pomdp.names import Names
from cautio.pomdp.objective import Objective
from cautio.pomdp.operations import acting, plans, predictions
from cautio.pomdp.operations import hidden_requests as requests
from cautio.pomdp.policy_format import Alphabet, PolicyDocument, read_policy
from cautio.pomdp.psr import Steps
from cautio.questions.call import Call
from cautio.questions.operation import Kind

# Following a policy costs little for each step, unlike planning one.
_LONGEST_RUN = 1_000_000


def _steps(
    actions: Names, observations: Names, history: list[requests.HistoryStep], field: str
) -> Steps:
    return [
        (
            actions.code(step["action"], "action", f"{field}[{t}].action"),
            observations.code(step["observation"], "observation", f"{field}[{t}].observation"),
        )
        for t, step in enumerate(history)
    ]


def _psr(request: requests.PsrRequest, call: Call) -> Any:
    return predictions.representation(
        call.store.models.get(request.id), request.with_rewards, call.deadline(request)
    )


def _predict(request: requests.PredictionRequest, call: Call) -> Any:
    model = call.store.models.get(request.id)
    history = _steps(model.actions, model.observations, request.history, "history")
    tests = [
        _steps(model.actions, model.observations, test, f"tests[{i}]")
        for i, test in enumerate(request.tests)
    ]
    return predictions.predict(model, history, tests, request.with_rewards, call.deadline(request))


def planning_for(request: requests.ValueRequest, call: Call) -> plans.Planning:
    require_at_most(request.horizon or 0, call.settings, "max_horizon", "horizon", "steps")
    model = call.store.models.get(request.id)
    return plans.Planning(
        model,
        Objective.of(model, request.horizon, request.discount),
        call.deadline(request),
        call.report,
    )


def _plan(request: requests.PlanRequest, call: Call) -> Any:
    planning = planning_for(request, call)
    kind = planning.model.kind
    for field, applies, where in (
        ("representation", kind == "pomdp", "a POMDP"),
        ("method", kind == "dec-pomdp", "a model with several agents"),
        ("compress", request.method == "dynamic-programming", "dynamic programming"),
    ):
        if getattr(request, field) is not None and not applies:
            raise InvalidInputError(f"{field} applies only to {where}.", field=field)
    if kind == "dec-pomdp":
        return planning.as_team(
            request.method or "search", request.compress is not False, request.gap
        )
    return planning.alone(request.representation, request.gap)


def _compress(request: requests.CompressionRequest, call: Call) -> Any:
    return planning_for(request, call).compressed(request.dimension, request.fit, request.matrices)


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


def _following(request: requests.EvaluationRequest, call: Call) -> tuple[Model, Any, Objective]:
    model = call.store.models.get(request.id)
    policy = read_policy(request.policy, Alphabet.of(model))
    return model, policy, _objective(model, request.policy, request.horizon, request.discount)


def _evaluate(request: requests.EvaluationRequest, call: Call) -> Any:
    return acting.evaluate(*_following(request, call), call.deadline(request))


def _simulate(request: requests.SimulationRequest, call: Call) -> Any:
    options = request.episodes, request.confidence, request.seed
    return acting.simulation(*_following(request, call), *options, call.deadline(request))


def _situation(
    request: requests.ActionRequest, actions: Names, observations: Names
) -> acting.Situation:
    """Where there are states to see, they are the observations."""
    state, first = (
        None
        if (name := getattr(request, field)) is None
        else observations.code(name, field.removeprefix("first_"), field)
        for field in ("state", "first_observation")
    )
    return acting.Situation(_steps(actions, observations, request.history, "history"), state, first)


def _act_in_model(request: requests.ActionRequest, call: Call) -> Any:
    model, objective = call.store.models.get(request.id), None
    policy = read_policy(request.policy, Alphabet.of(model))
    with suppress(InvalidInputError):
        objective = _objective(model, request.policy)
    return acting.act_in(
        model,
        policy,
        _situation(request, model.actions, model.observations),
        objective,
        call.deadline(request),
    )


def _act(request: requests.ActionRequest, call: Call) -> Any:
    (actions,), (observations,), _ = alphabet = Alphabet.of_policy(request.policy)
    return acting.act(
        read_policy(request.policy, alphabet),
        actions,
        _situation(request, actions, observations),
        call.deadline(request),
    )


# By the path after /v1/.
HIDDEN_KINDS = {
    "models/{id}/psr": Kind(
        "The exact predictive state representation",
        requests.PsrRequest,
        predictions.PsrAnswer,
        _psr,
    ),
    "models/{id}/predict": Kind(
        "The state after a history, and the probability of any tests",
        requests.PredictionRequest,
        predictions.Prediction,
        _predict,
    ),
    "models/{id}/plan": Kind(
        "A policy, and bounds on the best value", requests.PlanRequest, plans.PlanAnswer, _plan
    ),
    "models/{id}/compress": Kind(
        "A policy planned in fewer dimensions, and its value in the true model",
        requests.CompressionRequest,
        plans.CompressionAnswer,
        _compress,
    ),
    "models/{id}/evaluate": Kind(
        "Bounds on a policy's own value", requests.EvaluationRequest, acting.ValueAnswer, _evaluate
    ),
    "models/{id}/simulate": Kind(
        "Seeded episodes of a policy, with a confidence interval",
        requests.SimulationRequest,
        acting.SimulationAnswer,
        _simulate,
    ),
    "models/{id}/act": Kind(
        "A policy's action after a history",
        requests.ActionRequest,
        acting.ActionAnswer,
        _act_in_model,
    ),
    "policies/act": Kind(
        "A policy's action after a history, with no model",
        requests.ActionRequest,
        acting.ActionAnswer,
        _act,
    ),
}
