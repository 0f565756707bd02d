"""The shapes of requests. Unknown fields are refused, so that no assumption is ever ignored."""

import math
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    SkipValidation,
    with_config,
)
from typing_extensions import TypedDict

from cautio.bounds.certificate import Certificate
from cautio.bounds.methods import Solver
from cautio.bounds.problem import Method

# Products of a few such numbers, squared, are still finite.
LARGEST_NUMBER = 1e50
_LONGEST_ACTION = 256
_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _action(value: Any) -> str | int | float:
    if type(value) is str and len(value) <= _LONGEST_ACTION:
        return value
    # Beyond 2⁵³, a client in another language could not tell neighbouring whole numbers apart.
    if type(value) in (int, float) and abs(value) <= 2**53 and not math.isnan(value):
        number: int | float = value
        return number
    raise ValueError(
        f"an action is a string of at most {_LONGEST_ACTION} characters or a number within ±2^53"
    )


Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
Size = Annotated[float, Field(ge=0, le=LARGEST_NUMBER)]
Count = Annotated[int, Field(ge=1, le=10**9)]
State = Annotated[list[Number], Field(min_length=1, fail_fast=True)]
# Being Python code, this validator also lets other threads run while a long list is parsed.
Action = Annotated[str | int | float, PlainValidator(_action, json_schema_input_type=str | float)]
Actions = Annotated[list[Action], Field(min_length=1, fail_fast=True)]


@with_config(_STRICT)
class Transition(TypedDict):
    """Taking `action` in `state` gave `reward` and led to `next_state`."""

    state: State
    action: Action
    reward: Number
    next_state: State


class Request(BaseModel):
    model_config = ConfigDict(**_STRICT, use_attribute_docstrings=True)


class Lipschitz(Request):
    """Upper limits, in the Euclidean norm, that hold for every action."""

    dynamics: Size
    """L_f: ‖f(x) − f(x′)‖ ≤ L_f·‖x − x′‖."""
    reward: Size
    """L_ρ: |ρ(x) − ρ(x′)| ≤ L_ρ·‖x − x′‖."""


class Tolerance(Request):
    """How far a logged value can be from the true one, on top of rounding."""

    dynamics: Size = 0.0
    reward: Size = 0.0


class DataRequest(Request):
    transitions: Annotated[list[Transition], Field(min_length=1, fail_fast=True)]
    time_limit: Annotated[float, Field(gt=0, le=LARGEST_NUMBER)] | None = None
    """In seconds. When it is reached, the answer is the best one proved so far."""


class VerifyRequest(DataRequest):
    certificate: SkipValidation[Certificate]
    """A malformed certificate is not an error: it is not valid."""


class Question(DataRequest):
    lipschitz: Lipschitz
    tolerance: Tolerance = Tolerance()
    discount: Annotated[float, Field(ge=0, le=1)] = 1.0


class SequenceQuestion(Question):
    initial_state: State
    actions: Actions


class BoundRequest(SequenceQuestion):
    upper: bool = False
    """Also give `upper_bound`, with its own certificate."""


class LagrangianRequest(BoundRequest):
    solver: Solver = "auto"
    """`auto` is the built-in solver, then SCS if that leaves a gap. `scs` is CVXPY with SCS."""


class ExactRequest(BoundRequest):
    gap: Size = 0.0
    """Stop once the bracket is this narrow."""


class CompareRequest(SequenceQuestion):
    baseline: Actions
    method: Method = "exact"


class SearchQuestion(Question):
    horizon: Count = 2
    method: Method = "exact"


class RankingQuestion(SearchQuestion):
    upper: bool = False
    """Also give upper bounds, the regret, and the sequences that could still be optimal."""
    baseline: Actions | None = None
    """Compare each ranked sequence with this one. Implies `upper`."""


class BestSequenceRequest(RankingQuestion):
    initial_state: State
    top: Count | None = None
    """How many sequences to rank. By default all of them up to horizon 2, and then 10."""


class BatchRequest(RankingQuestion):
    initial_states: Annotated[list[State], Field(min_length=1, fail_fast=True)]
    top: Count = 1
    certificates: bool = False
    """Also give each result's certificate, steps and witness."""


class MeasurementsRequest(SearchQuestion):
    initial_state: State
    count: Annotated[int, Field(ge=1, le=1000)] = 5


class Box(Request):
    low: State
    high: State


class DispersionRequest(Question):
    box: Box
    horizon: Count = 2
