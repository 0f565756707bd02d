"""Errors as responses."""

import logging
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cautio.errors import CautioError, InvalidInputError, problem_of

MEDIA_TYPE = "application/problem+json"


def refusal(error: CautioError) -> Response:
    problem, headers = problem_of(error), {}
    if error.__cause__ is not None:
        logging.getLogger("cautio.requests").error(error.title, exc_info=error)
    if problem["status"] in (429, 503):
        headers["Retry-After"] = "1"
    if problem["status"] == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if "job" in problem:
        headers |= {"Location": f"/v1/jobs/{problem['job']}", "Retry-After": "5"}
    return Response(orjson.dumps(problem), problem["status"], headers, MEDIA_TYPE)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(CautioError)
    async def refused(_: Request, error: CautioError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        field, message = error.errors()[0]["loc"][1], error.errors()[0]["msg"]
        return refusal(InvalidInputError(f"{field}: {message}.", field=field))

    @app.exception_handler(HTTPException)
    async def misdirected(_: Request, error: HTTPException) -> Response:
        title = HTTPStatus(error.status_code).phrase
        problem = {
            "type": f"urn:cautio:{title.lower().replace(' ', '-')}",
            "title": title,
            "status": error.status_code,
            "detail": "See /openapi.json for the paths and their methods.",
        }
        return Response(orjson.dumps(problem), error.status_code, error.headers, MEDIA_TYPE)
