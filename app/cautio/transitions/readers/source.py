"""What every file format is turned into: named columns, read a batch of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cautio.errors import TooLargeError, UnreadableFileError

BATCH_ROWS = 32_768
_LONGEST_QUOTE = 60

# A NumPy array with one entry for each row, or an Arrow array.
Cells = Any


class Limits(NamedTuple):
    rows: int
    unpacked_bytes: int
    dimensions: int
    actions: int
    columns: int

    def require(self, limit: str, count: int) -> None:
        most = getattr(self, limit)
        if count > most:
            raise TooLargeError(
                f"The file has {count} {limit.replace('_', ' ')} or more, and this server allows "
                f"{most} (CAUTIO_MAX_{limit.upper()}).",
                field="file",
                limit=most,
            )


@dataclass
class Batch:
    columns: dict[str, Cells]
    lines: Any = None  # each row's line in a text file
    episode: str | None = None  # set when the batch is one whole episode


@dataclass
class Source:
    format: str
    names: list[str]
    # Starts from the first row each time that it is called.
    batches: Callable[[list[str]], Iterator[Batch]]
    rows: int | None = None
    decimal_comma: bool = False
    # Entries of the file that do not have a value for each row.
    extras: list[str] = field(default_factory=list)


def quoted(text: object) -> str:
    """Users' text for a message, cut short."""
    whole = str(text)
    return repr(whole if len(whole) <= _LONGEST_QUOTE else whole[:_LONGEST_QUOTE] + "…")


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(quoted(name) for name in names[:12]) + more


def unreadable(detail: str, **place: Any) -> UnreadableFileError:
    return UnreadableFileError(detail, field="file", **place)
