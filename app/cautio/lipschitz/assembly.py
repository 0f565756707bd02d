"""Write a working set of rules as a conic program, and read its solution back.

Each step whose state can move is a block, centred on its box and scaled to it: uncentred, states
far from the origin lose every digit that matters.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import HIGH, LOW, squared_distance
from cautio.lipschitz.chain import reward_slope
from cautio.lipschitz.known import is_known, known_gradient, known_value, least_bend
from cautio.lipschitz.leaf import (
    ANCHOR,
    DISTANCE,
    DYNAMICS,
    KIND,
    REPEAT,
    REWARD,
    SOURCE,
    START,
    STEP,
    WEIGHT,
    Cuts,
    centres_of,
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
    reward_of,
)
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.conic.program import (
    CONSTANT,
    SCALE,
    Program,
    Solution,
    add_linear,
    add_square,
    blank_program,
    normalise,
    place,
    subtract_distance,
)
from cautio.numerics.jit import inner, routine


class Frame(NamedTuple):
    """state_t = origins[t] + units[t]·x and reward_t = levels[t] + L_ρ·units[t]·r.

    The return is `offset` + `gain` times the program's objective.
    """

    origins: Floats
    units: Floats
    levels: Floats
    offset: float
    gain: float


class Path(NamedTuple):
    """A point of the relaxation: a trajectory, each state raised by the root of its height σ."""

    states: Floats
    heights: Floats


@routine
def frame_of(problem: Problem, box: Floats, rules: Ints) -> Frame:
    horizon, d = len(box), len(problem.start)
    origins, units, levels = centres_of(box), np.zeros(horizon), np.empty(horizon)
    for t in range(horizon):
        squared = 0.0
        for i in range(d):
            squared += (0.5 * (box[t, HIGH, i] - box[t, LOW, i])) ** 2
        units[t], levels[t] = math.sqrt(squared), -math.inf
        if is_known(problem):
            levels[t] = known_value(problem, problem.actions[t], origins[t])[0]
    for j in range(len(rules)):
        if rules[j, KIND] == REWARD:
            t, row = rules[j, STEP], rules[j, SOURCE]
            distance = math.sqrt(squared_distance(origins[t], problem.tree.table, row, 0))
            level = reward_of(problem, row) - constant_at(problem, t, L_R) * distance
            levels[t] = max(levels[t], level)
    offset, gain = 0.0, 0.0
    for t in range(horizon):
        offset += problem.discount**t * (levels[t] - constant_at(problem, t, EPS_R))
        gain += problem.discount**t * reward_slope(problem, t, origins[t], units[t]) * units[t]
    return Frame(origins, units, levels, offset, gain)


@routine
def assemble(problem: Problem, box: Floats, frame: Frame, rules: Ints) -> Program:
    """Row j is rule j. The rows of the boxes follow."""
    fixed, d = fixed_steps(problem), len(problem.start)
    blocks, size = len(box) - fixed, d + 2
    layout = np.empty((len(rules) + blocks * (2 * d + 1), 4), np.int64)
    for j in range(len(rules)):
        kind, block = rules[j, KIND], rules[j, STEP] - fixed
        first = max(block, 0) * size
        if kind == DYNAMICS:
            place(layout, j, first, (block + 2) * size - 1, block)
        elif kind == REPEAT:
            place(layout, j, first, (rules[j, SOURCE] - fixed + 2) * size - 1, -1)
        else:
            place(layout, j, first, (block + 1) * size, block if kind == REWARD else -1)
    for block in range(blocks):
        row = len(rules) + block * (2 * d + 1)
        for side in range(2 * d):
            place(layout, row + side, block * size + side // 2, block * size + side // 2 + 1, -1)
        place(layout, row + 2 * d, block * size, block * size + d + 1, -1)

    program = blank_program(d, blocks, layout, is_known(problem))
    for j in range(len(rules)):
        _write_rule(problem, box, frame, program, j, rules[j])
    for block in range(blocks):
        t = block + fixed
        _write_box(program, len(rules) + block * (2 * d + 1), box, frame, t, block)
        stake = problem.discount**t * frame.units[t] / frame.gain
        if is_known(problem):
            _write_known(problem, frame, program, t, block, stake)
        else:
            # A reward that costs nothing would drift away and spoil the solver's steps.
            program.cost[block * size + d + 1] = max(stake * constant_at(problem, t, L_R), 1e-10)
    normalise(program)
    return program


@inner
def _write_known(
    problem: Problem, frame: Frame, program: Program, t: int, block: int, stake: float
) -> None:
    """The reward is a convex quadratic plus μ·s. The block's r has no use, and is held at 0."""
    d, action = program.dimension, problem.actions[t]
    first, bend = block * (d + 2), least_bend(problem, action)
    for i in range(d):
        program.cost[first + i] = stake * known_gradient(problem, action, frame.origins[t], i)[0]
        for j in range(d):
            entry = problem.sign * problem.known[action, i, j] - (bend if i == j else 0.0)
            program.hessians[block, i, j] = 2.0 * stake * frame.units[t] * entry
    program.cost[first + d], program.cost[first + d + 1] = stake * frame.units[t] * bend, 0.01


