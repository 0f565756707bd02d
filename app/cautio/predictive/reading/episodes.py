"""Episodes from a table, whose cells are names and not coordinates."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, BinaryIO, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cautio.compiled import Floats, Ints
from cautio.predictive.learning.episodes import BLANK, Episodes
from cautio.predictive.names import LONGEST_NAME, Names, spelt
from cautio.predictive.reading.draft import ModelLimits
from cautio.transitions.readers.cells import flags, is_text, labels, numbers, require_finite
from cautio.transitions.readers.names import ROLE_NAMES, compact, is_episode_id, plays
from cautio.transitions.readers.plan import Options, require_one, require_present, require_unique
from cautio.transitions.readers.read import HDF5_MAGIC, opened
from cautio.transitions.readers.source import (
    CellError,
    Cells,
    Limits,
    Source,
    cell_error,
    listed,
    quoted,
    unreadable,
)

# Earlier groups of a role win over later ones.
_NAMES = {
    "action": ROLE_NAMES["action"],
    "observation": ("observation observations obs", "o z"),
    "next_observation": (
        "nextobservation nextobservations nextobs observationnext obsnext newobs",
    ),
    "state": ("state states", "s"),
    "next_state": ("nextstate nextstates statenext newstate", "snext nexts"),
    "reward": ROLE_NAMES["reward"],
    "probability": (
        "probability probabilities prob probs propensity actionprobability actionprob actionprobs "
        "behaviourprobability behaviorprobability behaviourprob behaviorprob",
        "p",
    ),
    "step": (ROLE_NAMES["step"][0], "t turn"),
}
_ENDS, _NOTHING = ("terminal", "timeout", "episode_end"), "\0"


class EpisodesRead(NamedTuple):
    episodes: Episodes
    roles: dict[str, str]
    format: str


class _Labels:
    def __init__(self, most: int) -> None:
        self.codes, self._spellings, self._most = dict[str, int](), dict[str, str](), most

    def encode(self, cells: Cells) -> Ints:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "U" and cells.size == len(cells):
            cells = pa.array(cells.ravel())
        if is_text(cells) or (isinstance(cells, pa.Array) and cells.null_count):
            cells = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
            cells = pc.if_else(pc.equal(cells, ""), _NOTHING, cells)
        distinct, positions = labels(cells)
        codes = np.full(len(distinct), BLANK)
        for position, value in enumerate(distinct):
            if value == _NOTHING or value != value:
                continue
            # A column with a blank is saved as decimals.
            name = re.sub(r"^(-?\d+)[.,]0+$", r"\1", spelt(value))
            if len(name) > LONGEST_NAME or not name.isprintable():
                fault = (
                    f"is {quoted(name)}, but a name is at most {LONGEST_NAME} printable characters"
                )
            elif (
                len(name) > 2 and (other := self._spellings.setdefault(_plain(name), name)) != name
            ):
                fault = (
                    f"is {quoted(name)}, and others are {quoted(other)}. Spell them alike or apart"
                )
            elif len(self.codes) == self._most and name not in self.codes:
                fault = f"takes it past {self._most} distinct names. Discretise it"
            else:
                codes[position] = self.codes.setdefault(name, len(self.codes))
                continue
            raise CellError(int(np.argmax(positions == position)), fault)
        return np.asarray(codes[positions])

    def in_order(self, codes: Ints) -> tuple[Names, Ints]:
        names = Names(sorted(self.codes, key=lambda name: (name.isdecimal() * len(name), name)))
        return names, np.array([*(names.codes[name] for name in self.codes), BLANK])[codes]


def _plain(name: str) -> str:
    return normalize("NFKC", name).casefold().rstrip(".")


def _number(cells: Cells, decimal_comma: bool, is_chance: bool) -> Floats:
    require_finite(values := numbers(cells, decimal_comma))
    if values.shape[1] != 1:
        raise CellError(0, f"has {values.shape[1]} numbers, where one is needed")
    for row in np.flatnonzero(is_chance & ((values <= 0) | (values > 1)))[:1]:
        raise CellError(
            row,
            f"is {values[row, 0]}, but an action that was taken had a probability above 0 and at "
            "most 1",
        )
    return values[:, 0].astype(np.float64)


def _roles_of(names: list[str], given: Mapping[str, str]) -> dict[str, str]:
    require_present(given.values(), names)
    roles, free = dict(given), [name for name in names if name not in given.values()]
    for role in (role for role in _NAMES if role not in given):
        groups = (
            [name for name in free if compact(name) in group.split()] for group in _NAMES[role]
        )
        found = next(filter(None, groups), [])
        require_one(role, found, names, is_needed=role == "action")
        if found:
            roles[role] = found[0]
    if not roles.keys() & {"observation", "next_observation", "state"}:
        raise unreadable(
            f"None of {listed(names)} is the observation or the state. Name it in columns, as "
            f'{{"observation": "…"}}.'
        )
    return roles


class _Table:
    """The columns that matter, whole, by their names."""

    def __init__(
        self, source: Source, given: Mapping[str, str], limits: Limits, most: ModelLimits
    ) -> None:
        self.roles, self.order = _roles_of(source.names, given), source.names
        free = [name for name in source.names if name not in self.roles.values()]
        self.ids = [given["episode"]] if "episode" in given else [*filter(is_episode_id, free)]
        self.ends = [name for name in free if any(plays(role, name) for role in _ENDS)]
        self.begins = [name for name in free if plays("episode_start", name)]
        self.labels = {
            role: _Labels(getattr(most, f"{role}s")) for role in ("action", "observation", "state")
        }
        readers: dict[str, Any] = {name: _Labels(limits.rows).encode for name in self.ids}
        readers |= dict.fromkeys([*self.ends, *self.begins], flags)
        for role, name in self.roles.items():
            if own := self.labels.get(role.removeprefix("next_")):
                readers[name] = own.encode
            elif role != "episode":
                readers[name] = partial(
                    _number, decimal_comma=source.decimal_comma, is_chance=role == "probability"
                )
        require_unique(readers, source.names)
        parts, count, lines, cuts = {name: [] for name in readers}, 0, [], []  # type: ignore[var-annotated]
        for batch in source.batches([*readers]):
            batch.first_row, count = count, count + len(batch)
            limits.require("rows", count)
            lines += [] if batch.lines is None else [np.asarray(batch.lines)]
            cuts += [] if batch.episode is None else [batch.first_row]
            for name, read in readers.items():
                parts[name].append(batch.read(name, read))
        if count == 0:
            raise unreadable("The file has no rows.")
        self.columns: dict[str, NDArray[Any]] = {
            name: np.concatenate(own) for name, own in parts.items()
        }
        self.count, self._lines, self._cuts = count, np.concatenate(lines) if lines else None, cuts
        for name in self.ids:
            self.require(name, np.flatnonzero(self.columns[name] == BLANK), "is empty")

    def of(self, role: str, rows: Ints) -> NDArray[Any]:
        blank = np.empty(0, np.int64 if role.removeprefix("next_") in self.labels else np.float64)
        return self.columns[self.roles[role]][rows] if role in self.roles else blank

    def require(self, column: str, faulty_rows: Ints, fault: str) -> None:
        if len(faulty_rows):
            row = int(faulty_rows.min())
            raise cell_error(
                column, row, fault, line=None if self._lines is None else int(self._lines[row])
            )

    def episodes(self) -> tuple[Ints, NDArray[np.bool_]]:
        """The rows, with each episode's together and in order, and which of those begin one."""
        groups = np.isin(np.arange(self.count), self._cuts).cumsum()
        for name in self.ids:
            groups = np.unique(groups * self.count + self.columns[name], return_inverse=True)[1]
        rows = groups.argsort(kind="stable")
        if self.ids and len(steps := self.of("step", np.arange(self.count))):
            by_step = np.lexsort([steps, groups])
            repeats = by_step[1:][(np.diff(groups[by_step]) == 0) & (np.diff(steps[by_step]) == 0)]
            # An id that is used again starts from the first step again. Then the file's order
            # stands.
            falls = (np.diff(groups[rows]) == 0) & (np.diff(steps[rows]) <= 0)
            if not len(repeats):
                rows = by_step
            elif not ((steps[rows[1:]] == steps.min()) & (np.diff(steps[rows]) < 0))[falls].all():
                self.require(self.roles["step"], repeats, "repeats a step of its episode")
        begins = np.diff(groups[rows], prepend=-1) != 0
        for name in self.begins:
            begins |= self.columns[name][rows]
        for name in self.ends:
            begins[1:] |= self.columns[name][rows[:-1]]
        if len(ticks := np.diff(self.of("step", rows))):
            begins[1:] |= ticks <= 0
            skips = ~begins[1:] & (ticks > 1.5 * ticks[~begins[1:]].min(initial=np.inf))
            self.require(
                self.roles["step"],
                rows[1:][skips],
                "skips a step, so the history before it is not known",
            )
        for role in ("observation", "state"):
            own, following = self.of(role, rows)[1:], self.of(f"next_{role}", rows)[:-1]
            if len(own) and len(following):
                breaks = (own != following) & (own != BLANK) & (following != BLANK)
                is_marked = self.ids or self.ends or self.begins
                # In a bare table of transitions, a break is all that shows where an episode ends.
                begins[1:] |= breaks & (not is_marked)
                self.require(
                    self.roles[role],
                    rows[1:][breaks & ~begins[1:]],
                    f"is not the next {role} of the row before",
                )
        return rows, begins


