"""Questions about given sequences of actions."""

import math

from cautio.assumptions.declared import Action
from cautio.decisions.choice import compare
from cautio.lipschitz.exact import Effort
from cautio.lipschitz.methods import ORDINARY_EFFORT, Solver
from cautio.lipschitz.problem import METHODS, STATUSES, Method, Problem
from cautio.numerics.deadlines import share_of
from cautio.operations.answers import BoundAnswer, ComparisonAnswer, Evidence
from cautio.operations.context import Context
from cautio.operations.evidence import evidence, method_code, require_bound, upper_head
from cautio.reachability.guarantee import Guarantee, guarantee


def bound_sequence(
    context: Context,
    initial_state: list[float],
    actions: list[Action],
    method: Method | None,
    *,
    upper: bool = False,
    solver: Solver = "auto",
    effort: Effort = ORDINARY_EFFORT,
    field: str = "actions",
    share: float = 1.0,
) -> BoundAnswer:
    """It takes at most this `share` of the time that is left after the audit."""
    code = method_code(context, method)
    problem = context.problem(context.state(initial_state, "initial_state"), actions, field)
    deadline = share_of(problem.deadline, share) if share < 1 else problem.deadline

    def prove(side: Problem, opposite: Guarantee | None = None) -> Guarantee:
        found = guarantee(side, context.terms_for(code), code, effort, solver, opposite)
        return require_bound(
            context, found, "the sequence" if field == "actions" else f"the {field}"
        )

    lower = prove(problem._replace(deadline=share_of(deadline, 0.5)) if upper else problem)
    negated = problem._replace(sign=-1.0, deadline=deadline)
    above = prove(negated, lower) if upper else None
    none: Evidence = {}
    return {
        "lower_bound": lower.value,
        "steps_on_range": len(lower.on_range),
        **(upper_head(above) if above else none),
        "status": STATUSES[lower.status],
        "method": METHODS[lower.method],
        "actions": actions,
        **evidence(context, initial_state, problem, actions, lower),
        **(evidence(context, initial_state, negated, actions, above) if above else none),
    }


def full_effort(gap: float) -> Effort:
    """Branch until the bracket closes, time runs out or the certificate is full."""
    return ORDINARY_EFFORT._replace(work=math.inf, gap=float(gap))


def compare_sequences(
    context: Context,
    initial_state: list[float],
    actions: list[Action],
    baseline: list[Action],
    method: Method | None,
) -> ComparisonAnswer:
    context.sample.encode(baseline, "baseline")
    ours = bound_sequence(context, initial_state, actions, method, upper=True, share=0.5)
    theirs = bound_sequence(context, initial_state, baseline, method, upper=True, field="baseline")
    (low, high), (base_low, base_high) = _interval(ours), _interval(theirs)
    return {
        "verdict": compare((low, high), (base_low, base_high)),
        "steps_on_range": max(
            max(side["steps_on_range"], side["upper_steps_on_range"]) for side in (ours, theirs)
        ),
        "least_difference": math.nextafter(low - base_high, -math.inf),
        "greatest_difference": math.nextafter(high - base_low, math.inf),
        "sequence": ours,
        "baseline": theirs,
    }


def _interval(answer: BoundAnswer) -> tuple[float, float]:
    return answer["lower_bound"], answer["upper_bound"]
