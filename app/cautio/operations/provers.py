"""The ways to bound a sequence, behind one interface, and which a question takes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

from cautio.decisions.choice import highest_other
from cautio.decisions.ranking import Entry
from cautio.errors import InvalidInputError
from cautio.lipschitz.exact import Effort
from cautio.lipschitz.methods import ORDINARY_EFFORT, Solver
from cautio.lipschitz.problem import METHODS, STATUSES, Method, Problem
from cautio.numerics.deadlines import Deadline, share_of
from cautio.operations.assumed import widened_by
from cautio.operations.choices import Choosing, planner_for
from cautio.operations.context import Context
from cautio.operations.evidence import (
    BoundAnswer,
    Evidence,
    evidence,
    method_code,
    require_bound,
    upper_head,
)
from cautio.operations.lifting import Lifting
from cautio.operations.requests import SequenceQuestion
from cautio.operations.tubes import TubeProver
from cautio.questions.call import Call
from cautio.reachability.guarantee import Guarantee, guarantee


class Prover(Protocol):
    """Only tubes of zonotopes take a controller in place of `actions`."""

    deadline: Deadline

    def check(self, actions: Any, field: str) -> None:
        """Raise any fault in the question, and audit its assumptions."""

    def answer(
        self, actions: Any, *, upper: bool, field: str = "actions", share: float = 1.0
    ) -> BoundAnswer:
        """It takes at most this `share` of the time that is left after the audit."""

    def side(self, actions: Any, field: str, sign: float, effort: Effort) -> tuple[float, int]:
        """A lower bound on sign × the return, and how many of its steps rest on the range."""

    def keeps(self, actions: Any, field: str) -> bool:
        """Whether all constraints and any goal are proved."""

    def highest_other(self, actions: list[Any]) -> tuple[float, int]:
        """The same for an upper bound on every other sequence."""

    def varied(self, factor: float, kinds: Collection[str], deadline: Deadline) -> "Prover":
        """With these kinds of constant multiplied."""


@dataclass
class BallProver:
    """The paper's methods and the curvature tube, which start from a ball."""

    context: Context
    start: list[float]
    method: Method | None
    solver: Solver = "auto"
    effort: Effort = ORDINARY_EFFORT
    lifting: Lifting | None = None

    def __post_init__(self) -> None:
        self.deadline = self.context.deadline

    def _posed(
        self, actions: list[Any], field: str
    ) -> tuple[Context, list[float], list[Any], Problem]:
        context, start = self.context, self.start
        if self.lifting:
            context, start, actions = self.lifting.of(context, start, actions, field)
        method_code(context, self.method)
        return (
            context,
            start,
            actions,
            context.problem(context.state(start, "initial_state"), actions, field),
        )

    def check(self, actions: Any, field: str) -> None:
        self._posed(actions, field)

    def answer(
        self, actions: Any, *, upper: bool, field: str = "actions", share: float = 1.0
    ) -> BoundAnswer:
        context, start, labels, problem = self._posed(actions, field)
        code = method_code(context, self.method)
        deadline = share_of(problem.deadline, share) if share < 1 else problem.deadline

        def prove(side: Problem, opposite: Guarantee | None = None) -> Guarantee:
            found = guarantee(
                side, context.system.arrays_for(code), code, self.effort, self.solver, opposite
            )
            return require_bound(
                context, found, "the sequence" if field == "actions" else f"the {field}"
            )

        lower = prove(problem._replace(deadline=share_of(deadline, 0.5)) if upper else problem)
        negated = problem._replace(sign=-1.0, deadline=deadline)
        above = prove(negated, lower) if upper else None
        none: Evidence = {}
        answer: BoundAnswer = {
            "lower_bound": lower.value,
            "steps_on_range": len(lower.on_range),
            **(upper_head(above) if above else none),
            "status": STATUSES[lower.status],
            "method": METHODS[lower.method],
            "actions": actions,
            **evidence(context, start, problem, labels, lower),
            **(evidence(context, start, negated, labels, above) if above else none),
        }
        return (
            cast(BoundAnswer, self.lifting.lowered(dict(answer), field)) if self.lifting else answer
        )

    def side(self, actions: Any, field: str, sign: float, effort: Effort) -> tuple[float, int]:
        context, *_, problem = self._posed(actions, field)
        code = method_code(context, self.method)
        found = guarantee(
            problem._replace(sign=sign), context.system.arrays_for(code), code, effort
        )
        return found.value, len(found.on_range)

    def keeps(self, actions: Any, field: str) -> bool:
        return True

    def highest_other(self, actions: list[Any]) -> tuple[float, int]:
        if self.lifting:
            raise InvalidInputError(
                "With action_space, give a baseline or a threshold.", field="baseline"
            )
        context = self.context
        start = context.state(self.start, "initial_state")
        planner = planner_for(context, [start], Choosing(len(actions), self.method))
        chosen = Entry(context.sample.encode(actions, "actions").tolist(), 0.0, 0.0, 0.0, 0)
        # Two places: the chosen sequence itself may hold the first.
        uppers = planner.rank(start, 2, context.deadline, sign=-1.0)
        others = (entry.on_range for entry in uppers.entries if entry.actions != chosen.actions)
        return highest_other(uppers, chosen), len(next(others, ()))

    def varied(self, factor: float, kinds: Collection[str], deadline: Deadline) -> "BallProver":
        assumptions = self.context.assumptions.multiplied(
            factor, set(kinds) - {"reward_range", "derivatives"}
        )
        if "reward_range" in kinds and assumptions.reward_range:
            assumptions = replace(
                assumptions, reward_range=widened_by(assumptions.reward_range, factor)
            )
        return replace(
            self, context=replace(self.context, assumptions=assumptions, deadline=deadline)
        )


def prover_for(
    request: SequenceQuestion, call: Call, method: Method | None, **options: Any
) -> Prover:
    """`options` are those of the paper's methods."""
    if request.takes_zonotopes(call.limits):
        return TubeProver.of(request, call, request.start)
    lifting = Lifting(request, call) if request.action_space else None
    context, start = request.from_ball(lifting.context if lifting else request.context(call))
    return BallProver(context, start, method, lifting=lifting, **options)
