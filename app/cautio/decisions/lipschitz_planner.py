"""Rank sequences by the first-order rules. All initial states share the tables that prune."""

import math
from operator import attrgetter
from typing import Any

from cautio.data.sample import Sample
from cautio.decisions.prefixes import Pruning
from cautio.decisions.ranking import GLANCE, SEARCH_WORK, Entry, Planner, Ranking
from cautio.decisions.search import Search, search
from cautio.decisions.tails import CAUTIOUS, HOPEFUL, Tails, no_tails, tabulate
from cautio.errors import TooLargeError
from cautio.lipschitz.methods import ORDINARY_EFFORT, raise_failure
from cautio.lipschitz.problem import (
    CGRL,
    CONTRADICTION,
    EPS_F,
    EPS_R,
    EXACT,
    NO_ANSWER,
    TIME_LIMIT,
    Problem,
)
from cautio.numerics.arrays import ROUNDOFF, TINY, Floats
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, share_of, without_grace
from cautio.reachability.guarantee import from_first_order

# All in the solver's units of work, which are about nanoseconds.
_TABLE_WORK = 4e8
_SEQUENCE_WORK = 2e4
# Each sequence first gets a short look, and the contenders then the ordinary effort.
_FIRST_LOOK = ORDINARY_EFFORT._replace(work=2e6)
# On longer sequences a short look closes nothing, and is better spent on more of them.
_SHORT_HORIZON = 4

_FEW_SEQUENCES = 64
_LARGEST_TABLE = 100_000_000


class LipschitzPlanner(Planner):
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
        super().__init__(problem, None, min(method, EXACT), work, not sample.unbounded_actions)
        self.sample, self._is_noisy = sample, is_noisy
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
            sample.state.magnitude + sample.successor.magnitude + noise[EPS_F] + problem.radius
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
        # CGRL's own ranking is exact only on the whole sample. Other methods need just a start.
        cautious = 1 if self.method == CGRL else stride
        if self.sequences <= _FEW_SEQUENCES:
            self._hopeful = self._table(problem, stride, HOPEFUL)
        elif len(self.sample.rows) // cautious * len(problem.actions) > _LARGEST_TABLE:
            raise TooLargeError(
                f"Ranking by cgrl needs transitions × horizon to be at most {_LARGEST_TABLE}. "
                "Shorten the horizon or choose another method.",
                field="horizon",
            )
        else:
            self._hopeful, self._cautious = map_on_cores(
                lambda wanted: self._table(problem, *wanted),
                [(stride, HOPEFUL), (cautious, CAUTIOUS)],
            )

    def _table(self, problem: Problem, stride: int, outlook: float) -> Tails:
        """It does not depend on the initial state, so later questions reuse it."""

        def make() -> Tails:
            rows = self.sample if stride == 1 else self.sample.thinned(stride)
            return tabulate(problem, rows.tree, rows.roots, self._no_tails, outlook)

        def arrays(tails: Tails) -> list[Any] | None:
            own = [tails.costs, tails.floors, *(tails.tree if stride > 1 else ())]
            return own if len(tails.costs) else None

        key = problem.constants.tobytes(), problem.discount, len(problem.actions), stride, outlook
        return self.sample.memo.get(key, make, arrays)

    def _search(
        self, start: Floats, top: int, deadline: Deadline, sign: float, floor: float
    ) -> Ranking:
        margin = self._rounding * (self._magnitude + self._sensitivity * math.hypot(*start)) + TINY
        continues = not (self._is_noisy and self.method == EXACT)
        pruning = Pruning(self._hopeful, margin, self.method if sign > 0 else -1, continues)
        until = share_of(deadline, 0.7)
        look = _FIRST_LOOK if len(self.problem.actions) <= _SHORT_HORIZON else GLANCE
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
        best.proof = from_first_order(found.kept[0], self.method)
        ranking = Ranking(entries, found.unexplored, found.status, found.prefixes)
        if len(entries) > 1 and found.status == NO_ANSWER:
            ranking = Ranking(entries[:-1], math.inf, TIME_LIMIT, found.prefixes)
        elif found.status in (NO_ANSWER, CONTRADICTION):
            raise_failure(found.status)
        return ranking
