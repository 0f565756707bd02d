"""Write a working set of rules as a conic program, and read its solution back.

Step t ≥ 1 is block t − 1, centred on its box and scaled to it: uncentred, states far from the
origin lose every digit that matters.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.bounds.conic.program import (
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
from cautio.bounds.leaf import (
    DISTANCE,
    DYNAMICS,
    KIND,
    REWARD,
    SOURCE,
    STEP,
    WEIGHT,
    Cuts,
    centres_of,
    separation_constant,
)
from cautio.bounds.problem import EPS_F, EPS_R, L_F, L_R, Problem, constant_at, reward_of
from cautio.compiled import Floats, Ints
from cautio.jit import inner, routine
from cautio.transitions.tree import HIGH, LOW, squared_distance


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
    for j in range(len(rules)):
        if rules[j, KIND] == REWARD:
            t, row = rules[j, STEP], rules[j, SOURCE]
            distance = math.sqrt(squared_distance(origins[t], problem.tree.table, row, 0))
            level = reward_of(problem, row) - constant_at(problem, t, L_R) * distance
            levels[t] = max(levels[t], level)
    offset, gain = 0.0, 0.0
    for t in range(horizon):
        offset += problem.discount**t * (levels[t] - constant_at(problem, t, EPS_R))
        gain += problem.discount**t * constant_at(problem, t, L_R) * units[t]
    return Frame(origins, units, levels, offset, gain)


@routine
def assemble(problem: Problem, box: Floats, frame: Frame, rules: Ints) -> Program:
    """Row j is rule j. The rows of the boxes follow."""
    blocks, d = len(box) - 1, len(problem.start)
    size = d + 2
    layout = np.empty((len(rules) + blocks * (2 * d + 1), 4), np.int64)
    for j in range(len(rules)):
        kind, t = rules[j, KIND], rules[j, STEP]
        first = max(t - 1, 0) * size
        if kind == REWARD:
            place(layout, j, first, t * size, t - 1)
        elif kind == DYNAMICS:
            place(layout, j, first, (t + 1) * size - 1, t - 1)
        else:
            place(layout, j, first, (rules[j, SOURCE] + 1) * size - 1, -1)
    for block in range(blocks):
        row = len(rules) + block * (2 * d + 1)
        for side in range(2 * d):
            place(layout, row + side, block * size + side // 2, block * size + side // 2 + 1, -1)
        place(layout, row + 2 * d, block * size, block * size + d + 1, -1)

    program = blank_program(d, blocks, layout)
    for j in range(len(rules)):
        _write_rule(problem, box, frame, program, j, rules[j])
    for t in range(1, len(box)):
        _write_box(program, len(rules) + (t - 1) * (2 * d + 1), box, frame, t)
        stake = problem.discount**t * constant_at(problem, t, L_R) * frame.units[t]
        # A reward that costs nothing would drift away and spoil the solver's steps.
        program.cost[t * size - 1] = max(stake / frame.gain, 1e-10)
    normalise(program)
    return program


@inner
def _write_rule(
    problem: Problem, box: Floats, frame: Frame, program: Program, row: int, rule: Ints
) -> None:
    table, d = problem.tree.table, len(problem.start)
    origins, units = frame.origins, frame.units
    kind, t, source = rule[KIND], rule[STEP], rule[SOURCE]
    l_f, eps_f = constant_at(problem, t, L_F), constant_at(problem, t, EPS_F)
    if kind == REWARD and t == 0:
        # The initial state is known, so its best transition needs no solver.
        program.scalars[row, CONSTANT] = -1.0
    elif kind == REWARD:
        l_r = constant_at(problem, t, L_R)
        program.scalars[row, CONSTANT] = reward_of(problem, source) - frame.levels[t]
        subtract_distance(program, row, l_r, table[source, :d], origins[t], units[t])
        add_linear(program, row, t * (d + 2) - 1, -l_r * units[t])
    elif kind == DYNAMICS:
        state, successor = table[source, :d], table[source, d : 2 * d]
        add_square(program, row, t, 1.0, successor, origins[t + 1], units[t + 1])
        add_square(program, row, t - 1, -l_f * l_f, state, origins[t], units[t])
        subtract_distance(program, row, 2 * l_f * eps_f, state, origins[t], units[t])
        program.scalars[row, CONSTANT] -= eps_f * eps_f
    else:
        for a, b, weight in ((t + 1, source + 1, 1.0), (t, source, -l_f * l_f)):
            add_square(program, row, a - 1, weight, origins[b], origins[a], units[a])
            add_square(program, row, b - 1, weight, origins[a], origins[b], units[b])
            program.scalars[row, CONSTANT] += separation_constant(box, a, b, weight)


@inner
def _write_box(program: Program, row: int, box: Floats, frame: Frame, t: int) -> None:
    """The sides of a step's box, and the chord Σ (x_i − low_i)(x_i − high_i) ≤ 0."""
    d = program.dimension
    first, chord = (t - 1) * (d + 2), row + 2 * d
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
    states, heights, z = np.empty((horizon, d)), np.zeros(horizon), solution.z
    for t in range(horizon):
        first, squared = (t - 1) * (d + 2), 0.0
        for i in range(d):
            x = z[first + i] if t > 0 else 0.0
            states[t, i] = frame.origins[t, i] + frame.units[t] * x
            squared += x * x
        if t > 0:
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
        if kind == REWARD and t == 0:
            weight = 1.0
        elif kind == REWARD and multiplier >= strongest[t]:
            weight = frame.gain * max(multiplier, 1e-20) / program.scalars[j, SCALE]
        elif multiplier < noise:
            weight = 0.0
        numbers[j, WEIGHT] = weight
        numbers[j, DISTANCE] = 1.0
        if kind in (REWARD, DYNAMICS):
            squared = squared_distance(states[t], problem.tree.table, rules[j, SOURCE], 0)
            numbers[j, DISTANCE] = max(
                math.sqrt(squared + heights[t]), 1e-9 * frame.units[t], 1e-70
            )
    return Path(states, heights), Cuts(rules, numbers)
