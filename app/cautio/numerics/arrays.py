"""What every numba kernel shares: array types, rounding and scratch memory."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from cautio.numerics.jit import inline, routine

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Number = TypeVar("Number", np.float64, np.int64)

ROUNDOFF = 2.0**-53
# Covers every error that underflow can cause in a distance.
TINY = 1e-150
# Deep enough for a depth-first walk of any balanced tree that fits in memory.
STACK_SIZE = 128


def _stack_of(item: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(item), size=STACK_SIZE)

    return intrinsic(lambda _: (types.CPointer(item)(), emit))


# Room for STACK_SIZE integers, or floats, in the calling function's own frame.
stack_memory = cast(Callable[[], Ints], _stack_of(types.int64))
stack_numbers = cast(Callable[[], Floats], _stack_of(types.float64))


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


def excess(high: float, low: float) -> float:
    """max(high − low, 0), rounded up."""
    return math.nextafter(high - low, math.inf) if high > low else 0.0
