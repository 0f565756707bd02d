"""Questions about given sequences of actions."""

import math
from typing import Any

from cautio.assumptions.declared import Action
from cautio.lipschitz.exact import Effort
from cautio.lipschitz.methods import ORDINARY_EFFORT, Solver
from cautio.lipschitz.problem import METHODS, STATUSES, Method, Problem, Status
from cautio.numerics.deadlines import share_of
from cautio.operations.context import Context
from cautio.operations.evidence import Evidence, evidence, method_code, require_bound, upper_head
from cautio.operations.requests import SequenceQuestion
from cautio.questions.call import Call
from cautio.questions.fields import Size
from cautio.questions.operation import operation
from cautio.reachability.guarantee import Guarantee, guarantee


class BoundAnswer(Evidence):
    """No system that fits the data and the assumptions returns less than `lower_bound`.

    For `steps_on_range` of its steps, that rests on `reward_range` alone.
    """

    lower_bound: float
    steps_on_range: int
    status: Status
    method: Method
    actions: list[Action]


class BoundRequest(SequenceQuestion):
    upper: bool = False
    """Also give `upper_bound`, with its own certificate."""


class LagrangianRequest(BoundRequest):
    solver: Solver = "auto"
    """`auto` is the built-in solver, then SCS if that leaves a gap. `scs` is CVXPY with SCS."""


class ExactRequest(BoundRequest):
    gap: Size = 0.0
    """Stop once the bracket is this narrow."""

    def is_anytime(self) -> bool:
        return True


def bound_sequence(
    context: Context,
    initial_state: list[float],
    actions: list[Action],
    method: Method | None,
    *,
    upper: bool = False,
    solver: Solver = "auto",
    effort: Effort = ORDINARY_EFFORT,
    field: str = "actions",
    share: float = 1.0,
) -> BoundAnswer:
    """It takes at most this `share` of the time that is left after the audit."""
    code = method_code(context, method)
    problem = context.problem(context.state(initial_state, "initial_state"), actions, field)
    deadline = share_of(problem.deadline, share) if share < 1 else problem.deadline

    def prove(side: Problem, opposite: Guarantee | None = None) -> Guarantee:
        found = guarantee(side, context.system.arrays_for(code), code, effort, solver, opposite)
        return require_bound(
            context, found, "the sequence" if field == "actions" else f"the {field}"
        )

    lower = prove(problem._replace(deadline=share_of(deadline, 0.5)) if upper else problem)
    negated = problem._replace(sign=-1.0, deadline=deadline)
    above = prove(negated, lower) if upper else None
    none: Evidence = {}
    return {
        "lower_bound": lower.value,
        "steps_on_range": len(lower.on_range),
        **(upper_head(above) if above else none),
        "status": STATUSES[lower.status],
        "method": METHODS[lower.method],
        "actions": actions,
        **evidence(context, initial_state, problem, actions, lower),
        **(evidence(context, initial_state, negated, actions, above) if above else none),
    }


def _by(method: Method | None, request: BoundRequest, call: Call, **options: Any) -> BoundAnswer:
    context, start = request.context(call), request.initial_state
    return bound_sequence(context, start, request.actions, method, upper=request.upper, **options)


@operation
def tightest(request: BoundRequest, call: Call) -> BoundAnswer:
    """The tightest bound on a sequence that a fixed effort proves."""
    return _by(None, request, call)


@operation
def cgrl(request: BoundRequest, call: Call) -> BoundAnswer:
    """The CGRL bound: one chain of transitions."""
    return _by("cgrl", request, call)


@operation
def trust_region(request: BoundRequest, call: Call) -> BoundAnswer:
    """The trust-region bound: the best chain for each reward."""
    return _by("trust-region", request, call)


@operation
def lagrangian(request: LagrangianRequest, call: Call) -> BoundAnswer:
    """The Lagrangian bound: all transitions and steps at once."""
    return _by("lagrangian", request, call, solver=request.solver)


@operation
def exact(request: ExactRequest, call: Call) -> BoundAnswer:
    """The exact worst case, as a bracket with a witness."""
    return _by(
        "exact",
        request,
        call,
        effort=ORDINARY_EFFORT._replace(work=math.inf, gap=float(request.gap)),
    )


@operation
def curvature(request: BoundRequest, call: Call) -> BoundAnswer:
    """The second-order bound: local affine models, with their errors carried along."""
    return _by("curvature", request, call)
