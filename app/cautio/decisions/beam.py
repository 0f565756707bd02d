"""Follow the tubes of many sequences at once, so that they share the work on their prefixes."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.chain import Chain
from cautio.lipschitz.problem import (
    BRIEF_WORK,
    CONTRADICTION,
    EFFORT_LIMIT,
    NO_ANSWER,
    SOLVED,
    TIME_LIMIT,
    Problem,
    varied,
)
from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.deadlines import expired, overdue
from cautio.numerics.jit import inner, kernel
from cautio.reachability.curvature.arrays import SystemArrays
from cautio.reachability.curvature.returns import least_return
from cautio.reachability.curvature.tube import advance, first_tube

# Numbers held for one step's tubes, at most.
_MOST_NUMBERS = 16_000_000


class Swept(NamedTuple):
    sequences: Ints  # best first
    intervals: Floats  # for each, limits on its true return from below and above
    unexplored: float  # no other sequence truly returns more
    status: int
    prefixes: int


@kernel
def sweep(problem: Problem, system: SystemArrays, chain: Chain, side: int, work: float) -> Swept:
    """Keep at each step as many prefixes as `work` allows, by lower bound or (side 1) by upper.

    `chain` has no steps.
    """
    horizon, actions, d = len(problem.actions), len(problem.roots), len(problem.start)
    problem = varied(problem, np.zeros(horizon, np.int64), 1.0)
    tubes, sequences = [first_tube(problem)], np.zeros((1, horizon), np.int64)
    intervals, unexplored, status, visited, spent = np.empty((1, 2)), -math.inf, SOLVED, 0, 0.0
    for t in range(horizon):
        children, order = tubes[:0], [(0.0, 0)][:0]
        found, cost = np.empty((len(tubes) * actions, 2)), 0.0
        for parent, tube in enumerate(tubes):
            if parent > 0 and expired(problem.deadline):
                limit = intervals[parent, 1] + _most_after(problem, system, t)
                unexplored, status = max(unexplored, limit), TIME_LIMIT
                continue
            for action in range(actions):
                problem.actions[t] = action
                child, move = advance(problem, system, chain, tube, t, True)
                if move.is_empty or (spent + cost > BRIEF_WORK and overdue(problem.deadline)):
                    status = CONTRADICTION if move.is_empty else NO_ANSWER
                    return Swept(sequences[:0], intervals[:0], math.inf, status, visited)
                j, cost = len(children), cost + move.work
                found[j, 0] = least_return(child.total, child.enclosure, 0)
                found[j, 1] = -least_return(child.total, child.enclosure, 1)
                merit = found[j, side]
                # A prefix that has left the region can only end with the range.
                if not child.is_inside and t + 1 < horizon:
                    merit += (horizon - t - 1) * (system.highest if side else system.lowest)
                    merit -= (horizon - t - 1) * _usual(found[j, side], t)
                children.append(child)
                order.append((-merit, j))
        visited, spent = visited + len(children), spent + cost
        width = len(children)
        if t + 1 < horizon:
            affordable = (work - spent) / (horizon - t - 1) / (actions * cost / len(children))
            room = _MOST_NUMBERS / (actions * ((t + 2) * d * (d + 3) + horizon + 100))
            width = int(max(min(float(width), min(affordable, room)), 1.0))

        heapq.heapify(order)
        kept, intervals = np.empty((width, horizon), np.int64), np.empty((width, 2))
        tubes = tubes[:0]
        while len(order) > 0:
            j = heapq.heappop(order)[1]
            if len(tubes) < width:
                copy_into(kept[len(tubes)], sequences[j // actions])
                copy_into(intervals[len(tubes)], found[j])
                kept[len(tubes), t] = j % actions
                tubes.append(children[j])
            else:
                unexplored = max(unexplored, found[j, 1] + _most_after(problem, system, t + 1))
                status = EFFORT_LIMIT if status == SOLVED else status
        sequences = kept
    return Swept(sequences, intervals, unexplored, status, visited)


@inner
def _usual(total: float, t: int) -> float:
    """A guess at one later reward."""
    return total / (t + 1) if math.isfinite(total) else 0.0


@inner
def _most_after(problem: Problem, system: SystemArrays, first: int) -> float:
    """The most that the steps from `first` on can add, with room for rounding."""
    if system.highest == math.inf:
        return math.inf
    highest, total = max(system.highest, 0.0) if system.episodes_end else system.highest, 0.0
    for t in range(first, len(problem.actions)):
        total += problem.discount**t * highest
    return total + 1e-9 * max(abs(system.lowest), abs(system.highest))
