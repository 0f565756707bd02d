"""Which workers are alive, and which tasks they have claimed.

There is no queue to keep in step with the jobs: what an unfinished job lacks, and nobody has
claimed, is waiting.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Engine, delete, insert, select, tuple_, update
from sqlalchemy.exc import IntegrityError

from cautio.server.store.database import claims, jobs, locked, now, storage_errors, workers
from cautio.server.store.jobs import UNFINISHED

START = -1


class Task(NamedTuple):
    """The START of a job, or one part of a batch."""

    job: str
    part: int


@dataclass(frozen=True)
class Claims:
    """As one worker makes them."""

    engine: Engine
    worker: str

    @storage_errors()
    def report_alive(self) -> None:
        with self.engine.begin() as connection:
            seen = update(workers).where(workers.c.id == self.worker).values(seen=now(self.engine))
            if not connection.execute(seen).rowcount:
                connection.execute(insert(workers).values(id=self.worker, seen=now(self.engine)))

    @storage_errors()
    def report_gone(self) -> None:
        with self.engine.begin() as connection:
            connection.execute(delete(claims).where(claims.c.worker == self.worker))
            connection.execute(delete(workers).where(workers.c.id == self.worker))

    @storage_errors()
    def holders(self) -> dict[Task, str]:
        with self.engine.connect() as connection:
            return {Task(job, part): by for job, part, by in connection.execute(select(claims))}

    @storage_errors()
    def take(self, task: Task) -> bool:
        """True for just one of the workers that try at once."""
        with suppress(IntegrityError):
            with self.engine.begin() as connection:
                connection.execute(insert(claims).values(**task._asdict(), worker=self.worker))
            return True
        return False

    @storage_errors()
    def release(self, tasks: Collection[Task]) -> None:
        listed = tuple_(claims.c.job, claims.c.part).in_(tasks)
        with self.engine.begin() as connection:
            connection.execute(delete(claims).where(claims.c.worker == self.worker, listed))

    @storage_errors()
    def free_those_of_the_dead(self, timeout: float) -> int:
        """Each job that they were working on counts a death. Returns how many did."""
        is_silent = workers.c.seen < now(self.engine) - timeout
        is_dead = claims.c.worker.not_in(select(workers.c.id)), claims.c.worker != self.worker
        with locked(self.engine, "workers") as connection:
            connection.execute(delete(workers).where(is_silent))
            freed = {*connection.scalars(delete(claims).where(*is_dead).returning(claims.c.job))}
            if freed:
                hit = update(jobs).where(jobs.c.id.in_(freed), jobs.c.status.in_(UNFINISHED))
                connection.execute(hit.values(deaths=jobs.c.deaths + 1))
        return len(freed)


@storage_errors()
def living(engine: Engine, timeout: float) -> set[str]:
    with engine.connect() as connection:
        return {
            *connection.scalars(select(workers.c.id).where(workers.c.seen >= now(engine) - timeout))
        }
