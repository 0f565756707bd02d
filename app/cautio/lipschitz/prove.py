"""One way in to every method."""

import math

from cautio.lipschitz.cgrl import cgrl
from cautio.lipschitz.exact import Effort, branch_and_bound
from cautio.lipschitz.lagrangian import fits_solver, lagrangian, needs_solver
from cautio.lipschitz.leaf import centres_of, root_box
from cautio.lipschitz.problem import (
    CGRL,
    CONTRADICTION,
    EXACT,
    LAGRANGIAN,
    NO_ANSWER,
    SIZE_LIMIT,
    SOLVED,
    TIME_LIMIT,
    Problem,
)
from cautio.lipschitz.relaxation import Goal, no_pull, relax
from cautio.lipschitz.result import Bound, no_tree, no_witness
from cautio.lipschitz.trust_region import trust_region
from cautio.lipschitz.witness import realise
from cautio.lipschitz.working_set import first_rules
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import kernel


@kernel
def prove(problem: Problem, method: int, effort: Effort) -> Bound:
    """Each method starts from the one before it."""
    is_solved = method >= LAGRANGIAN and fits_solver(problem)
    balls = effort.balls / len(problem.actions) if is_solved else math.inf
    chain = cgrl(problem) if method == CGRL else trust_region(problem, balls)
    box = root_box(problem, chain)
    can_solve = fits_solver(problem) and not expired(problem.deadline)
    if method >= LAGRANGIAN and needs_solver(chain) and can_solve:
        goal = Goal(chain.tolerance, math.inf, False)
        root = relax(problem, box, first_rules(problem, chain), goal, no_pull())
        bound = lagrangian(problem, chain, box, root)
        if method == EXACT and bound.status != CONTRADICTION:
            return branch_and_bound(problem, bound, root, effort)
        return bound

    status, limit, witness, work = SOLVED, chain.value, no_witness(), 0.0
    if chain.value == -math.inf:
        status = NO_ANSWER
    elif method < LAGRANGIAN and expired(problem.deadline):
        # The chain may have been finished in haste.
        status, limit = TIME_LIMIT, limit + 2.0 * chain.doubt
    elif method >= LAGRANGIAN:
        limit += 2.0 * chain.doubt
        if needs_solver(chain):
            status = TIME_LIMIT if fits_solver(problem) else SIZE_LIMIT
        if method == EXACT:
            witness, work = realise(problem, centres_of(box))
    return Bound(chain.value, limit, status, chain, no_tree(box), witness, work, True)
