"""One line of JSON for each event, on standard error. Keys and users' data never reach it."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_USUAL = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage().strip(),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _USUAL}
        if id := request_id.get():
            line["request_id"] = id
        error = record.exc_info[1] if record.exc_info else None
        while error and error.__cause__:
            error = error.__cause__
        if error:
            # Most messages can quote a value. Those of the system and the connection cannot.
            is_safe = isinstance(error, OSError) or type(error).__name__ == "OperationalError"
            line["error"] = type(error).__name__ + (f": {error}" if is_safe else "")
            frames = traceback.extract_tb(error.__traceback__)
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return orjson.dumps(line, default=str).decode()


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # No line names its thread, process or caller, and finding them out is half the cost of one.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    for name in ("cautio", "uvicorn.error"):
        logging.getLogger(name).setLevel(level.upper())
