"""Linear programs by HiGHS, which stop when their deadline does."""

from typing import Any, NamedTuple, cast

import highspy
import numpy as np

from cautio.errors import InternalError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, is_overdue, seconds_left, with_grace
from cautio.pomdp.closure import out_of_time, require_time
from cautio.pomdp.model import Matrix

# Smaller programs end at once, and are spared the calls back to Python.
_WORTH_WATCHING = 6000


class Optimum(NamedTuple):
    point: Floats
    prices: Floats  # of the rows


def minimise(
    cost: Floats, rows: Matrix, low: Floats, high: Floats, least: Floats, deadline: Deadline
) -> Optimum:
    """Subject to low ≤ rows·x ≤ high and x ≥ least. It must be feasible and bounded."""
    require_time(deadline)
    solver = cast(Any, highspy).Highs()
    solver.setOptionValue("output_flag", False)
    solver.addVars(len(cost), least, np.full(len(cost), np.inf))
    solver.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost)
    solver.addRows(len(low), low, high, rows.nnz, rows.indptr, rows.indices, rows.data)
    if rows.nnz > _WORTH_WATCHING:
        solver.setOptionValue("solver", "ipm")
        # Its presolve calls nothing back.
        solver.setOptionValue("time_limit", max(seconds_left(with_grace(deadline)), 0.0))
        for event in (solver.cbSimplexInterrupt, solver.cbIpmInterrupt):
            event.subscribe(lambda asked: asked.interrupt(is_overdue(deadline)))
    else:
        solver.setOptionValue("presolve", "off")
    solver.run()
    if solver.getModelStatus() == highspy.HighsModelStatus.kTimeLimit:
        raise out_of_time()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        require_time(deadline)
        raise InternalError("A linear program failed.")
    solution = solver.getSolution()
    return Optimum(np.array(solution.col_value), np.array(solution.row_dual))
