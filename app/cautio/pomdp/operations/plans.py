"""Questions whose answer is a policy, with bounds on the best value."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from cautio.errors import InternalError, InvalidInputError, TooLargeError
from cautio.numerics.arrays import excess
from cautio.numerics.deadlines import Deadline, deadline_in, share_of
from cautio.pomdp.compression import Fit, compress, exact_space
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Bounds, Objective
from cautio.pomdp.operations.requests import ValueRequest, model_of
from cautio.pomdp.planning.mdp import plan_mdp
from cautio.pomdp.planning.planner import Plan, Report, Status, improve_only, plan
from cautio.pomdp.planning.spaces import Beliefs
from cautio.pomdp.policies import Graphs
from cautio.pomdp.policy_format import PolicyDocument, graphs_document, table_document
from cautio.pomdp.teams.programming import program
from cautio.pomdp.teams.search import search
from cautio.pomdp.teams.trees import graph_of
from cautio.questions.call import Call
from cautio.questions.fields import Count, Size
from cautio.questions.operation import operation

Representation = Literal["belief", "predictive"]
TeamMethod = Literal["search", "dynamic-programming"]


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


_USUAL_GAP = 1e-3
_MOST_NUMBERS, _MOST_CHOICES = 30_000_000, 5_000_000
# The search for a team recurses through its steps.
_LONGEST_FOR_TEAMS = 100
_CONFIRMING_SECONDS = 60.0


class Progress(TypedDict):
    lower_bound: float
    upper_bound: float


class TreeCounts(TypedDict):
    """By agent, for trees of one depth: as generated, and after pruning, except the last."""

    trees: list[int]
    sequences: list[int]
    trees_kept: list[int] | None
    sequences_kept: list[int] | None


class PlanAnswer(Progress):
    """In the true model, `policy` earns at least `lower_bound`, and none over `upper_bound`."""

    gap: float
    status: Status
    horizon: int | None
    discount: float
    policy: PolicyDocument
    progress: list[Progress]
    stages: NotRequired[list[TreeCounts]]


class CompressionAnswer(PlanAnswer):
    """`residual` is the largest entry by which the compressed matrices miss. It bounds no value."""

    dimension: int
    fit: Fit
    residual: float
    basis: NotRequired[list[list[float]]]
    operators: NotRequired[list[list[list[list[float]]]]]
    rewards: NotRequired[list[list[float]]]


@dataclass
class Planning:
    model: Model
    objective: Objective
    deadline: Deadline
    report: Report

    def alone(self, representation: Representation | None, gap: float | None) -> PlanAnswer:
        model, objective = self.model, self.objective
        gap = self._wanted(gap)
        if model.kind == "mdp" and representation is None:
            self._require(len(model.states), _MOST_CHOICES, "states")
            table = plan_mdp(model, objective, gap, self.deadline)
            return self._answer(table, table_document(model, table.policy, objective))
        self._require_hidden()
        space = (
            exact_space(model, objective, self.deadline)
            if representation == "predictive"
            else Beliefs(model)
        )
        found = plan(model, objective, space, gap, self.deadline, self.report)
        return self._answer(found, graphs_document(model, [found.policy], objective))

    def compressed(self, dimension: int, fit: Fit, with_matrices: bool) -> CompressionAnswer:
        self._require_hidden()
        space, residual = compress(
            self.model, self.objective, dimension, fit, share_of(self.deadline, 0.9)
        )
        found = improve_only(self.model, self.objective, space, self.deadline, self.report)
        planned = self._answer(found, graphs_document(self.model, [found.policy], self.objective))
        answer = cast(CompressionAnswer, planned)
        answer.update({"dimension": space.basis.shape[1], "fit": fit, "residual": residual})
        if with_matrices:
            answer["basis"], answer["operators"], answer["rewards"] = (
                array.tolist() for array in (space.basis, space.operators, space.rewards)
            )
        return answer

    def as_team(self, method: TeamMethod, is_compressed: bool, gap: float | None) -> PlanAnswer:
        model, objective, stages = self.model, self.objective, None
        if objective.horizon is None:
            raise InvalidInputError("Planning for several agents needs a horizon.", field="horizon")
        if objective.horizon > _LONGEST_FOR_TEAMS:
            raise TooLargeError(
                f"For several agents, the horizon is at most {_LONGEST_FOR_TEAMS}.",
                field="horizon",
                limit=_LONGEST_FOR_TEAMS,
            )
        self._require(model.outcome_count, _MOST_NUMBERS, "possible outcomes")
        if method == "search":
            found = search(model, objective, gap or 0.0, self.deadline, self.report)
        else:
            found, stages = program(model, objective, is_compressed, self.deadline)
        graphs = [
            graph_of(root, len(seen))
            for root, seen in zip(found.policy, model.observations_by_agent, strict=True)
        ]
        # The search's own sums are not trusted: the bound is the policy's value, found afresh.
        policy = Graphs(graphs, [*map(len, model.actions_by_agent)])
        confirmed, claimed = (
            policy.value(model, objective, deadline_in(_CONFIRMING_SECONDS, self.deadline)),
            found.history[-1],
        )
        if not claimed.low <= confirmed.high or not confirmed.low <= claimed.high:
            raise InternalError("The joint policy's value was not confirmed.")
        found.history[-1] = Bounds(confirmed.low, claimed.high)
        answer = self._answer(found, graphs_document(model, graphs, objective))
        if found.status == "solved" and answer["gap"] > max(gap or 0, self._wanted(None)):
            answer["status"] = "reduced_accuracy"
        if stages:
            answer["stages"] = [
                {"trees": a, "sequences": b, "trees_kept": c, "sequences_kept": d}
                for a, b, c, d in stages
            ]
        return answer

    def _wanted(self, gap: float | None) -> float:
        return (
            _USUAL_GAP * min(float(np.ptp(self.model.rewards)) or 1.0, 1.0) if gap is None else gap
        )

    def _require_hidden(self) -> None:
        if self.model.kind != "pomdp":
            raise InvalidInputError(
                f"This applies to a POMDP, and the model is of the kind {self.model.kind}.",
                field="id",
            )
        self._require(self.model.outcome_count, _MOST_NUMBERS, "possible outcomes")

    def _require(self, count: int, most: int, what: str) -> None:
        if count * (self.objective.horizon or 1) > most:
            raise TooLargeError(
                f"The model has {count} {what}, and that times the horizon may be at most {most}.",
                field="horizon",
                limit=most,
            )

    def _answer(self, found: Plan[Any], policy: PolicyDocument) -> PlanAnswer:
        low, high = map(float, found.history[-1])
        return {
            "lower_bound": low,
            "upper_bound": high,
            "gap": excess(high, low),
            "status": found.status,
            "horizon": self.objective.horizon,
            "discount": self.objective.discount,
            "policy": policy,
            "progress": [
                {"lower_bound": float(a), "upper_bound": float(b)} for a, b in found.history
            ],
        }


def planning_for(request: ValueRequest, call: Call) -> Planning:
    call.limits.require(request.horizon or 0, "max_horizon", "horizon", "steps")
    model = model_of(request, call)
    return Planning(
        model,
        Objective.of(model, request.horizon, request.discount),
        call.deadline(request),
        call.report,
    )


@operation
def best_policy(request: PlanRequest, call: Call) -> PlanAnswer:
    """A policy, and bounds on the best value."""
    planning = planning_for(request, call)
    kind = planning.model.kind
    for field, applies, where in (
        ("representation", kind == "pomdp", "a POMDP"),
        ("method", kind == "dec-pomdp", "a model with several agents"),
        ("compress", request.method == "dynamic-programming", "dynamic programming"),
    ):
        if getattr(request, field) is not None and not applies:
            raise InvalidInputError(f"{field} applies only to {where}.", field=field)
    if kind == "dec-pomdp":
        return planning.as_team(
            request.method or "search", request.compress is not False, request.gap
        )
    return planning.alone(request.representation, request.gap)


@operation
def compressed_policy(request: CompressionRequest, call: Call) -> CompressionAnswer:
    """A policy planned in fewer dimensions, and its value in the true model."""
    return planning_for(request, call).compressed(request.dimension, request.fit, request.matrices)
