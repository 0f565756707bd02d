"""Read a body into a question. A large one is read in another process.

Parsing holds the GIL and takes up to thirty times its size in memory. Here that
would stall every other request.
"""

import json
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from threading import Lock, Thread
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field

from cautio.catalogue import request_of, resolve
from cautio.errors import BusyError, CautioError, TooLargeError
from cautio.operations.audit import AuditRequest
from cautio.operations.requests import Question
from cautio.pomdp.model import Model
from cautio.pomdp.operations.models import model_limits
from cautio.pomdp.reading.read import read_model
from cautio.questions.fields import Request, TimedRequest
from cautio.questions.parsing import load, parse
from cautio.server.settings import Settings

Result = TypeVar("Result")

_LARGE_BYTES = 2 * 2**20


class JobRequest(Request):
    kind: Annotated[str, Field(max_length=64)]
    """The question's path after /v1/, such as bounds/exact or models/ID/plan."""
    request: dict[str, Any]
    """What that path takes."""


class Submission(NamedTuple):
    """A job as it is stored, and its request as read."""

    kind: str
    body: bytes
    request: TimedRequest


def read_question(kind: str, body: bytes, settings: Settings) -> TimedRequest:
    return _READER.run(len(body), _question, kind, body, settings)


def read_job(body: bytes, settings: Settings) -> Submission:
    return _READER.run(len(body), _job, body, settings)


def read_audit(kind: str, body: bytes, settings: Settings) -> Submission:
    """The job that carries on this question's audit. Questions that assume the same share one."""
    return _READER.run(len(body), _audit, kind, body, settings)


def read_model_file(content: bytes, settings: Settings) -> Model:
    return _READER.run(len(content), read_model, content, model_limits(settings))


def _loaded(body: bytes, settings: Settings) -> Any:
    # Each list or object takes a hundred bytes, and no real question has this many.
    most = settings.max_body_bytes // 16 + settings.max_batch
    if len(body) > most and body.count(b"[") + body.count(b"{") > most:
        raise TooLargeError(
            f"The body has more than {most} lists and objects. Upload the data as a file.",
            field="body",
            limit=most,
        )
    return load(body)


def _question(kind: str, body: bytes, settings: Settings) -> TimedRequest:
    return request_of(kind, _loaded(body, settings), body, settings)


def _job(body: bytes, settings: Settings) -> Submission:
    job = parse(JobRequest, _loaded(body, settings))
    request = request_of(job.kind, job.request, body, settings)
    return Submission(job.kind, _encoded(job.request), request)


def _audit(kind: str, body: bytes, settings: Settings) -> Submission:
    fields = load(body)
    fields.pop("time_limit", None)
    if issubclass(resolve(kind).operation.request, Question):
        kind, wanted = "audit", AuditRequest.model_fields.keys() - {"discount"}
        fields = {name: fields[name] for name in sorted(fields.keys() & wanted)}
    return Submission(kind, _encoded(fields), request_of(kind, fields, b"", settings))


def _encoded(fields: dict[str, Any]) -> bytes:
    """Unlike orjson, this keeps whatever a malformed certificate holds: huge numbers, or NaN."""
    return json.dumps(fields, separators=(",", ":")).encode()


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


class _Reader:
    """One process, started at the first large body."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._lock = Lock()

    def run(self, size: int, function: Callable[..., Result], *arguments: Any) -> Result:
        if size < _LARGE_BYTES:
            return function(*arguments)
        with self._lock:
            context = multiprocessing.get_context("spawn")
            pool = self._pool = self._pool or ProcessPoolExecutor(1, context, _end_with_parent)
        try:
            return pool.submit(function, *arguments).result()
        except CautioError as error:
            # The other process adds its traceback, which would be logged as a fault of ours.
            raise error from None
        except (BrokenProcessPool, MemoryError):
            with self._lock:
                self._pool = None if self._pool is pool else self._pool
            pool.shutdown(wait=False)
            raise BusyError("The server ran out of memory while reading the body.") from None


_READER = _Reader()
