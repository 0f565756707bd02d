"""The connection to a service, and its jobs."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from itertools import count
from typing import TYPE_CHECKING, Any, BinaryIO, Self, cast

import httpx
import orjson

from cautio import checker
from cautio.errors import CautioError
from cautio.interface.answers import typed
from cautio.interface.calls import Calls
from cautio.interface.encoding import (
    Data,
    Source,
    as_files,
    encoded,
    is_described,
    name_of,
    runs_in,
    segment,
)
from cautio.interface.uploads import Episodes, Log, Model, Upload

if TYPE_CHECKING:
    from cautio.certificates.format import Certificate, RegretCertificate
    from cautio.pomdp.operations.episodes import EpisodesDescription
    from cautio.pomdp.operations.models import ModelDescription
    from cautio.server.jobs.service import JobAnswer

_LONGEST_POLL = 1.0
# Well below the server's and any usual proxy's, so that no request meets a closing connection.
_KEEP_ALIVE_SECONDS = 2.0
# What a proxy answers while the server behind it restarts.
_GATEWAY_STATUSES = (502, 503, 504)


class ServiceError(CautioError):
    """A refusal. `problem` is the whole problem document, and `type` its stable name."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(
            **{k: v for k, v in problem.items() if k not in ("type", "title", "status")}
        )
        self.problem = problem

    @property
    def type(self) -> str:
        return str(self.problem["type"]).removeprefix("urn:cautio:")


class Client(Calls):
    """The library's calls, answered by a server. Text in place of a log is a data set's id.

    `url` and `key` default to CAUTIO_URL and CAUTIO_API_KEY. A busy server is tried again for up to
    `patience` seconds, as is a read during a restart. An audit that goes on as a job is waited for.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, *, patience: float = 60.0
    ) -> None:
        url = url or os.environ.get("CAUTIO_URL") or "http://127.0.0.1:8000"
        key, self._patience = key or os.environ.get("CAUTIO_API_KEY"), patience
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            # The server has its own limits on time.
            timeout=httpx.Timeout(None, connect=10.0),
            limits=httpx.Limits(
                max_connections=100,
                max_keepalive_connections=20,
                keepalive_expiry=_KEEP_ALIVE_SECONDS,
            ),
            # A proxy from the environment has no business with this machine's own traffic.
            trust_env=httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    # What is read goes to the server, and stays there.
    upload, upload_model, upload_episodes = Calls.read, Calls.read_model, Calls.read_episodes

    def datasets(self) -> Iterator[Log]:
        return (Log(self, description) for description in self._pages("datasets"))

    def delete(self, dataset: Upload | Mapping[str, Any] | str) -> None:
        if isinstance(dataset, Upload):
            self.call("DELETE", f"/{dataset.path}/{dataset.id}")
        else:
            self.call("DELETE", f"/datasets/{segment(dataset)}")

    def rows(self, log: Log) -> list[Any]:
        return list(self.call("GET", f"/datasets/{segment(log)}/rows")["transitions"])

    def download(self, log: Log) -> BinaryIO:
        return BytesIO(self._response("GET", f"/datasets/{segment(log)}/download").content)

    def model(self, id: str) -> Model:
        return Model(self, self.call("GET", f"/models/{segment(id)}"))

    def models(self) -> Iterator[ModelDescription]:
        return self._pages("models")

    def episodes(self, id: str) -> Episodes:
        return Episodes(self, self.call("GET", f"/episodes/{segment(id)}"))

    def episode_tables(self) -> Iterator[EpisodesDescription]:
        return self._pages("episodes")

    def submit(self, kind: str, source: Source = None, **fields: Any) -> Job:
        body = encoded({"kind": kind, "request": self._request(source, fields)[1]})
        return self.job(self.call("POST", "/jobs", content=body)["id"])

    def job(self, id: str) -> Job:
        return Job(self, id)

    def jobs(self) -> Iterator[JobAnswer]:
        return self._pages("jobs")

    def call(self, method: str, path: str, **options: Any) -> Any:
        """Any request under /v1/. `options` are those of HTTPX."""
        content = self._response(method, path, **options).content
        return orjson.loads(content) if content else None

    def _response(
        self, method: str, path: str, deadline: float = math.inf, **options: Any
    ) -> httpx.Response:
        end = math.inf
        for attempt in count():
            try:
                response = self._http.request(method, path, **options)
                if response.is_success or (problem := _problem_in(response)) is None:
                    return response.raise_for_status()
            except (httpx.TransportError, httpx.HTTPStatusError) as failure:
                # Only reading is safe to repeat without knowing whether the server heard.
                if method != "GET" or not _is_outage(failure):
                    raise
                error: Exception = failure
                pause = min(0.05 * (attempt + 1), _LONGEST_POLL)
            else:
                error = refusal = ServiceError(problem)
                if refusal.type == "time-limit":
                    raise refusal
                pause = float(response.headers.get("retry-after", "inf"))
            # From the first failure, since a proxy may take a minute to give up.
            end = min(end, time.monotonic() + self._patience)
            if time.monotonic() + pause > end:
                break
            if time.monotonic() >= deadline:
                raise TimeoutError("The server did not answer in time.") from error
            time.sleep(max(0.0, min(pause, deadline - time.monotonic())))
        raise error

    def _answer(self, kind: str, body: bytes) -> Any:
        try:
            return self.call("POST", f"/{kind}", content=body)
        except ServiceError as error:
            if "job" not in error.problem:
                raise
            self.job(error.problem["job"]).wait()
        return self.call("POST", f"/{kind}", content=body)

    def _upload(self, path: str, runs: list[Data], options: dict[str, Any]) -> tuple[Any, None]:
        # An id goes as plain text.
        form = {
            name: encoded(value).decode().strip('"')
            for name, value in options.items()
            if value is not None
        }
        with as_files(runs) as files:
            named = [("file", (name_of(file), file)) for file in files]
            return self.call("POST", f"/{path}", files=named, data=form), None

    def _pages(self, name: str) -> Iterator[Any]:
        place: dict[str, int] = {}
        while True:
            page = self.call("GET", f"/{name}", params=place)
            yield from page[name]
            if page["next"] is None:
                return
            place = {"cursor": page["next"]}

    def _described(self, source: str | Mapping[str, Any]) -> Mapping[str, Any]:
        return {"id": source, "coordinates": []} if isinstance(source, str) else source

    def _coordinates(self, log: Mapping[str, Any]) -> Sequence[str]:
        described = log if log["coordinates"] else self.call("GET", f"/datasets/{segment(log)}")
        return list(described["coordinates"])


def _is_outage(error: httpx.HTTPError) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in _GATEWAY_STATUSES
    return True


def _problem_in(response: httpx.Response) -> dict[str, Any] | None:
    """The server's own refusal. A proxy may write problem documents too."""
    is_problem = "problem+json" in response.headers.get("content-type", "")
    return dict(response.json()) if is_problem and b"urn:cautio:" in response.content else None


