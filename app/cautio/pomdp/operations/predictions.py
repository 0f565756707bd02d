"""Questions about what a model predicts."""

import math
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from cautio.pomdp import psr
from cautio.pomdp.closure import Word
from cautio.pomdp.model import Model
from cautio.pomdp.operations.requests import History, model_of, steps_of
from cautio.questions.call import Call
from cautio.questions.fields import TimedRequest
from cautio.questions.operation import operation


class PsrRequest(TimedRequest):
    with_rewards: bool = False
    """Give the form that also carries the rewards, which may need more tests."""


class PredictionRequest(PsrRequest):
    history: History = []
    tests: Annotated[list[History], Field(max_length=100_000, fail_fast=True)] = []
    """For each, the chance of its observations if its actions are taken after the history."""


_MOST_SHOWN = 2_000_000


class Outcome(TypedDict):
    action: str
    observation: str


class CoreTest(TypedDict):
    """Its prediction is state·weights: the chance of seeing these observations under these actions.

    With `reward_of`, it is that chance times the reward that this action would then give.
    """

    name: str
    steps: list[Outcome]
    reward_of: NotRequired[str]
    weights: list[float]


class PsrAnswer(TypedDict):
    """A state x starts as `start`. By action a and observation o it becomes x·operators[a][o].

    Its product with `normaliser` is then the observation's chance, by which it is divided.
    `rewards` is null if the tests cannot carry them, and `operators` past two million numbers.
    """

    dimension: int
    dimension_with_rewards: int
    carries_rewards: bool
    core_tests: list[CoreTest]
    actions: list[str]
    observations: list[str]
    start: list[float]
    normaliser: list[float]
    operators: list[list[list[list[float]]]] | None
    rewards: list[list[float]] | None


class Prediction(TypedDict):
    """`core_tests` is the predictive state, in the order of /psr. It is null past 2,000 states."""

    belief: list[float]
    core_tests: list[float] | None
    history_probability: float
    history_log_probability: float
    probabilities: list[float]


@operation
def representation(request: PsrRequest, call: Call) -> PsrAnswer:
    """The exact predictive state representation."""
    model, deadline = model_of(request, call), call.deadline(request)
    plain, rewarded = (psr.core_of(model, form, deadline) for form in (False, True))
    core = rewarded if request.with_rewards else plain
    basis, size = core.basis.T, len(core.words)
    is_small = len(model.actions) * len(model.observations) * size * len(basis) <= psr.MOST_NUMBERS
    is_small &= len(model.actions) * len(model.observations) * size**2 <= _MOST_SHOWN
    return {
        "dimension": len(plain.words),
        "dimension_with_rewards": len(rewarded.words),
        "carries_rewards": size >= len(rewarded.words),
        "core_tests": [
            _core_test(model, word, weights)
            for word, weights in zip(core.words, (core.vectors @ basis).tolist(), strict=True)
        ],
        "actions": [*model.actions],
        "observations": [*model.observations],
        "start": (model.start @ basis).tolist(),
        "normaliser": basis.sum(axis=0).tolist(),
        "operators": (basis.T @ psr.moved(model, basis)).tolist() if is_small else None,
        "rewards": (model.rewards @ basis).tolist() if size >= len(rewarded.words) else None,
    }


def _core_test(model: Model, word: Word, weights: list[float]) -> CoreTest:
    pairs = (divmod(letter, len(model.observations)) for letter in word.letters)
    steps: list[Outcome] = [
        {"action": model.actions[a], "observation": model.observations[o]} for a, o in pairs
    ]
    names = [f"{step['action']} → {step['observation']}" for step in steps]
    if not word.seed:
        return {"name": ", ".join(names) or "empty", "steps": steps, "weights": weights}
    action = model.actions[word.seed - 1]
    return {
        "name": ", ".join([*names, f"reward of {action}"]),
        "steps": steps,
        "reward_of": action,
        "weights": weights,
    }


@operation
def predict(request: PredictionRequest, call: Call) -> Prediction:
    """The state after a history, and the probability of any tests."""
    model, deadline = model_of(request, call), call.deadline(request)
    names, with_rewards = (model.actions, model.observations), request.with_rewards
    history = steps_of(*names, request.history, "history")
    tests = [steps_of(*names, test, f"tests[{i}]") for i, test in enumerate(request.tests)]
    # Beliefs predict the same as the operators, and cannot drift from what is possible.
    belief, logarithm = psr.filtered(model, history, deadline)
    has_core = psr.has_room(model)
    return {
        "belief": belief.tolist(),
        "core_tests": (psr.core_of(model, with_rewards, deadline).vectors @ belief).tolist()
        if has_core
        else None,
        "history_probability": math.exp(min(logarithm, 0.0)),
        "history_log_probability": logarithm,
        "probabilities": [psr.chance_of(model, belief, test, deadline) for test in tests],
    }
