"""Turn a request body into a request, or into an error that names the cause and the place."""

from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from cautio.errors import InvalidInputError
from cautio.values import LARGEST_NUMBER

Model = TypeVar("Model", bound=BaseModel)

_MOST_ERRORS, _MOST_FIELDS = 10, 1000
# Pydantic names Python's types.
_IN_JSON = {
    "float_type": "Input should be a number, without quotes",
    "list_type": "Input should be a valid array",
    "dict_type": "Input should be an object",
    "model_type": "Input should be an object",
}
_LONGEST_NAME = 64


def load(body: bytes) -> Any:
    """Validating these values takes half the memory of validating the text."""
    try:
        return from_json(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInputError(
            f"The body is not UTF-8 at byte {error.start}. Save the JSON as UTF-8."
        ) from None
    except ValueError as error:
        errors = [{"field": "body", "message": f"Invalid JSON: {error}"}]
        raise InvalidInputError(
            f"body: Invalid JSON: {error}.", field="body", errors=errors
        ) from None


def _require_few_fields(value: Any, depth: int) -> None:
    """Pydantic would make an error of each of a million unknown fields."""
    if isinstance(value, dict) and depth > 0:
        if len(value) > _MOST_FIELDS:
            raise InvalidInputError(f"An object in the body has {len(value)} fields.", field="body")
        for name, part in value.items():
            if isinstance(part, dict) or name == "by_action":
                for item in part if isinstance(part, list) else [part]:
                    _require_few_fields(item, depth - 1)
            elif name == "transitions" and isinstance(part, list):
                rows = (row for row in part if isinstance(row, dict) and len(row) > _MOST_FIELDS)
                _require_few_fields(next(rows, None), 1)


def parse(model: type[Model], value: Any) -> Model:
    _require_few_fields(value, 3)
    try:
        return model.model_validate(value)
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)
    # A misspelt field explains a missing one, so it comes first.
    details.sort(key=lambda detail: detail["type"] != "extra_forbidden")
    errors = [
        {"field": _field(detail), "message": _message(model, detail)}
        for detail in details[:_MOST_ERRORS]
    ]
    more = f" Errors in all: {len(details)}." if len(details) > 1 else ""
    place = details[0]["loc"]
    row = {"row": place[1]} if len(place) > 1 and place[0] == "transitions" else {}
    raise InvalidInputError(
        f"{errors[0]['field']}: {errors[0]['message']}.{more}",
        field=errors[0]["field"],
        errors=errors,
        **row,
    )


def _names_at(shape: Any, place: tuple[int | str, ...]) -> list[str]:
    """The fields of the object at this place in a request."""
    while get_args(shape):
        shape = get_args(shape)[0]
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        fields = {name: field.annotation for name, field in shape.model_fields.items()}
    else:
        fields = shape.__annotations__
    names = [name for name in place if isinstance(name, str)]
    return _names_at(fields[names[0]], tuple(names[1:])) if names else list(fields)


def _field(detail: ErrorDetails) -> str:
    parts = (f"[{p}]" if isinstance(p, int) else f".{p[:_LONGEST_NAME]}" for p in detail["loc"])
    return "".join(parts).removeprefix(".") or "body"


def _message(model: type[BaseModel], detail: ErrorDetails) -> str:
    kind, place = detail["type"], detail["loc"]
    if kind == "extra_forbidden":
        names = _names_at(model, place[:-1])
        close = get_close_matches(str(place[-1])[:_LONGEST_NAME].lower(), names, 1, 0.7)
        return "Unknown field" + (f"; did you mean {close[0]}" if close else "")
    if LARGEST_NUMBER in (abs(v) for v in detail.get("ctx", {}).values() if isinstance(v, float)):
        return f"Numbers must be within ±{LARGEST_NUMBER}; change the units"
    if kind == "greater_than_equal" and 0 < detail["ctx"]["ge"] < 1:
        return f"Input should be at least {detail['ctx']['ge']}"
    if kind in _IN_JSON:
        return _IN_JSON[kind]
    return detail["msg"].removeprefix("Value error, ").replace(" after validation", "")
