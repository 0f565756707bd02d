"""What all routes share."""

from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from fastapi import Request, Response

from cautio.compilation import Compilation
from cautio.server.http.admission import Admission, Bodies
from cautio.server.settings import Settings
from cautio.server.store.store import Store

Result = TypeVar("Result")

_LOOKUP_THREADS, _WAITING_LOOKUPS, _SUBMISSION_THREADS = 8, 512, 2
_WAITING_FOR_EACH_UPLOAD = 8


class Service:
    """Each kind of work has its own admission, so that a flood of one leaves the others prompt."""

    def __init__(self, settings: Settings, store: Store, compilation: Compilation | None) -> None:
        self._compilation = compilation
        self.settings, self.store, self.bodies = (
            settings,
            store,
            Bodies(settings),
        )
        uploads, wait = settings.max_uploads, settings.max_wait
        self.questions = Admission(settings.max_running, settings.max_waiting, wait)
        self.files = Admission(uploads, uploads * _WAITING_FOR_EACH_UPLOAD, wait)
        self.lookups = Admission(_LOOKUP_THREADS, _WAITING_LOOKUPS, wait)
        self.submissions = Admission(_SUBMISSION_THREADS, settings.max_waiting, wait)
        self.admissions = {
            name: admission
            for name, admission in vars(self).items()
            if isinstance(admission, Admission)
        }

    @property
    def compilation(self) -> Compilation | None:
        """While it lasts."""
        return self._compilation if self._compilation and self._compilation.is_alive() else None

    async def look_up(self, request: Request, work: Callable[[Store], Result]) -> Result:
        return await self.lookups.run(request, lambda _: work(store_of(request)))


def store_of(request: Request) -> Store:
    """As the request's key sees it."""
    store: Store = request.scope["cautio.store"]
    return store


def json_response(content: Any, status: int = 200, **headers: str) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")
