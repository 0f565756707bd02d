"""The questions about a stored model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from cautio.client.stored import Stored

if TYPE_CHECKING:
    from cautio.client.episodes import Episodes
    from cautio.pomdp.operations.acting import ActionAnswer, SimulationAnswer, ValueAnswer
    from cautio.pomdp.operations.apprenticeship import (
        FeaturesAnswer,
        HomomorphismAnswer,
        InverseAnswer,
        MinimisationAnswer,
        TransferAnswer,
    )
    from cautio.pomdp.operations.learning import GradientAnswer
    from cautio.pomdp.operations.models import ModelDescription
    from cautio.pomdp.operations.plans import CompressionAnswer, PlanAnswer
    from cautio.pomdp.operations.predictions import Prediction, PsrAnswer
    from cautio.pomdp.policy_format import PolicyDocument

# Pairs of an action and an observation, or objects with those two fields.
History = Iterable[Any]


def steps(history: History) -> list[Mapping[str, Any]]:
    return [
        step
        if isinstance(step, Mapping)
        else dict(zip(("action", "observation"), step, strict=True))
        for step in history
    ]


class Model(Stored):
    path = "models"
    description: ModelDescription

    def psr(self, **fields: Any) -> PsrAnswer:
        return cast("PsrAnswer", self.ask("psr", **fields))

    def predict(
        self, history: History = (), tests: Iterable[History] = (), **fields: Any
    ) -> Prediction:
        fields |= {"history": steps(history), "tests": [*map(steps, tests)]}
        return cast("Prediction", self.ask("predict", **fields))

    def plan(self, **fields: Any) -> PlanAnswer:
        return cast("PlanAnswer", self.ask("plan", **fields))

    def compress(self, dimension: int, **fields: Any) -> CompressionAnswer:
        return cast("CompressionAnswer", self.ask("compress", dimension=dimension, **fields))

    def act(self, policy: PolicyDocument, history: History = (), **fields: Any) -> ActionAnswer:
        return cast(
            "ActionAnswer", self.ask("act", policy=policy, history=steps(history), **fields)
        )

    def evaluate(self, policy: PolicyDocument, **fields: Any) -> ValueAnswer:
        return cast("ValueAnswer", self.ask("evaluate", policy=policy, **fields))

    def simulate(self, policy: PolicyDocument, **fields: Any) -> SimulationAnswer:
        return cast("SimulationAnswer", self.ask("simulate", policy=policy, **fields))

    def policy_gradient(self, **fields: Any) -> GradientAnswer:
        return cast("GradientAnswer", self.ask("policy-gradient", **fields))

    def minimise(self, **fields: Any) -> MinimisationAnswer:
        return cast("MinimisationAnswer", self.ask("minimise", **fields))

    def soft_homomorphism(self, target: Model | str, **fields: Any) -> HomomorphismAnswer:
        return cast("HomomorphismAnswer", self.ask("soft-homomorphism", target=target, **fields))

    def transfer(self, demonstrations: Episodes | str, **fields: Any) -> TransferAnswer:
        return cast("TransferAnswer", self.ask("transfer", demonstrations=demonstrations, **fields))

    def inverse_reinforcement(
        self, demonstrations: Episodes | str, features: Any, **fields: Any
    ) -> InverseAnswer:
        fields |= {"demonstrations": demonstrations, "features": features}
        return cast("InverseAnswer", self.ask("inverse-reinforcement", **fields))

    def reward_features(self, features: Any, **fields: Any) -> FeaturesAnswer:
        return cast("FeaturesAnswer", self.ask("reward-features", features=features, **fields))
