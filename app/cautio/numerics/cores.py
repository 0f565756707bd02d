"""Spread work over the cores. Threads are enough, because kernels release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

# An entry for each thread that wants the limit, which is the whole process's.
_limits, _lock = list[Any](), Lock()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """On small matrices its threads mostly wait, and they would fight those of `map_on_cores`."""
    with _lock:
        _limits.append(_limits[0] if _limits else threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) and not _limits:
                limit.restore_original_limits()


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item], is_worth_threads: bool = True
) -> list[Result]:
    """Like `map`. The first error stops the work and is raised."""
    if not is_worth_threads:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for i in waiting:
                results[i] = function(items[i])
        finally:
            # After an error, the other threads have nothing left to take.
            list(waiting)

    with ThreadPoolExecutor(core_count()) as pool:
        helpers = [pool.submit(work) for _ in range(min(core_count(), len(items)) - 1)]
        work()
        for helper in helpers:
            helper.result()
    return [results[i] for i in range(len(items))]
