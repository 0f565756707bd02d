"""A log's file: a line of JSON, then its table, codes and flags, each in NumPy's npy format."""

import fcntl
import json
import os
import secrets
from contextlib import suppress
from pathlib import Path

import numpy as np

from cautio.errors import StorageError
from cautio.transitions.log import Log

FORMAT_VERSION = 1
_PARTIAL = ".partial"


def write_log(folder: Path, log: Log) -> Path:
    """Write under a new name. The file is whole and on disk before it has that name."""
    path = folder / f"{secrets.token_hex(16)}.log"
    partial = path.with_suffix(_PARTIAL)
    header = {"actions": log.actions, "coordinates": log.coordinates, "bits": log.bits}
    try:
        with partial.open("xb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps({"format_version": FORMAT_VERSION, **header}).encode() + b"\n")
            for array in (log.table, log.codes, log.flags):
                # NumPy's own writer would hide the reason for a failed write.
                np.lib.format.write_array_header_1_0(
                    file, np.lib.format.header_data_from_array_1_0(array)
                )
                file.write(array.data)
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


def read_log(path: Path) -> Log:
    with path.open("rb") as file:
        header = json.loads(file.readline())
        if header.pop("format_version") != FORMAT_VERSION:
            raise StorageError(
                "A later version of Cautio stored this data set. Upgrade to open it."
            )
        table, codes, flags = (np.lib.format.read_array(file, allow_pickle=False) for _ in range(3))
    return Log(table, codes, flags, **header)


def sweep(folder: Path) -> None:
    """Remove what a killed writer left. A live writer still holds its file's lock."""
    for partial in folder.glob(f"*{_PARTIAL}"):
        with suppress(BlockingIOError, FileNotFoundError), partial.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            partial.unlink()
