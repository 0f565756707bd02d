"""Bound one sequence: choose the solver, try again when it falls short, and raise failures."""

import math
from typing import Literal

from cautio.bounds.exact import Effort
from cautio.bounds.problem import (
    CONTRADICTION,
    LAGRANGIAN,
    NO_ANSWER,
    REDUCED_ACCURACY,
    TRUST_REGION,
    Problem,
)
from cautio.bounds.prove import prove
from cautio.bounds.result import Bound
from cautio.bounds.scs import solve_with_scs
from cautio.errors import ContradictionError, TimeLimitError

Solver = Literal["auto", "scs"]

# Some 50 ms of branching.
ORDINARY_EFFORT = Effort(work=5e7, cuts=100_000, gap=0.0, floor=-math.inf)


def bound(
    problem: Problem, method: int, effort: Effort = ORDINARY_EFFORT, solver: Solver = "auto"
) -> Bound:
    if solver == "scs":
        found = prove(problem, TRUST_REGION, effort)
        found = solve_with_scs(problem, found) or prove(problem, LAGRANGIAN, effort)
    else:
        found = second_try(problem, method, prove(problem, method, effort))
    raise_failure(found.status)
    return found


def second_try(problem: Problem, method: int, first: Bound) -> Bound:
    """Give SCS a Lagrangian that the fast solver left short, and keep the better proof."""
    if method != LAGRANGIAN or first.status != REDUCED_ACCURACY:
        return first
    second = solve_with_scs(problem, first)
    if second is None:
        return first
    if second.status == CONTRADICTION or second.value >= first.value:
        return second
    # A lower value that is solved to tolerance shows that the first one is, too.
    return first._replace(status=second.status, limit=max(second.limit, first.value))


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
