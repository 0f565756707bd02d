"""Rank sequences from any number of initial states, sharing the tables that prune the search."""

import math
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from cautio.bounds.methods import ORDINARY_EFFORT, bound, raise_failure
from cautio.bounds.problem import (
    CGRL,
    CONTRADICTION,
    EFFORT_LIMIT,
    EPS_F,
    EPS_R,
    EXACT,
    NO_ANSWER,
    REDUCED_ACCURACY,
    TIME_LIMIT,
    Problem,
)
from cautio.bounds.result import Bound
from cautio.compiled import ROUNDOFF, TINY, Floats, seconds_left, share_of, without_grace
from cautio.decisions.prefixes import Pruning
from cautio.decisions.search import Search, search
from cautio.decisions.tails import CAUTIOUS, HOPEFUL, no_tails, tabulate
from cautio.errors import TooLargeError
from cautio.transitions.sample import Sample

# All in the solver's units of work, which are about nanoseconds.
SEARCH_WORK = 1e9
_TABLE_WORK = 4e8
_SEQUENCE_WORK = 2e4
# Each sequence first gets a short look, and the contenders then the ordinary effort.
_FIRST_LOOK = ORDINARY_EFFORT._replace(work=2e6)
# On longer sequences a short look closes nothing, and is better spent on more of them.
_SHORT_HORIZON = 4
_GLANCE = ORDINARY_EFFORT._replace(work=-1.0)

_FEW_SEQUENCES = 64
_LARGEST_TABLE = 100_000_000


@dataclass(slots=True)
class Entry:
    """A sequence with its proved bound. More effort would not raise the bound above `limit`."""

    actions: list[int]
    value: float
    limit: float
    tolerance: float
    status: int
    bound: Bound | None = None


@dataclass(slots=True)
class Ranking:
    entries: list[Entry]  # every sequence that was bounded, best first
    unexplored: float  # no other sequence's bound is above this
    status: int
    prefixes: int


class Planner:
    """Searches with one method, at the horizon and under the assumptions of `problem`."""

    def __init__(
        self,
        sample: Sample,
        problem: Problem,
        method: int,
        *,
        is_noisy: bool,
        searches: int = 1,
        work: float = SEARCH_WORK,
    ) -> None:
        self.sample, self.problem, self.method, self.work = sample, problem, method, work
        self._is_noisy = is_noisy
        self.sequences = len(sample.actions) ** len(problem.actions)
        self._hopeful = self._cautious = self._no_tails = no_tails(problem)
        stride = 1
        while self._table_work(stride) > _TABLE_WORK and stride < len(sample.rows):
            stride *= 2
        if self.sequences * searches > max(
            _FEW_SEQUENCES, self._table_work(stride) / _SEQUENCE_WORK
        ):
            self._tabulate(stride)
        # Each ceiling is a sum of terms no larger than this one's, with a few roundings apiece.
        horizon, slopes = len(problem.actions), self._no_tails.slopes
        noise = problem.constants.max(axis=0).tolist()
        self._rounding = 8 * (horizon + sample.dimension + 8) * ROUNDOFF
        self._sensitivity = float(slopes.sum())
        self._magnitude = horizon * (sample.reward.magnitude + noise[EPS_R]) + self._sensitivity * (
            sample.state.magnitude + sample.successor.magnitude + noise[EPS_F]
        )

    def _table_work(self, stride: int) -> float:
        rows, actions = len(self.sample.rows) / stride, len(self.sample.actions)
        d = self.sample.dimension
        query = 150 + 0.3 * (4 + d) * min(rows / actions, 48 * 2.0**d)
        return float(rows * actions * (len(self.problem.actions) - 1) * query)

    def _tabulate(self, stride: int) -> None:
        problem = self.problem._replace(
            deadline=without_grace(share_of(self.problem.deadline, 0.4))
        )
        thin = self.sample if stride == 1 else self.sample.thinned(stride)
        self._hopeful = tabulate(problem, thin.tree, thin.roots, HOPEFUL)
        if self.sequences > _FEW_SEQUENCES:
            # CGRL's own ranking is exact only on the whole sample. Other methods need just a start.
            rows = self.sample if self.method == CGRL else thin
            if len(rows.rows) * len(problem.actions) > _LARGEST_TABLE:
                raise TooLargeError(
                    f"Ranking by cgrl needs transitions × horizon to be at most {_LARGEST_TABLE}. "
                    "Shorten the horizon or choose another method.",
                    field="horizon",
                )
            self._cautious = tabulate(problem, rows.tree, rows.roots, CAUTIOUS)

    def question(self, start: Floats, actions: list[int], sign: float, deadline: Floats) -> Problem:
        tree, roots, constants, discount, *_ = self.problem
        sequence = np.array(actions, np.int64)
        return Problem(tree, roots, constants, discount, sign, start, sequence, deadline)

    def rank(
        self, start: Floats, top: int, deadline: Floats, sign: float = 1.0, floor: float = -math.inf
    ) -> Ranking:
        """The `top` highest lower bounds, or with sign −1 upper bounds, that reach `floor`."""
        margin = self._rounding * (self._magnitude + self._sensitivity * math.hypot(*start)) + TINY
        continues = not (self._is_noisy and self.method == EXACT)
        pruning = Pruning(self._hopeful, margin, self.method if sign > 0 else -1, continues)
        until = share_of(deadline, 0.7)
        look = _FIRST_LOOK if len(self.problem.actions) <= _SHORT_HORIZON else _GLANCE
        # A look also finds a witness, which must not leave exact with fewer sequences seen.
        work = self.work * (1.5 if self.method == EXACT else 1.0)
        seeding = without_grace(share_of(deadline, 0.25))
        wanted = Search(self.method, sign, top, floor, look, work, until, seeding)
        problem = self.problem._replace(start=start, deadline=until)
        found = search(problem, wanted, pruning, self._cautious if sign > 0 else self._no_tails)

        entries = [
            Entry(actions, value, limit, tolerance, int(status))
            for actions, (value, limit, tolerance, status) in zip(
                found.sequences.tolist(), found.numbers.tolist(), strict=True
            )
        ]
        best = max(entries, key=attrgetter("value"))
        best.bound = found.kept[0]
        ranking = Ranking(entries, found.unexplored, found.status, found.prefixes)
        if len(entries) > 1 and found.status == NO_ANSWER:
            ranking = Ranking(entries[:-1], math.inf, TIME_LIMIT, found.prefixes)
        elif found.status in (NO_ANSWER, CONTRADICTION):
            raise_failure(found.status)
        self._deepen(ranking, start, top, deadline, sign, floor)
        return ranking

    def _deepen(
        self, ranking: Ranking, start: Floats, top: int, deadline: Floats, sign: float, floor: float
    ) -> None:
        """Spend the ordinary effort on unfinished sequences that can still make the top."""
        entries, work = ranking.entries, 0.0
        entries.sort(key=attrgetter("value"), reverse=True)
        for entry in [e for e in entries if e.status in (EFFORT_LIMIT, REDUCED_ACCURACY)]:
            if work >= self.work or seconds_left(deadline) <= 0:
                break
            last = entries[top - 1].value if len(entries) >= top else -math.inf
            if entry.limit >= max(floor, last - entry.tolerance):
                found = bound(self.question(start, entry.actions, sign, deadline), self.method)
                work += found.work + found.chain.work
                if found.value >= sign * entry.value:
                    entry.value, entry.status, entry.bound = sign * found.value, found.status, found
                    entry.limit = min(entry.limit, found.limit) if sign > 0 else entry.value
                    entries.sort(key=attrgetter("value"), reverse=True)
