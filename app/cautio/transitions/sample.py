"""A sample of transitions, grouped by action and indexed by state."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cautio.compiled import ROUNDOFF, TINY, Floats, Ints
from cautio.cores import map_on_cores
from cautio.errors import UnknownActionError
from cautio.transitions.rounding import ERROR_BY_BITS, relative_errors
from cautio.transitions.tree import Tree, arrange, contains, enclose, lay_out

Action = str | int | float

# Products of a few such numbers, squared, are still finite.
LARGEST_NUMBER = 1e50
# Beyond 2⁵³, a client in another language could not tell neighbouring whole numbers apart.
ACTION_RULE = "an action is a string of at most 256 characters or a number within ±2^53"


class Rule(NamedTuple):
    """‖g(x) − g(x′)‖ ≤ lipschitz·‖x − x′‖, and the log holds g to within `tolerance`."""

    lipschitz: float
    tolerance: float = 0.0


class Assumptions(NamedTuple):
    dynamics: Rule
    reward: Rule


class Output(NamedTuple):
    """The columns that hold the successor or the reward, with their size and rounding error."""

    first: int
    stop: int
    magnitude: float
    error: float


def is_action(value: object) -> bool:
    if type(value) is str:
        return len(value) <= 256
    return (type(value) is int or type(value) is float) and abs(value) <= 2**53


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
        bits: Sequence[int] | None = None,
        detects_float32: bool = True,
        has_successors: bool = True,
    ) -> None:
        """Index these `rows` of `table`, in which row i took the action `labels[codes[i]]`.

        `bits` is the width of each column's original type. Without `has_successors`, some
        successors are not to be trusted, and only the rewards may be used.
        """
        self.dimension = d = table.shape[1] // 2
        self.has_successors = has_successors
        codes = codes if rows is None else codes[rows]
        counts = dict(zip(labels, np.bincount(codes).tolist(), strict=False))
        self.actions = sorted((label for label in counts if counts[label]), key=action_order)
        self._codes = {action: code for code, action in enumerate(self.actions)}
        # Short integers get a radix sort.
        ranks = np.array([self._codes.get(u, 0) for u in labels], np.min_scalar_type(len(labels)))
        self.rows = np.argsort(ranks[codes], kind="stable")
        self.rows = self.rows if rows is None else rows[self.rows]
        self.offsets = np.cumsum([0, *(counts[action] for action in self.actions)])
        table = table.take(self.rows, axis=0)
        nodes, self.roots = lay_out(self.offsets)
        subtrees = [nodes[a:b] for a, b in pairwise([*self.roots.tolist(), len(nodes)])]
        map_on_cores(lambda tree: arrange(table, self.rows, tree, d), subtrees, len(table) > 20_000)
        self.tree = Tree(table, nodes, enclose(table, nodes))
        self.nbytes = sum(array.nbytes for array in (*self.tree, self.rows))

        magnitudes = np.abs(self.tree.boxes[self.roots]).max(axis=(0, 1))
        errors = relative_errors(table) if detects_float32 else np.zeros(len(magnitudes))
        if bits is not None:
            errors = np.maximum(errors, [ERROR_BY_BITS[min(width, 64)] for width in bits])
        errors = errors * magnitudes + TINY
        self.state, self.successor, self.reward = (
            Output(
                first, stop, math.hypot(*magnitudes[first:stop]), math.hypot(*errors[first:stop])
            )
            for first, stop in ((0, d), (d, 2 * d), (2 * d, 2 * d + 1))
        )
        # For each action, assumptions under which its audit has passed.
        self.passed: list[list[Assumptions]] = [[] for _ in self.actions]
        self.on_pass: Callable[[list[list[Assumptions]]], None] = lambda passed: None

    @classmethod
    def from_rows(
        cls, table: Floats, actions: Sequence[Action], bits: int | None = None
    ) -> "Sample":
        """`bits` is the precision of every number, if the user has stated it."""
        codes: dict[Action, int] = {}
        coded = np.array([codes.setdefault(action, len(codes)) for action in actions])
        widths = None if bits is None else [bits] * table.shape[1]
        return cls(table, coded, list(codes), bits=widths, detects_float32=bits is None)

    def output(self, name: str) -> Output:
        return self.successor if name == "dynamics" else self.reward

    def part(self, rows: Ints) -> "Sample":
        """A sample of these rows of the table, with the same rounding allowance."""
        codes = self.offsets.searchsorted(rows, side="right") - 1
        part = Sample(self.tree.table[rows], codes, self.actions)
        part.rows = self.rows[rows][part.rows]
        part.state, part.successor, part.reward = self.state, self.successor, self.reward
        return part

    def thinned(self, stride: int) -> "Sample":
        """Every stride-th transition of each action, in tree order, so spread over the states."""
        return self.part(
            np.concatenate([np.arange(a, b, stride) for a, b in pairwise(self.offsets)])
        )

    def holds(self, action: Action, row: Floats) -> bool:
        """Whether this action has exactly this (state, next state, reward)."""
        if action not in self._codes or len(row) != self.tree.table.shape[1]:
            return False
        return contains(self.tree, self.roots[self._codes[action]], row)

    def encode(self, actions: Sequence[Action], field: str) -> Ints:
        """The actions' positions in `self.actions`. `field` names them in an error."""
        for step, action in enumerate(actions):
            if action not in self._codes:
                known = ", ".join(repr(known) for known in self.actions[:8])
                more = " and more" if len(self.actions) > 8 else ""
                raise UnknownActionError(
                    f"{field}[{step}] is {action!r}, which no transition took. "
                    f"The data have {known}{more}.",
                    field=f"{field}[{step}]",
                    action=action,
                )
        return np.array([self._codes[action] for action in actions], np.int64)

    def with_rounding(self, assumptions: Assumptions) -> Assumptions:
        """The assumptions with the rounding allowance added to their tolerances."""
        return Assumptions(
            self._with_rounding(assumptions.dynamics, self.successor),
            self._with_rounding(assumptions.reward, self.reward),
        )

    def _with_rounding(self, rule: Rule, output: Output) -> Rule:
        audited = rule.tolerance + output.error + rule.lipschitz * self.state.error
        # A little more than the audit allowed, so that what it passed also passes exactly.
        size = audited + output.magnitude + rule.lipschitz * self.state.magnitude
        arithmetic = 4 * (self.dimension + 4) * ROUNDOFF * size + TINY * (1 + rule.lipschitz)
        return Rule(rule.lipschitz, audited + arithmetic)
