"""Claim tasks and run them, and take over those of workers that have gone."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Condition, Event, Thread

from cautio.errors import CautioError, InternalError, NotFoundError, StorageError, problem_of
from cautio.numerics.deadlines import cancel, deadline_in, is_cancelled
from cautio.server.jobs.tasks import InterruptionError, Work
from cautio.server.jobs.turns import MOST_DEATHS, has_room, priority
from cautio.server.settings import Settings
from cautio.server.store.jobs import UNFINISHED, Job
from cautio.server.store.store import Store
from cautio.server.store.workers import START, Claims, Task

_log = logging.getLogger("cautio.jobs")

_POLL_SECONDS, _TEND_SECONDS, _PAUSE_SECONDS, _STOPPING_SECONDS = 0.1, 1.0, 1.0, 5.0
_BEATS_IN_A_TIMEOUT, _IDLE_JOBS_KEPT = 5, 2


class Worker:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings.for_jobs(), store
        self._jobs = replace(store.jobs, owner=None)
        self._claims = Claims(store.engine, secrets.token_hex(16))
        self._works, self._running = dict[str, Work](), dict[Task, Job]()
        self._lock, self._stopping, self._has_room = Condition(), Event(), Event()
        # The first and the last beat since the database was last out of reach.
        self._in_touch = -math.inf, -math.inf

    @contextmanager
    def working(self) -> Iterator[None]:
        self._every(self._settings.worker_timeout / _BEATS_IN_A_TIMEOUT, self._beat)
        self._every(_POLL_SECONDS, self._dispatch, self._has_room)
        self._every(_TEND_SECONDS, self._tend)
        try:
            yield
        finally:
            self._stop()

    def _stop(self) -> None:
        """Tasks end without a result, and another worker or the next start does them again."""
        with self._lock:
            self._stopping.set()
            for work in self._works.values():
                cancel(work.switch)
            self._lock.wait_for(lambda: not self._running, _STOPPING_SECONDS)
        with suppress(StorageError):
            self._claims.report_gone()

    def _every(
        self, seconds: float, chore: Callable[[], None], sooner: Event | None = None
    ) -> None:
        def repeat() -> None:
            while not self._stopping.is_set():
                try:
                    chore()
                except Exception:
                    _log.exception("A worker's chore failed, and will be tried again")
                    self._stopping.wait(_PAUSE_SECONDS)
                else:
                    if (sooner or self._stopping).wait(seconds) and sooner:
                        sooner.clear()

        Thread(target=repeat, daemon=True).start()

    def _beat(self) -> None:
        self._claims.report_alive()
        now = time.monotonic()
        self._in_touch = self._in_touch[0] if self._is_in_touch else now, now

    @property
    def _is_in_touch(self) -> bool:
        return time.monotonic() - self._in_touch[1] < self._settings.worker_timeout / 2

    def _tend(self) -> None:
        (first, last), timeout = self._in_touch, self._settings.worker_timeout
        # Silence proves nothing while the database may have been away for the others too.
        may_judge = self._is_in_touch and last - first >= 0.7 * timeout
        if may_judge and (count := self._claims.free_those_of_the_dead(timeout)):
            _log.warning("Taking over from workers that have gone", extra={"jobs": count})
        for job in self._jobs.expired(self._settings.job_retention):
            self._jobs.delete(job)

    def _dispatch(self) -> None:
        """All is read afresh each time, so no fault can leave anything behind that blocks a job."""
        with self._lock:
            running, known = {**self._running}, {*self._works}
        jobs, holders = self._jobs.unfinished(), self._claims.holders()
        with self._lock:
            for id in known - {job.id for job in jobs}:
                cancel(self._works.pop(id).switch)
        own = {task for task, worker in holders.items() if worker == self._claims.worker}
        if done := own - running.keys():
            self._claims.release(done)
        taken, waiting = holders.keys() - done | running.keys(), list[Job]()
        for job in jobs:
            if job.deaths < MOST_DEATHS:
                waiting.append(job)
            else:
                error = InternalError("Workers kept dying on this job, perhaps out of memory.")
                self._jobs.finish(job.id, "failed", problem_of(error))
        slots = self._settings.job_slots
        while self._is_in_touch and (
            waiting := [job for job in waiting if has_room(job, [*running.values()], slots)]
        ):
            job = min(waiting, key=lambda job: priority(job, [*running.values()]))
            tasks = (Task(job.id, part) for part in self._jobs.missing_parts(job) or [START])
            if (task := next((task for task in tasks if task not in taken), None)) is None:
                waiting.remove(job)
                continue
            taken.add(task)
            if self._claims.take(task):
                running[task] = job
                self._begin(task, job)

    def _begin(self, task: Task, job: Job) -> None:
        with self._lock:
            if self._stopping.is_set():
                return
            store = self._store.owned_by(job.owner, job.quota)
            work = self._works.setdefault(job.id, Work(job, self._settings, store, deadline_in(0)))
            self._running[task] = job
            busy = {own.job for own in self._running}
            for idle in [id for id in self._works if id not in busy][:-_IDLE_JOBS_KEPT]:
                del self._works[idle]
        Thread(target=self._run, args=(task, work), daemon=True).start()

    def _run(self, task: Task, work: Work) -> None:
        """A task that ends without its result is waiting again."""
        began = time.monotonic()
        try:
            if (job := self._jobs.get(task.job)).status in UNFINISHED:
                self._perform(work, job, task.part)
        except (NotFoundError, InterruptionError):
            pass
        except Exception:
            _log.exception("A task was broken off", extra={"job": task.job})
            self._stopping.wait(_PAUSE_SECONDS)
        _log.info("task", extra={**task._asdict(), "seconds": time.monotonic() - began})
        with self._lock:
            del self._running[task]
            self._lock.notify_all()
        self._has_room.set()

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
            refusal = error if isinstance(error, CautioError) else InternalError()
            self._jobs.finish(job.id, "failed", problem_of(refusal))
