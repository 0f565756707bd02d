"""Read files as a log, and describe it."""

from datetime import UTC, datetime
from typing import Annotated, Any, BinaryIO, Literal, NotRequired, cast

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.data.log import ENDS_EPISODE, NO_HISTORY, TERMINAL, TIMEOUT
from cautio.data.reading.isolated import read_isolated
from cautio.data.reading.read import Reading, read_files
from cautio.numerics.arrays import Floats
from cautio.questions.fields import Request
from cautio.questions.limits import QuestionLimits
from cautio.questions.parsing import parse
from cautio.tables.opening import can_crash
from cautio.tables.options import Options
from cautio.values import LONGEST_NAME

Names = str | Annotated[list[str], Field(max_length=2048)]


class Columns(Request):
    """Columns by name. A role that is left out is found by its usual names; [] means none.

    A flag may be given as `column=value`.
    """

    state: Names | None = None
    next_state: Names | None = None
    action: Names | None = None
    reward: Names | None = None
    terminal: Names | None = None
    not_terminal: Names | None = None
    timeout: Names | None = None
    episode: Names | None = None
    episode_start: Names | None = None
    episode_end: Names | None = None
    resumes: Names | None = None
    step: Names | None = None
    ignore: Names | None = None


class UploadOptions(Request):
    columns: Columns = Columns()
    float32: bool = False
    """The numbers were float32 before they were saved, though the file may not show it."""
    lags: Annotated[int, Field(ge=0, le=10**6)] = 0
    """How many earlier measurements join the state."""
    action_lags: Annotated[int, Field(ge=0, le=10**6)] = 0
    """How many earlier actions join the state."""
    exact: bool | Annotated[list[str], Field(max_length=2048)] = False
    """All columns, or those named, are exact to the last digit, though they look rounded."""
    shift: dict[str, Literal[-1, 1]] | None = None
    """Moves the action's or the reward's column: −1 if a value belongs to the row before."""
    padding: bool | None = None
    """Whether each episode's last row holds only an observation. By default, told from the rows."""
    jumps: Literal["ends", "real"] | None = None
    """Where the state jumps from one row to the next: whether a new run starts, or it is real."""
    interval: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Resamples a series, in its clock's units: the state at each instant, and the mean input."""
    sheet: Annotated[str, Field(max_length=LONGEST_NAME)] | None = None
    """The sheet to read, if a workbook has several."""


Role = Literal[
    "state",
    "next_state",
    "action",
    "reward",
    "terminal",
    "not_terminal",
    "timeout",
    "episode",
    "episode_start",
    "episode_end",
    "resumes",
    "step",
    "ignored",
]


class ColumnReading(TypedDict):
    name: str
    role: Role


class ActionCount(TypedDict):
    action: Action
    rows: int


class Rounding(TypedDict):
    """Half of the last digit where a column is plainly rounded, and otherwise 0."""

    state: list[float]
    next_state: list[float]
    reward: float


class InputRange(TypedDict):
    name: str
    low: float
    high: float


class Preparation(TypedDict):
    """What was done to how many rows. `what` is a name for programs, and `detail` a sentence."""

    what: str
    rows: int
    detail: str


class Dataset(TypedDict):
    """`rows` counts the transitions with a usable successor. A state follows `coordinates`.

    With `unexplained_ends`, a question of several steps must declare `episodes_end`. Actions
    that are too many for labels are described by `inputs`, and need `action_space` in a question.
    """

    id: str
    name: str
    created_at: str
    format: str
    rows: int
    rows_read: int
    rows_without_successor: int
    rows_without_history: int
    padding_rows: NotRequired[int]
    preparation: NotRequired[list[Preparation]]
    terminal_rows: int
    timeout_rows: int
    episodes: int
    unexplained_ends: NotRequired[int]
    rounding: NotRequired[Rounding]
    coordinates: list[str]
    actions: list[ActionCount]
    inputs: NotRequired[list[InputRange]]
    has_reward: NotRequired[bool]
    columns: list[ColumnReading]


def read_log(files: list[BinaryIO], fields: dict[str, Any], limits: QuestionLimits) -> Reading:
    """Each file is one run, or several. `fields` are those of an upload."""
    options = Options.of(**parse(UploadOptions, fields).model_dump(exclude_none=True))
    read = read_isolated if any(map(can_crash, files)) else read_files
    return read(files, options, limits.of_tables)


def _ranges(names: list[str], inputs: Floats) -> list[InputRange]:
    ends = zip(names, inputs.min(axis=0).tolist(), inputs.max(axis=0).tolist(), strict=True)
    return [{"name": name[:LONGEST_NAME], "low": low, "high": high} for name, low, high in ends]


def description_of(reading: Reading, id: str, name: str) -> Dataset:
    log = reading.log
    usable, d = log.usable(), len(log.coordinates)
    errors = [float(f"{error:.1g}") for error in log.printing_errors.tolist()]
    counts = np.bincount(log.codes[usable], minlength=len(log.actions)).tolist()

    labels: list[ActionCount] = [
        {"action": u, "rows": n} for u, n in zip(log.actions, counts, strict=True)
    ]

    def flagged(bit: int) -> int:
        return int(np.count_nonzero(log.flags & bit))

    return {
        "id": id,
        "name": name[:LONGEST_NAME],
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "format": reading.format,
        "rows": sum(counts),
        "rows_read": reading.rows_read,
        "rows_without_successor": len(usable) - sum(counts) - flagged(NO_HISTORY),
        "rows_without_history": flagged(NO_HISTORY),
        "padding_rows": reading.padding_rows,
        "preparation": [
            {"what": what, "rows": rows, "detail": detail}
            for what, rows, detail in reading.preparation
        ],
        "terminal_rows": flagged(TERMINAL),
        "timeout_rows": flagged(TIMEOUT),
        "episodes": flagged(ENDS_EPISODE),
        "unexplained_ends": len(log.unexplained_ends),
        "rounding": {"state": errors[:d], "next_state": errors[d:-1], "reward": errors[-1]},
        "coordinates": [name[:LONGEST_NAME] for name in log.coordinates],
        "actions": labels if log.inputs is None else [],
        "inputs": [] if log.inputs is None else _ranges(log.input_names, log.inputs),
        "has_reward": log.has_reward,
        "columns": [
            {"name": column[:LONGEST_NAME], "role": cast(Role, role.replace("ignore", "ignored"))}
            for role, columns in reading.roles.items()
            for column in columns
        ],
    }
