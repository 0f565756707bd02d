"""The questions about stored episodes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from cautio.client.stored import Stored

if TYPE_CHECKING:
    from cautio.pomdp.operations.episodes import EpisodesDescription
    from cautio.pomdp.operations.learning import (
        DeparturesAnswer,
        ImitationAnswer,
        SampledGradientAnswer,
    )
    from cautio.pomdp.policy_format import PolicyDocument


class Episodes(Stored):
    path = "episodes"
    description: EpisodesDescription

    def policy_gradient(self, **fields: Any) -> SampledGradientAnswer:
        return cast("SampledGradientAnswer", self.ask("policy-gradient", **fields))

    def imitate(self, **fields: Any) -> ImitationAnswer:
        return cast("ImitationAnswer", self.ask("imitation", **fields))

    def departures(self, policy: PolicyDocument, **fields: Any) -> DeparturesAnswer:
        return cast("DeparturesAnswer", self.ask("departures", policy=policy, **fields))
