"""A sample of transitions, grouped by action and indexed by state."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from cautio.assumptions.declared import Action, Mode, OutputLimits, Region, Scope
from cautio.data.fits import Planes, planes_of
from cautio.data.inputs import Inputs, inputs_of
from cautio.data.passes import Passes
from cautio.data.rounding import relative_errors
from cautio.data.tree import Tree, arrange, contains, enclose, lay_out
from cautio.errors import InvalidInputError, UnknownActionError
from cautio.numerics.arrays import ROUNDOFF, TINY, Floats, Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.memo import Memo
from cautio.values import LARGEST_NUMBER

_NO_ROWS = np.empty(0, np.int64)
_STRETCH = 50


class Output(NamedTuple):
    """The columns that hold the successor or the reward, with their size and rounding error."""

    first: int
    stop: int
    magnitude: float
    error: float


class Unlinked(NamedTuple):
    """Rows that have no successor, or no whole state. Their actions and rewards still count."""

    table: Floats
    actions: list[Action]
    rows: Ints
    has_state: NDArray[np.bool_]


class Course(NamedTuple):
    """How the log's rows follow each other. Rows count in the data as sent."""

    order: Ints | None = None  # oldest first, if that is not the order in which they were sent
    last_rows: Ints = _NO_ROWS  # of episodes
    unexplained_ends: Ints = _NO_ROWS  # early, with nothing to say whether by termination
    is_series: bool = False  # whether successors were taken from the next row
    first_rows: Ints = _NO_ROWS  # of runs, where the log has their very beginning

    def positions_of(self, rows: Ints) -> Ints:
        """In time order, among all the log's rows."""
        if self.order is None:
            return rows
        sorter = np.argsort(self.order)
        return sorter[self.order.searchsorted(rows, sorter=sorter)]


def action_order(action: Action) -> tuple[bool, Action]:
    """Numbers in ascending order, then strings by code point."""
    return isinstance(action, str), action


