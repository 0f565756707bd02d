"""The clock of every time limit. It stands still while any thread waits for a kernel.

One clock serves the whole process, since a question also waits for those ahead of it in a queue.
"""

import ctypes
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, cast

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

# The reading at which the clock stands, if it does, and how far it is behind the system's.
_STANDS_AT, _BEHIND = range(2)
_state = (ctypes.c_double * 2)(math.inf, 0.0)
# A kernel that is kept on disk cannot hold an address, so it finds the state by name.
_SYMBOL = "cautio_clock"
binding.add_symbol(_SYMBOL, ctypes.addressof(_state))

_stops: list[None] = []
_lock = Lock()


def now() -> float:
    system = time.clock_gettime(time.CLOCK_MONOTONIC)
    return float(min(_state[_STANDS_AT], system - _state[_BEHIND]))


@contextmanager
def stopped() -> Iterator[None]:
    with _lock:
        _state[_STANDS_AT] = now()
        _stops.append(None)
    try:
        yield
    finally:
        with _lock:
            _stops.pop()
            if not _stops:
                # Readers take no lock, so they read these two in the opposite order.
                _state[_BEHIND] = time.clock_gettime(time.CLOCK_MONOTONIC) - _state[_STANDS_AT]
                _state[_STANDS_AT] = math.inf


def _emit_now(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    word, integer, double = ir.IntType(64), ir.IntType(32), ir.DoubleType()
    timespec = cgutils.alloca_once(builder, word, size=2)
    clock_gettime = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(integer, [integer, timespec.type]), "clock_gettime"
    )
    builder.call(clock_gettime, [integer(time.CLOCK_MONOTONIC), timespec])
    seconds, nanoseconds = (
        builder.sitofp(builder.load(builder.gep(timespec, [word(i)])), double) for i in (0, 1)
    )
    system = builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))
    state = context.get_c_value(builder, double, _SYMBOL)
    stands_at, behind = (
        builder.load_atomic(builder.gep(state, [word(i)]), "acquire", 8)
        for i in (_STANDS_AT, _BEHIND)
    )
    running = builder.fsub(system, behind)
    return builder.select(builder.fcmp_ordered("<", stands_at, running), stands_at, running)


# `now`, for compiled code.
compiled_now = cast(Callable[[], float], intrinsic(lambda _: (types.float64(), _emit_now)))
