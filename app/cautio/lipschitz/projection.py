"""Extend a trajectory by one step that obeys every rule.

The rules confine the next state to an intersection of balls. Without tolerances, Kirszbraun's
theorem says that it is never empty, so any trajectory can be continued.
"""

import math

import numpy as np

from cautio.data.tree import squared_distance
from cautio.lipschitz.problem import EPS_F, L_F, Problem, constant_at, repeats_at
from cautio.lipschitz.scan import Score, highest, nearness_score, scan_work
from cautio.numerics.arrays import ROUNDOFF, Floats, Ints, copy_into, with_room
from cautio.numerics.conic.interior import minimise
from cautio.numerics.conic.program import CONSTANT, add_square, blank_program, normalise, place
from cautio.numerics.deadlines import Deadline, overdue
from cautio.numerics.jit import inner, routine

# Shares of the smallest ball's radius: a breach that is let pass, and the room that keeps an
# intersection of touching balls from being empty.
_ACCEPTED, _ROOM = 3e-8, 1e-11
_MOST_ROUNDS = 30


@routine
def extend(
    problem: Problem, states: Floats, t: int, repeats: bool, slack: float
) -> tuple[float, float]:
    """Move states[t + 1] to the nearest point that may follow states[:t + 1].

    `slack` is the worst breach so far. Returns it anew, or inf on failure, and the work done.
    """
    d, action = len(problem.start), problem.actions[t]
    l_f, eps_f = constant_at(problem, t, L_F), constant_at(problem, t, EPS_F)
    state, point, target = states[t], states[t + 1], np.empty(d)
    copy_into(target, point)
    rows, values = np.empty(d + 2, np.int64), np.empty(d + 2)
    found = highest(problem, action, nearness_score(state), -math.inf, rows, values)
    radius, size = eps_f - l_f * values[0], 0.0
    for i in range(d):
        size += abs(point[i]) + l_f * abs(state[i])
    accepted = _ACCEPTED * radius + 2.0 * slack + 8.0 * ROUNDOFF * size

    # A ball is its centre followed by its radius.
    balls, count = np.empty((t + 3 * len(rows), d + 1)), 0
    for earlier in range(t if repeats else 0):
        if repeats_at(problem, earlier, t):
            copy_into(balls[count], states[earlier + 1])
            balls[count, d] = l_f * math.sqrt(squared_distance(state, states, earlier, 0))
            count += 1
    count = _add_balls(problem, t, state, rows[:found], balls, count)

    work, score = 0.0, Score(0.0, 1.0, l_f, state, 0.0, point, 0.0)
    for attempt in range(_MOST_ROUNDS):
        work += scan_work(problem)
        known = _breach(balls[:count], point)
        found = highest(problem, action, score, eps_f + known, rows, values)
        breach = values[0] - eps_f if found else known
        if breach <= accepted:
            return max(slack, breach), work
        if (attempt > 0 and not found) or overdue(problem.deadline):
            break
        balls = with_room(balls, count + found)
        count = _add_balls(problem, t, state, rows[:found], balls, count)
        work += _project(balls[:count], slack + _ROOM * radius, target, point, problem.deadline)
    return math.inf, work


@inner
def _add_balls(
    problem: Problem, t: int, state: Floats, rows: Ints, balls: Floats, count: int
) -> int:
    table, d = problem.tree.table, len(state)
    for row in rows:
        copy_into(balls[count], table[row, d : 2 * d])
        distance = math.sqrt(squared_distance(state, table, row, 0))
        balls[count, d] = constant_at(problem, t, L_F) * distance + constant_at(problem, t, EPS_F)
        count += 1
    return count


@inner
def _breach(balls: Floats, point: Floats) -> float:
    worst = 0.0
    for j in range(len(balls)):
        excess = math.sqrt(squared_distance(point, balls, j, 0)) - balls[j, -1]
        worst = max(worst, excess if math.isfinite(excess) else math.inf)
    return worst


@routine
def _project(
    balls: Floats, room: float, target: Floats, point: Floats, deadline: Deadline
) -> float:
    """Set `point` to the point of the balls, widened by `room`, that is nearest to `target`."""
    d, smallest = len(point), 0
    layout = np.empty((len(balls), 4), np.int64)
    for j in range(len(balls)):
        place(layout, j, 0, d + 1, -1)
        smallest = j if balls[j, d] < balls[smallest, d] else smallest
    origin, unit = balls[smallest, :d], max(balls[smallest, d] + room, 1e-60)
    program = blank_program(d, 1, layout, False)
    for j in range(len(balls)):
        add_square(program, j, 0, 1.0, balls[j, :d], origin, unit)
        program.scalars[j, CONSTANT] -= (balls[j, d] + room) ** 2
    normalise(program)
    size = unit + 2.0 * math.sqrt(squared_distance(target, balls, smallest, 0))
    program.cost[d] = unit / size
    for i in range(d):
        program.cost[i] = 2.0 * (origin[i] - target[i]) / size
    solution = minimise(
        program, 1e-12, 4.0, Deadline(deadline.hard, deadline.hard, deadline.switch)
    )
    for i in range(d):
        point[i] = origin[i] + unit * solution.z[i]
    return solution.work
