"""Logs in the data folder, which is never left with half of one."""

import fcntl
import os
import secrets
from contextlib import suppress
from pathlib import Path

from cautio.transitions.log import Log

_PARTIAL = ".partial"


def write_log(folder: Path, log: Log) -> Path:
    """Write under a new name. The file is whole and on disk before it has that name."""
    path = folder / f"{secrets.token_hex(16)}.log"
    partial = path.with_suffix(_PARTIAL)
    try:
        with partial.open("xb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            log.save(file)
            file.flush()
            os.fsync(file.fileno())
            partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
    return path


def sweep(folder: Path) -> None:
    """Remove what a killed writer left. A live writer still holds its file's lock."""
    for partial in folder.glob(f"*{_PARTIAL}"):
        with suppress(BlockingIOError, FileNotFoundError), partial.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            partial.unlink()
