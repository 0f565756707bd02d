"""What every numba kernel shares: array types, the clock and scratch memory."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from cautio.jit import inline, inner, routine

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Number = TypeVar("Number", np.float64, np.int64)

ROUNDOFF = 2.0**-53
# Covers every error that underflow can cause in a distance.
TINY = 1e-150
# Deep enough for a depth-first walk of any balanced tree that fits in memory.
STACK_SIZE = 128
GRACE_SECONDS = 0.5

_MONOTONIC = time.CLOCK_MONOTONIC


def _emit_clock(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, integer, double = ir.IntType(64), ir.IntType(32), ir.DoubleType()
        timespec = cgutils.alloca_once(builder, word, size=2)
        clock_gettime = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(integer, [integer, timespec.type]), "clock_gettime"
        )
        builder.call(clock_gettime, [integer(_MONOTONIC), timespec])
        seconds, nanoseconds = (
            builder.sitofp(builder.load(builder.gep(timespec, [word(i)])), double) for i in (0, 1)
        )
        return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))

    return types.float64(), emit


def _stack_of(item: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(item), size=STACK_SIZE)

    return intrinsic(lambda _: (types.CPointer(item)(), emit))


_clock = cast(Callable[[], float], intrinsic(_emit_clock))
# Room for STACK_SIZE integers, or floats, in the calling function's own frame.
stack_memory = cast(Callable[[], Ints], _stack_of(types.int64))
stack_numbers = cast(Callable[[], Floats], _stack_of(types.float64))


class Deadline(NamedTuple):
    """When kernels stop improving an answer, and when they give up on having one at all.

    Every deadline that is made from another shares its `switch`, so that `cancel` ends them all.
    """

    soft: float
    hard: float
    switch: Floats


def deadline_in(seconds: float, following: Deadline | None = None) -> Deadline:
    """It is cancelled together with the deadline that it is `following`."""
    end = time.clock_gettime(_MONOTONIC) + seconds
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
    return -math.inf if deadline.switch[0] else deadline.soft - time.clock_gettime(_MONOTONIC)


def is_overdue(deadline: Deadline) -> bool:
    return is_cancelled(deadline) or time.clock_gettime(_MONOTONIC) >= deadline.hard


@inner
def expired(deadline: Deadline) -> bool:
    return bool(_clock() >= deadline.soft or deadline.switch[0] > 0.0)


@inner
def overdue(deadline: Deadline) -> bool:
    return bool(_clock() >= deadline.hard or deadline.switch[0] > 0.0)


@inline
def copy_into(target: NDArray[Number], source: NDArray[Number]) -> None:
    """`target[:] = source`, which numba takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@routine
def with_room(table: NDArray[Number], rows: int) -> NDArray[Number]:
    """The table itself if it has this many rows, otherwise a longer copy."""
    if rows <= len(table):
        return table
    longer = np.empty((max(rows, 2 * len(table)), table.shape[1]), table.dtype)
    for i in range(len(table)):
        for j in range(table.shape[1]):
            longer[i, j] = table[i, j]
    return longer
