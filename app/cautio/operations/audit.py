"""Test assumptions against the data, as every question does first."""

import numpy as np
from typing_extensions import TypedDict

from cautio.audit.taylor import audit_taylor
from cautio.operations.lifting import Lifting
from cautio.operations.requests import Question
from cautio.operations.tubes import TubeProver
from cautio.questions.call import Call
from cautio.questions.operation import operation


class AuditRequest(Question):
    """Only test the assumptions against the data."""


class AuditAnswer(TypedDict):
    """Assumptions that do not pass are an error. `rows` counts the transitions in their region."""

    passed: bool
    rows: int


@operation
def audit(request: AuditRequest, call: Call) -> AuditAnswer:
    """Test assumptions against the data, as every question does first."""
    rows, takes_zonotopes = 0, request.takes_zonotopes(call.limits)
    if takes_zonotopes:
        prover = TubeProver.of(request, call, [])
        audit_taylor(prover.plant, prover.deadline, prover.goal)
        rows = sum(len(own.places) for own in prover.plant.observations.modes.values())
    # Ahead of a question, only what that will use. Asked by itself, all that is declared.
    has_constants = (
        request.lipschitz and request.lipschitz.reward is not None and not request.reward
    )
    if not takes_zonotopes or (isinstance(request, AuditRequest) and has_constants):
        context = Lifting(request, call).context if request.action_space else request.context(call)
        context.open_problem(np.zeros(context.sample.dimension), 1)
        rows = rows or len(context.sample.rows)
    return {"passed": True, "rows": rows}
