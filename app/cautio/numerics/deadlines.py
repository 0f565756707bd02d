"""When work must stop, in Python and inside kernels."""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.numerics.clock import compiled_now, now
from cautio.numerics.jit import inner

GRACE_SECONDS = 0.5


class Deadline(NamedTuple):
    """When kernels stop improving an answer, and when they give up on having one at all.

    Every deadline that is made from another shares its `switch`, so that `cancel` ends them all.
    """

    soft: float
    hard: float
    switch: Floats


def deadline_in(seconds: float, following: Deadline | None = None) -> Deadline:
    """It is cancelled together with the deadline that it is `following`."""
    end = now() + seconds
    return Deadline(end, end + GRACE_SECONDS, following.switch if following else np.zeros(1))


def cancel(deadline: Deadline) -> None:
    """Any thread may call this. Kernels stop within a few milliseconds."""
    deadline.switch[0] = 1.0


def is_cancelled(deadline: Deadline) -> bool:
    return bool(deadline.switch[0])


def postponed(deadline: Deadline, seconds: float) -> Deadline:
    return Deadline(deadline.soft + seconds, deadline.hard + seconds, deadline.switch)


def share_of(deadline: Deadline, share: float) -> Deadline:
    """A deadline that leaves the rest of the time to later work."""
    soft = deadline.soft - (1 - share) * max(seconds_left(deadline), 0.0)
    return Deadline(soft, deadline.hard, deadline.switch)


def without_grace(deadline: Deadline) -> Deadline:
    """For work that the answer can do without."""
    return Deadline(deadline.soft, deadline.soft, deadline.switch)


def with_grace(deadline: Deadline) -> Deadline:
    """For work that must be done in full or not at all."""
    return Deadline(deadline.hard, deadline.hard, deadline.switch)


def seconds_left(deadline: Deadline) -> float:
    return -math.inf if deadline.switch[0] else deadline.soft - now()


def is_overdue(deadline: Deadline) -> bool:
    return is_cancelled(deadline) or now() >= deadline.hard


@inner
def expired(deadline: Deadline) -> bool:
    return bool(compiled_now() >= deadline.soft or deadline.switch[0] > 0.0)


@inner
def overdue(deadline: Deadline) -> bool:
    return bool(compiled_now() >= deadline.hard or deadline.switch[0] > 0.0)
