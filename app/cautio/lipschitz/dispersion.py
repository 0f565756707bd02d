"""The sample's dispersion over a box (Definition 9): its largest empty ball, as a bracket."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.cgrl import sensitivities
from cautio.lipschitz.problem import EPS_F, EPS_R, L_F, L_R, Problem, levelled
from cautio.lipschitz.scan import highest, nearness_score
from cautio.numerics.arrays import ROUNDOFF, TINY, Floats, copy_into, with_room
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import kernel, routine

_RELATIVE_GAP = 1e-6
# Numbers held for open boxes, at most.
_MOST_NUMBERS = 4_000_000


class Dispersion(NamedTuple):
    low: float
    high: float
    state: Floats  # at least `low` from every logged state
    closed: bool


@kernel
def dispersion(problem: Problem, action: int, low: Floats, high: Floats) -> Dispersion:
    """Split the box that may hold the emptiest point, until that is known to a millionth."""
    d = len(low)
    boxes, emptiest = np.empty((64, 2 * d)), low.copy()
    copy_into(boxes[0], low)
    copy_into(boxes[0, d:], high)
    least, most, axis = _measure(problem, action, boxes[0], 0.0, emptiest)
    waiting, count = [(-most, 0, axis)], 1
    while most - least > _RELATIVE_GAP * most and count * d < _MOST_NUMBERS // 2:
        _, box, axis = waiting[0]
        middle = 0.5 * (boxes[box, axis] + boxes[box, d + axis])
        if not boxes[box, axis] < middle < boxes[box, d + axis] or expired(problem.deadline):
            break
        heapq.heappop(waiting)
        boxes = with_room(boxes, count + 1)
        copy_into(boxes[count], boxes[box])
        boxes[box, d + axis], boxes[count, axis] = middle, middle
        for half in (box, count):
            least, limit, axis = _measure(problem, action, boxes[half], least, emptiest)
            heapq.heappush(waiting, (-min(limit, most), half, axis))
        most, count = -waiting[0][0], count + 1
    # A distance errs by d/2 + 2 roundoffs, and a box's half-diagonal by as many.
    margin = (d + 8) * ROUNDOFF
    closed = most - least <= _RELATIVE_GAP * most
    return Dispersion(least * (1.0 - margin), most * (1.0 + margin) + TINY, emptiest, closed)


@routine
def _measure(
    problem: Problem, action: int, box: Floats, least: float, emptiest: Floats
) -> tuple[float, float, int]:
    """The emptiest distance seen so far, a limit on it in this box, and the box's widest axis."""
    table, d = problem.tree.table, len(emptiest)
    point, rows, values, axis = np.empty(d), np.empty(4, np.int64), np.empty(4), 0
    for i in range(d):
        point[i] = 0.5 * (box[i] + box[d + i])
        axis = i if box[d + i] - box[i] > box[d + axis] - box[axis] else axis
    limit = math.inf
    # First the centre, then the corner that is furthest from the centre's nearest state.
    for _ in range(2):
        for j in range(highest(problem, action, nearness_score(point), -math.inf, rows, values)):
            squared = 0.0
            for i in range(d):
                squared += max(box[d + i] - table[rows[j], i], table[rows[j], i] - box[i]) ** 2
            limit = min(limit, math.sqrt(squared))
        if -values[0] > least:
            least = -values[0]
            copy_into(emptiest, point)
        for i in range(d):
            point[i] = box[i] if table[rows[0], i] > point[i] else box[d + i]
    return least, limit, axis


def worst_gap(problem: Problem, alpha: float) -> float:
    """Lemma 3: how far any method's bound can be from the return of a trajectory in the box.

    The chain of the transitions nearest to that trajectory is already this close.
    """
    l_f, eps_f, l_r, eps_r = problem.constants.max(axis=0)[[L_F, EPS_F, L_R, EPS_R]]
    slopes, horizon = sensitivities(levelled(problem, np.max)), len(problem.actions)
    rewards = (problem.discount ** np.arange(horizon)).sum() * (l_r * alpha + 2 * eps_r)
    chain = slopes[0] * (alpha + 2 * problem.radius) + slopes[1:].sum() * (
        (1 + l_f) * alpha + 2 * eps_f
    )
    # A slope takes two operations for each step, their sum one more, and the rest a dozen.
    return float((rewards + chain) * (1 + 8 * (horizon + 4) * ROUNDOFF))
