"""The trust-region bound (Definition 5) at any horizon: the best chain for each reward."""

import math

import numpy as np

from cautio.data.tree import HIGH, LOW
from cautio.lipschitz.chain import (
    ENCLOSURE,
    REWARD_BALL,
    REWARD_ROW,
    Chain,
    add_balls,
    first_ball,
    floor_on_ball,
    settle,
    unfinished_chain,
)
from cautio.lipschitz.cones import Cones, Frontier, Step, advance, cones_at, first_frontier
from cautio.lipschitz.known import is_known, known_value
from cautio.lipschitz.problem import EPS_F, EPS_R, L_F, L_R, Problem
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import inner, routine

# Products that a step may spend on comparing balls once time is up.
_MOST_WHEN_LATE = 20_000


@routine
def _next_balls(problem: Problem, action: int, balls: Cones, most: float) -> Frontier:
    """Balls around the next state, costed by radius. Those around the smallest are dropped."""
    step = Step(problem.constants[action, L_F], 0.0, problem.constants[action, EPS_F], 1.0, most)
    return advance(problem, problem.roots[action], balls, step)


@routine
def _best_reward(problem: Problem, action: int, balls: Cones) -> Frontier:
    """The one transition that proves the highest reward, costed by minus that reward."""
    step = Step(
        problem.constants[action, L_R], 1.0, problem.constants[action, EPS_R], 0.0, math.inf
    )
    return advance(problem, problem.roots[action], balls, step)


@routine
def _best_for_known(problem: Problem, t: int, balls: Cones, smallest: int) -> int:
    """The ball on which a known reward's floor is highest."""
    centres, radii = balls.tree.table, balls.costs
    best, highest = smallest, floor_on_ball(problem, t, centres[smallest], radii[smallest])[0]
    for j in range(len(radii)):
        if j * len(problem.start) ** 2 > _MOST_WHEN_LATE and expired(problem.deadline):
            break
        if j != smallest and known_value(problem, problem.actions[t], centres[j])[0] > highest:
            floor = floor_on_ball(problem, t, centres[j], radii[j])[0]
            best, highest = (j, floor) if floor > highest else (best, highest)
    return best


@inner
def _enclosure(problem: Problem, balls: Cones, smallest: int) -> int:
    """The smallest ball inside the region, or failing that the smallest."""
    best, least = smallest, math.inf
    for j in range(len(balls.costs)):
        room = math.inf
        for i in range(len(problem.start) if balls.costs[j] < least else 0):
            centre = balls.tree.table[j, i]
            room = min(room, min(centre - problem.region[LOW, i], problem.region[HIGH, i] - centre))
        if balls.costs[j] < min(least, room):
            best, least = j, balls.costs[j]
    return smallest if least == balls.costs[smallest] else best


@routine
def trust_region(problem: Problem, most_balls: float) -> Chain:
    """With more than `most_balls` to choose from at a step, it settles for a good chain."""
    horizon = len(problem.actions)
    picks = np.empty((horizon, 3), np.int64)
    frontier, balls, earlier, count, work = first_frontier(), first_ball(), 0, 1, 0.0
    frontier.costs[0] = problem.radius
    for t in range(horizon):
        cones = cones_at(problem, frontier, 1.0)
        if is_known(problem):
            picks[t, REWARD_BALL] = earlier + _best_for_known(problem, t, cones, frontier.best)
        else:
            reward = _best_reward(problem, problem.actions[t], cones)
            if len(reward.rows) == 0:
                return unfinished_chain()
            work += reward.work
            picks[t, REWARD_ROW] = reward.rows[reward.best]
            picks[t, REWARD_BALL] = earlier + reward.parents[reward.best]
        picks[t, ENCLOSURE] = earlier + _enclosure(problem, cones, frontier.best)
        if t + 1 < horizon:
            frontier = _next_balls(problem, problem.actions[t], cones, most_balls)
            if len(frontier.rows) == 0:
                return unfinished_chain()
            balls = add_balls(balls, earlier, count, frontier, t + 1)
            earlier, count, work = count, count + len(frontier.rows), work + frontier.work
    return settle(problem, balls[:count], picks, work)
