"""The shapes of requests that learn a policy, from rewards or from demonstrations."""

from typing import Annotated, Literal

from pydantic import Field, with_config
from typing_extensions import TypedDict

from cautio.pomdp.learning.forms import Representation
from cautio.pomdp.learning.imitation import Method
from cautio.pomdp.operations.apprenticeship import ExpertEstimate, InverseMethod
from cautio.pomdp.operations.hidden_requests import Discount, Seed, StoredRequest, ValueRequest
from cautio.pomdp.policy_format import NumberRows, PolicyDocument
from cautio.questions.fields import STRICT, Action, Count, Request

Id = Annotated[str, Field(max_length=64)]
Memory = Annotated[int, Field(ge=1, le=64)]
Iterations = Annotated[int, Field(ge=1, le=100_000)]
Share = Annotated[float, Field(ge=0, le=1)]
EpisodeRole = Literal[
    "action",
    "observation",
    "next_observation",
    "state",
    "next_state",
    "reward",
    "probability",
    "step",
    "episode",
]


class EpisodesOptions(Request):
    columns: dict[EpisodeRole, str] = {}
    """For each role, its column, where that has none of the usual names."""
    observes_first: bool | None = None
    """Whether a row's observation came before its action. By default it came after."""
    model: Id | None = None
    """A model in which every row must be possible."""


class AscentRequest(StoredRequest):
    representation: Representation = "predictive"
    memory: Memory = 8
    """The number of core histories, or of a controller's nodes."""
    iterations: Iterations = 300
    restarts: Annotated[int, Field(ge=1, le=1000)] = 4
    step_size: Annotated[float, Field(gt=0, le=10)] = 0.2
    seed: Seed = 0


class GradientRequest(AscentRequest, ValueRequest):
    pass


class SampledGradientRequest(AscentRequest):
    memory: Memory = 4
    """The number of core histories, or of a controller's nodes."""
    iterations: Iterations = 150
    restarts: Annotated[int, Field(ge=1, le=1000)] = 2
    discount: Discount = 1.0


class ImitationRequest(StoredRequest):
    rank: Memory | None = None
    """By default, the least that predicts held-out episodes as well as any up to `max_rank`."""
    max_rank: Memory = 12
    method: Method | None = None
    """By default, both are tried."""
    window: Annotated[int, Field(ge=1, le=10**6)] = 5
    """How many steps the alarm averages over."""
    false_alarms: Share = 0.01
    """The share of held-out rows that may be flagged."""
    seed: Seed = 0


class DeparturesRequest(StoredRequest):
    policy: PolicyDocument


class EndlessRequest(StoredRequest):
    discount: Discount | None = None
    """Below 1. By default, the model's."""


@with_config(STRICT)
class Anchor(TypedDict):
    state: Action
    target_state: Action


class HomomorphismRequest(EndlessRequest):
    target: Id
    """The other MDP, with the same actions."""
    anchors: Annotated[list[Anchor], Field(max_length=100_000, fail_fast=True)] = []


class TransferRequest(EndlessRequest):
    demonstrations: Id
    """Episodes with states."""
    features: NumberRows | None = None
    """Each is a list over the states. By default, the model's rewards."""
    depth: Annotated[int, Field(ge=1, le=4)] = 2
    threshold: Share = 0.05
    """The error up to which neighbourhoods match, as a share of each feature's range."""


class InverseRequest(EndlessRequest):
    demonstrations: Id
    """Episodes with states."""
    features: NumberRows
    """Each is a list over the states, or over the states for each action in turn."""
    method: InverseMethod = "max-margin"
    estimate: ExpertEstimate = "bootstrapped"
    depth: Annotated[int, Field(ge=0, le=8)] = 0
    """Add the predictive reward features that look this many steps ahead."""
    loss: Annotated[float, Field(ge=0, le=1e6)] = 0.01
    """The margin for each step that contradicts a demonstration."""
    regularisation: Annotated[float, Field(ge=0, le=1e6)] = 1e-3
    iterations: Iterations = 200


class FeaturesRequest(StoredRequest):
    features: NumberRows
    """Each is a list over the states."""
    depth: Annotated[int, Field(ge=0, le=10**6)] | None = None
    """The most steps to look ahead."""
    max_dimension: Count | None = None
    """By default, as many as make two million numbers."""
