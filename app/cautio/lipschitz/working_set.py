"""Which rules the relaxation is solved on. Only about d + 2 of them bind at each step."""

import math

import numpy as np

from cautio.data.tree import squared_distance
from cautio.lipschitz.assembly import Frame, Path
from cautio.lipschitz.chain import ENCLOSURE, REWARD_ROW, ROW, Chain
from cautio.lipschitz.known import is_known, known_value, least_bend
from cautio.lipschitz.leaf import (
    ANCHOR,
    DYNAMICS,
    KIND,
    REPEAT,
    REWARD,
    SOURCE,
    START,
    STEP,
    separation_constant,
)
from cautio.lipschitz.problem import (
    EPS_F,
    EPS_R,
    L_F,
    L_R,
    Problem,
    constant_at,
    fixed_steps,
    repeats_at,
)
from cautio.lipschitz.scan import Score, highest, nearness_score, reward_score, score_of
from cautio.numerics.arrays import Floats, Ints, with_room
from cautio.numerics.jit import inline, inner, kernel, routine


@inline
def _batch(problem: Problem) -> int:
    return len(problem.start) + 3


@inner
def _add(rules: Ints, count: int, known_from: int, kind: int, step: int, source: int) -> int:
    for j in range(known_from, count):
        if rules[j, SOURCE] == source and rules[j, STEP] == step and rules[j, KIND] == kind:
            return count
    rules[count, KIND], rules[count, STEP], rules[count, SOURCE] = kind, step, source
    return count + 1


@kernel
def first_rules(problem: Problem, chain: Chain) -> Ints:
    """The chain's own transitions, and those nearest to its smallest balls."""
    horizon, d, batch = len(problem.actions), len(problem.start), _batch(problem)
    rules, count = np.empty((horizon * (3 * batch + 2) + 1, 3), np.int64), 0
    if problem.radius > 0.0:
        count = _add(rules, count, 0, START, 0, 0)
    rows, values = np.empty(2 * batch, np.int64), np.empty(2 * batch)
    for t in range(horizon):
        action, first = problem.actions[t], count
        centre = chain.centres[t]
        if is_known(problem):
            for i in range(d):
                count = _add(rules, count, count, ANCHOR, t, i)
        else:
            count = _add(rules, count, first, REWARD, t, chain.picks[t, REWARD_ROW])
        if t >= fixed_steps(problem) and not is_known(problem):
            score = reward_score(centre, 0.0, constant_at(problem, t, L_R))
            for j in range(highest(problem, action, score, -math.inf, rows[:batch], values)):
                count = _add(rules, count, first, REWARD, t, rows[j])
        if t + 1 < horizon:
            ball = chain.picks[t + 1, ENCLOSURE]
            count = _add(rules, count, first, DYNAMICS, t, chain.balls[ball, ROW])
            for j in range(
                highest(problem, action, nearness_score(centre), -math.inf, rows, values)
            ):
                count = _add(rules, count, first, DYNAMICS, t, rows[j])
    return rules[:count]


@routine
def add_broken(
    problem: Problem, box: Floats, frame: Frame, rules: Ints, path: Path, tolerance: float
) -> tuple[Ints, float, float]:
    """The rules, with those that the path breaks most; its return; and its worst breach.

    `tolerance` and the breach are in units of each step's box.
    """
    horizon, batch, known = len(box), _batch(problem), len(rules)
    rules, count = with_room(rules, known + 2 * horizon * batch), known
    rows, values = np.empty(batch, np.int64), np.empty(batch)
    total, breach = 0.0, 0.0
    for t in range(horizon):
        action, state, height = problem.actions[t], path.states[t], path.heights[t]
        l_r = constant_at(problem, t, L_R)
        score = reward_score(state, height, l_r)
        reward = _most(problem, rules[:known], REWARD, t, score)
        if is_known(problem):
            reward = known_value(problem, action, state)[0] + least_bend(problem, action) * height
        elif t >= fixed_steps(problem):
            floor = reward + tolerance * l_r * frame.units[t]
            for j in range(highest(problem, action, score, floor, rows, values)):
                count = _add(rules, count, count, REWARD, t, rows[j])
                reward = max(reward, values[j])
        total += problem.discount**t * (reward - constant_at(problem, t, EPS_R))
        if t + 1 < horizon:
            l_f, eps_f = constant_at(problem, t, L_F), constant_at(problem, t, EPS_F)
            score = Score(0.0, 1.0, l_f, state, height, path.states[t + 1], path.heights[t + 1])
            excess = max(_most(problem, rules[:known], DYNAMICS, t, score), eps_f)
            floor = excess + tolerance * frame.units[t + 1]
            for j in range(highest(problem, action, score, floor, rows, values)):
                count = _add(rules, count, count, DYNAMICS, t, rows[j])
                excess = max(excess, values[j])
            # A twentieth of the rounding allowance covers the rounding of the path itself.
            breach = max(breach, (excess - 1.05 * eps_f) / frame.units[t + 1])
    return rules[:count], total, breach


@inner
def _most(problem: Problem, rules: Ints, kind: int, step: int, score: Score) -> float:
    most = -math.inf
    for j in range(len(rules)):
        if rules[j, STEP] == step and rules[j, KIND] == kind:
            most = max(most, score_of(problem, score, rules[j, SOURCE]))
    return most


@routine
def add_broken_repeats(
    problem: Problem, box: Floats, frame: Frame, rules: Ints, path: Path
) -> Ints:
    """The rules, with those between steps of one action whose form on this box is broken."""
    count = len(rules)
    for later in range(1, len(box) - 1):
        for t in range(later):
            if repeats_at(problem, t, later):
                after = _separation(box, frame, path, t + 1, later + 1, 1.0)
                before = _separation(
                    box, frame, path, t, later, -(constant_at(problem, t, L_F) ** 2)
                )
                if after + before > 1e-10 * abs(before):
                    rules = with_room(rules, count + 1)
                    count = _add(rules, count, 0, REPEAT, t, later)
    return rules[:count]


@inner
def _separation(box: Floats, frame: Frame, path: Path, a: int, b: int, weight: float) -> float:
    squares = squared_distance(path.states[a], frame.origins, b, 0) + path.heights[a]
    squares += squared_distance(path.states[b], frame.origins, a, 0) + path.heights[b]
    return float(weight * squares + separation_constant(box, a, b, weight))
