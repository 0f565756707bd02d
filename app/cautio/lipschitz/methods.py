"""Bound one sequence: choose the solver, try again when it falls short, and raise failures."""

import math
from typing import Literal

from cautio.errors import ContradictionError, TimeLimitError, TooLargeError
from cautio.lipschitz.exact import Effort
from cautio.lipschitz.problem import (
    CONTRADICTION,
    LAGRANGIAN,
    NO_ANSWER,
    SOLVED,
    TRUST_REGION,
    Problem,
)
from cautio.lipschitz.prove import prove
from cautio.lipschitz.result import Bound
from cautio.lipschitz.scs import CHOSEN, LARGEST_FOR_SCS, SECOND_TRY, fits_scs, solve_with_scs
from cautio.numerics.deadlines import seconds_left

Solver = Literal["auto", "scs"]

# Some 50 ms of branching.
ORDINARY_EFFORT = Effort(work=5e7, cuts=100_000, gap=0.0, floor=-math.inf, balls=2048.0)


def bound(
    problem: Problem, method: int, effort: Effort = ORDINARY_EFFORT, solver: Solver = "auto"
) -> Bound:
    if solver == "scs":
        if not fits_scs(problem):
            raise TooLargeError(
                f"SCS takes horizon × (dimension + 2)² up to {LARGEST_FOR_SCS}. Use auto.",
                field="solver",
                limit=LARGEST_FOR_SCS,
            )
        found = prove(problem, TRUST_REGION, effort)
        found = solve_with_scs(problem, found, CHOSEN) or prove(problem, LAGRANGIAN, effort)
    else:
        found = _second_try(problem, method, prove(problem, method, effort))
    raise_failure(found.status)
    return found


def _second_try(problem: Problem, method: int, first: Bound) -> Bound:
    """Give SCS a Lagrangian that the fast solver left short, and keep the better proof."""
    if first.is_settled or first.status in (SOLVED, CONTRADICTION):
        return first
    has_room = fits_scs(problem) and seconds_left(problem.deadline) > 0
    second = solve_with_scs(problem, first, SECOND_TRY) if has_room else None
    if second is None or second.status == CONTRADICTION:
        return second or first
    best = second if second.value > first.value else first
    if method == LAGRANGIAN:
        # A value that is solved to tolerance shows that any higher one is, too.
        return best._replace(status=second.status, limit=max(second.limit, best.value))
    return first._replace(value=best.value, tree=best.tree)


def raise_failure(status: int) -> None:
    if status == CONTRADICTION:
        raise ContradictionError(
            "No trajectory fits the data and the assumptions: the transitions agree in pairs, "
            "but no next state is close enough to all of them at once. Raise tolerance.dynamics "
            "or lipschitz.dynamics.",
            field="tolerance.dynamics",
        )
    if status == NO_ANSWER:
        raise TimeLimitError(
            "No bound was proved in time. Raise time_limit or shorten the horizon."
        )
