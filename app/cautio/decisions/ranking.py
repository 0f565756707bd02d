"""What every planner shares: rankings, and the last effort on their contenders."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from cautio.lipschitz.methods import ORDINARY_EFFORT
from cautio.lipschitz.problem import EFFORT_LIMIT, REDUCED_ACCURACY, Problem
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.reachability.curvature.arrays import SystemArrays
from cautio.reachability.guarantee import Guarantee, guarantee, named_method

# In the solver's units of work, which are about nanoseconds.
SEARCH_WORK = 1e9
# The least effort that still gives a sequence a bound.
GLANCE = ORDINARY_EFFORT._replace(work=-1.0)


@dataclass(slots=True)
class Entry:
    """A sequence with its proved bound. More effort would not raise the bound above `limit`."""

    actions: list[int]
    value: float
    limit: float
    tolerance: float
    status: int
    proof: Guarantee | None = None
    on_range: Sequence[int] = ()  # the steps that only the declared range limits

    def adopt(self, proof: Guarantee, sign: float) -> None:
        self.value, self.status = sign * proof.value, proof.status
        self.proof, self.on_range = proof, proof.on_range


@dataclass(slots=True)
class Ranking:
    entries: list[Entry]  # every sequence that was bounded, best first
    unexplored: float  # no other sequence's bound is above this
    status: int
    prefixes: int
    has_ruled_out: bool = False  # whether a sequence was passed over as proved to be worse


class Planner(ABC):
    """Searches with one method, at the horizon and under the assumptions of `problem`."""

    def __init__(
        self,
        problem: Problem,
        system: SystemArrays | None,
        method: int,
        work: float,
        has_all_actions: bool,
    ) -> None:
        """It lacks any action that the log holds but that cannot be bounded."""
        self._has_all_actions = has_all_actions
        self.problem, self.system, self.method, self.work = problem, system, method, work
        self.sequences = len(problem.roots) ** len(problem.actions)

    @property
    def name(self) -> int:
        """The method that an answer names."""
        return named_method(self.system, self.method)

    def rank(
        self,
        start: Floats,
        top: int,
        deadline: Deadline,
        sign: float = 1.0,
        floor: float = -math.inf,
    ) -> Ranking:
        """The `top` highest lower bounds, or with sign −1 upper bounds, that reach `floor`."""
        ranking = self._search(start, top, deadline, sign, floor)
        self._deepen(ranking, start, top, deadline, sign, floor)
        if sign < 0 and not self._has_all_actions:
            # Such an action is never the safest, but may be the best.
            ranking.unexplored = math.inf
        return ranking

    @abstractmethod
    def _search(
        self, start: Floats, top: int, deadline: Deadline, sign: float, floor: float
    ) -> Ranking:
        """A ranking whose sequences may have had only a short look."""

    def question(
        self, start: Floats, actions: list[int], sign: float, deadline: Deadline
    ) -> Problem:
        sequence = np.array(actions, np.int64)
        return self.problem._replace(sign=sign, start=start, actions=sequence, deadline=deadline)

    def prove(self, problem: Problem) -> Guarantee:
        return guarantee(problem, self.system, self.method)

    def _deepen(
        self,
        ranking: Ranking,
        start: Floats,
        top: int,
        deadline: Deadline,
        sign: float,
        floor: float,
    ) -> None:
        """Spend the ordinary effort on unfinished sequences that can still make the top."""
        entries, work = ranking.entries, 0.0
        entries.sort(key=attrgetter("value"), reverse=True)
        for entry in [e for e in entries if e.status in (EFFORT_LIMIT, REDUCED_ACCURACY)]:
            if work >= self.work or seconds_left(deadline) <= 0:
                break
            last = entries[top - 1].value if len(entries) >= top else -math.inf
            if entry.limit >= max(floor, last - entry.tolerance):
                found = self.prove(self.question(start, entry.actions, sign, deadline))
                work += found.work
                if found.value >= sign * entry.value:
                    entry.adopt(found, sign)
                    entry.limit = min(entry.limit, found.limit) if sign > 0 else entry.value
                    entries.sort(key=attrgetter("value"), reverse=True)
