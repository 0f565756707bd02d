"""Spread work over the cores. Threads are enough, because kernels release the GIL."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

# An entry for each thread that wants the limit, which is the whole process's.
_limits, _lock = list[Any](), Lock()


def core_count(root: Path = Path("/")) -> int:
    """A container sees all of its host's cores, but is paused when it has used its quota."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([seen, *_quotas(root)])


@cache
def _quotas(root: Path) -> list[int]:
    """In whole cores, those of this process's control groups and of the groups around them."""
    try:
        entries = [line.split(":", 2) for line in _text(root / "proc/self/cgroup").splitlines()]
    except OSError:
        return []
    top, quotas = root / "sys/fs/cgroup", []
    for _, controllers, path in entries:
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 names its controllers. A container may have its own group mounted as the top.
        mount = top / "cpu" if controllers else top
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            # No limit is "max" or −1.
            with suppress(OSError, ValueError):
                text = " ".join(_text(mount / group / name) for name in files)
                quota, period = map(int, text.split())
                quotas += [math.ceil(quota / period)] if min(quota, period) > 0 else []
    return quotas


def _text(path: Path) -> str:
    return os.fsdecode(path.read_bytes())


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
