"""A log line and metrics for each request. Both name the route, and nothing that the user sent."""

import logging
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cautio.errors import InternalError, StorageError
from cautio.server.http.problems import refusal
from cautio.server.http.service import Service
from cautio.server.logging import request_id
from cautio.server.store.workers import living

_log = logging.getLogger("cautio.requests")
_GIVEN_ID = re.compile(r"[0-9A-Za-z_.-]{1,64}")
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 30.0, 120.0, 600.0)


class Observation:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app, labels = app, ("method", "route")
        self._count = Counter(
            "cautio_requests", "Requests answered", (*labels, "status"), registry=registry
        )
        self._time = Histogram(
            "cautio_request_seconds", "Their duration", labels, registry=registry, buckets=_SECONDS
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        id, began, status = (
            given if _GIVEN_ID.fullmatch(given) else secrets.token_hex(8),
            time.monotonic(),
            0,
        )
        request_id.set(id)

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = (b"x-request-id", id.encode()), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message["headers"], *added]
            await send(message)

        try:
            await self._app(scope, receive, marked)
        except Exception:
            _log.exception("A request failed")
            if not status:
                await refusal(InternalError())(scope, receive, marked)
        finally:
            self._record(scope, status, time.monotonic() - began)
        return None

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        # A path that matched a plain route has no variable part.
        route = getattr(
            scope.get("route"), "path", scope["path"] if "endpoint" in scope else "other"
        )
        store = scope.get("cautio.store")
        self._count.labels(method, route, status).inc()
        self._time.labels(method, route).observe(seconds)
        level = logging.DEBUG if route in ("/health", "/metrics") else logging.INFO
        facts = {"method": method, "route": route, "status": status, "seconds": round(seconds, 6)}
        _log.log(level, "request", extra=facts | {"owner": store and store.jobs.owner})


class _Load(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, admissions = self._service, self._service.admissions.items()
        yield _gauge(
            "admitted", "Requests in the server", "gate", {n: g.admitted for n, g in admissions}
        )
        yield _gauge(
            "waiting", "Those with no thread yet", "gate", {n: g.waiting for n, g in admissions}
        )
        yield GaugeMetricFamily("cautio_buffered_bytes", "Bodies in memory", service.bodies.held)
        with suppress(StorageError):
            yield _gauge(
                "jobs", "Jobs of the whole deployment", "status", service.store.jobs.counts()
            )
            workers = living(service.store.engine, service.settings.worker_timeout)
            yield GaugeMetricFamily("cautio_workers", "Workers that are alive", len(workers))


def _gauge(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"cautio_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def new_registry(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Load(service))
    ProcessCollector(registry=registry)
    return registry
