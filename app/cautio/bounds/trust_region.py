"""The trust-region bound (Definition 5) at any horizon: the best chain for each reward."""

import numpy as np

from cautio.bounds.chain import (
    ENCLOSURE,
    REWARD_BALL,
    REWARD_ROW,
    Chain,
    add_balls,
    first_ball,
    settle,
    unfinished_chain,
)
from cautio.bounds.cones import Cones, Frontier, Step, advance, cones_at, first_frontier
from cautio.bounds.problem import EPS_F, EPS_R, L_F, L_R, Problem
from cautio.jit import routine


@routine
def _next_balls(problem: Problem, action: int, balls: Cones) -> Frontier:
    """Balls around the next state, costed by radius. Those around the smallest are dropped."""
    step = Step(problem.constants[action, L_F], 0.0, problem.constants[action, EPS_F], 1.0)
    return advance(problem, problem.roots[action], balls, step)


@routine
def _best_reward(problem: Problem, action: int, balls: Cones) -> Frontier:
    """The one transition that proves the highest reward, costed by minus that reward."""
    step = Step(problem.constants[action, L_R], 1.0, problem.constants[action, EPS_R], 0.0)
    return advance(problem, problem.roots[action], balls, step)


@routine
def trust_region(problem: Problem) -> Chain:
    horizon = len(problem.actions)
    picks = np.empty((horizon, 3), np.int64)
    frontier, balls, earlier, count, work = first_frontier(), first_ball(), 0, 1, 0.0
    for t in range(horizon):
        cones = cones_at(problem, frontier, 1.0)
        reward = _best_reward(problem, problem.actions[t], cones)
        if len(reward.rows) == 0:
            return unfinished_chain()
        work += reward.work
        picks[t, REWARD_ROW] = reward.rows[reward.best]
        picks[t, REWARD_BALL] = earlier + reward.parents[reward.best]
        picks[t, ENCLOSURE] = earlier + frontier.best
        if t + 1 < horizon:
            frontier = _next_balls(problem, problem.actions[t], cones)
            if len(frontier.rows) == 0:
                return unfinished_chain()
            balls = add_balls(balls, earlier, count, frontier, t + 1)
            earlier, count, work = count, count + len(frontier.rows), work + frontier.work
    return settle(problem, balls[:count], picks, work)
