"""Whether a sequence or a policy is better or worse than a baseline."""

import math

from typing_extensions import TypedDict

from cautio.decisions import choice
from cautio.decisions.choice import Verdict
from cautio.errors import InvalidInputError
from cautio.lipschitz.problem import Method
from cautio.operations.control_fields import Baseline
from cautio.operations.evidence import BoundAnswer
from cautio.operations.provers import prover_for
from cautio.operations.requests import SequenceQuestion
from cautio.questions.call import Call
from cautio.questions.operation import operation


class CompareRequest(SequenceQuestion):
    baseline: Baseline
    """Actions, or a policy."""
    method: Method | None = None
    """By default, the tightest that the assumptions allow."""


class ComparisonAnswer(TypedDict):
    """The sequence's true return minus the baseline's lies between the two differences.

    `steps_on_range` is the most of any of the four bounds.
    """

    verdict: Verdict
    steps_on_range: int
    least_difference: float
    greatest_difference: float
    sequence: BoundAnswer
    baseline: BoundAnswer


def _bounds(answer: BoundAnswer, field: str) -> tuple[float, float]:
    if answer["lower_bound"] is None or answer["upper_bound"] is None:
        raise InvalidInputError(f"There is no bound for {field}. {answer['no_bound']}", field=field)
    return answer["lower_bound"], answer["upper_bound"]


@operation
def compare(request: CompareRequest, call: Call) -> ComparisonAnswer:
    """Whether a sequence or a policy is better or worse than a baseline."""
    prover = prover_for(request, call, request.method)
    prover.check(request.baseline, "baseline")
    ours = prover.answer(request.decision, field=request.field, upper=True, share=0.5)
    theirs = prover.answer(request.baseline, upper=True, field="baseline")
    own, other = _bounds(ours, request.field), _bounds(theirs, "baseline")
    return {
        "verdict": choice.compare(own, other),
        "steps_on_range": max(
            max(side["steps_on_range"], side["upper_steps_on_range"]) for side in (ours, theirs)
        ),
        "least_difference": math.nextafter(own[0] - other[1], -math.inf),
        "greatest_difference": math.nextafter(own[1] - other[0], math.inf),
        "sequence": ours,
        "baseline": theirs,
    }
