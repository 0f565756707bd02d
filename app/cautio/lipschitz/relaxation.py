"""The convex relaxation over one box: solve on a few rules, add the broken ones, repeat.

Each squared distance ‖x_t − p‖² becomes s_t − 2p·x_t + ‖p‖² with s_t ≥ ‖x_t‖². This is the dual
of the paper's Corollary 4, extended to any horizon and solved for all steps at once.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.assembly import Frame, Path, assemble, frame_of, read_solution
from cautio.lipschitz.leaf import KIND, REPEAT, START, WEIGHT, Cuts, proved_value
from cautio.lipschitz.problem import Problem, fixed_steps
from cautio.lipschitz.scan import scan_work
from cautio.lipschitz.working_set import add_broken, add_broken_repeats
from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.conic.interior import minimise
from cautio.numerics.conic.program import Program, Solution
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import inner, kernel, routine

MOST_ROUNDS = 60
# No feasible point has a scaled objective above 1.
_BEYOND_FEASIBLE = 4.0
# The solver aims well inside the tolerance, since the certificate loses a little.
_AIM = 0.01
_FEASIBLE = 1e-6
_NEARLY_BINDING = 0.2


class Goal(NamedTuple):
    tolerance: float  # in units of return
    cutoff: float  # stop as soon as this much is proved
    repeats: bool  # whether to use the rules between steps of one action


class Pull(NamedTuple):
    """A penalty Σ strengths[t]·(σ_t + ‖x_t − anchors[t]‖²), which draws the path to height 0."""

    anchors: Floats
    strengths: Floats


class Relaxed(NamedTuple):
    value: float  # what the cuts prove
    estimate: float  # the path's return, or inf if it breaks a rule; the optimum lies between
    cuts: Cuts
    slacks: Floats
    path: Path
    work: float


@routine
def no_pull() -> Pull:
    return Pull(np.empty((0, 0)), np.empty(0))


class Round(NamedTuple):
    """One program for a solver."""

    rules: Ints
    frame: Frame
    program: Program
    tolerance: float


@routine
def relax(problem: Problem, box: Floats, rules: Ints, goal: Goal, pull: Pull) -> Relaxed:
    work, rounds = 0.0, 0
    while True:
        posed = begin_round(problem, box, rules, goal)
        cutoff = _add_pull(posed.program, posed.frame, pull, fixed_steps(problem))
        cutoff = min(cutoff, (goal.cutoff - posed.frame.offset) / posed.frame.gain)
        solution = minimise(posed.program, posed.tolerance, cutoff, problem.deadline)
        relaxed, rules = end_round(problem, box, posed, solution, goal, work)
        work, rounds = relaxed.work, rounds + 1
        if len(rules) == 0 or rounds == MOST_ROUNDS or expired(problem.deadline):
            return relaxed


@kernel
def begin_round(problem: Problem, box: Floats, rules: Ints, goal: Goal) -> Round:
    frame = frame_of(problem, box, rules)
    tolerance = min(max(_AIM * goal.tolerance / frame.gain, 1e-11), 1e-7)
    return Round(rules, frame, assemble(problem, box, frame, rules), tolerance)


@kernel
def end_round(
    problem: Problem, box: Floats, posed: Round, solution: Solution, goal: Goal, work: float
) -> tuple[Relaxed, Ints]:
    """What a solution proves, and the rules for the next round: none if there is no need."""
    rules, frame, program, tolerance = posed
    path, cuts = read_solution(problem, frame, rules, program, solution, tolerance)
    value = proved_value(problem, box, cuts, True)
    work += solution.work + len(box) * scan_work(problem)
    if value >= min(goal.cutoff - _AIM * goal.tolerance, frame.offset + 2.0 * frame.gain):
        return Relaxed(value, math.inf, cuts, solution.slacks, path, work), rules[:0]
    more, estimate, breach = add_broken(problem, box, frame, rules, path, tolerance)
    if goal.repeats:
        more = add_broken_repeats(problem, box, frame, more, path)
    estimate = estimate if breach <= _FEASIBLE else math.inf
    relaxed = Relaxed(value, estimate, cuts, solution.slacks, path, work)
    return relaxed, (more if len(more) > len(rules) else rules[:0])


@inner
def _add_pull(program: Program, frame: Frame, pull: Pull, fixed: int) -> float:
    """Add the penalty to the objective. Returns a value that no feasible point reaches."""
    d, beyond = program.dimension, _BEYOND_FEASIBLE
    for t in range(fixed, len(pull.strengths)):
        first, strength = (t - fixed) * (d + 2), pull.strengths[t] * frame.units[t] / frame.gain
        program.cost[first + d] += strength * frame.units[t]
        beyond += strength * frame.units[t]
        for i in range(d):
            slope = 2.0 * strength * (frame.origins[t, i] - pull.anchors[t, i])
            program.cost[first + i] += slope
            beyond += abs(slope)
    return beyond


@routine
def nearly_binding(relaxed: Relaxed, repeats: bool) -> Cuts:
    """The cuts worth keeping for a nearby solve."""
    rules, numbers = np.empty_like(relaxed.cuts.rules), np.empty_like(relaxed.cuts.numbers)
    count = 0
    for j in range(len(rules)):
        is_close = relaxed.cuts.numbers[j, WEIGHT] > 0.0 or relaxed.slacks[j] < _NEARLY_BINDING
        # Nothing would bring the initial ball back.
        is_close |= relaxed.cuts.rules[j, KIND] == START
        if is_close and (repeats or relaxed.cuts.rules[j, KIND] != REPEAT):
            copy_into(rules[count], relaxed.cuts.rules[j])
            copy_into(numbers[count], relaxed.cuts.numbers[j])
            count += 1
    return Cuts(rules[:count], numbers[:count])
