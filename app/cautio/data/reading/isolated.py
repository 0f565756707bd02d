"""Read a file in a process of its own, because a damaged one can hang or crash libhdf5."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from typing import BinaryIO

from cautio.data.log import Log
from cautio.data.reading.read import Reading, read_file
from cautio.errors import TooLargeError, UnreadableFileError
from cautio.tables.options import Options
from cautio.tables.source import Limits, unreadable

# The child has this long, and a second more for each megabyte.
SECONDS = 30.0
_ERRORS = {error.name: error for error in (TooLargeError, UnreadableFileError)}


def read_isolated(file: BinaryIO, options: Options, limits: Limits) -> Reading:
    """Like `read_file`. The child writes a line of JSON and then the log."""
    size = file.seek(0, os.SEEK_END)
    settings = json.dumps([asdict(options), limits])
    with tempfile.TemporaryFile() as output:
        try:
            command = [
                sys.executable,
                "-P",
                "-m",
                __name__,
                str(file.fileno()),
                str(output.fileno()),
            ]
            child = subprocess.run(
                command,
                input=settings.encode(),
                pass_fds=(file.fileno(), output.fileno()),
                timeout=SECONDS + size / 1e6,
            )
        except subprocess.TimeoutExpired:
            raise unreadable("The file is damaged: reading it did not end.") from None
        if child.returncode < 0:
            raise unreadable("The file is damaged: reading it crashed.")
        if child.returncode > 0:
            raise OSError(child.returncode, os.strerror(child.returncode))
        output.seek(0)
        outcome = json.loads(output.readline())
        if "error" in outcome:
            raise _ERRORS[outcome["error"]](outcome["detail"], **outcome["facts"])
        return Reading(Log.load(output), *outcome["reading"])


def _serve(file: BinaryIO, output: BinaryIO) -> None:
    options, limits = json.load(sys.stdin)
    try:
        log, *described = read_file(file, Options(**options), Limits(*limits))
    except (TooLargeError, UnreadableFileError) as error:
        outcome = {"error": error.name, "detail": error.detail, "facts": error.facts}
        output.write(json.dumps(outcome).encode() + b"\n")
    else:
        output.write(json.dumps({"reading": described}).encode() + b"\n")
        log.save(output)


if __name__ == "__main__":
    try:
        with os.fdopen(int(sys.argv[1]), "rb") as given, os.fdopen(int(sys.argv[2]), "wb") as out:
            _serve(given, out)
    except OSError as failure:
        sys.exit(failure.errno)
