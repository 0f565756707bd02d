"""The shapes of requests. Unknown fields are refused, so that no assumption is ever ignored."""

from typing import Annotated, Any, Literal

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
from cautio.transitions.sample import ACTION_RULE, LARGEST_NUMBER, is_action

_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _action(value: Any) -> Any:
    if not is_action(value):
        raise ValueError(ACTION_RULE)
    return value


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
    """Give either `transitions` or `dataset`."""

    transitions: Annotated[list[Transition], Field(min_length=1, fail_fast=True)] | None = None
    dataset: str | None = None
    """The id of an uploaded data set."""
    precision: Literal["float32", "float64"] | None = None
    """The type in which `transitions` were logged. By default it is told from their digits."""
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


Names = str | Annotated[list[str], Field(max_length=2048)]


class Columns(Request):
    """Columns by name. A role that is left out is found by its usual names; [] means none."""

    state: Names | None = None
    next_state: Names | None = None
    action: str | None = None
    reward: str | None = None
    terminal: Names | None = None
    not_terminal: Names | None = None
    timeout: Names | None = None
    episode: Names | None = None
    step: Names | None = None
    ignore: Names | None = None


class UploadOptions(Request):
    columns: Columns = Columns()
    float32: bool = False
    """The numbers were float32 before they were saved, though the file may not show it."""
    lags: Annotated[int, Field(ge=0, le=10**6)] = 0
    """How many earlier measurements join the state."""
    action_lags: Annotated[int, Field(ge=0, le=10**6)] = 0
    """How many earlier actions join the state."""
