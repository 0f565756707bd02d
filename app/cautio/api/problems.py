"""Errors as RFC 9457 problem documents."""

import logging
from http import HTTPStatus
from typing import Any, NotRequired

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from cautio.errors import (
    CautioError,
    DiskFullError,
    InvalidInputError,
    NotFoundError,
    StorageError,
    TimeLimitError,
    TooLargeError,
)
from cautio.proofs.format import OpenBox
from cautio.transitions.assumptions import Action

MEDIA_TYPE = "application/problem+json"
STATUS_CODES: dict[type[CautioError], int] = {
    InvalidInputError: 422,
    TooLargeError: 413,
    NotFoundError: 404,
    TimeLimitError: 503,
    StorageError: 503,
    DiskFullError: 507,
}


class FieldError(TypedDict):
    field: str
    message: str


class Contradiction(TypedDict, total=False):
    """Rows that break a constant. Either smallest value would let all the data pass."""

    field: str
    action: Action
    rows: list[int]
    smallest_constant: float | None
    smallest_tolerance: float
    complete: bool


class ProblemDocument(Contradiction):
    """`type` is stable. `detail` says what to change, and `field` and `row` where."""

    type: str
    title: str
    status: int
    detail: str
    row: NotRequired[int]
    line: NotRequired[int]
    column: NotRequired[str]
    episode: NotRequired[str]
    limit: NotRequired[float]
    step: NotRequired[int]
    region: NotRequired[OpenBox]
    errors: NotRequired[list[FieldError]]
    contradictions: NotRequired[list[Contradiction]]


def _document(
    status: int, name: str, title: str, detail: str, headers: Any, **facts: Any
) -> Response:
    body = {"type": f"urn:cautio:{name}", "title": title, "status": status, "detail": detail}
    return Response(orjson.dumps(body | facts), status, headers, MEDIA_TYPE)


def refusal(error: CautioError) -> Response:
    status = next(code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
    if error.__cause__ is not None:
        logging.getLogger("uvicorn.error").error(error.title, exc_info=error.__cause__)
    headers = {"Retry-After": "1"} if status == 503 else None
    return _document(status, error.name, error.title, error.detail, headers, **error.facts)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(CautioError)
    async def refused(_: Request, error: CautioError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        field, message = error.errors()[0]["loc"][-1], error.errors()[0]["msg"]
        return refusal(InvalidInputError(f"{field}: {message}.", field=field))

    @app.exception_handler(HTTPException)
    async def misdirected(_: Request, error: HTTPException) -> Response:
        title = HTTPStatus(error.status_code).phrase
        detail = "See /openapi.json for the paths and their methods."
        return _document(
            error.status_code, title.lower().replace(" ", "-"), title, detail, error.headers
        )

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Response:
        detail = (
            "This is a fault in Cautio, and no bound was given. The server's log has the cause."
        )
        return _document(500, "internal-error", "Internal Server Error", detail, None)