@inner
def _write_rule(
    problem: Problem, box: Floats, frame: Frame, program: Program, row: int, rule: Ints
) -> None:
    table, d = problem.tree.table, len(problem.start)
    origins, units = frame.origins, frame.units
    kind, t, source = rule[KIND], rule[STEP], rule[SOURCE]
    l_f, eps_f = constant_at(problem, t, L_F), constant_at(problem, t, EPS_F)
    fixed = fixed_steps(problem)
    block = t - fixed
    if (kind in (REWARD, ANCHOR) and block < 0) or (kind == ANCHOR and source > 0):
        # The solver has no use for these, but the proof does.
        program.scalars[row, CONSTANT] = -1.0
    elif kind == ANCHOR:
        add_linear(program, row, block * (d + 2) + d + 1, -1.0)
    elif kind == START:
        add_square(program, row, 0, 1.0, problem.start, origins[0], units[0])
        program.scalars[row, CONSTANT] -= problem.radius * problem.radius
    elif kind == REWARD:
        l_r = constant_at(problem, t, L_R)
        program.scalars[row, CONSTANT] = reward_of(problem, source) - frame.levels[t]
        subtract_distance(program, row, l_r, table[source, :d], origins[t], units[t])
        add_linear(program, row, block * (d + 2) + d + 1, -l_r * units[t])
    elif kind == DYNAMICS:
        state, successor = table[source, :d], table[source, d : 2 * d]
        add_square(program, row, block + 1, 1.0, successor, origins[t + 1], units[t + 1])
        add_square(program, row, block, -l_f * l_f, state, origins[t], units[t])
        subtract_distance(program, row, 2 * l_f * eps_f, state, origins[t], units[t])
        program.scalars[row, CONSTANT] -= eps_f * eps_f
    else:
        for a, b, weight in ((t + 1, source + 1, 1.0), (t, source, -l_f * l_f)):
            add_square(program, row, a - fixed, weight, origins[b], origins[a], units[a])
            add_square(program, row, b - fixed, weight, origins[a], origins[b], units[b])
            program.scalars[row, CONSTANT] += separation_constant(box, a, b, weight)


@inner
def _write_box(program: Program, row: int, box: Floats, frame: Frame, t: int, block: int) -> None:
    """The sides of a step's box, and the chord Σ (x_i − low_i)(x_i − high_i) ≤ 0."""
    d = program.dimension
    first, chord = block * (d + 2), row + 2 * d
    for i in range(d):
        low = (box[t, LOW, i] - frame.origins[t, i]) / frame.units[t]
        high = (box[t, HIGH, i] - frame.origins[t, i]) / frame.units[t]
        add_linear(program, row + 2 * i, first + i, -1.0)
        add_linear(program, row + 2 * i + 1, first + i, 1.0)
        program.scalars[row + 2 * i, CONSTANT] = low
        program.scalars[row + 2 * i + 1, CONSTANT] = -high
        add_linear(program, chord, first + i, -(low + high))
        program.scalars[chord, CONSTANT] += low * high
    add_linear(program, chord, first + d, 1.0)


@routine
def read_solution(
    problem: Problem, frame: Frame, rules: Ints, program: Program, solution: Solution, noise: float
) -> tuple[Path, Cuts]:
    """The solution in the user's units. Multipliers below `noise` become 0."""
    horizon, d = frame.origins.shape
    fixed = fixed_steps(problem)
    states, heights, z = np.empty((horizon, d)), np.zeros(horizon), solution.z
    for t in range(horizon):
        first, squared = (t - fixed) * (d + 2), 0.0
        for i in range(d):
            x = z[first + i] if t >= fixed else 0.0
            states[t, i] = frame.origins[t, i] + frame.units[t] * x
            squared += x * x
        if t >= fixed:
            heights[t] = max(z[first + d] - squared, 0.0) * frame.units[t] ** 2

    # Each step keeps its strongest reward, or all of them if the solver weighted none.
    strongest = np.zeros(horizon)
    for j in range(len(rules)):
        if rules[j, KIND] == REWARD and program.scalars[j, SCALE] < math.inf:
            strongest[rules[j, STEP]] = max(strongest[rules[j, STEP]], solution.multipliers[j])
    numbers = np.empty((len(rules), 2))
    for j in range(len(rules)):
        kind, t, multiplier = rules[j, KIND], rules[j, STEP], solution.multipliers[j]
        weight = frame.gain * multiplier / program.scalars[j, SCALE]
        if kind == ANCHOR or (kind == REWARD and t < fixed):
            weight = 1.0
        elif kind == REWARD and multiplier >= strongest[t]:
            weight = frame.gain * max(multiplier, 1e-20) / program.scalars[j, SCALE]
        elif multiplier < noise:
            weight = 0.0
        numbers[j, WEIGHT] = weight
        numbers[j, DISTANCE] = states[t, rules[j, SOURCE]] if kind == ANCHOR else 1.0
        if kind in (REWARD, DYNAMICS):
            squared = squared_distance(states[t], problem.tree.table, rules[j, SOURCE], 0)
            numbers[j, DISTANCE] = max(
                math.sqrt(squared + heights[t]), 1e-9 * frame.units[t], 1e-70
            )
    return Path(states, heights), Cuts(rules, numbers)
