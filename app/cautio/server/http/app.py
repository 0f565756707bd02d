"""The HTTP application."""

from collections.abc import Awaitable, Callable
from functools import cache

import orjson
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.routing import Match, Route
from starlette.types import Scope

from cautio.catalogue import PATHS, operation_at
from cautio.errors import AuditTimeError
from cautio.numerics.deadlines import Deadline, is_cancelled
from cautio.server.bodies import read_question
from cautio.server.http.access import Access
from cautio.server.http.datasets import dataset_routes
from cautio.server.http.episodes import episodes_routes
from cautio.server.http.jobs import job_routes
from cautio.server.http.models import model_routes
from cautio.server.http.observation import Observation, new_registry
from cautio.server.http.openapi import openapi_document
from cautio.server.http.page import add_pages
from cautio.server.http.problems import handle_errors
from cautio.server.http.service import Service, json_response, store_of
from cautio.server.jobs.service import continue_audit
from cautio.server.store.store import Store
from cautio.server.uploads import call_in


class _NamedRoute(Route):
    """A plain route, which is cheaper than FastAPI's, that still tells the log its pattern."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        found["route"] = self
        return match, found


def create_app(service: Service, owners: dict[str, str]) -> FastAPI:
    """`owners` is by the digests of their keys. With none, the service is open to this machine."""
    app = FastAPI(title="Cautio", docs_url=None, redoc_url=None)
    app.openapi = cache(openapi_document)  # type: ignore[method-assign]
    registry = new_registry(service)
    handle_errors(app)
    app.add_middleware(Access, service.store, owners, service.settings.quota_bytes)
    app.add_middleware(Observation, registry)

    @app.get("/health")
    async def health() -> Response:
        work = service.compilation
        progress = {"compiling": {"done": work.done, "total": work.total}} if work else {}
        return json_response({"status": "ok", **progress})

    @app.get("/metrics")
    async def metrics(request: Request) -> Response:
        text = await service.look_up(request, lambda _: generate_latest(registry))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    for path in PATHS:
        app.router.routes.append(
            _NamedRoute(f"/v1/{path}", _endpoint(path, service), methods=["POST"])
        )
    app.include_router(dataset_routes(service))
    app.include_router(model_routes(service))
    app.include_router(episodes_routes(service))
    app.include_router(job_routes(service))
    add_pages(app)
    return app


def _endpoint(kind: str, service: Service) -> Callable[[Request], Awaitable[Response]]:
    settings, operation = service.settings, operation_at(kind)

    def answer(path: str, body: bytes, store: Store, switch: Deadline) -> bytes:
        # A question about an upload may need no fields at all.
        question = read_question(path, body or (b"{}" if path != kind else b""), settings)
        try:
            return orjson.dumps(operation.ask(question, call_in(store, settings, switch)))
        except AuditTimeError as error:
            if is_cancelled(switch):
                raise
            continue_audit(store, settings, kind, body, error)

    async def endpoint(request: Request) -> Response:
        path = kind.format(**request.path_params)
        async with service.bodies.read(request) as body:
            content = await service.questions.run(
                request, lambda switch: answer(path, body, store_of(request), switch)
            )
        return Response(content, media_type="application/json")

    return endpoint
