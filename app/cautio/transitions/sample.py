"""A sample of transitions, grouped by action and indexed by state."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cautio.compiled import ROUNDOFF, TINY, Floats, Ints
from cautio.errors import UnknownActionError
from cautio.transitions.rounding import relative_errors
from cautio.transitions.tree import Tree, arrange, contains, enclose, lay_out

Action = str | int | float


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


def action_order(action: Action) -> tuple[bool, Action]:
    """Numbers in ascending order, then strings by code point."""
    return isinstance(action, str), action


class Sample:
    """Transitions as one table of (state, next state, reward), with a k-d tree for each action.

    `actions` lists the distinct actions in `action_order`; kernels know them by position.
    `rows` gives each table row's position in the data as the user sent them.
    """

    def __init__(self, table: Floats, codes: Ints, labels: Sequence[Action]) -> None:
        """Index `table`, in which row i took the action `labels[codes[i]]`."""
        self.dimension = d = table.shape[1] // 2
        self.actions = sorted(labels, key=action_order)
        self._codes = {action: code for code, action in enumerate(self.actions)}
        # Short integers get a radix sort.
        width = np.min_scalar_type(len(labels))
        groups = np.array([self._codes[label] for label in labels], width)[codes]
        self.rows = np.argsort(groups, kind="stable")
        self.offsets = np.concatenate(([0], np.bincount(groups).cumsum()))
        table = table.take(self.rows, axis=0)
        nodes, self.roots = lay_out(self.offsets)
        arrange(table, self.rows, nodes, d)
        self.tree = Tree(table, nodes, enclose(table, nodes))

        magnitudes = np.abs(self.tree.boxes[self.roots]).max(axis=(0, 1))
        errors = magnitudes * relative_errors(table)
        self.state, self.successor, self.reward = (
            Output(
                first, stop, math.hypot(*magnitudes[first:stop]), math.hypot(*errors[first:stop])
            )
            for first, stop in ((0, d), (d, 2 * d), (2 * d, 2 * d + 1))
        )
        # For each action, assumptions under which its audit has passed.
        self.passed: list[list[Assumptions]] = [[] for _ in self.actions]

    @classmethod
    def from_rows(cls, table: Floats, actions: Sequence[Action]) -> "Sample":
        codes: dict[Action, int] = {}
        coded = np.array([codes.setdefault(action, len(codes)) for action in actions])
        return cls(table, coded, list(codes))

    def thinned(self, stride: int) -> "Sample":
        """Every stride-th transition of each action, in tree order, so spread over the states."""
        kept = [np.arange(start, stop, stride) for start, stop in pairwise(self.offsets)]
        codes = np.repeat(np.arange(len(kept)), [len(rows) for rows in kept])
        return Sample(self.tree.table[np.concatenate(kept)], codes, self.actions)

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
