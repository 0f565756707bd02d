"""Episodes from a table, whose cells are names and not coordinates."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cautio.numerics.arrays import Floats, Ints
from cautio.pomdp.learning.episodes import BLANK, Episodes
from cautio.pomdp.names import LONGEST_NAME, Names, spelt
from cautio.pomdp.reading.draft import ModelLimits
from cautio.tables.cells import labels, numbers, require_finite
from cautio.tables.clocks import STEADY, Clock, clocks_among, counts_evenly, out_of_order, ticks_of
from cautio.tables.column import Gatherer
from cautio.tables.flags import blips, flags_of
from cautio.tables.names import (
    ALIKE_OR_APART,
    ROLE_NAMES,
    Spellings,
    compact,
    is_clock,
    is_episode_id,
    may_be_id,
    plays,
)
from cautio.tables.opening import can_crash, opened
from cautio.tables.options import Options
from cautio.tables.roles import require_one, require_present, require_unique
from cautio.tables.runs import ends_of, groups_of
from cautio.tables.source import (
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
}
_TURNS = "turn", "round", "move"
_ENDS = "terminal", "timeout", "episode_end"


class EpisodesRead(NamedTuple):
    episodes: Episodes
    roles: dict[str, str]
    format: str


class _Labels:
    def __init__(self, most: int) -> None:
        self.codes, self._spellings, self._most = dict[str, int](), Spellings(), most

    def encode(self, cells: Cells) -> Ints:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "U" and cells.size == len(cells):
            cells = pa.array(cells.ravel())
        distinct, positions = labels(cells)
        codes = np.full(len(distinct), BLANK)
        for position, value in enumerate(distinct):
            if value is None:
                continue
            # A column with a blank is saved as decimals.
            name = re.sub(r"^(-?\d+)[.,]0+$", r"\1", spelt(value))
            if len(name) > LONGEST_NAME or not name.isprintable():
                fault = (
                    f"is {quoted(name)}, but a name is at most {LONGEST_NAME} printable characters"
                )
            elif other := self._spellings.other_than(name):
                fault = f"is {quoted(name)}, and others are {quoted(other)}. {ALIKE_OR_APART}"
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
        self.roles, self.order, self.format = (
            _roles_of(source.names, given),
            source.names,
            source.format,
        )
        free = [name for name in source.names if name not in self.roles.values()]
        ids = [given["episode"]] if "episode" in given else [*filter(is_episode_id, free)]
        flagged = [name for name in free if any(plays(r, name) for r in (*_ENDS, "episode_start"))]
        self.labels = {
            role: _Labels(getattr(most, f"{role}s")) for role in ("action", "observation", "state")
        }
        readers: dict[str, Any] = {}
        for role, name in self.roles.items():
            if own := self.labels.get(role.removeprefix("next_")):
                readers[name] = own.encode
            elif role not in ("episode", "step"):
                readers[name] = partial(
                    _number, decimal_comma=source.decimal_comma, is_chance=role == "probability"
                )
        needed = [*ids, *flagged, *([given["step"]] if "step" in given else [])]
        require_unique([*readers, *needed], source.names)
        spare = [name for name in free if name not in needed and source.names.count(name) == 1]
        others = Gatherer(needed, spare, source.decimal_comma)
        parts, count, lines, cuts = {name: [] for name in readers}, 0, [], []  # type: ignore[var-annotated]
        for batch in source.batches([*readers, *needed, *spare]):
            batch.first_row, count = count, count + len(batch)
            limits.require("rows", count)
            lines += [] if batch.lines is None else [np.asarray(batch.lines)]
            cuts += [] if batch.episode is None else [batch.first_row]
            others.add(batch)
            for name, read in readers.items():
                parts[name].append(batch.read(name, read))
        if count == 0:
            raise unreadable("The file has no rows.")
        self.columns: dict[str, NDArray[Any]] = {
            name: np.concatenate(own) for name, own in parts.items()
        }
        self.count, self._lines, self._cuts = count, np.concatenate(lines) if lines else None, cuts
        self._others, self._flagged = others.finish(), flagged
        self._spare = [self._others[name] for name in spare if name in self._others]
        self.ids = [self._others[name] for name in ids]
        for column in () if ids else self._spare:
            if may_be_id(column.name) and 1 < column.label_count <= count / 2:
                self.ids.append(column)
        self._spare = [column for column in self._spare if column not in self.ids]
        for column in self.ids:
            if "" in column.labels:
                blanks = np.flatnonzero(column.codes == column.labels.index(""))
                self.require(column.name, blanks, "is empty")

    def of(self, role: str, rows: Ints) -> NDArray[Any]:
        blank = np.empty(0, np.int64 if role.removeprefix("next_") in self.labels else np.float64)
        return self.columns[self.roles[role]][rows] if role in self.roles else blank

    def require(self, column: str, faulty_rows: Ints, fault: str) -> None:
        if len(faulty_rows):
            row = int(faulty_rows.min())
            raise cell_error(
                column, row, fault, line=None if self._lines is None else int(self._lines[row])
            )

    def _flags(self, roles: tuple[str, ...]) -> NDArray[np.bool_]:
        marked = np.zeros(self.count, bool)
        for name in (name for name in self._flagged if any(plays(role, name) for role in roles)):
            try:
                marked |= flags_of(self._others[name])
            except CellError as error:
                self.require(name, np.array([error.row]), error.fault)
        return marked

    def _groups(self) -> Ints:
        stored = np.isin(np.arange(self.count), self._cuts).cumsum()
        return np.asarray(groups_of(self.ids, self.count) * (len(self._cuts) + 1) + stored)

    def _steps(self) -> Clock | None:
        """The column that orders each episode's rows, by its name or by what it does."""
        if "step" in self.roles:
            return clocks_among([self._others[self.roles["step"]]], [])[0]
        for column in [column for column in self.ids if compact(column.name) == "trial"]:
            # The trials of a session are its steps.
            if column.changes.mean() > 0.5 and column.numbers is not None:
                others = groups_of([other for other in self.ids if other is not column], self.count)
                if counts_evenly(column.numbers, ~ends_of(others)) and not self._has_counter():
                    self.ids.remove(column)
                    return Clock(column.name, column.numbers, True)
        named = [c for c in self._spare if is_clock(c.name) or compact(c.name) in _TURNS]
        named = [c for c in named if c.numbers is not None or c.seconds is not None]
        clocks = clocks_among(named, [column for column in self._spare if column not in named])
        groups = self._groups()
        rows = groups.argsort(kind="stable")
        matters = ~ends_of(groups[rows])
        steady = [c for c in clocks if c.is_named or counts_evenly(c.times[rows], matters)]
        return max(
            steady, key=lambda c: (c.is_named, ticks_of(c.times[rows], matters).share), default=None
        )

    def _has_counter(self) -> bool:
        return any(
            is_clock(column.name) or compact(column.name) in _TURNS for column in self._spare
        )

    def _in_order(self, groups: Ints, steps: Clock | None) -> Ints:
        rows = groups.argsort(kind="stable")
        if steps is None:
            return rows
        matters = ~ends_of(groups[rows])
        is_backwards = ticks_of(steps.times[rows], matters).direction < 0
        if is_backwards and not steps.is_named:
            raise out_of_order(steps.name, "counts down")
        by_step = np.lexsort([steps.times, groups])
        repeats = by_step[1:][matters[:-1] & (np.diff(steps.times[by_step]) == 0)]
        if self.ids and steps.is_named and not len(repeats):
            return by_step
        rows = rows[::-1].copy() if is_backwards else rows
        # An id that is used again starts from the first step again. Then the file's order stands.
        times, is_same = steps.times[rows], np.diff(groups[rows]) == 0
        restarts = (times[1:] == np.nanmin(times)) & (np.diff(times) < 0)
        if self.ids and not restarts[is_same & (np.diff(times) <= 0)].all():
            self.require(steps.name, repeats, "repeats a step of its episode")
        return rows

    def episodes(self) -> tuple[Ints, NDArray[np.bool_]]:
        """The rows, with each episode's together and in order, and which of those begin one."""
        steps = self._steps()
        rows = self._in_order(groups := self._groups(), steps)
        begins = (np.diff(groups[rows], prepend=-1) != 0) | self._flags(("episode_start",))[rows]
        begins[1:] |= self._flags(_ENDS)[rows[:-1]]
        if steps:
            self.roles["step"], times = steps.name, steps.times[rows]
            begins[1:] |= np.diff(times) <= 0
            ticks = ticks_of(times, np.append(~begins[1:], False))
            # A person's moves come at uneven times, and then only their order counts.
            is_counter = not (times % 1).any() and np.nanmin(np.abs(np.diff(times)), initial=2) <= 1
            if is_counter or ticks.share >= STEADY:
                skips = rows[1:][~begins[1:] & ~ticks.is_even[:-1]]
                self.require(
                    steps.name, skips, "skips a step, so the history before it is not known"
                )
        for column in () if begins[1:].any() else self._spare:
            if (marked := blips(column)) is not None:
                raise unreadable(
                    f"The column {quoted(column.name)} looks like a flag, and may mark the end of "
                    f"an episode, as at row {marked.argmax()}. If so, make it true or false and "
                    "call it `done`. If the rows are one episode, remove it.",
                    column=column.name[:64],
                )
        for role in ("observation", "state"):
            own, following = self.of(role, rows)[1:], self.of(f"next_{role}", rows)[:-1]
            if len(own) and len(following):
                breaks = (own != following) & (own != BLANK) & (following != BLANK)
                is_marked = self.ids or self._flagged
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
    if can_crash(file):
        raise unreadable(
            "Episodes of names are not read from HDF5 or MATLAB files. Save them as CSV, "
            "Parquet, JSON or npz."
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
    roles = table.roles | (
        {"episode": ", ".join(column.name for column in table.ids)} if table.ids else {}
    )
    return EpisodesRead(
        Episodes(names, observes_first, starts, rows, *coded.values(), *values),
        roles,
        source.format,
    )


def _doubt_of_order(table: _Table) -> str | None:
    """An observation that its author put after the action came after it."""
    names, action = table.order, table.order.index(table.roles["action"])
    if names.index(table.roles["observation"]) < action:
        return "The observation stands before the action"
    # Action, observation and reward are in alphabetical order anyway. An id or a step is not.
    is_by_tool = table.format == "json" or any(
        names.index(name) > action
        for name in (*(column.name for column in table.ids), table.roles.get("step"))
        if name in names
    )
    is_sorted = names in (sorted(names), sorted(names, key=str.casefold))
    return "The columns are in alphabetical order" if is_sorted and is_by_tool else None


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
    doubt = _doubt_of_order(table) if observes_first is None and len(own) else None
    if doubt and (own != BLANK).all():
        raise unreadable(
            f"{doubt}, so the observation may have been seen before the action or after. Set "
            "observes_first to true or false.",
            column=table.roles["observation"][:64],
        )
    return own, bool(observes_first and len(own))
