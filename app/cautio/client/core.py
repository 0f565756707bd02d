"""The connection to a service, its questions about logs, and its jobs."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import httpx
import orjson

from cautio import checker
from cautio.client.episodes import Episodes
from cautio.client.models import History, Model, steps
from cautio.interface.encoding import Data, Source, as_file, encoded, is_stored, segment

if TYPE_CHECKING:
    from cautio.certificates.format import Certificate, RegretCertificate
    from cautio.lipschitz.problem import Method
    from cautio.operations.answers import (
        BestSequenceAnswer,
        BoundAnswer,
        ComparisonAnswer,
        VerifyAnswer,
    )
    from cautio.operations.datasets import Dataset
    from cautio.operations.diagnostics import Diagnostics
    from cautio.operations.sensitivity import SensitivityAnswer
    from cautio.pomdp.operations.acting import ActionAnswer
    from cautio.pomdp.operations.episodes import EpisodesDescription
    from cautio.pomdp.operations.models import ModelDescription
    from cautio.pomdp.policy_format import PolicyDocument
    from cautio.server.jobs.service import JobAnswer

_LONGEST_POLL = 1.0


class ServiceError(Exception):
    """A refusal. `problem` is the whole problem document, and `type` its stable name."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem, self.type = problem, problem["type"].removeprefix("urn:cautio:")


