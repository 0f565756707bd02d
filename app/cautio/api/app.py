"""The HTTP application."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache

import orjson
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from cautio.api.openapi import openapi_document
from cautio.api.parsing import parse
from cautio.api.problems import handle_errors
from cautio.api.questions import KINDS, Call, Kind
from cautio.errors import InvalidInputError
from cautio.services.context import require_at_most
from cautio.services.warm_up import warm_up
from cautio.settings import Settings

_THREADS = 32


def create_app(settings: Settings) -> FastAPI:
    pool = ThreadPoolExecutor(_THREADS, "cautio")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with pool:
            warm_up()
            yield

    app = FastAPI(title="Cautio", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.openapi = cache(openapi_document)  # type: ignore[method-assign]
    handle_errors(app)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    for path, kind in KINDS.items():
        app.add_route(f"/v1/{path}", _endpoint(kind, settings, pool), ["POST"])
    return app


def _endpoint(
    kind: Kind, settings: Settings, pool: Executor
) -> Callable[[Request], Awaitable[Response]]:
    def answer(body: bytes, call: Call) -> bytes:
        return orjson.dumps(kind.ask(parse(kind.request, body), call))

    async def endpoint(request: Request) -> Response:
        body = await _read_body(request, settings)
        loop = asyncio.get_running_loop()
        content = await loop.run_in_executor(pool, answer, body, Call.now(settings))
        return Response(content, media_type="application/json")

    return endpoint


async def _read_body(request: Request, settings: Settings) -> bytes:
    """FastAPI's own limit would answer in plain text, not with a problem document."""
    declared = int(request.headers.get("content-length", 0))
    require_at_most(declared, settings, "max_body_bytes", "body", "bytes")
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            require_at_most(size, settings, "max_body_bytes", "body", "bytes or more")
            chunks.append(chunk)
    except ClientDisconnect:
        raise InvalidInputError("The connection closed before the body ended.") from None
    return b"".join(chunks)
