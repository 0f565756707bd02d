"""A line on standard error that says what long work is doing."""

import sys
import time
from typing import Self

from cautio.interface.text import at_least, at_most

# Quick work shows nothing.
QUIET_SECONDS = 0.5
READING, AUDITING, SOLVING = "Reading", "Auditing", "Solving"


def closing_in(low: float, high: float) -> str:
    return f"Between {at_least(low)} and {at_most(high)}"


class Status:
    """It shows on a terminal and in a notebook, and leaves nothing behind."""

    def __init__(self) -> None:
        self._began, self._width = time.monotonic(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._write(" " * self._width + "\r")

    def show(self, stage: str, share: float | None = None) -> None:
        seconds, stream = time.monotonic() - self._began, sys.stderr
        is_watched = stream is not None and (stream.isatty() or "ipykernel" in sys.modules)
        if is_watched and seconds >= QUIET_SECONDS:
            line = f"{stage}{f' {share:.0%}' if share else ''} ({seconds:.0f} s)"
            self._width = max(self._width, len(line))
            self._write(line.ljust(self._width))

    def _write(self, text: str) -> None:
        print(f"\r{text}", end="", file=sys.stderr, flush=True)