class Client:
    """Keywords beyond the named ones are the request's fields, and may hold arrays.

    `url` and `key` default to CAUTIO_URL and CAUTIO_API_KEY. A busy server is tried again for up to
    `patience` seconds, and an audit that goes on as a job is waited for.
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
            # A proxy from the environment has no business with this machine's own traffic.
            trust_env=httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def upload(self, data: Data, **options: Any) -> Dataset:
        """`options` are the form's fields, such as `columns` and `lags`."""
        return cast("Dataset", self._upload("datasets", data, options))

    def datasets(self) -> Iterator[Dataset]:
        return self._pages("datasets")

    def delete(self, dataset: Dataset | str) -> None:
        self.call("DELETE", f"/datasets/{segment(dataset)}")

    def upload_model(self, model: str | os.PathLike[str] | Mapping[str, Any]) -> Model:
        """A .POMDP, .dpomdp or JSON file, or the JSON's fields, which may hold arrays."""
        if isinstance(model, Mapping):
            return Model(self, self.call("POST", "/models", content=encoded(model)))
        return Model(self, self._upload("models", model, {}))

    def model(self, id: str) -> Model:
        return Model(self, self.call("GET", f"/models/{segment(id)}"))

    def models(self) -> Iterator[ModelDescription]:
        return self._pages("models")

    def upload_episodes(self, data: Data, **options: Any) -> Episodes:
        """`options` are the form's fields: `columns`, `observes_first` and `model`."""
        return Episodes(self, self._upload("episodes", data, options))

    def episodes(self, id: str) -> Episodes:
        return Episodes(self, self.call("GET", f"/episodes/{segment(id)}"))

    def episode_tables(self) -> Iterator[EpisodesDescription]:
        return self._pages("episodes")

    def act(self, policy: PolicyDocument, history: History = (), **fields: Any) -> ActionAnswer:
        """A policy's action after a history, with no model."""
        return cast(
            "ActionAnswer",
            self.ask("policies/act", policy=policy, history=steps(history), **fields),
        )

    def diagnose(self, source: Source, **fields: Any) -> Diagnostics:
        return cast("Diagnostics", self.ask("diagnostics", source, **fields))

    def bound(
        self,
        source: Source,
        initial_state: Any,
        actions: Any,
        *,
        method: Method | None = None,
        **fields: Any,
    ) -> BoundAnswer:
        kind = f"bounds/{method}" if method else "bounds"
        return cast(
            "BoundAnswer",
            self.ask(kind, source, initial_state=initial_state, actions=actions, **fields),
        )

    def best_sequence(
        self, source: Source, initial_state: Any, **fields: Any
    ) -> BestSequenceAnswer:
        return cast(
            "BestSequenceAnswer",
            self.ask("best-sequence", source, initial_state=initial_state, **fields),
        )

    def best_sequences(
        self, source: Source, initial_states: Any, **fields: Any
    ) -> list[BestSequenceAnswer]:
        answer = self.ask("best-sequence/batch", source, initial_states=initial_states, **fields)
        return cast("list[BestSequenceAnswer]", answer["results"])

    def compare(
        self, source: Source, initial_state: Any, actions: Any, baseline: Any, **fields: Any
    ) -> ComparisonAnswer:
        fields |= {"initial_state": initial_state, "actions": actions, "baseline": baseline}
        return cast("ComparisonAnswer", self.ask("compare", source, **fields))

    def sensitivity(
        self, source: Source, initial_state: Any, actions: Any, **fields: Any
    ) -> SensitivityAnswer:
        fields |= {"initial_state": initial_state, "actions": actions}
        return cast("SensitivityAnswer", self.ask("sensitivity", source, **fields))

    def verify(self, source: Source, certificate: Certificate | RegretCertificate) -> VerifyAnswer:
        """The server's check, which also audits all the data. `check` needs no server."""
        return cast(
            "VerifyAnswer", self.ask("certificates/verify", source, certificate=certificate)
        )

    def ask(self, kind: str, source: Source = None, **fields: Any) -> Any:
        """Any question, by its path after /v1/."""
        body = encoded(self._data_field(source) | fields)
        try:
            return self.call("POST", f"/{kind}", content=body)
        except ServiceError as error:
            if "job" not in error.problem:
                raise
            self.job(error.problem["job"]).wait()
        return self.call("POST", f"/{kind}", content=body)

    def submit(self, kind: str, source: Source = None, **fields: Any) -> Job:
        body = encoded({"kind": kind, "request": self._data_field(source) | fields})
        return self.job(self.call("POST", "/jobs", content=body)["id"])

    def job(self, id: str) -> Job:
        return Job(self, id)

    def jobs(self) -> Iterator[JobAnswer]:
        return self._pages("jobs")

    def call(self, method: str, path: str, **options: Any) -> Any:
        """Any request under /v1/. `options` are those of HTTPX."""
        end = time.monotonic() + self._patience
        while True:
            try:
                response = self._http.request(method, path, **options)
            except httpx.TransportError:
                # Only reading is safe to repeat without knowing whether the server heard.
                if method != "GET" or time.monotonic() > end:
                    raise
                time.sleep(_LONGEST_POLL)
                continue
            if response.is_success:
                return orjson.loads(response.content) if response.content else None
            if "problem+json" not in response.headers.get("content-type", ""):
                response.raise_for_status()
            error, pause = (
                ServiceError(response.json()),
                float(response.headers.get("retry-after", "inf")),
            )
            if error.type == "time-limit" or time.monotonic() + pause > end:
                raise error
            time.sleep(pause)

    def _upload(self, path: str, data: Data, options: dict[str, Any]) -> Any:
        # An id goes as plain text.
        form = {
            name: encoded(value).decode().strip('"')
            for name, value in options.items()
            if value is not None
        }
        with as_file(data) as file:
            name = Path(getattr(file, "name", "log")).name
            return self.call("POST", f"/{path}", files={"file": (name, file)}, data=form)

    def _pages(self, name: str) -> Iterator[Any]:
        place: dict[str, int] = {}
        while True:
            page = self.call("GET", f"/{name}", params=place)
            yield from page[name]
            if page["next"] is None:
                return
            place = {"cursor": page["next"]}

    def _data_field(self, source: Source) -> dict[str, Any]:
        if source is None:
            return {}
        if isinstance(source, str):
            return {"dataset": source}
        if isinstance(source, Sequence):
            return {"transitions": source}
        return {"dataset": (source if is_stored(source) else self.upload(source))["id"]}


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
        while (job := self.describe())["status"] in ("queued", "running"):
            if on_progress:
                on_progress(job)
            waited = time.monotonic() - began
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"The job {self.id} is still {job['status']}.")
            time.sleep(min(0.05 + waited / 20, _LONGEST_POLL))
        if job["status"] == "succeeded":
            return job["result"]
        raise ServiceError(
            dict(job["error"] or {"type": "cancelled", "detail": "The job was cancelled."})
        )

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
    if is_stored(data):
        raise TypeError("Give the log itself. Client.verify checks against a stored data set.")
    if data is None:
        return checker.verify(certificate)
    if isinstance(certificate, dict) and certificate.get("format") == checker.REGRET_FORMAT:
        raise TypeError("Client.verify checks a regret against a log, with all of its actions.")
    from cautio.data.reading.local import lookup_in

    with as_file(data) as file:
        return checker.verify(certificate, lookup_in(file, **options))
