"""What every file format is turned into: named columns, read a batch of rows at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cautio.errors import TooLargeError, UnreadableFileError
from cautio.tables.note import Note

BATCH_ROWS = 32_768
_LONGEST_QUOTE = 60

# A NumPy array with one entry for each row, or an Arrow array.
Cells = Any
Result = TypeVar("Result")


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
                f"The file has {count} {limit.replace('_', ' ')} or more, and the limit is "
                f"{most} (CAUTIO_MAX_{limit.upper()}).",
                field="file",
                limit=most,
            )


class CellError(Exception):
    """A cell will not do. The batch knows where it is in the file."""

    def __init__(self, row: int, fault: str) -> None:
        self.row, self.fault = int(row), fault


@dataclass
class Batch:
    columns: dict[str, Cells]
    lines: Any = None  # each row's line in a text file
    episode: str | None = None  # set when the batch is one whole episode
    first_row: int = 0
    # The actions that this batch's file writes as text, though they are numbers.
    numbers: dict[str, int | float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def read(self, name: str, convert: Callable[[Cells], Result]) -> Result:
        with self.placing_errors(name):
            return convert(self.columns[name])

    @contextmanager
    def placing_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            line = None if self.lines is None else int(self.lines[error.row])
            row = self.first_row + error.row
            raise cell_error(name, row, error.fault, line=line, episode=self.episode) from None


class Step(NamedTuple):
    """Something that was done to rows on their way into a log."""

    what: str
    rows: int
    detail: str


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
    preparation: list[Step] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    # By column and coordinate, the rounding that the file states, as its values do not show it.
    rounding: dict[str, list[float]] = field(default_factory=dict)
    note: Note | None = None  # of a download

    @property
    def is_text(self) -> bool:
        """If not, the format has types, and the text "1" is not the number 1."""
        return self.format in ("csv", "json", "xlsx")


def quoted(text: object) -> str:
    """Users' text for a message, cut short."""
    whole = str(text)
    return repr(whole if len(whole) <= _LONGEST_QUOTE else whole[:_LONGEST_QUOTE] + "…")


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(quoted(name) for name in names[:12]) + more


def unreadable(detail: str, **place: Any) -> UnreadableFileError:
    return UnreadableFileError(detail, field="file", **place)


def cell_error(name: str, row: int, fault: str, **place: int | str | None) -> UnreadableFileError:
    known = {key: value for key, value in place.items() if value is not None}
    also = "".join(f" ({key} {value})" for key, value in known.items())
    detail = f"In column {quoted(name)}, row {row}{also} {fault}."
    return unreadable(detail, row=row, column=name[:64], **known)
