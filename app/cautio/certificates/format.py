"""The shape of a certificate. docs/certificates.md specifies it."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from cautio.assumptions.declared import Action

# With `action_space`, an action is a list of inputs.
Choice = Action | list[float]


class Constants(TypedDict, total=False):
    dynamics: float
    reward: float
    coordinates: list[float]


class CertifiedReward(TypedDict):
    constant: float
    linear: list[float]
    quadratic: list[list[float]]
    logged: bool


class DerivativeLimit(TypedDict):
    by: list[str]
    at_most: float


class OutputAssumptions(TypedDict):
    """The Taylor remainder of this output is within what these limits give."""

    of: str
    order: int
    others: float
    entries: list[DerivativeLimit]
    tolerance: float
    disturbance: float
    declared_as: str


class ActionAssumptions(TypedDict, total=False):
    """The tolerances include the rounding allowance. A zonotope proof has `outputs` alone."""

    action: Action
    lipschitz: Constants
    tolerance: Constants
    disturbance: Constants
    curvature: Constants
    known_reward: CertifiedReward
    outputs: list[OutputAssumptions]
    reward: str
    reward_disturbance: float


class OpenBox(TypedDict):
    """A null leaves that side open."""

    low: list[float | None]
    high: list[float | None]


class Bracket(TypedDict):
    low: float
    high: float


class AngleOf(TypedDict):
    cos: int
    sin: int


class PeriodOf(TypedDict):
    of: str
    low: float
    high: float


class CertifiedQuestion(TypedDict):
    initial_state: NotRequired[list[float]]
    initial_set: NotRequired[OpenBox]
    actions: NotRequired[list[Choice]]
    policy: NotRequired[dict[str, Any]]
    horizon: NotRequired[int | Literal["forever"]]
    constraints: NotRequired[list[dict[str, Any]]]
    goal: NotRequired[str]
    goal_reward: NotRequired[float]
    discount: float
    assumptions: list[ActionAssumptions]
    scale: NotRequired[list[float]]
    initial_radius: NotRequired[float]
    region: NotRequired[OpenBox]
    reward_range: NotRequired[Bracket]
    episodes_end: NotRequired[bool]
    action_space: NotRequired[OpenBox]
    reward: NotRequired[str]
    rounding: NotRequired[list[float]]
    angles: NotRequired[list[AngleOf]]
    periods: NotRequired[list[PeriodOf]]
    filters: NotRequired[list[dict[str, float]]]
    exogenous: NotRequired[list[dict[str, float]]]
    actions_before: NotRequired[list[float]]
    history: NotRequired[dict[str, Any]]


class CitedTransition(TypedDict):
    """`row` is its position in the data, counted from 0."""

    row: int
    state: list[float]
    action: Choice
    reward: float
    next_state: list[float]


class Ball(TypedDict):
    """Holds the state one step after ball `parent`. Ball 0 is the initial state."""

    parent: int
    transition: int


class ChainReward(TypedDict):
    """A known reward has a `multiplier` in place of a `transition`."""

    ball: int
    transition: NotRequired[int]
    multiplier: NotRequired[float]


class ChainProof(TypedDict):
    kind: Literal["chain"]
    balls: list[Ball]
    rewards: list[ChainReward]


class StepBox(TypedDict):
    ball: int
    low: list[float]
    high: list[float]


class Cut(TypedDict):
    step: int
    transition: int
    weight: float
    distance: float


class Repeat(TypedDict):
    step: int
    other_step: int
    weight: float


class Leaf(TypedDict):
    """`start` weighs the initial ball. `anchors` are where a known reward's tangents are taken."""

    kind: Literal["leaf"]
    rewards: list[Cut]
    dynamics: list[Cut]
    repeats: list[Repeat]
    start: NotRequired[float]
    anchors: NotRequired[list[list[float]]]


class Split(TypedDict):
    kind: Literal["split"]
    step: int
    coordinate: int
    at: float


class TreeProof(TypedDict):
    """`nodes` is in preorder, with the lower half of a split first."""

    kind: Literal["tree"]
    balls: list[Ball]
    boxes: list[StepBox]
    nodes: list[Split | Leaf]


