"""The shapes of requests about systems whose state is hidden."""

from functools import cached_property
from typing import Annotated

from pydantic import Field, with_config
from typing_extensions import TypedDict

from cautio.operations.requests import TimedRequest
from cautio.pomdp.compression import Fit
from cautio.pomdp.operations.plans import Representation, TeamMethod
from cautio.pomdp.policy_format import PolicyDocument
from cautio.questions.fields import STRICT, Action, Count, Size

Seed = Annotated[int, Field(ge=0, le=2**53)]
Discount = Annotated[float, Field(ge=0, le=1)]


@with_config(STRICT)
class HistoryStep(TypedDict):
    """For several agents, each is their names with spaces between."""

    action: Action
    observation: Action


History = Annotated[list[HistoryStep], Field(max_length=100_000, fail_fast=True)]


class StoredRequest(TimedRequest):
    @cached_property
    def id(self) -> str:
        """Reading the request sets this, from its path."""
        return ""


class PsrRequest(StoredRequest):
    with_rewards: bool = False
    """Give the form that also carries the rewards, which may need more tests."""


class PredictionRequest(PsrRequest):
    history: History = []
    tests: Annotated[list[History], Field(max_length=100_000, fail_fast=True)] = []
    """For each, the chance of its observations if its actions are taken after the history."""


class ValueRequest(StoredRequest):
    horizon: Count | None = None
    """By default the policy's, if there is one, or else for ever."""
    discount: Discount | None = None
    """By default the policy's, if there is one, or else the model's, or else 1."""


class PlanRequest(ValueRequest):
    gap: Size | None = None
    """Stop once the bounds are this close. For one agent, by default 0.001."""
    representation: Representation | None = None
    """For a POMDP: the coordinates in which the policy is improved. By default, beliefs."""
    method: TeamMethod | None = None
    """For several agents. By default, search."""
    compress: bool | None = None
    """For dynamic programming: false describes each tree by itself, for comparison."""


class CompressionRequest(ValueRequest):
    dimension: Count
    fit: Fit = "belief"
    matrices: bool = False
    """Also give the compressed model."""


class EvaluationRequest(ValueRequest):
    policy: PolicyDocument


class SimulationRequest(EvaluationRequest):
    episodes: Annotated[int, Field(ge=2, le=10**7)] = 1000
    confidence: Annotated[float, Field(gt=0, le=0.999999)] = 0.95
    seed: Seed = 0


class ActionRequest(StoredRequest):
    policy: PolicyDocument
    history: History = []
    state: Action | None = None
    """For a table. By default, the last observation."""
    first_observation: Action | None = None
    """For a policy that observes first: what it saw before the history."""
