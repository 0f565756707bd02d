"""Submit, read, cancel and delete jobs."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal, NoReturn, NotRequired

import orjson
from typing_extensions import TypedDict

from cautio.catalogue import resolve
from cautio.certificates.format import Choice
from cautio.errors import (
    AuditTimeError,
    ContradictionError,
    OverQuotaError,
    TooManyJobsError,
)
from cautio.operations.requests import DataRequest
from cautio.server.bodies import Submission, read_audit
from cautio.server.problems import ProblemDocument
from cautio.server.settings import Settings
from cautio.server.store.jobs import Job, Status, answer_names
from cautio.server.store.store import Store

_PIECE_BYTES = 2**20


class BestSoFar(TypedDict):
    """`lower_bound` is proved already. No more time can raise it above `limit`."""

    verdict: NotRequired[Literal["chosen", "cannot_tell"]]
    actions: NotRequired[list[Choice] | None]
    lower_bound: float
    steps_on_range: NotRequired[int]
    limit: float | None
    upper_bound: NotRequired[float]
    upper_steps_on_range: NotRequired[int]


class JobAnswer(TypedDict):
    """`result` is what the question's own path answers. Only a job asked for by id has it."""

    id: str
    kind: str
    status: Status
    stage: Literal["audit", "solving"] | None
    progress: float
    best: BestSoFar | None
    error: ProblemDocument | None
    created_at: str
    started_at: str | None
    finished_at: str | None
    expires_at: str | None
    result: NotRequired[dict[str, Any] | None]


def submit(store: Store, settings: Settings, job: Submission, **marks: str) -> Job:
    settings.require(job.request.time_limit or 0, "max_job_time_limit", "time_limit", "seconds")
    if isinstance(job.request, DataRequest) and job.request.inline:
        marks["subject"] = job.request.inline.digest
    elif isinstance(job.request, DataRequest):
        store.datasets.describe(str(job.request.dataset))
    elif subject := resolve(job.kind).subject:
        store.repositories[subject[0]].describe(subject[1])
    return store.jobs.add(job.kind, job.body, settings.max_jobs, **marks)


def continue_audit(
    store: Store, settings: Settings, kind: str, body: bytes, error: AuditTimeError
) -> NoReturn:
    """Refuse the question, naming the job in which its audit goes on."""
    audit = read_audit(kind, body, settings)
    fingerprint = hashlib.sha256(audit.body).hexdigest()
    for earlier in store.jobs.audits(fingerprint=fingerprint):
        if earlier.error and earlier.error["type"].endswith(ContradictionError.name):
            facts = {k: v for k, v in earlier.error.items() if k not in ("type", "title", "status")}
            raise ContradictionError(**facts)
    try:
        job = submit(store, settings, audit, fingerprint=fingerprint)
    except (OverQuotaError, TooManyJobsError) as refusal:
        raise AuditTimeError(f"{error.detail} It cannot go on as a job: {refusal.detail}") from None
    raise AuditTimeError(
        f"{error.detail} It goes on in the job {job.id}. Ask again when that has ended.", job=job.id
    )


def cancel_job(store: Store, id: str) -> Job:
    """A finished job stays as it is."""
    store.jobs.finish(store.jobs.get(id).id, "cancelled")
    return store.jobs.get(id)


def described(job: Job, settings: Settings) -> JobAnswer:
    return {
        "id": job.id,
        "kind": job.kind,
        "status": job.status,
        "stage": job.stage,
        "progress": job.progress,
        "best": job.best,
        "error": job.error,
        "created_at": timestamp(job.created),
        "started_at": job.started and timestamp(job.started),
        "finished_at": job.finished and timestamp(job.finished),
        "expires_at": job.finished and timestamp(min(job.finished + settings.job_retention, 1e11)),
    }


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def with_result(store: Store, job: Job, settings: Settings) -> Iterator[bytes]:
    """A succeeded job as JSON. A batch's result may be far larger than memory."""
    with store.jobs.reading(job.id):
        yield orjson.dumps(described(job, settings))[:-1] + b',"result":'
        yield b'{"results":[' if job.parts else b""
        for part, name in enumerate(answer_names(job)):
            yield b"," if part else b""
            with store.jobs.path(job.id, name).open("rb") as file:
                yield from iter(lambda: file.read(_PIECE_BYTES), b"")
        yield b"]}}" if job.parts else b"}"
