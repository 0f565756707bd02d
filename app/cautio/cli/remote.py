"""Answers from a server. Questions go as jobs, which show their progress and can be cancelled."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from cautio.cli.asking import AUDITING, SOLVING, RefusedError, Report, closing_in
from cautio.client import Client, ServiceError

_STAGES = {"audit": AUDITING, "solving": SOLVING}


class Remote:
    def __init__(self, url: str, report: Report) -> None:
        self._url, self._report = url, report
        with self._refusals():
            self._client = Client(url)

    def close(self) -> None:
        self._client.close()

    def upload(self, log: Path, options: dict[str, Any]) -> Any:
        self._report("Uploading", None)
        with self._refusals():
            return self._client.upload(log, **options)

    def upload_model(self, file: Path) -> Any:
        self._report("Uploading", None)
        with self._refusals():
            return self._client.upload_model(file).description

    def ask(self, kind: str, request: dict[str, Any]) -> Any:
        def follow(job: Any) -> None:
            stage, best = _STAGES.get(job["stage"], "Waiting for a worker"), job["best"]
            if best and "actions" not in best:
                stage = closing_in(best["lower_bound"], best["limit"])
            self._report(stage, job["progress"])

        with self._refusals():
            fields = dict(request)
            job = self._client.submit(kind, fields.pop("dataset", None), **fields)
            try:
                return job.wait(on_progress=follow)
            finally:
                with suppress(ServiceError, httpx.HTTPError):
                    job.delete()

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            hint = (
                " The command reads it from CAUTIO_API_KEY." if error.type == "key-required" else ""
            )
            raise RefusedError(error.problem | {"detail": f"{error}{hint}"}) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise RefusedError({"detail": f"No answer from {self._url}: {error}"}) from None
