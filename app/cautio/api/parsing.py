"""Turn a request body into a request, or into an error that names the cause and the place."""

from difflib import get_close_matches
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cautio.api.requests import LARGEST_NUMBER, Lipschitz, Transition
from cautio.errors import InvalidInputError

Model = TypeVar("Model", bound=BaseModel)

_MOST_ERRORS = 10
_LONGEST_NAME = 64


def parse(model: type[Model], body: bytes) -> Model:
    try:
        return model.model_validate_json(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInputError(
            f"The body is not UTF-8 at byte {error.start}. Save the JSON as UTF-8."
        ) from None
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)
    # A misspelt field explains a missing one, so it comes first.
    details.sort(key=lambda detail: detail["type"] != "extra_forbidden")
    errors = [
        {"field": _field(detail), "message": _message(model, detail)}
        for detail in details[:_MOST_ERRORS]
    ]
    more = f" There are {len(details) - 1} more errors." if len(details) > 1 else ""
    place = details[0]["loc"]
    row = {"row": place[1]} if len(place) > 1 and place[0] == "transitions" else {}
    raise InvalidInputError(
        f"{errors[0]['field']}: {errors[0]['message']}.{more}",
        field=errors[0]["field"],
        errors=errors,
        **row,
    )


def _field(detail: ErrorDetails) -> str:
    parts = (f"[{p}]" if isinstance(p, int) else f".{p[:_LONGEST_NAME]}" for p in detail["loc"])
    return "".join(parts).removeprefix(".") or "body"


def _message(model: type[BaseModel], detail: ErrorDetails) -> str:
    kind, place = detail["type"], detail["loc"]
    if kind == "extra_forbidden":
        known = model.model_fields if len(place) == 1 else Lipschitz.model_fields
        names = list(Transition.__annotations__ if len(place) == 3 else known)
        close = get_close_matches(str(place[-1])[:_LONGEST_NAME].lower(), names, 1)
        return "Unknown field" + (f"; did you mean {close[0]}" if close else "")
    if LARGEST_NUMBER in (abs(v) for v in detail.get("ctx", {}).values() if isinstance(v, float)):
        return f"Numbers must be within ±{LARGEST_NUMBER}; change the units"
    return detail["msg"].removeprefix("Value error, ")
