"""Whose turn it is on a worker."""

from collections.abc import Sequence

from cautio.server.store.jobs import Job

# So many deaths of workers fail a job. A death does not show which of the worker's jobs caused it.
# So suspects are kept apart, and a job runs alone before its last.
MOST_DEATHS, _SUSPECT = 5, 2
# They share the cores, so that one owner's long jobs cannot keep another's from starting.
_OWNERS_AT_ONCE = 4


def most_tasks(slots: int) -> int:
    return _OWNERS_AT_ONCE * slots


def has_room(job: Job, running: Sequence[Job], slots: int) -> bool:
    """`running` has the job of each of the worker's tasks. Each owner has so many `slots`."""
    others = [own.deaths for own in running if own.id != job.id]
    if others:
        fewer, more = sorted([job.deaths, max(others)])
        if fewer >= _SUSPECT or more >= MOST_DEATHS - 1:
            return False
    return len(running) < most_tasks(slots) and sum(o.owner == job.owner for o in running) < slots


def priority(job: Job, running: Sequence[Job]) -> tuple[float, ...]:
    """The least goes first: the likeliest killer, the idlest owner, and then the batch that is
    behind.
    """
    suspicion = (-job.deaths, -job.position) if job.deaths >= _SUSPECT else (0, 0)
    busy = sum(own.owner == job.owner for own in running)
    return *suspicion, busy, job.parts * job.progress, job.position
