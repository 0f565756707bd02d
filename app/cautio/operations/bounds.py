"""Questions about a given sequence of actions, or a given policy."""

import math
from typing import Any

from cautio.lipschitz.methods import ORDINARY_EFFORT, Solver
from cautio.lipschitz.problem import Method
from cautio.operations.evidence import BoundAnswer
from cautio.operations.provers import prover_for
from cautio.operations.requests import SequenceQuestion
from cautio.questions.call import Call
from cautio.questions.fields import Size
from cautio.questions.operation import operation


class BoundRequest(SequenceQuestion):
    upper: bool = False
    """Also give `upper_bound`, with its own certificate."""
    mean: bool = False
    """Also bound the mean return, for starts that are spread evenly over `initial_set`."""


class LagrangianRequest(BoundRequest):
    solver: Solver = "auto"
    """`auto` is the built-in solver, then SCS if that leaves a gap. `scs` is CVXPY with SCS."""


class ExactRequest(BoundRequest):
    gap: Size = 0.0
    """Stop once the bracket is this narrow."""

    def is_anytime(self) -> bool:
        return True


def _by(method: Method | None, request: BoundRequest, call: Call, **options: Any) -> BoundAnswer:
    return prover_for(request, call, method, **options).answer(
        request.decision, field=request.field, upper=request.upper
    )


@operation
def tightest(request: BoundRequest, call: Call) -> BoundAnswer:
    """The tightest bound on a sequence or a policy that a fixed effort proves."""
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