class Job:
    def __init__(self, client: Client, id: str) -> None:
        self._client, self.id, self._path = client, id, f"/jobs/{segment(id)}"

    def describe(self) -> JobAnswer:
        return cast("JobAnswer", self._client.call("GET", self._path))

    def wait(
        self, timeout: float | None = None, on_progress: Callable[[JobAnswer], None] | None = None
    ) -> Any:
        """The result. Raises ServiceError if the job failed or was cancelled, or TimeoutError."""
        began = time.monotonic()
        deadline = math.inf if timeout is None else began + timeout
        while (job := self._describe_by(deadline))["status"] in ("queued", "running"):
            if on_progress:
                on_progress(job)
            waited = time.monotonic() - began
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"The job {self.id} is still {job['status']}.")
            time.sleep(min(0.05 + waited / 20, _LONGEST_POLL))
        if job["status"] == "succeeded":
            return typed(job["kind"], job["result"] or {})
        raise ServiceError(
            dict(job["error"] or {"type": "cancelled", "detail": "The job was cancelled."})
        )

    def _describe_by(self, deadline: float) -> JobAnswer:
        content = self._client._response("GET", self._path, deadline).content
        return cast("JobAnswer", orjson.loads(content))

    def cancel(self) -> None:
        self._client.call("POST", f"{self._path}/cancel")

    def delete(self) -> None:
        self._client.call("DELETE", self._path)


def check(
    certificate: Certificate | RegretCertificate, data: Data = None, **options: Any
) -> checker.Verdict:
    """Check a certificate here, in exact arithmetic, trusting no server.

    With `data`, and the `options` that it was uploaded with, the cited rows must be among its own.
    """
    if is_described(data):
        raise TypeError("Give the log itself. Client.verify checks against a stored data set.")
    if data is None:
        return checker.verify(certificate)
    if isinstance(certificate, dict) and certificate.get("format") == checker.REGRET_FORMAT:
        raise TypeError("Client.verify checks a regret against a log, with all of its actions.")
    from cautio.data.reading.local import lookup_in

    with as_files(runs_in(data)) as files:
        return checker.verify(certificate, lookup_in(files, **options))
