"""The CGRL bound (Definition 8) at any horizon: the best single chain of transitions.

In this package, "the paper" and its numbered definitions are Fonteneau, Ernst, Boigelot and
Louveaux, Généralisation Min Max pour l'Apprentissage par Renforcement Batch et Déterministe, 2012.
"""

import numpy as np

from cautio.lipschitz.chain import (
    ENCLOSURE,
    PARENT,
    REWARD_BALL,
    REWARD_ROW,
    ROW,
    Chain,
    add_balls,
    first_ball,
    settle,
    unfinished_chain,
)
from cautio.lipschitz.cones import Step, advance, cones_at, first_frontier
from cautio.lipschitz.known import is_known
from cautio.lipschitz.problem import L_F, L_R, Problem, constant_at
from cautio.numerics.arrays import Floats
from cautio.numerics.jit import kernel, routine


@kernel
def sensitivities(problem: Problem) -> Floats:
    """Q_t: the most return that is lost for each unit of error in the state at step t."""
    horizon = len(problem.actions)
    slopes = np.zeros(horizon + 1)
    for t in range(horizon - 1, -1, -1):
        own = problem.discount**t * constant_at(problem, t, L_R)
        slopes[t] = own + constant_at(problem, t, L_F) * slopes[t + 1]
    return slopes


@routine
def cgrl(problem: Problem) -> Chain:
    """Viterbi's recursion. The tolerances cost every chain the same, so it leaves them out."""
    horizon, slopes = len(problem.actions), sensitivities(problem)
    frontier, balls, earlier, count, work = first_frontier(), first_ball(), 0, 1, 0.0
    for t in range(horizon):
        cones = cones_at(problem, frontier, slopes[t])
        step = Step(
            1.0, 0.0 if is_known(problem) else problem.discount**t, 0.0, slopes[t + 1], np.inf
        )
        frontier = advance(problem, problem.roots[problem.actions[t]], cones, step)
        if len(frontier.rows) == 0:
            return unfinished_chain()
        balls = add_balls(balls, earlier, count, frontier, t + 1)
        earlier, count, work = count, count + len(frontier.rows), work + frontier.work

    picks = np.empty((horizon, 3), np.int64)
    ball = earlier + frontier.best
    for t in range(horizon - 1, -1, -1):
        picks[t, REWARD_ROW], ball = balls[ball, ROW], balls[ball, PARENT]
        picks[t, REWARD_BALL], picks[t, ENCLOSURE] = ball, ball
    return settle(problem, balls[:count], picks, work)
