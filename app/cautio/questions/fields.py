"""The building blocks of requests. Unknown fields are refused, so no assumption is ever ignored."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from cautio.values import ACTION_RULE, LARGEST_NUMBER, is_action

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _action(value: Any) -> Any:
    if not is_action(value):
        raise ValueError(ACTION_RULE)
    return value


Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
Size = Annotated[float, Field(ge=0, le=LARGEST_NUMBER)]
Count = Annotated[int, Field(ge=1, le=10**9)]
State = Annotated[list[Number], Field(min_length=1, fail_fast=True)]
# Being Python code, this validator also lets other threads run while a long list is parsed.
Action = Annotated[str | int | float, PlainValidator(_action, json_schema_input_type=str | float)]
Actions = Annotated[list[Action], Field(min_length=1, fail_fast=True)]


class Request(BaseModel):
    model_config = ConfigDict(**STRICT, use_attribute_docstrings=True)
