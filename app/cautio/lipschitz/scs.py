"""The relaxation solved by CVXPY and SCS: a choice of solver, and the second try."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.lagrangian import fits_solver, lagrangian, needs_solver
from cautio.lipschitz.problem import Problem
from cautio.lipschitz.relaxation import MOST_ROUNDS, Goal, begin_round, end_round
from cautio.lipschitz.result import Bound
from cautio.lipschitz.working_set import first_rules
from cautio.numerics.conic.program import CONSTANT, KAPPA, P_NORM, Program, Solution
from cautio.numerics.deadlines import Deadline, seconds_left

# Beyond this distance, in units of a box, √S is linear to within the solver's accuracy.
_FAR = 1e5
# Horizon × (dimension + 2)². CVXPY cannot be interrupted while it builds a program.
LARGEST_FOR_SCS = 20_000
# Iterations times the size of the program: about a third of a second.
_STRETCH_WORK = 20_000_000

# The certificate, not the solver, decides how accurate a solution is.
warnings.filterwarnings("ignore", "Solution may be inaccurate")


class Patience(NamedTuple):
    rounds: int
    iterations: int  # in each round


CHOSEN = Patience(MOST_ROUNDS, 100_000)
# Nobody asked for the second try, so it must end soon, and by count so that answers repeat.
SECOND_TRY = Patience(4, 2_500)


def solve_with_scs(problem: Problem, known: Bound, patience: Patience) -> Bound | None:
    """The Lagrangian bound from a trust-region chain, or None if no program needs solving."""
    return _solve(problem, known, _minimise, patience)


def fits_scs(problem: Problem) -> bool:
    return len(problem.actions) * (len(problem.start) + 2) ** 2 <= LARGEST_FOR_SCS


def compile_rounds(problem: Problem, known: Bound) -> None:
    """Run the kernels around SCS once, without importing it."""
    _solve(problem, known, _no_solution, SECOND_TRY)


def _solve(
    problem: Problem,
    known: Bound,
    minimise: Callable[[Program, float, Deadline, int], Solution],
    patience: Patience,
) -> Bound | None:
    chain, box = known.chain, known.tree.box
    if not (needs_solver(chain) and fits_solver(problem)):
        return None
    goal, rules = Goal(chain.tolerance, math.inf, False), first_rules(problem, chain)
    for _ in range(patience.rounds):
        posed = begin_round(problem, box, rules, goal)
        solution = minimise(posed.program, posed.tolerance, problem.deadline, patience.iterations)
        relaxed, rules = end_round(problem, box, posed, solution, goal, 0.0)
        if len(rules) == 0 or seconds_left(problem.deadline) <= 0:
            break
    return lagrangian(problem, chain, box, relaxed)


def _no_solution(program: Program, *_: object) -> Solution:
    count = len(program.layout)
    return Solution(np.zeros(len(program.cost)), np.zeros(count), np.zeros(count), 0.0)


def _minimise(program: Program, tolerance: float, deadline: Deadline, iterations: int) -> Solution:
    # Importing CVXPY takes a second, and most processes never need it.
    from cvxpy import Minimize, SolverError, Variable
    from cvxpy import Problem as Model
    from cvxpy.atoms.elementwise.sqrt import sqrt
    from cvxpy.atoms.sum_squares import sum_squares
    from scipy import sparse

    d, size, count = program.dimension, len(program.cost), len(program.layout)
    linear, squares = sparse.lil_array((count, size)), sparse.lil_array((count, size))
    for row, (first, width, offset, block) in enumerate(program.layout.tolist()):
        linear[row, first : first + width] = program.numbers[offset : offset + width]
        if block >= 0:
            point = program.numbers[offset + width : offset + width + d]
            squares[row, block * (d + 2) : block * (d + 2) + d + 1] = np.append(-2 * point, 1)
    constant, kappa, norm = (program.scalars[:, column] for column in (CONSTANT, KAPPA, P_NORM))
    is_curved = (kappa > tolerance) & (norm < _FAR)
    curved, unit = np.flatnonzero(is_curved), np.maximum(norm, 1.0)
    straight = linear - sparse.diags_array(np.where(is_curved, 0, kappa / (2 * unit))) @ squares

    z = Variable(size)
    rows = constant + straight.tocsr() @ z
    if len(curved):
        scaled = (sparse.diags_array(unit**-2) @ squares).tocsr()[curved]
        roots = sqrt(scaled @ z + (norm / unit)[curved] ** 2) - (norm / unit)[curved]
        rows -= sparse.diags_array(kappa * unit).tocsc()[:, curved] @ roots
    rules = rows <= 0
    cones = [sum_squares(z[at : at + d]) <= z[at + d] for at in range(0, size, d + 2)]
    objective = program.cost @ z
    for block, hessian in enumerate(program.hessians):
        values, vectors = np.linalg.eigh(hessian / 2)
        root = (vectors * np.sqrt(np.maximum(values, 0.0))).T
        objective += sum_squares(root @ z[block * (d + 2) : block * (d + 2) + d])
    model = Model(Minimize(objective), [rules, *cones])
    # SCS cannot be interrupted, so it runs in short stretches that each start from the last.
    stretch = min(max(_STRETCH_WORK // len(program.numbers), 100), iterations)
    try:
        for _ in range(iterations // stretch):
            seconds = max(seconds_left(deadline), 1e-3)
            model.solve(
                solver="SCS",
                eps=tolerance,
                max_iters=stretch,
                time_limit_secs=seconds,
                warm_start=True,
            )
            if model.solver_stats.num_iters != stretch or seconds_left(deadline) <= 0:
                break
    except SolverError:
        return _no_solution(program)
    # An infeasible program has no point, and its multipliers then prove the contradiction.
    point, multipliers = (
        np.zeros(length) if found is None else np.nan_to_num(np.array(found, np.float64))
        for found, length in ((z.value, size), (rules.dual_value, count))
    )
    return Solution(point, multipliers, np.zeros(count), 0.0)