def read_episodes(
    file: BinaryIO,
    columns: Mapping[str, str],
    observes_first: bool | None,
    limits: Limits,
    most: ModelLimits,
) -> EpisodesRead:
    file.seek(0)
    if file.read(len(HDF5_MAGIC)) == HDF5_MAGIC:
        raise unreadable(
            "Episodes of names are not read from HDF5. Save them as CSV, Parquet, JSON or npz."
        )
    with opened(file, Options.of(columns), limits) as source:
        table = _Table(source, columns, limits, most)
    rows, begins = table.episodes()
    observations, observes_first = _observed(table, rows, begins, observes_first)
    names, coded = (
        {},
        {
            "action": table.of("action", rows),
            "observation": observations,
            "state": table.of("state", rows),
        },
    )
    for role, codes in coded.items():
        if len(codes):
            may_lack = np.roll(begins, -1) & (role == "observation" and not observes_first)
            column = table.roles.get(role) or table.roles["next_observation"]
            table.require(column, rows[(codes == BLANK) & ~may_lack], "is empty")
            table.require(column, rows[: int(codes.max() == BLANK)], "is empty, as all rows are")
            names[role], coded[role] = table.labels[role].in_order(codes)
    starts, values = (
        np.append(np.flatnonzero(begins), len(rows)),
        (table.of(role, rows) for role in ("reward", "probability")),
    )
    roles = table.roles | ({"episode": ", ".join(table.ids)} if table.ids else {})
    return EpisodesRead(
        Episodes(names, observes_first, starts, rows, *coded.values(), *values),
        roles,
        source.format,
    )


def _observed(
    table: _Table, rows: Ints, begins: NDArray[np.bool_], observes_first: bool | None
) -> tuple[Ints, bool]:
    """Each row's observation, and whether it came before the action."""
    own, following = table.of("observation", rows), table.of("next_observation", rows)
    lacks_firsts = bool(len(own)) and not begins.all() and (own[begins] == BLANK).all()
    if len(following):
        is_first = bool(len(own)) and not lacks_firsts and observes_first is not False
        return own if is_first else following, is_first
    if lacks_firsts:
        return np.roll(own, -1), False
    is_left = len(own) and table.order.index(table.roles["observation"]) < table.order.index(
        table.roles["action"]
    )
    if observes_first is None and is_left and (own != BLANK).all():
        raise unreadable(
            "The observation stands before the action, so it may have been seen before it or "
            "after. Set observes_first to true or false.",
            column=table.roles["observation"][:64],
        )
    return own, bool(observes_first and len(own))
