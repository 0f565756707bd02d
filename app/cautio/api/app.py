"""The HTTP application."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import cache

import orjson
from fastapi import FastAPI, Request, Response

from cautio.api.datasets import dataset_routes
from cautio.api.openapi import openapi_document
from cautio.api.parsing import limited_body, parse
from cautio.api.problems import handle_errors
from cautio.api.questions import KINDS, Call, Kind
from cautio.services.warm_up import warm_up
from cautio.settings import Settings
from cautio.store.datasets import Store

_THREADS = 32


def create_app(settings: Settings, store: Store) -> FastAPI:
    pool = ThreadPoolExecutor(_THREADS, "cautio")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(store), pool:
            warm_up()
            yield

    app = FastAPI(title="Cautio", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.openapi = cache(openapi_document)  # type: ignore[method-assign]
    handle_errors(app)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    for path, kind in KINDS.items():
        app.add_route(f"/v1/{path}", _endpoint(kind, settings, store, pool), ["POST"])
    app.include_router(dataset_routes(settings, store))
    return app


def _endpoint(
    kind: Kind, settings: Settings, store: Store, pool: Executor
) -> Callable[[Request], Awaitable[Response]]:
    def answer(body: bytes, call: Call) -> bytes:
        return orjson.dumps(kind.ask(parse(kind.request, body), call))

    async def endpoint(request: Request) -> Response:
        body = b"".join(
            [chunk async for chunk in limited_body(request, settings, "max_body_bytes")]
        )
        loop = asyncio.get_running_loop()
        content = await loop.run_in_executor(pool, answer, body, Call.now(settings, store))
        return Response(content, media_type="application/json")

    return endpoint
