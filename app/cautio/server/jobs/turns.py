"""Whose turn it is on a worker."""

from collections.abc import Sequence

from cautio.server.store.jobs import Job

# So many deaths of workers fail a job. A death does not show which of the worker's jobs caused it.
# So suspects are kept apart, and a job runs alone before its last.
MOST_DEATHS, _SUSPECT = 5, 2
# They share the cores, so that one owner's long jobs cannot keep another's from starting.
_OWNERS_AT_ONCE = 4


def _tasks_of_its_owner(job: Job, running: Sequence[Job]) -> int:
    return sum(own.owner == job.owner for own in running)


def has_room(job: Job, running: Sequence[Job], slots: int) -> bool:
    """`running` has the job of each of the worker's tasks. Each owner has so many `slots`."""
    others = [own.deaths for own in running if own.id != job.id]
    if others:
        fewer, more = sorted([job.deaths, max(others)])
        if fewer >= _SUSPECT or more >= MOST_DEATHS - 1:
            return False
    return len(running) < _OWNERS_AT_ONCE * slots and _tasks_of_its_owner(job, running) < slots


def priority(job: Job, running: Sequence[Job]) -> tuple[float, ...]:
    """The least goes first: the likeliest killer, the idlest owner, and then the batch that is
    behind.
    """
    suspicion = (-job.deaths, -job.position) if job.deaths >= _SUSPECT else (0, 0)
    return *suspicion, _tasks_of_its_owner(job, running), job.parts * job.progress, job.position
