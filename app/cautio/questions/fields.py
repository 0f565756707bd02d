"""The building blocks of requests. Unknown fields are refused, so no assumption is ever ignored."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from cautio.questions.limits import QuestionLimits
from cautio.values import ACTION_RULE, LARGEST_NUMBER, is_action

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _action(value: Any) -> Any:
    if not is_action(value):
        raise ValueError(ACTION_RULE)
    return value


def _choice(value: Any) -> Any:
    if type(value) is not list:
        return _action(value)
    if not value or not all(type(x) in (int, float) and abs(x) <= LARGEST_NUMBER for x in value):
        raise ValueError(f"a list of inputs holds one or more numbers within ±{LARGEST_NUMBER}")
    return value


Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
Size = Annotated[float, Field(ge=0, le=LARGEST_NUMBER)]
Count = Annotated[int, Field(ge=1, le=10**9)]
State = Annotated[list[Number], Field(min_length=1, fail_fast=True)]
# Being Python code, this validator also lets other threads run while a long list is parsed.
Action = Annotated[str | int | float, PlainValidator(_action, json_schema_input_type=str | float)]
Actions = Annotated[list[Action], Field(min_length=1, fail_fast=True)]
# With `action_space`, an action may be a list of inputs.
Choice = Annotated[
    str | int | float | list[float],
    PlainValidator(_choice, json_schema_input_type=str | float | list[float]),
]
Choices = Annotated[list[Choice], Field(min_length=1, fail_fast=True)]


class Request(BaseModel):
    model_config = ConfigDict(**STRICT, use_attribute_docstrings=True)


class TimedRequest(Request):
    time_limit: Annotated[float, Field(gt=0, le=LARGEST_NUMBER)] | None = None
    """In seconds. When it is reached, the answer is the best one proved so far."""

    @cached_property
    def id(self) -> str:
        """Of the upload that the question's path names. Reading the request sets it."""
        return ""

    @cached_property
    def path(self) -> str:
        """At which it was asked. Reading the request sets it."""
        return ""

    def is_audited(self) -> bool:
        """Whether it has assumptions, which are audited before it is answered."""
        return False

    def is_anytime(self) -> bool:
        """Whether a job should ask again with ever more time, to have a best answer so far."""
        return False

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        """Check what its fields alone cannot show. `body` is the JSON that it was read from."""
