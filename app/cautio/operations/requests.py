"""The shapes of requests."""

from functools import cached_property
from typing import Annotated, Literal, NotRequired, get_args

from pydantic import (
    Field,
    SkipValidation,
    with_config,
)
from typing_extensions import TypedDict

from cautio.certificates.format import Certificate
from cautio.lipschitz.methods import Solver
from cautio.lipschitz.problem import Method
from cautio.operations.assumed import Assumed
from cautio.operations.inline import InlineRows
from cautio.operations.sensitivity import USUAL_FACTORS, Varied
from cautio.proposals.proposal import USUAL_HORIZON
from cautio.questions.fields import STRICT, Action, Actions, Count, Number, Request, Size, State
from cautio.values import LARGEST_NUMBER

Factor = Annotated[float, Field(ge=1e-6, le=1e6)]


@with_config(STRICT)
class Transition(TypedDict):
    """Taking `action` in `state` gave `reward` and led to `next_state`, or ended the episode."""

    state: State
    action: Action
    reward: Number
    next_state: State
    terminal: NotRequired[bool]


class TimedRequest(Request):
    time_limit: Annotated[float, Field(gt=0, le=LARGEST_NUMBER)] | None = None
    """In seconds. When it is reached, the answer is the best one proved so far."""

    @cached_property
    def inline(self) -> InlineRows | None:
        """Reading the request sets this, to stand in for `transitions`."""
        return None


class DataRequest(TimedRequest):
    """Give either `transitions` or `dataset`."""

    transitions: Annotated[list[Transition], Field(min_length=1, fail_fast=True)] | None = None
    dataset: str | None = None
    """The id of an uploaded data set."""
    precision: Literal["float32", "float64"] | None = None
    """The type in which `transitions` were logged. By default it is told from their digits."""


class VerifyRequest(DataRequest):
    certificate: SkipValidation[Certificate]
    """Or a regret certificate. A malformed one is not an error: it is not valid."""


class Question(Assumed, DataRequest):
    discount: Annotated[float, Field(ge=0, le=1)] = 1.0


class AuditRequest(Question):
    """Only test the assumptions against the data."""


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
    method: Method | None = None
    """By default, the tightest that the assumptions allow."""


class SearchQuestion(Question):
    horizon: Count = 2
    method: Method | None = None
    """By default, the tightest that the assumptions allow."""


class RankingQuestion(SearchQuestion):
    upper: bool = False
    """Also give upper bounds, the regret, and the sequences that could still be optimal."""
    baseline: Actions | None = None
    """Compare each ranked sequence with this one. Implies `upper`."""


class BestSequenceRequest(RankingQuestion):
    initial_state: State
    top: Count | None = None
    """How many sequences to rank. By default all of them up to horizon 2, and then 10."""
    certify_regret: bool = False
    """Also give `regret_certificate`, with an upper bound on every rival. Implies `upper`."""


class BatchRequest(RankingQuestion):
    initial_states: Annotated[list[State], Field(min_length=1, fail_fast=True)]
    top: Count = 1
    certificates: bool = False
    """Also give each result's certificate, steps and witness."""
    allow_missing: bool = False
    """Give null, not a refusal, for a state from which no sequence is proved to stay inside."""


class MeasurementsRequest(SearchQuestion):
    initial_state: State
    count: Annotated[int, Field(ge=1, le=1000)] = 5


class SensitivityRequest(SequenceQuestion):
    """The decision is that `actions` beat `baseline`, or reach `threshold`, or else are optimal."""

    baseline: Actions | None = None
    threshold: Number | None = None
    method: Method | None = None
    factors: Annotated[list[Factor], Field(min_length=1, max_length=64)] = list(USUAL_FACTORS)
    vary: Annotated[list[Varied], Field(min_length=1, max_length=5)] = list(get_args(Varied))
    """Which constants the factor multiplies. Of `reward_range`, it multiplies the width."""


class DiagnosticsRequest(DataRequest):
    horizon: Count = USUAL_HORIZON
    """The length of the sequences on which the proposal is tuned and back-tested."""
    episodes_end: bool | None = None
    """Whether the system can terminate, where the log does not show it."""


class Box(Request):
    low: State
    high: State


class DispersionRequest(Question):
    box: Box
    horizon: Count = 2


Names = str | Annotated[list[str], Field(max_length=2048)]


class Columns(Request):
    """Columns by name. A role that is left out is found by its usual names; [] means none.

    A flag may be given as `column=value`.
    """

    state: Names | None = None
    next_state: Names | None = None
    action: str | None = None
    reward: str | None = None
    terminal: Names | None = None
    not_terminal: Names | None = None
    timeout: Names | None = None
    episode: Names | None = None
    episode_start: Names | None = None
    episode_end: Names | None = None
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
    exact: bool | Annotated[list[str], Field(max_length=2048)] = False
    """All columns, or those named, are exact to the last digit, though they look rounded."""
    shift: dict[str, Literal[-1, 1]] | None = None
    """Moves the action's or the reward's column: −1 if a value belongs to the row before."""
    padding: bool | None = None
    """Whether each episode's last row holds only an observation. By default, told from the rows."""
    jumps: Literal["ends", "real"] | None = None
    """Where the state jumps from one row to the next: whether a new run starts, or it is real."""
