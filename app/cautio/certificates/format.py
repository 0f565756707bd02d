"""The shape of a certificate. docs/certificates.md specifies it."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from cautio.assumptions.declared import Action


class Constants(TypedDict, total=False):
    dynamics: float
    reward: float
    coordinates: list[float]


class CertifiedReward(TypedDict):
    constant: float
    linear: list[float]
    quadratic: list[list[float]]
    logged: bool


class ActionAssumptions(TypedDict):
    """The tolerances include the rounding allowance."""

    action: Action
    lipschitz: Constants
    tolerance: Constants
    disturbance: NotRequired[Constants]
    curvature: NotRequired[Constants]
    known_reward: NotRequired[CertifiedReward]


class OpenBox(TypedDict):
    """A null leaves that side open."""

    low: list[float | None]
    high: list[float | None]


class Bracket(TypedDict):
    low: float
    high: float


class CertifiedQuestion(TypedDict):
    initial_state: list[float]
    actions: list[Action]
    discount: float
    assumptions: list[ActionAssumptions]
    scale: NotRequired[list[float]]
    initial_radius: NotRequired[float]
    region: NotRequired[OpenBox]
    reward_range: NotRequired[Bracket]
    episodes_end: NotRequired[bool]


class CitedTransition(TypedDict):
    """`row` is its position in the data, counted from 0."""

    row: int
    state: list[float]
    action: Action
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


class Certificate(TypedDict):
    """A claim, either `lower_bound` or `upper_bound`, with all that is needed to check it."""

    format: Literal["cautio-certificate"]
    version: int
    lower_bound: NotRequired[float]
    upper_bound: NotRequired[float]
    question: CertifiedQuestion
    transitions: list[CitedTransition]
    proof: ChainProof | TreeProof | TubeProof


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
