"""The fields that questions about hidden state share."""

from typing import Annotated

from pydantic import Field, with_config
from typing_extensions import TypedDict

from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.model import Model
from cautio.pomdp.names import Names
from cautio.pomdp.psr import Steps
from cautio.questions.call import Call
from cautio.questions.fields import STRICT, Action, Count, TimedRequest

Seed = Annotated[int, Field(ge=0, le=2**53)]
Discount = Annotated[float, Field(ge=0, le=1)]


@with_config(STRICT)
class HistoryStep(TypedDict):
    """For several agents, each is their names with spaces between."""

    action: Action
    observation: Action


History = Annotated[list[HistoryStep], Field(max_length=100_000, fail_fast=True)]


class ValueRequest(TimedRequest):
    horizon: Count | None = None
    """By default the policy's, if there is one, or else for ever."""
    discount: Discount | None = None
    """By default the policy's, if there is one, or else the model's, or else 1."""


Id = Annotated[str, Field(max_length=64)]
Iterations = Annotated[int, Field(ge=1, le=100_000)]
Share = Annotated[float, Field(ge=0, le=1)]


def steps_of(actions: Names, observations: Names, history: list[HistoryStep], field: str) -> Steps:
    return [
        (
            actions.code(step["action"], "action", f"{field}[{t}].action"),
            observations.code(step["observation"], "observation", f"{field}[{t}].observation"),
        )
        for t, step in enumerate(history)
    ]


def model_of(request: TimedRequest, call: Call) -> Model:
    model: Model = call.find("models", request.id, "id")
    return model


def episodes_of(request: TimedRequest, call: Call) -> Episodes:
    episodes: Episodes = call.find("episodes", request.id, "id")
    return episodes
