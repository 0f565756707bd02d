"""Answers from a server. Questions go as jobs, which show their progress and can be cancelled."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx
import orjson

from cautio.client import Client, ServiceError
from cautio.interface.status import AUDITING, SOLVING, Status, closing_in

_STAGES = {"audit": AUDITING, "solving": SOLVING}


class Remote(Client):
    def _answer(self, kind: str, body: bytes) -> Mapping[str, Any]:
        def follow(job: Any) -> None:
            stage, best = _STAGES.get(job["stage"], "Waiting for a worker"), job["best"]
            if best and "actions" not in best:
                stage = closing_in(best["lower_bound"], best["limit"])
            status.show(stage, job["progress"])

        content = orjson.dumps({"kind": kind, "request": orjson.Fragment(body)})
        job = self.job(self.call("POST", "/jobs", content=content)["id"])
        try:
            with Status() as status:
                answer: Mapping[str, Any] = job.wait(on_progress=follow)
            return answer
        finally:
            with suppress(ServiceError, httpx.HTTPError):
                job.delete()
