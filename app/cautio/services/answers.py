"""The shapes of answers. The OpenAPI document is generated from them."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from cautio.bounds.problem import Method, Status
from cautio.decisions.choice import Verdict
from cautio.proofs.format import Bracket, Certificate
from cautio.proofs.steps import Step
from cautio.transitions.assumptions import Action


class Witness(TypedDict):
    """A trajectory that breaks no rule by more than `slack`. `value` is its return."""

    states: list[list[float]]
    rewards: list[float]
    value: float
    slack: float


class Evidence(TypedDict, total=False):
    """The `upper_` fields come with `upper: true`; witnesses and gaps with the exact method."""

    steps: list[Step]
    certificate: Certificate
    witness: Witness | None
    gap: float | None
    upper_bound: float
    upper_status: Status
    upper_steps: list[Step]
    upper_certificate: Certificate
    upper_witness: Witness | None
    upper_gap: float | None


class BoundAnswer(Evidence):
    """No system that fits the data and the assumptions returns less than `lower_bound`."""

    lower_bound: float
    status: Status
    method: Method
    actions: list[Action]


class Ranked(TypedDict):
    """Sequences with the same `rank` are tied."""

    rank: int
    actions: list[Action]
    lower_bound: float
    status: Status
    upper_bound: NotRequired[float]
    versus_baseline: NotRequired[Verdict]


class Interval(TypedDict):
    actions: list[Action]
    lower_bound: float
    upper_bound: float


class Candidate(TypedDict):
    actions: list[Action]
    upper_bound: float


class SearchReport(TypedDict):
    """No other sequence's bound is more than `gap` above the chosen one's; null if unknown."""

    status: Status
    proved_best: bool
    gap: float | None
    sequences_bounded: int
    prefixes_visited: int


class RegretAnswer(TypedDict, total=False):
    """No sequence truly returns more than `regret` above the chosen one; null if unknown."""

    regret: float | None
    proved_optimal: bool
    could_be_optimal: list[Candidate]
    could_be_optimal_complete: bool


class BestSequenceAnswer(BoundAnswer, RegretAnswer):
    """The sequence with the highest lower bound. `ties` lists the others that equal it."""

    ranking: list[Ranked]
    ties: list[list[Action]]
    search: SearchReport
    baseline: NotRequired[Interval]


class BatchAnswer(TypedDict):
    results: list[BestSequenceAnswer]


class ComparisonAnswer(TypedDict):
    """The sequence's true return minus the baseline's lies between the two differences."""

    verdict: Verdict
    least_difference: float
    greatest_difference: float
    sequence: BoundAnswer
    baseline: BoundAnswer


class Suggestion(TypedDict):
    """Take `action` in `state`, which `sequence` may reach at `step`. Higher scores help more."""

    state: list[float]
    action: Action
    step: int
    sequence: list[Action]
    score: float


class MeasurementsAnswer(RegretAnswer):
    actions: list[Action]
    lower_bound: float
    measurements: list[Suggestion]


class ActionDispersion(TypedDict):
    """`state` is in the box, and at least `dispersion.low` from every state of this action."""

    action: Action
    dispersion: Bracket
    state: list[float]


class DispersionAnswer(TypedDict):
    """While the true trajectory stays in the box, no bound misses by more than `worst_gap`.

    It is null with a region or a known reward.
    """

    dispersion: Bracket
    worst_gap: float | None
    status: Literal["solved", "size_limit", "time_limit"]
    by_action: list[ActionDispersion]


class AuditAnswer(TypedDict):
    """Assumptions that do not pass are an error. `rows` counts the transitions in their region."""

    passed: bool
    rows: int


class VerifyAnswer(TypedDict):
    valid: bool
    reason: NotRequired[str]
