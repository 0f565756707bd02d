"""Rank sequences when more than the first-order rules is assumed."""

import heapq
import math

from cautio.decisions.beam import sweep
from cautio.decisions.ranking import GLANCE, SEARCH_WORK, Entry, Planner, Ranking
from cautio.lipschitz.methods import raise_failure
from cautio.lipschitz.problem import CONTRADICTION, EFFORT_LIMIT, SOLVED, TIME_LIMIT, Problem
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, seconds_left, share_of
from cautio.reachability.curvature.arrays import SystemArrays
from cautio.reachability.curvature.tube import NO_CHAIN
from cautio.reachability.guarantee import guarantee, no_system_fits

# What Python adds to each sequence's work.
_CALL_WORK = 1e5
_SEEDS = 10
# A sweep that drops nothing proves far more, so it gets more work when that is within reach.
_WORTH_FINISHING = 10_000


class TubePlanner(Planner):
    """A sweep over tubes proposes sequences and limits them. The method then bounds the best."""

    system: SystemArrays

    def __init__(
        self,
        problem: Problem,
        system: SystemArrays,
        method: int,
        work: float,
        seeder: Planner | None,
        has_all_actions: bool,
    ) -> None:
        """`seeder` proposes further sequences when the sweep cannot see them all."""
        super().__init__(problem, system, method, work, has_all_actions)
        self._seeder = seeder

    def _search(
        self, start: Floats, top: int, deadline: Deadline, sign: float, floor: float
    ) -> Ranking:
        until = share_of(deadline, 0.4)
        problem = self.question(start, self.problem.actions.tolist(), 1.0, until)
        # A sweep must know its width in advance, so with no limit on work the time sets one.
        work = self.work if self.work < math.inf else SEARCH_WORK * max(seconds_left(until), 2) / 2
        if self.sequences <= _WORTH_FINISHING:
            work *= 4
        swept = sweep(problem, self.system, NO_CHAIN, 0 if sign > 0 else 1, work)
        if swept.status == CONTRADICTION:
            raise no_system_fits()
        raise_failure(swept.status)
        limits = dict(
            zip(map(tuple, swept.sequences.tolist()), swept.intervals[:, 1].tolist(), strict=True)
        )
        if self._seeder and swept.status != SOLVED and sign > 0:
            seeds = self._seeder.rank(start, _SEEDS, share_of(deadline, 0.3)).entries[:_SEEDS]
            limits = {tuple(seed.actions): swept.unexplored for seed in seeds} | limits
        ranking = Ranking([], swept.unexplored, swept.status, swept.prefixes)
        self._bound_all(ranking, limits, start, top, share_of(deadline, 0.7), sign, floor)
        return ranking

    def _bound_all(
        self,
        ranking: Ranking,
        limits: dict[tuple[int, ...], float],
        start: Floats,
        top: int,
        deadline: Deadline,
        sign: float,
        floor: float,
    ) -> None:
        """A sequence with no bound is left out. If none has one, the furthest explains why."""
        leaders, work, entries = [math.inf], 0.0, ranking.entries
        refused, furthest = None, -1
        for position, (actions, limit) in enumerate(limits.items()):
            last = leaders[0] if len(leaders) > top else -math.inf
            is_spent = work >= self.work * (1 if len(leaders) > top else 2)
            is_late = position > 0 and seconds_left(deadline) <= 0
            is_out = position > 0 and limit < max(floor, last - 1e-9 * abs(last))
            if is_out or is_late or is_spent:
                ranking.unexplored = max(ranking.unexplored, limit)
                if is_out:
                    ranking.has_ruled_out = True
                else:
                    ranking.status = TIME_LIMIT if is_late else EFFORT_LIMIT
                continue
            problem = self.question(start, list(actions), sign, deadline)
            found = guarantee(problem, self.system, self.method, GLANCE)
            work += found.work + _CALL_WORK
            if found.value == -math.inf:
                if (counted := found.trace.counted if found.trace else 0) > furthest:
                    refused = Entry(list(actions), -math.inf, -math.inf, 0.0, SOLVED, found)
                    furthest = counted
                ranking.unexplored = ranking.unexplored if sign > 0 else math.inf
                continue
            entry = Entry(
                list(actions), sign * found.value, found.limit, found.tolerance, found.status
            )
            entry.limit = max(min(entry.limit, limit), entry.value) if sign > 0 else entry.value
            entry.on_range = found.on_range
            entries.append(entry)
            heapq.heappush(leaders, entry.value)
            if len(leaders) > top + 1:
                heapq.heappop(leaders)
        if not entries and refused and sign > 0:
            entries.append(refused)