class Sample:
    """Transitions as one table of (state, next state, reward), with a k-d tree for each action.

    `actions` lists the distinct actions in `action_order`; kernels know them by position.
    `rows` gives each table row's position in the data as the user sent them.
    """

    def __init__(
        self,
        table: Floats,
        codes: NDArray[np.integer],
        labels: Sequence[Action],
        *,
        rows: Ints | None = None,
        precision: Callable[[Floats], Floats] = relative_errors,
        terminal: NDArray[np.bool_] | None = None,
    ) -> None:
        """Index these `rows` of `table`, in which row i took the action `labels[codes[i]]`.

        `precision` gives each column's relative error. The successor of a `terminal` row is not
        to be trusted, so with any of them only the rewards may be used.
        """
        self.dimension = d = table.shape[1] // 2
        codes = codes if rows is None else codes[rows]
        counts = dict(zip(labels, np.bincount(codes).tolist(), strict=False))
        self.actions = sorted((label for label in counts if counts[label]), key=action_order)
        self.codes = {action: code for code, action in enumerate(self.actions)}
        # Short integers get a radix sort.
        ranks = np.array([self.codes.get(u, 0) for u in labels], np.min_scalar_type(len(labels)))
        self.rows = np.argsort(ranks[codes], kind="stable")
        self.rows = self.rows if rows is None else rows[self.rows]
        self.offsets = np.cumsum([0, *(counts[action] for action in self.actions)])
        table = table.take(self.rows, axis=0)
        nodes, self.roots = lay_out(self.offsets)
        subtrees = [nodes[a:b] for a, b in pairwise([*self.roots.tolist(), len(nodes)])]
        map_on_cores(lambda tree: arrange(table, self.rows, tree, d), subtrees, len(table) > 20_000)
        self.tree = Tree(table, nodes, enclose(table, nodes))
        self._nbytes = sum(array.nbytes for array in (*self.tree, self.rows))

        # Rows of the table.
        self.terminal = np.flatnonzero([] if terminal is None else terminal[self.rows])
        # Whether the log could have marked a terminal row, even if it has none.
        self.may_terminate = len(self.terminal) > 0
        # Whether episodes were seen to end, or are declared to.
        self.episodes_end = len(self.terminal) > 0
        self.coordinates = [f"x[{i}]" for i in range(d)]
        self.course, self.unlinked = Course(), cast(Unlinked | None, None)
        # By column: the relative error of its type, and the absolute one of its last digit.
        self.precision, self.printing_errors = precision(table), np.zeros(2 * d + 1)
        self.magnitudes = np.abs(self.tree.boxes[self.roots]).max(axis=(0, 1))
        self.passes, self.memo = Passes(), Memo(self._nbytes)
        # As in a log. With `continuous` actions the only label is 0, and means nothing.
        self.continuous, self.input_names = cast(Inputs | None, None), list[str]()
        self.has_reward, self.has_exact_inputs = True, False
        # A sample made by `within` knows the one that it came from, and its rows there.
        self.scope, self._source = Scope(), cast(tuple[Sample, Ints] | None, None)

    @property
    def nbytes(self) -> int:
        return self._nbytes + self.memo.nbytes

    @property
    def has_successors(self) -> bool:
        return len(self.terminal) == 0

    @property
    def has_unexplained_ends(self) -> bool:
        return len(self.whole.course.unexplained_ends) > 0

    @cached_property
    def unbounded_actions(self) -> list[Action]:
        """Those that the log holds, but with no transition that can be used."""
        whole = self.whole
        logged = {*whole.actions, *(whole.unlinked.actions if whole.unlinked else ())}
        return sorted(logged - set(self.actions), key=action_order)

    @cached_property
    def inputs(self) -> Inputs:
        """The actions as numbers."""
        if self.continuous:
            return self.continuous
        unlinked = self.unlinked.actions if self.unlinked else []
        for action in (action for action in {*self.actions, *unlinked} if isinstance(action, str)):
            raise InvalidInputError(
                f"action_space needs actions that are numbers, but the log has {action!r}.",
                field="action_space",
            )
        rows = np.append(self.rows, self.unlinked.rows if self.unlinked else _NO_ROWS)
        labels = np.array(self.actions, np.float64)
        logged = np.append(labels.repeat(np.diff(self.offsets)), np.array(unlinked, np.float64))[
            :, None
        ]
        values = np.zeros((rows.max() + 1, 1))
        values[rows] = logged
        # A label such as 0.1 may stand for float32's.
        is_plain = self.has_exact_inputs or (labels.astype(np.float32) == labels).all()
        return inputs_of(values, logged, 64 if is_plain else 32, self.has_exact_inputs)

    @property
    def names_of_inputs(self) -> list[str]:
        return self.input_names or [f"u[{i}]" for i in range(self.inputs.values.shape[1])]

    def action_at(self, place: int) -> Action | list[float]:
        """Of a row of the table."""
        if self.continuous:
            return list(self.continuous.values[self.rows[place]].tolist())
        return self.actions[self.offsets.searchsorted(place, side="right") - 1]

    @property
    def column_errors(self) -> Floats:
        """How far rounding can have moved a value of each column."""
        return np.asarray(self.precision * self.magnitudes + self.printing_errors)

    def in_time_order(self) -> Ints:
        """The rows of the table, oldest first."""
        return np.argsort(self.whole.course.positions_of(self.rows))

    def stretches(self) -> Ints:
        """For each row of the table, a number that it shares with up to 50 rows of its episode."""
        order = self.in_time_order()
        is_first = np.arange(len(order)) % _STRETCH == 0
        episodes = np.sort(self.course.last_rows).searchsorted(self.rows[order])
        is_first[1:] |= episodes[1:] != episodes[:-1]
        found = np.empty(len(order), np.int64)
        found[order] = is_first.cumsum()
        return found

    @property
    def whole(self) -> "Sample":
        """Every transition, in the data's own units."""
        return self._source[0] if self._source else self

    @cached_property
    def planes(self) -> Planes:
        planes = planes_of(self.tree, self.roots)
        self._nbytes += sum(array.nbytes for array in planes)
        return planes

    @cached_property
    def state(self) -> Output:
        return self._columns(0, self.dimension)

    @cached_property
    def successor(self) -> Output:
        return self._columns(self.dimension, 2 * self.dimension)

    @cached_property
    def reward(self) -> Output:
        return self._columns(2 * self.dimension, 2 * self.dimension + 1)

    def output(self, name: str) -> Output:
        """By a name from `Mode.named`."""
        if name.startswith("coordinates"):
            column = self.dimension + int(name.removeprefix("coordinates[")[:-1])
            return self._columns(column, column + 1)
        return self.successor if name == "dynamics" else self.reward

    def _columns(self, first: int, stop: int) -> Output:
        magnitudes = self.magnitudes[first:stop]
        errors = self.column_errors[first:stop] + TINY
        return Output(first, stop, math.hypot(*magnitudes.tolist()), math.hypot(*errors.tolist()))

    def codes_of(self, rows: Ints) -> Ints:
        return self.offsets.searchsorted(rows, side="right") - 1

    def as_logged(self, rows: list[int]) -> Floats:
        """These rows of the table, in the data's own units."""
        return self.whole.tree.table.take(self._source[1][rows] if self._source else rows, axis=0)

    def part(self, rows: Ints) -> "Sample":
        """A sample of these rows of the table, with the same rounding allowance."""
        part = self._of_rows(rows, self.tree.table[rows])[0]
        part.magnitudes = self.magnitudes
        return part

    def as_printed(self) -> "Sample":
        """With the logged numbers taken as exact to the last digit."""
        exact = self._variant()
        exact.printing_errors, exact.has_exact_inputs = np.zeros_like(self.printing_errors), True
        exact.__dict__.pop("inputs", None)
        if self.continuous:
            exact.continuous = self.continuous._replace(errors=self.continuous.float_errors)
        return exact

    def terminating(self) -> "Sample":
        """As the log reads if episodes can end: each unexplained end is a terminal row."""
        ends = self.course.unexplained_ends
        ending = self._variant() if len(ends) == 0 else self.joined(ends, ends)
        ending.may_terminate = ending.episodes_end = True
        ending.course = self.course._replace(unexplained_ends=_NO_ROWS)
        return ending

    def joined(self, unlinked_rows: Ints, terminal_rows: Ints) -> "Sample":
        """With some unlinked rows in the table, and more rows marked as terminal."""
        table, rows, labels = self.tree.table, self.rows, {**self.codes}
        codes, rest = self.codes_of(np.arange(len(rows))), self.unlinked
        if rest:
            is_taken = np.isin(rest.rows, unlinked_rows) & rest.has_state
            taken, left = (_picked(rest, mask) for mask in (is_taken, ~is_taken))
            added = [labels.setdefault(action, len(labels)) for action in taken.actions]
            table, rows = np.vstack([table, taken.table]), np.append(rows, taken.rows)
            codes, rest = np.append(codes, added).astype(np.int64), left if left.actions else None
        terminal = np.isin(rows, np.append(terminal_rows, self.rows[self.terminal]))
        joined = Sample(table, codes, [*labels], precision=self._same_precision, terminal=terminal)
        joined.rows, joined.unlinked = rows[joined.rows], rest
        return self.describing(joined)

    def _variant(self) -> "Sample":
        """The same index, with nothing that was worked out from it."""
        variant = copy.copy(self)
        variant.passes, variant.memo = Passes(), Memo(self._nbytes)
        for name in ("state", "successor", "reward"):
            variant.__dict__.pop(name, None)
        return variant

    def _same_precision(self, _: Floats) -> Floats:
        return self.precision

    def describing(self, other: "Sample") -> "Sample":
        """Give a sample of the same log what is known of that log."""
        other.coordinates, other.course = self.coordinates, self.course
        other.printing_errors, other.has_reward = self.printing_errors, self.has_reward
        other.continuous, other.input_names = self.continuous, self.input_names
        other.has_exact_inputs = self.has_exact_inputs
        return other

    def within(self, scope: Scope) -> "Sample":
        """In scaled units, and with a region only the rows that start inside it and go on."""
        if not any(scope):
            return self
        table, d = self.tree.table, self.dimension
        is_kept = np.ones(len(table), bool)
        if scope.region:
            is_kept = is_inside(table[:, :d], scope.region)
            is_kept[self.terminal] = False
            if not is_kept.any():
                raise InvalidInputError(
                    "No transition with a successor starts inside the region.", field="region"
                )
        rows = np.flatnonzero(is_kept)
        table = table[rows]
        units = np.array([*scope.scale, *scope.scale, 1.0]) if scope.scale else 1.0
        if scope.scale:
            if (self.magnitudes > LARGEST_NUMBER * units).any():
                raise InvalidInputError(
                    f"Divided by scale, a state passes ±{LARGEST_NUMBER}.", field="scale"
                )
            table /= units
        part, origins = self._of_rows(rows, table)
        part.scope, part._source = scope, (self, origins)
        part._nbytes += origins.nbytes
        # Dividing by the scale rounds once more.
        part.precision = self.precision + (2 * ROUNDOFF if scope.scale else 0.0)
        part.printing_errors = self.printing_errors / units
        return part

    def _of_rows(self, rows: Ints, table: Floats) -> tuple["Sample", Ints]:
        terminal = np.isin(rows, self.terminal) if len(self.terminal) else None
        part = Sample(
            table,
            self.codes_of(rows),
            self.actions,
            precision=self._same_precision,
            terminal=terminal,
        )
        origins = rows[part.rows]
        part.rows = self.rows[origins]
        return self.describing(part), origins

    def thinned(self, stride: int) -> "Sample":
        """Every stride-th transition of each action, in tree order, so spread over the states."""
        return self.part(
            np.concatenate([np.arange(a, b, stride) for a, b in pairwise(self.offsets)])
        )

    def holds(self, action: Action, row: Floats) -> bool:
        """Whether this action has exactly this (state, next state, reward)."""
        if action not in self.codes or len(row) != self.tree.table.shape[1]:
            return False
        return contains(self.tree, self.roots[self.codes[action]], row)

    def encode(self, actions: Sequence[Any], field: str) -> Ints:
        """The actions' positions in `self.actions`. `field` names them in an error."""
        for step, action in enumerate(actions):
            if isinstance(action, list):
                raise InvalidInputError(
                    f"{field}[{step}] is a list of inputs, which needs action_space.",
                    field=f"{field}[{step}]",
                )
            if action not in self.codes:
                known = ", ".join(repr(known) for known in self.actions[:8])
                more = " and more" if len(self.actions) > 8 else ""
                where = " with a successor" if action in self.unbounded_actions else ""
                where = " that starts inside the region and goes on" if self.scope.region else where
                raise UnknownActionError(
                    f"{field}[{step}] is {action!r}, which no transition{where} took. "
                    f"The data have {known}{more}.",
                    field=f"{field}[{step}]",
                    action=action,
                )
        return np.array([self.codes[action] for action in actions], np.int64)

    def with_rounding(self, mode: Mode) -> Mode:
        """The mode with the rounding allowance added to their tolerances."""
        dynamics, reward, *coordinates = (
            self._with_rounding(assumed, self.output(name))
            for name, assumed in mode.named().items()
        )
        return Mode(dynamics, reward, tuple(coordinates), mode.known)

    def rounding(self, assumed: OutputLimits, output: Output) -> float:
        """How far the rounding of a row can have moved this output."""
        return output.error + assumed.lipschitz * self.state.error

    def _with_rounding(self, assumed: OutputLimits, output: Output) -> OutputLimits:
        slope = assumed.lipschitz if assumed.lipschitz < math.inf else 0.0
        audited = assumed.tolerance + self.rounding(assumed._replace(lipschitz=slope), output)
        # A little more than the audit allowed, so that what it passed also passes exactly. Its
        # test has two norms of d terms and four more operations, on two rows of this size.
        size = audited + assumed.disturbance + output.magnitude + slope * self.state.magnitude
        arithmetic = 4 * (self.dimension + 4) * ROUNDOFF * size + TINY * (1 + slope)
        return OutputLimits(
            assumed.lipschitz, audited + arithmetic, assumed.disturbance, assumed.curvature
        )


def _picked(unlinked: Unlinked, mask: NDArray[np.bool_]) -> Unlinked:
    table, actions, rows, has_state = unlinked
    return Unlinked(table[mask], [*compress(actions, mask)], rows[mask], has_state[mask])


def is_inside(states: Floats, region: Region) -> NDArray[np.bool_]:
    return np.asarray(((states >= region.low) & (states <= region.high)).all(axis=1))
