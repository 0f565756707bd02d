"""What every numba kernel shares: array types, the clock and scratch memory."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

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


def _emit_stack(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.IntType(64), size=STACK_SIZE)

    return types.CPointer(types.int64)(), emit


_clock = cast(Callable[[], float], intrinsic(_emit_clock))
# Room for STACK_SIZE integers in the calling function's own frame.
stack_memory = cast(Callable[[], Ints], intrinsic(_emit_stack))


def deadline_in(seconds: float) -> Floats:
    """When kernels stop improving an answer, and when they give up on having one at all.

    It is an array, so that another thread can bring it forward.
    """
    end = time.clock_gettime(_MONOTONIC) + seconds
    return np.array([end, end + GRACE_SECONDS])


def share_of(deadline: Floats, share: float) -> Floats:
    """A deadline that leaves the rest of the time to later work."""
    return np.array([deadline[0] - (1 - share) * max(seconds_left(deadline), 0.0), deadline[1]])


def without_grace(deadline: Floats) -> Floats:
    """For work that the answer can do without."""
    return deadline[:1].repeat(2)


def seconds_left(deadline: Floats) -> float:
    return float(deadline[0]) - time.clock_gettime(_MONOTONIC)


@inner
def expired(deadline: Floats) -> bool:
    return bool(_clock() >= deadline[0])


@inner
def overdue(deadline: Floats) -> bool:
    return expired(deadline[1:])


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