class Blend(TypedDict):
    """`weights` are those of all transitions but the first. Without `axis` it is of a value."""

    transitions: list[int]
    weights: list[float]
    axis: NotRequired[int]


class Model(TypedDict):
    centre: list[float]
    blends: list[Blend]
    jacobian: NotRequired[list[list[float]]]


class Tangent(TypedDict):
    multiplier: float
    slope: NotRequired[list[float]]


class TubeStep(TypedDict, total=False):
    """At most one source for the reward, else the range; and one for the next enclosure."""

    axes: list[list[float]]
    chain_reward: ChainReward
    model_reward: Model
    known_reward: Tangent
    next_ball: int
    next_model: Model


class TubeProof(TypedDict):
    """`steps` ends where the state may leave the region. A tree covers the first steps."""

    kind: Literal["tube"]
    balls: list[Ball]
    steps: list[TubeStep]
    boxes: NotRequired[list[StepBox]]
    nodes: NotRequired[list[Split | Leaf]]


class Basis(TypedDict):
    """For each of `terms`, weights on the rows that nearly isolate its coefficient."""

    rows: list[int]
    terms: list[int]
    weights: list[list[float]]


class StatedLemma(TypedDict):
    """Each Taylor coefficient of this output at the centre is within its sides of the fit."""

    action: NotRequired[Action]
    of: str
    centre: list[float]
    fit: list[float]
    above: list[float]
    below: list[float]
    bases: list[Basis]


class StatedMerge(TypedDict):
    kept: list[int]
    basis: list[list[float]]


class RuleStep(TypedDict):
    rule: int
    lemmas: NotRequired[list[int]]
    slope: NotRequired[float]


class ZonotopeStep(TypedDict, total=False):
    """The lemmas that come into use, the sides that take the range, and any order reduction
    after.
    """

    lemmas: list[int]
    rules: list[RuleStep]
    range: list[Literal["low", "high"]]
    merge: StatedMerge


class StatedTube(TypedDict):
    """One that another leads into has a `step` and a `start` of its own."""

    step: NotRequired[int]
    start: NotRequired[OpenBox]
    rule: NotRequired[int]
    steps: list[ZonotopeStep]
    then: NotRequired[list[int]]


class Halving(TypedDict):
    of: str
    at: float


class ZonotopeProof(TypedDict):
    """`splits` is in preorder, with the lower half first and a tube for each piece."""

    kind: Literal["zonotope"]
    lemmas: list[StatedLemma]
    splits: list[Halving | int]
    tubes: list[StatedTube]


class LiftedProof(TypedDict):
    """A proof about states that include the action. `labels` has each cited row's step."""

    kind: Literal["lifted"]
    labels: list[int]
    proof: ChainProof | TreeProof | TubeProof


class StatedClaim(TypedDict):
    kind: Literal[
        "lower_bound",
        "upper_bound",
        "mean_lower_bound",
        "mean_upper_bound",
        "constraint",
        "counterexample",
        "goal",
        "proved_part",
    ]
    value: NotRequired[float]
    constraint: NotRequired[int]
    verdict: NotRequired[Literal["proved", "violated"]]
    margin: NotRequired[float | None]
    step: NotRequired[int]
    start: NotRequired[OpenBox]
    tube: NotRequired[int]
    boxes: NotRequired[list[OpenBox]]


class Certificate(TypedDict):
    """What is claimed, with all that is needed to check it. Version 3 lists its `claims`."""

    format: Literal["cautio-certificate"]
    version: int
    lower_bound: NotRequired[float]
    upper_bound: NotRequired[float]
    claims: NotRequired[list[StatedClaim]]
    question: CertifiedQuestion
    transitions: list[CitedTransition]
    proof: ChainProof | TreeProof | TubeProof | ZonotopeProof | LiftedProof


class RegretCertificate(TypedDict):
    """No other sequence of the actions in `among` returns more than `regret` above the chosen one.

    `cover` has an upper bound on each of them, or on a prefix of it.
    """

    format: Literal["cautio-regret-certificate"]
    version: int
    regret: float
    among: list[Action]
    chosen: Certificate
    cover: list[Certificate]
