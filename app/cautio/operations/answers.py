"""The shapes of answers. The OpenAPI document is generated from them."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.certificates.format import Bracket, Certificate, CertifiedQuestion, RegretCertificate
from cautio.certificates.steps import Step
from cautio.decisions.choice import Verdict
from cautio.lipschitz.problem import Method, Status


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
    upper_steps_on_range: int
    upper_status: Status
    upper_steps: list[Step]
    upper_certificate: Certificate
    upper_witness: Witness | None
    upper_gap: float | None


class BoundAnswer(Evidence):
    """No system that fits the data and the assumptions returns less than `lower_bound`.

    For `steps_on_range` of its steps, that rests on `reward_range` alone.
    """

    lower_bound: float
    steps_on_range: int
    status: Status
    method: Method
    actions: list[Action]


class Ranked(TypedDict):
    """Sequences with the same `rank` are tied."""

    rank: int
    actions: list[Action]
    lower_bound: float
    steps_on_range: int
    status: Status
    upper_bound: NotRequired[float]
    versus_baseline: NotRequired[Verdict]


class Interval(TypedDict):
    actions: list[Action]
    lower_bound: float
    steps_on_range: int
    upper_bound: float
    upper_steps_on_range: int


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


class ChoiceAnswer(TypedDict):
    verdict: Literal["chosen", "cannot_tell"]
    actions: list[Action] | None
    lower_bound: float
    steps_on_range: int


class BestSequenceAnswer(ChoiceAnswer, Evidence, RegretAnswer):
    """The sequence with the highest lower bound. `ties` lists the others that equal it.

    With `cannot_tell`, `actions` is null, and the bounds are those of an arbitrary sequence.
    """

    status: Status
    method: Method
    ranking: list[Ranked]
    ties: list[list[Action]]
    search: SearchReport
    baseline: NotRequired[Interval]
    regret_certificate: NotRequired[RegretCertificate | None]


class BatchAnswer(TypedDict):
    """A result is null only with `allow_missing`."""

    results: list[BestSequenceAnswer | None]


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


class Suggestion(TypedDict):
    """Take `action` in `state`, which `sequence` may reach at `step`. Higher scores help more."""

    state: list[float]
    action: Action
    step: int
    sequence: list[Action]
    score: float


class MeasurementsAnswer(ChoiceAnswer, RegretAnswer):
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


class Claim(TypedDict, total=False):
    """One bound. A regret comes with the chosen sequence's lower bound."""

    lower_bound: float
    upper_bound: float
    steps_on_range: int
    regret: float
    proved_optimal: bool
    among: list[Action]


class VerifyAnswer(TypedDict):
    """A valid certificate proves `claim` of `question`. See that it is the one you care about."""

    valid: bool
    claim: NotRequired[Claim]
    question: NotRequired[CertifiedQuestion]
    reason: NotRequired[str]
