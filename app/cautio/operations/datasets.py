"""Upload, describe and diagnose data sets."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import BinaryIO, Literal, NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.data.log import ENDS_EPISODE, NO_HISTORY, TERMINAL, TIMEOUT
from cautio.data.reading.isolated import read_isolated
from cautio.data.reading.read import Reading, read_file
from cautio.server.settings import Settings
from cautio.server.store.database import storage_errors
from cautio.server.store.datasets import Datasets
from cautio.tables.opening import HDF5_MAGIC
from cautio.tables.options import Options
from cautio.tables.source import Limits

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


class Dataset(TypedDict):
    """`rows` counts the transitions with a usable successor. A state follows `coordinates`.

    With `unexplained_ends`, a question of several steps must declare `episodes_end`.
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
    terminal_rows: int
    timeout_rows: int
    episodes: int
    unexplained_ends: NotRequired[int]
    rounding: NotRequired[Rounding]
    coordinates: list[str]
    actions: list[ActionCount]
    columns: list[ColumnReading]


class DatasetPage(TypedDict):
    """Pass `next` as `cursor` for the following page. It is null on the last."""

    datasets: list[Dataset]
    next: int | None


LONGEST_NAME = 200


def limits_of(settings: Settings) -> Limits:
    return Limits(*(getattr(settings, f"max_{limit}") for limit in Limits._fields))


def upload(
    store: Datasets, settings: Settings, file: BinaryIO, name: str, options: Options
) -> Dataset:
    """Store a file's transitions, unless they are there already, and say how it was read."""
    file.seek(0)
    read = read_isolated if file.read(len(HDF5_MAGIC)) == HDF5_MAGIC else read_file
    with storage_errors():
        reading = read(file, options, limits_of(settings))

    dataset = _description(reading, store.id_for(reading.log), name)
    # Writing mostly waits for the disk, so the index is built meanwhile.
    with ThreadPoolExecutor(1) as pool:
        stored = pool.submit(store.add, dataset["id"], reading.log, dataset)
        sample = reading.log.sample()
    stored.result()
    store.sample(dataset["id"], sample)
    return dataset


def _description(reading: Reading, id: str, name: str) -> Dataset:
    log = reading.log
    usable, d = log.usable(), len(log.coordinates)
    errors = [float(f"{error:.1g}") for error in log.printing_errors.tolist()]
    counts = np.bincount(log.codes[usable], minlength=len(log.actions)).tolist()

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
        "padding_rows": reading.rows_read - len(usable),
        "terminal_rows": flagged(TERMINAL),
        "timeout_rows": flagged(TIMEOUT),
        "episodes": flagged(ENDS_EPISODE),
        "unexplained_ends": len(log.unexplained_ends),
        "rounding": {"state": errors[:d], "next_state": errors[d:-1], "reward": errors[-1]},
        "coordinates": [name[:LONGEST_NAME] for name in log.coordinates],
        "actions": [{"action": u, "rows": n} for u, n in zip(log.actions, counts, strict=True)],
        "columns": [
            {"name": column[:LONGEST_NAME], "role": cast(Role, role.replace("ignore", "ignored"))}
            for role, columns in reading.roles.items()
            for column in columns
        ],
    }
