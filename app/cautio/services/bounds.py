"""Questions about given sequences of actions."""

import math
from typing import Any, cast

from cautio.bounds.certificate import certify
from cautio.bounds.exact import Effort
from cautio.bounds.methods import ORDINARY_EFFORT, Solver, bound
from cautio.bounds.problem import METHODS, STATUSES, Method, Problem
from cautio.bounds.result import Bound
from cautio.bounds.steps import steps_of
from cautio.compiled import share_of
from cautio.decisions.choice import compare, excess
from cautio.services.answers import BoundAnswer, ComparisonAnswer, Evidence
from cautio.services.context import Context
from cautio.transitions.sample import Action


def bound_sequence(
    context: Context,
    initial_state: list[float],
    actions: list[Action],
    method: Method,
    *,
    upper: bool = False,
    solver: Solver = "auto",
    effort: Effort = ORDINARY_EFFORT,
) -> BoundAnswer:
    problem = context.problem(context.state(initial_state, "initial_state"), actions)
    return _answer(context, problem, actions, method, upper, solver, effort)


def full_effort(gap: float) -> Effort:
    """Branch until the bracket closes, time runs out or the certificate is full."""
    return ORDINARY_EFFORT._replace(work=math.inf, gap=float(gap))


def compare_sequences(
    context: Context,
    initial_state: list[float],
    actions: list[Action],
    baseline: list[Action],
    method: Method,
) -> ComparisonAnswer:
    start = context.state(initial_state, "initial_state")
    first, second = context.problem(start, actions), context.problem(start, baseline, "baseline")
    first = first._replace(deadline=share_of(context.deadline, 0.5))
    ours, theirs = (
        _answer(context, problem, spelt, method, True, "auto", ORDINARY_EFFORT)
        for problem, spelt in ((first, actions), (second, baseline))
    )
    (low, high), (base_low, base_high) = _interval(ours), _interval(theirs)
    return {
        "verdict": compare((low, high), (base_low, base_high)),
        "least_difference": math.nextafter(low - base_high, -math.inf),
        "greatest_difference": math.nextafter(high - base_low, math.inf),
        "sequence": ours,
        "baseline": theirs,
    }


def _interval(answer: BoundAnswer) -> tuple[float, float]:
    return answer["lower_bound"], answer["upper_bound"]


def _answer(
    context: Context,
    problem: Problem,
    actions: list[Action],
    method: Method,
    upper: bool,
    solver: Solver,
    effort: Effort,
) -> BoundAnswer:
    first = problem._replace(deadline=share_of(problem.deadline, 0.5)) if upper else problem
    lower = bound(first, METHODS.index(method), effort, solver)
    answer: BoundAnswer = {
        "lower_bound": lower.value,
        "status": STATUSES[lower.status],
        "method": method,
        "actions": actions,
        **evidence(context, problem, actions, method, lower),
    }
    if upper:
        negated = problem._replace(sign=-1.0)
        found = bound(negated, METHODS.index(method), effort, solver)
        answer = {**answer, **evidence(context, negated, actions, method, found)}
    return answer


def evidence(
    context: Context, problem: Problem, actions: list[Action], method: Method, found: Bound
) -> Evidence:
    """What backs a lower bound or, for negated rewards, an upper bound."""
    fields: dict[str, Any] = {"steps": steps_of(context.sample, problem, actions, found)}
    if method == "exact":
        fields["gap"] = fields["witness"] = None
        if (witness := found.witness).value < math.inf:
            fields["gap"] = excess(witness.value, found.value)
            fields["witness"] = {
                "states": witness.states.tolist(),
                "rewards": (problem.sign * witness.rewards).tolist(),
                "value": problem.sign * witness.value,
                "slack": witness.slack,
            }
    fields["certificate"] = certify(context.sample, problem, actions, found)
    if problem.sign < 0:
        fields = {"bound": -found.value, "status": STATUSES[found.status], **fields}
        fields = {f"upper_{name}": value for name, value in fields.items()}
    return cast(Evidence, fields)
