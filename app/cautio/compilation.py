"""Compile every kernel in helper processes, which leave this one free to answer.

numba compiles one function at a time in a process, mostly with the GIL held. A question that needs
a kernel meanwhile waits for that kernel's file alone.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from threading import Thread

from cautio.numerics.cores import core_count
from cautio.numerics.kernel_files import is_sealed, seal, writable_folder
from cautio.warm_up import PARTS, warm_up

# Each takes most of a gigabyte, and repeats the work on the routines that it shares with another.
_MOST_HELPERS = 2


class Compilation(Thread):
    """It ends with every kernel on disk and loaded, or with an `error`."""

    total = len(PARTS)

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._ready: list[int] = []
        self.error: Exception | None = None

    @property
    def done(self) -> int:
        return len(self._ready)

    def __str__(self) -> str:
        return f"Compiling the solvers, this once: {self.done} of {self.total} parts are ready"

    def run(self) -> None:
        waiting = iter(range(self.total))
        count = min(core_count(), _MOST_HELPERS) if writable_folder() else 0
        helpers = [Thread(target=self._direct, args=[waiting], daemon=True) for _ in range(count)]
        for helper in helpers:
            helper.start()
        for helper in helpers:
            helper.join()
        try:
            # What the helpers have not left on disk is compiled here, where its errors show.
            for part in sorted(set(range(self.total)) - set(self._ready)):
                PARTS[part]()
                self._ready.append(part)
            warm_up()
            seal()
        except Exception as error:
            self.error = error

    def _direct(self, waiting: Iterator[int]) -> None:
        with (
            suppress(OSError),
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            ) as helper,
        ):
            assert helper.stdin
            assert helper.stdout
            for part in waiting:
                helper.stdin.write(b"%d\n" % part)
                if not helper.stdout.readline():
                    return
                self._ready.append(part)


def in_background() -> Compilation | None:
    """None if every kernel is on disk already."""
    if is_sealed():
        return None
    (compilation := Compilation()).start()
    return compilation


def _help() -> None:
    """Compile each part that is named. The input closes when the parent ends, even if killed."""

    def compile_part(part: int) -> None:
        try:
            PARTS[part]()
            print(flush=True)
        except Exception:
            os._exit(1)

    gc.disable()
    try:
        for line in sys.stdin:
            Thread(target=compile_part, args=[int(line)], daemon=True).start()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _help()
