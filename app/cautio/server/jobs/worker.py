"""Run tasks from the queue, and take over those of workers that have gone."""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event, Lock, Thread

from dbos import DBOS, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from cautio.errors import CautioError, InternalError, NotFoundError, StorageError, problem_of
from cautio.numerics.deadlines import cancel, deadline_in, is_cancelled
from cautio.server.jobs.queue import APPLICATION, LIVE, QUEUE, START, VERSION, WORKFLOW, Queue
from cautio.server.jobs.tasks import InterruptionError, Work
from cautio.server.settings import Settings
from cautio.server.store.jobs import UNFINISHED, Job
from cautio.server.store.store import Store
from cautio.server.store.workers import living, report_alive, report_gone

_log = logging.getLogger("cautio.jobs")

_POLL_SECONDS, _WATCH_SECONDS, _TEND_SECONDS = 0.1, 0.2, 1.0
# A task that kills this many workers is the cause.
_MOST_CRASHES = 5
_MOST_ATTEMPTS = 100
_IDLE_JOBS_KEPT = 2
# They share the cores, so that one owner's long jobs cannot keep another's from starting.
_OWNERS_AT_ONCE = 4


class Worker:
    """DBOS is one to a process, and so is this."""

    def __init__(self, settings: Settings, store: Store, queue: Queue) -> None:
        self._settings, self._store, self._queue = settings.for_jobs(), store, queue
        self._jobs, self._id = replace(store.jobs, owner=None), secrets.token_hex(16)
        self._works: dict[str, Work] = {}
        self._running, self._lock, self._stopping = Counter[str](), Lock(), Event()

    @contextmanager
    def working(self) -> Iterator[None]:
        report_alive(self._store.engine, self._id)
        self._launch()
        beat = self._settings.worker_timeout / 5
        self._every(beat, lambda: report_alive(self._store.engine, self._id))
        self._every(_WATCH_SECONDS, self._watch)
        self._every(_TEND_SECONDS, self._tend)
        try:
            yield
        finally:
            self._stop()

    def _launch(self) -> None:
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._queue.url,
                "application_version": VERSION,
                "executor_id": self._id,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.workflow(
            name=WORKFLOW,
            max_recovery_attempts=_MOST_CRASHES,
            serialization_type=WorkflowSerializationFormat.PORTABLE,
        )
        def task(job: str, part: int) -> None:
            DBOS.run_step({"name": "run"}, self._run, job, part)

        DBOS.launch()
        DBOS.register_queue(
            QUEUE,
            partition_worker_concurrency=self._settings.job_slots,
            worker_concurrency=_OWNERS_AT_ONCE * self._settings.job_slots,
            polling_interval_sec=_POLL_SECONDS,
        )

    def _stop(self) -> None:
        """Tasks end without a result, and another worker or the next start does them again."""
        with self._lock:
            self._stopping.set()
            for work in self._works.values():
                cancel(work.switch)
            is_busy = bool(self._running)
        # Between two tasks nothing runs, but DBOS may be about to start the next one.
        with suppress(StorageError):
            is_busy = is_busy or bool(self._jobs.unfinished())
        DBOS.destroy(workflow_completion_timeout_sec=5 if is_busy else 0)
        with suppress(StorageError):
            report_gone(self._store.engine, self._id)

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        def repeat() -> None:
            while not self._stopping.wait(seconds):
                try:
                    chore()
                except Exception:
                    _log.exception("A worker's chore failed, and will be tried again")
                    self._stopping.wait(1.0)

        Thread(target=repeat, daemon=True).start()

    def _run(self, id: str, part: int) -> None:
        """A task that returns without finishing its job is queued again by `_tend`."""
        began = time.monotonic()
        try:
            job = self._jobs.get(id)
            if job.status in UNFINISHED:
                with self._work_on(job) as work:
                    self._perform(work, job, part)
        except (NotFoundError, InterruptionError):
            pass
        except Exception:
            _log.exception("A task was broken off", extra={"job": id})
        _log.info("task", extra={"job": id, "part": part, "seconds": time.monotonic() - began})

    def _perform(self, work: Work, job: Job, part: int) -> None:
        try:
            work.start(job) if part == START else work.answer_part(job, part)
        except Exception as error:
            if is_cancelled(work.switch):
                raise InterruptionError from None
            if isinstance(error, StorageError) and error.__cause__:
                raise
            if not isinstance(error, CautioError):
                _log.exception("A job failed", extra={"job": job.id})
            self._fail(job, error if isinstance(error, CautioError) else InternalError())

    def _fail(self, job: Job, error: CautioError) -> None:
        self._jobs.finish(job.id, "failed", problem_of(error))
        self._queue.drop(job.id)

    @contextmanager
    def _work_on(self, job: Job) -> Iterator[Work]:
        with self._lock:
            if self._stopping.is_set():
                raise InterruptionError
            if job.id not in self._works:
                store = self._store.owned_by(job.owner, job.quota)
                self._works[job.id] = Work(job, self._settings, store, self._queue, deadline_in(0))
            work = self._works[job.id]
            self._running[job.id] += 1
        try:
            yield work
        finally:
            with self._lock:
                self._running -= Counter([job.id])
                for idle in [id for id in self._works if id not in self._running][
                    :-_IDLE_JOBS_KEPT
                ]:
                    del self._works[idle]

    def _watch(self) -> None:
        """Stop work on jobs that have ended elsewhere, and free what was prepared for them."""
        with self._lock:
            ids = list(self._works)
        ended = set(ids) - {job.id for job in self._jobs.unfinished(ids)} if ids else ()
        with self._lock:
            for id in ended:
                if work := self._works.pop(id, None):
                    cancel(work.switch)

    def _tend(self) -> None:
        jobs = self._jobs.unfinished()
        if jobs:
            busy = self._queue.busy_workers()
            if gone := busy - living(self._store.engine, self._settings.worker_timeout):
                _log.warning(
                    "Taking over from workers that have gone", extra={"workers": len(gone)}
                )
                DBOS.recover_workflows(sorted(gone))
        for job in jobs:
            if not self._queue.has(job.id, LIVE):
                self._revive(job)
        for job in self._jobs.expired(self._settings.job_retention):
            self._queue.drop(job.id)
            self._jobs.delete(job)

    def _revive(self, job: Job) -> None:
        if not self._queue.has(job.id):
            self._queue.add(job)
        elif self._queue.has(job.id, ["MAX_RECOVERY_ATTEMPTS_EXCEEDED"]):
            self._fail(job, InternalError("Workers kept dying on this job, perhaps out of memory."))
        elif job.attempts >= _MOST_ATTEMPTS:
            self._fail(job, StorageError("The database or the data folder kept failing."))
        elif self._jobs.retry(job):
            self._queue.add(self._jobs.get(job.id))
