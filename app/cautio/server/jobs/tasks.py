"""The work of a job. Any task may run twice, and the second run changes nothing."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import orjson

from cautio.catalogue import resolve
from cautio.errors import StorageError, TimeLimitError
from cautio.numerics import clock
from cautio.numerics.deadlines import Deadline, deadline_in, is_cancelled
from cautio.operations.batch import Batch, BatchRequest
from cautio.operations.requests import DataRequest
from cautio.pomdp.objective import Bounds
from cautio.questions.call import Call
from cautio.questions.fields import TimedRequest
from cautio.server.bodies import read_question
from cautio.server.jobs.service import BestSoFar
from cautio.server.settings import Settings
from cautio.server.store.jobs import ANSWER, PASSES, REQUEST, Job, part_name
from cautio.server.store.store import Store
from cautio.server.uploads import call_in

# A part should take long enough to dwarf its turn in the queue, and be quick to redo.
_PART_SECONDS, _MOST_PARTS, _PART_BYTES = 0.75, 2000, 16 * 2**20
_TRIAL_SECONDS = 0.05
_FIRST_LOOK_SECONDS, _GROWTH = 0.5, 4
# No share of its time limit can have cut short an answer that came within this much of it.
_UNHURRIED = 0.05
_REPORT_SECONDS, _RETRY_SECONDS = 0.1, 0.5


class InterruptionError(Exception):
    """The job was cancelled, or the worker is stopping."""


@dataclass
class Work:
    """One job, as far as this worker has prepared it. Its tasks share it, and its `switch`."""

    job: Job
    settings: Settings
    store: Store
    switch: Deadline

    @cached_property
    def request(self) -> TimedRequest:
        return read_question(self.job.kind, self.store.jobs.request(self.job.id), self.settings)

    @cached_property
    def batch(self) -> Batch:
        assert isinstance(self.request, BatchRequest)
        return Batch(self.request, self._call())

    def _call(self) -> Call:
        began, last = clock.now(), -math.inf
        allowed = self.request.time_limit or self.settings.default_time_limit

        def report(bounds: Bounds) -> None:
            nonlocal last
            if (now := clock.now()) - last >= _REPORT_SECONDS:
                best: BestSoFar = {"lower_bound": bounds.low, "limit": bounds.high}
                with suppress(StorageError):
                    self.store.jobs.advance(
                        self.job.id, min((now - began) / allowed, 0.99), best=best
                    )
                last = now

        def advance(share: float) -> None:
            nonlocal last
            if (now := clock.now()) - last >= _REPORT_SECONDS and not isinstance(
                self.request, BatchRequest
            ):
                with suppress(StorageError):
                    self.store.jobs.advance(self.job.id, min(share, 0.99))
                last = now

        return replace(
            call_in(self.store, self.settings, self.switch), report=report, advance=advance
        )

    def _ask(self, kind: str, time_limit: float | None) -> Any:
        request = self.request.model_copy(update={"time_limit": time_limit})
        answer = resolve(kind).operation.ask(request, self._call())
        if is_cancelled(self.switch):
            raise InterruptionError
        return answer

    def start(self, job: Job) -> None:
        jobs = self.store.jobs
        if self.request.is_audited() and not job.parts:
            jobs.start(job.id, "audit")
            self._ask("audit", self.settings.max_time_limit)
            self._keep_passes()
        if not jobs.start(job.id, "solving"):
            return
        if isinstance(self.request, BatchRequest):
            self._split(job)
            return
        answer = self._improving() if self.request.is_anytime() else None
        answer = answer or self._ask(job.kind, self.request.time_limit)
        self._keep_passes()
        self._keep(ANSWER, orjson.dumps(answer))
        self._patiently(lambda: jobs.advance(job.id, 0.0, best=best_of(answer)))
        self._patiently(lambda: jobs.finish(job.id, "succeeded"))

    def _improving(self) -> Any:
        """Ask again with ever more time, so that there is always a best answer so far."""
        allowed = self.request.time_limit or self.settings.default_time_limit
        began, seconds = clock.now(), _FIRST_LOOK_SECONDS
        while 2 * _GROWTH * seconds <= allowed:
            asked = clock.now()
            try:
                answer = self._ask(self.job.kind, seconds)
            except TimeLimitError:
                answer = None
            taken, spent = clock.now() - asked, clock.now() - began
            if is_cancelled(self.switch):
                raise InterruptionError
            if answer and taken < _UNHURRIED * seconds:
                return answer
            if answer:
                with suppress(StorageError):
                    # After a restart, the first looks are worse than the last one before it.
                    known = self.store.jobs.get(self.job.id).best
                    is_worse = known and known["lower_bound"] > answer["lower_bound"]
                    best = known if is_worse else best_of(answer)
                    self.store.jobs.advance(self.job.id, spent / allowed, best=best)
            if answer and not _is_cut_short(answer):
                break
            seconds *= _GROWTH
        return self._ask(self.job.kind, max(allowed - (clock.now() - began), 0.5 * allowed))

    def _split(self, job: Job) -> None:
        jobs = self.store.jobs
        if not job.parts:
            jobs.set_parts(job.id, self._part_count())
            job = jobs.get(job.id)
        self._report(job)

    def _part_count(self) -> int:
        """From the time and the size of the first few results."""
        count, tried, size, began = len(self.batch.starts), 0, 0, time.thread_time()
        while tried == 0 or (tried < count and time.thread_time() - began < _TRIAL_SECONDS):
            size += len(self._answers(range(tried, tried + 1)))
            tried += 1
        seconds = time.thread_time() - began
        room = min(_PART_BYTES, self.settings.max_answer_bytes / 4)
        parts = max(min(seconds / _PART_SECONDS, _MOST_PARTS * tried / count), size / room)
        return min(max(math.ceil(parts * count / tried), 1), count)

    def answer_part(self, job: Job, part: int) -> None:
        count = len(self.batch.starts)
        self.store.jobs.start(job.id, "solving")
        if not self.store.jobs.path(job.id, REQUEST).exists():
            raise StorageError("The job's folder is missing. Submit it again.")
        states = range(count * part // job.parts, count * (part + 1) // job.parts)
        self._keep(part_name(part), self._answers(states))
        self._patiently(lambda: self._report(job))

    def _answers(self, states: range) -> bytes:
        seconds = self.request.time_limit or self.settings.default_time_limit
        results = self.batch.answer(states, deadline_in(seconds, self.switch))
        if is_cancelled(self.switch):
            raise InterruptionError
        return b",".join(results)

    def _report(self, job: Job) -> None:
        if missing := self.store.jobs.missing_parts(job):
            self.store.jobs.advance(job.id, 1 - len(missing) / job.parts, deaths=0)
        else:
            self.store.jobs.finish(job.id, "succeeded")

    def _keep_passes(self) -> None:
        """A data set keeps its own. Inline rows have only this job to remember them by."""
        if isinstance(self.request, DataRequest) and (rows := self.request.inline):
            records = {view.name: sample.passes.record for view, sample in rows.samples.items()}
            if any(records.values()):
                self._keep(PASSES, orjson.dumps(records))

    def _keep(self, name: str, content: bytes) -> None:
        self._patiently(lambda: self.store.jobs.keep(self.job, name, content))

    def _patiently(self, store: Callable[[], object]) -> None:
        """Finished work is worth waiting for a full disk or for the database."""
        while not is_cancelled(self.switch):
            with suppress(StorageError):
                store()
                return
            time.sleep(_RETRY_SECONDS)
        raise InterruptionError


def _is_cut_short(answer: Any) -> bool:
    statuses = answer["status"], answer.get("upper_status")
    return "time_limit" in statuses or answer.get("search", {}).get("status", "solved") != "solved"


def best_of(answer: Any) -> BestSoFar | None:
    if "form" in answer:
        # A design's upper bound is of its own policy, and says nothing of others.
        return (
            None
            if answer["lower_bound"] is None
            else {"lower_bound": answer["lower_bound"], "limit": None}
        )
    if "policy" in answer and "upper_bound" in answer:
        return {"lower_bound": answer["lower_bound"], "limit": answer["upper_bound"]}
    if not answer.keys() >= {"lower_bound", "status", "actions"} or answer["lower_bound"] is None:
        return None
    # More time may tighten this sequence's bound, or find another sequence.
    own = 0.0 if answer["status"] == "solved" else answer.get("gap")
    low, others = answer["lower_bound"], answer.get("search", {"gap": 0.0})["gap"]
    limit = None if None in (own, others) else math.nextafter(low + max(own, others), math.inf)
    shared = {name: answer[name] for name in BestSoFar.__annotations__ if name in answer}
    return cast(BestSoFar, {**shared, "limit": limit})
