"""Describe a model."""

from datetime import UTC, datetime

from typing_extensions import TypedDict

from cautio.pomdp.model import Kind, Model
from cautio.pomdp.reading.draft import ModelLimits
from cautio.questions.limits import QuestionLimits
from cautio.values import LONGEST_NAME

# A list of models must stay short.
_MOST_STATES_NAMED = 1000


class Agent(TypedDict):
    """`observations` is empty in an MDP, whose agent sees the state."""

    name: str
    actions: list[str]
    observations: list[str]


class ModelDescription(TypedDict):
    """`states` names at most the first 1,000. Costs are negated, so every value is a reward."""

    id: str
    name: str
    created_at: str
    kind: Kind
    state_count: int
    states: list[str]
    agents: list[Agent]
    discount: float | None
    costs_negated: bool


def model_limits(limits: QuestionLimits) -> ModelLimits:
    return ModelLimits(*(getattr(limits, f"max_model_{name}") for name in ModelLimits._fields))


def description_of(model: Model, name: str) -> ModelDescription:
    by_agent = zip(model.agents, model.actions_by_agent, model.observations_by_agent, strict=True)
    return {
        "id": model.digest(),
        "name": name[:LONGEST_NAME],
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "kind": model.kind,
        "state_count": len(model.states),
        "states": [*model.states[:_MOST_STATES_NAMED]],
        "agents": [
            {
                "name": agent,
                "actions": [*actions],
                "observations": [] if model.kind == "mdp" else [*seen],
            }
            for agent, actions, seen in by_agent
        ],
        "discount": model.discount,
        "costs_negated": model.is_cost,
    }
