"""From the path of a question, as a job's kind gives it, to the question."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from cautio.errors import InvalidInputError
from cautio.operations.kinds import KINDS
from cautio.pomdp.operations.hidden_kinds import HIDDEN_KINDS
from cautio.pomdp.operations.learning_kinds import LEARNING_KINDS
from cautio.questions.fields import Request
from cautio.questions.operation import Kind

ALL_KINDS = KINDS | HIDDEN_KINDS | LEARNING_KINDS

_WITH_ID = re.compile(r"(\w+)/([^/]+)/([\w-]+)")


class Path(NamedTuple):
    kind: Kind
    # Where the upload that it asks about is stored, and its id.
    subject: tuple[str, str] | None


class JobRequest(Request):
    kind: Annotated[str, Field(max_length=64)]
    """The question's path after /v1/, such as bounds/exact or models/ID/plan."""
    request: dict[str, Any]
    """What that path takes."""


def resolve(path: str) -> Path:
    if parts := _WITH_ID.fullmatch(path):
        if kind := ALL_KINDS.get(f"{parts[1]}/{{id}}/{parts[3]}"):
            return Path(kind, (parts[1], parts[2]))
    elif path in ALL_KINDS:
        return Path(ALL_KINDS[path], None)
    close = get_close_matches(f"{parts[1]}/{{id}}/{parts[3]}" if parts else path, ALL_KINDS, 3, 0.0)
    raise InvalidInputError(
        f"kind is not the path of a question, such as {', '.join(close)}.", field="kind"
    )
