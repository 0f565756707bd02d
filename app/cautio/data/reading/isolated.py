"""Read a file in a process of its own, because a damaged one can hang or crash its reader."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from io import BytesIO
from typing import BinaryIO

from cautio.data.log import Log
from cautio.data.reading.read import Reading, read_files
from cautio.errors import TooLargeError, UnreadableFileError
from cautio.tables.options import Options
from cautio.tables.source import Limits, Step, unreadable

# The child has this long, and a second more for each megabyte.
SECONDS = 30.0
_ERRORS = {error.name: error for error in (TooLargeError, UnreadableFileError)}


def read_isolated(files: list[BinaryIO], options: Options, limits: Limits) -> Reading:
    """Like `read_files`. The child writes a line of JSON and then the log."""
    size = sum(file.seek(0, os.SEEK_END) for file in files)
    settings = json.dumps([asdict(options), limits])
    with tempfile.TemporaryFile() as output, ExitStack() as stack:
        files = [_on_disk(file, stack) for file in files]
        try:
            descriptors = [file.fileno() for file in (output, *files)]
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
                input=settings.encode(),
                pass_fds=descriptors,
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
        reading = Reading(Log.load(output), *outcome["reading"])
        return reading._replace(preparation=[Step(*step) for step in reading.preparation])


def _on_disk(file: BinaryIO, stack: ExitStack) -> BinaryIO:
    if not isinstance(file, BytesIO):
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    copy.write(file.getvalue())
    copy.flush()
    return copy


def _serve(files: list[BinaryIO], output: BinaryIO) -> None:
    options, limits = json.load(sys.stdin)
    try:
        log, *described = read_files(files, Options(**options), Limits(*limits))
    except (TooLargeError, UnreadableFileError) as error:
        outcome = {"error": error.name, "detail": error.detail, "facts": error.facts}
        output.write(json.dumps(outcome).encode() + b"\n")
    else:
        output.write(json.dumps({"reading": described}).encode() + b"\n")
        log.save(output)


if __name__ == "__main__":
    try:
        with os.fdopen(int(sys.argv[1]), "wb") as out:
            _serve([os.fdopen(int(descriptor), "rb") for descriptor in sys.argv[2:]], out)
    except OSError as failure:
        sys.exit(failure.errno)
