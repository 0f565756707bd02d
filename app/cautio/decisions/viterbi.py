"""The sequences with the best CGRL bounds, in order."""

import heapq
import math

import numpy as np

from cautio.decisions.prefixes import ACTION, DEPTH, PARENT, first_best, spell
from cautio.decisions.tails import Tails, cones_of
from cautio.lipschitz.cones import Cones, Step, advance, cones_at, first_frontier, lowest
from cautio.lipschitz.problem import EPS_F, EPS_R, Problem
from cautio.numerics.arrays import Ints, with_room
from cautio.numerics.deadlines import Deadline, expired, overdue
from cautio.numerics.jit import inner, routine


@routine
def best_chains(problem: Problem, viterbi: Tails, count: int) -> Ints:
    """The best `count` sequences, or fewer if time runs out.

    The table values every prefix exactly, so each descent from the best open prefix ends in the
    next best sequence.
    """
    horizon, actions = len(problem.actions), len(problem.roots)
    sequences, found = np.empty((count, horizon), np.int64), 0
    links, size = np.zeros((64, 3), np.int64), 1
    waiting, values = [(0.0, 0)], np.empty(actions)
    while found < count and len(waiting) > 0 and len(viterbi.costs) > 0:
        node, sequence = heapq.heappop(waiting)[1], sequences[found]
        spell(links, node, sequence)
        frontier = first_frontier()
        for t in range(horizon):
            reached = cones_at(problem, frontier, viterbi.slopes[t])
            if t == links[node, DEPTH]:
                links = with_room(links, size + actions)
                for action in range(actions):
                    values[action] = _best_value(
                        reached, cones_of(viterbi, t), viterbi.roots[action], problem.deadline
                    )
                    if math.isnan(values[action]):
                        return sequences[:found]
                sequence[t] = first_best(values, 0.0)
                for action in range(actions):
                    child = size + action
                    links[child, PARENT], links[child, ACTION], links[child, DEPTH] = (
                        node,
                        action,
                        t + 1,
                    )
                    if action != sequence[t]:
                        heapq.heappush(waiting, (-values[action], child))
                node, size = size + sequence[t], size + actions
            if t + 1 < horizon:
                weight, slope = problem.discount**t, viterbi.slopes[t + 1]
                constants = problem.constants[sequence[t]]
                noise = weight * constants[EPS_R] + slope * constants[EPS_F]
                step = Step(1.0, weight, noise, slope, math.inf)
                frontier = advance(problem, problem.roots[sequence[t]], reached, step)
                if len(frontier.rows) == 0:
                    return sequences[:found]
        found += 1
        if expired(problem.deadline):
            break
    return sequences[:found]


@inner
def _best_value(reached: Cones, ahead: Cones, root: int, deadline: Deadline) -> float:
    """NaN if time ran out."""
    least = math.inf
    for j in range(len(reached.costs)):
        if j % 32 == 31 and overdue(deadline):
            return math.nan
        point, cost = reached.tree.table[j], reached.costs[j]
        value, found = lowest(ahead, root, point, point, least - cost, -math.inf)
        least = cost + value if found >= 0 else least
    return -least
