"""Files in the data folder, which is never left with half of one."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PARTIAL = ".partial"


@contextmanager
def written(path: Path) -> Iterator[BinaryIO]:
    """The file is whole and on disk before it has this name."""
    partial = path.with_name(secrets.token_hex(16) + _PARTIAL)
    try:
        with partial.open("xb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(file.fileno())
            partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def sync(folder: Path) -> None:
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def sweep(folder: Path) -> None:
    """Remove what a killed writer left. A live writer still holds its file's lock."""
    for partial in folder.glob(f"*{_PARTIAL}"):
        with suppress(BlockingIOError, FileNotFoundError), partial.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            partial.unlink()
