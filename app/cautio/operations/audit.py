"""Test assumptions against the data, as every question does first."""

import numpy as np
from typing_extensions import TypedDict

from cautio.operations.requests import Question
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
    context = request.context(call)
    context.open_problem(np.zeros(context.sample.dimension), 1)
    return {"passed": True, "rows": len(context.sample.rows)}
