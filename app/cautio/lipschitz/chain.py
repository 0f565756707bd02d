"""Proofs by chains of balls, and what they prove once rounding is accounted for.

A ball holds the state at one step. Ball 0 is the initial state. Any other is centred on a
transition's successor, and follows from a ball of the step before.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import squared_distance
from cautio.lipschitz.cones import Frontier
from cautio.lipschitz.known import is_known, known_floor, known_slope
from cautio.lipschitz.problem import EPS_F, EPS_R, L_F, L_R, Problem, constant_at, reward_of
from cautio.numerics.arrays import ROUNDOFF, TINY, Floats, Ints, copy_into, with_room
from cautio.numerics.jit import inline, inner, routine

# Columns of `Chain.balls`.
STEP, ROW, PARENT = range(3)
# Columns of `Chain.picks`: the transition that bounds the reward, the ball from which it is
# reached, and the smallest ball. A known reward needs no transition, and has row −1.
REWARD_ROW, REWARD_BALL, ENCLOSURE = range(3)

_RELATIVE_TOLERANCE = 1e-6


class Chain(NamedTuple):
    value: float  # −inf if time ran out
    balls: Ints
    radii: Floats
    picks: Ints  # by step
    shares: Floats  # each step's part of the value
    multipliers: Floats  # of `known_floor`
    rewards: Floats  # each step's least reward, rounded down
    doubt: float  # Σ γ^t·L_ρ·(radius of the smallest ball); it changes with units as bounds do
    tolerance: float  # differences in return below this are not worth a solver's time
    work: float
    centres: Floats  # of each step's smallest ball
    sizes: Floats  # its half-widths and its radius, which are all the same


@routine
def first_ball() -> Ints:
    balls = np.empty((32, 3), np.int64)
    balls[0, STEP], balls[0, ROW], balls[0, PARENT] = 0, -1, -1
    return balls


@routine
def add_balls(balls: Ints, earlier: int, count: int, frontier: Frontier, step: int) -> Ints:
    """Write a frontier from position `count` on. Its parents are counted from `earlier`."""
    balls = with_room(balls, count + len(frontier.rows))
    for j in range(len(frontier.rows)):
        balls[count + j, STEP], balls[count + j, ROW] = step, frontier.rows[j]
        balls[count + j, PARENT] = earlier + frontier.parents[j]
    return balls


@routine
def centre_of(problem: Problem, row: int) -> Floats:
    """The centre of a ball with this transition."""
    d = len(problem.start)
    return problem.start if row < 0 else problem.tree.table[row, d : 2 * d]


@routine
def floor_on_ball(problem: Problem, t: int, centre: Floats, radius: float) -> tuple[float, float]:
    """A known reward's `known_floor` on a ball, with no slope."""
    widths = np.empty(len(centre))
    widths.fill(radius)
    return known_floor(problem, problem.actions[t], centre, radius, widths, np.zeros(len(centre)))


@inner
def reward_slope(problem: Problem, t: int, centre: Floats, radius: float) -> float:
    """The reward's Lipschitz constant, or for a known one its slope within a ball."""
    if is_known(problem):
        return known_slope(problem, problem.actions[t], centre, radius)
    return constant_at(problem, t, L_R)


@inline
def _reach(problem: Problem, centre_row: int, radius: float, row: int) -> float:
    """No point of the ball is further than this from a transition's state."""
    table, d = problem.tree.table, len(problem.start)
    centre = problem.start if centre_row < 0 else table[centre_row, d : 2 * d]
    distance = math.sqrt(squared_distance(centre, table, row, 0))
    # The distance errs by d/2 + 2 roundoffs, and this line by four.
    return (distance + radius + TINY) * (1.0 + (d + 8) * ROUNDOFF)


@routine
def unfinished_chain() -> Chain:
    none, balls, path = np.zeros(0), first_ball(), np.empty((0, 0))
    return Chain(
        -math.inf, balls[:1], np.zeros(1), balls[:0], none, none, none, 0.0, 0.0, 0.0, path, path
    )


@routine
def settle(problem: Problem, candidates: Ints, picks: Ints, work: float) -> Chain:
    """Keep the balls that the picks rest on, and evaluate the proof, rounding outwards."""
    horizon = len(picks)
    position = np.zeros(len(candidates), np.int64)
    kept = 1
    for t in range(horizon):
        for column in (REWARD_BALL, ENCLOSURE):
            ball = picks[t, column]
            while ball > 0 and position[ball] == 0:
                position[ball], ball, kept = 1, candidates[ball, PARENT], kept + 1

    balls, radii = with_room(first_ball(), kept)[:kept], np.zeros(kept)
    count, radii[0] = 1, problem.radius
    for ball in range(1, len(candidates)):
        if position[ball]:
            step, row = candidates[ball, STEP], candidates[ball, ROW]
            parent = position[candidates[ball, PARENT]]
            balls[count, STEP], balls[count, ROW], balls[count, PARENT] = step, row, parent
            reach = _reach(problem, balls[parent, ROW], radii[parent], row)
            radius = constant_at(problem, step - 1, L_F) * reach
            # A product, a sum, and this factor with its product.
            radii[count] = (radius + constant_at(problem, step - 1, EPS_F)) * (1.0 + 4 * ROUNDOFF)
            position[ball], count = count, count + 1

    shares, multipliers, rewards = np.empty(horizon), np.zeros(horizon), np.empty(horizon)
    centres, sizes = (
        np.empty((horizon, len(problem.start))),
        np.empty((horizon, len(problem.start) + 1)),
    )
    value, magnitude, doubt, weight = 0.0, 0.0, 0.0, 1.0
    for t in range(horizon):
        picks[t, ENCLOSURE] = position[picks[t, ENCLOSURE]]
        picks[t, REWARD_BALL] = ball = position[picks[t, REWARD_BALL]]
        loss = constant_at(problem, t, EPS_R)
        if is_known(problem):
            picks[t, REWARD_ROW] = -1
            centre = centre_of(problem, balls[ball, ROW])
            level, multipliers[t] = floor_on_ball(problem, t, centre, radii[ball])
        else:
            row = picks[t, REWARD_ROW]
            loss += constant_at(problem, t, L_R) * _reach(
                problem, balls[ball, ROW], radii[ball], row
            )
            level = reward_of(problem, row)
        shares[t] = weight * (level - loss)
        # The loss took two operations, and this line takes five.
        rewards[t] = level - loss - 8 * ROUNDOFF * (abs(level) + loss)
        value += shares[t]
        magnitude += weight * (abs(level) + loss)
        ball = picks[t, ENCLOSURE]
        centre = centre_of(problem, balls[ball, ROW])
        copy_into(centres[t], centre)
        sizes[t].fill(radii[ball])
        doubt += weight * reward_slope(problem, t, centre, radii[ball]) * radii[ball]
        weight *= problem.discount
    # A share passes through `horizon` products for its weight, as many sums, and six other steps.
    value -= (2 * horizon + 8) * ROUNDOFF * magnitude + TINY
    rounding = 1e-13 * (horizon + len(problem.start)) * magnitude + 4 * TINY
    tolerance = _RELATIVE_TOLERANCE * doubt + rounding
    return Chain(
        value,
        balls,
        radii,
        picks,
        shares,
        multipliers,
        rewards,
        doubt,
        tolerance,
        work,
        centres,
        sizes,
    )
