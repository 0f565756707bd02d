"""What backs a bound in an answer, or why there is none."""

import math
from typing import Any, cast

from cautio.bounds.problem import CURVATURE, EXACT, METHODS, STATUSES, TIGHTEST, Method, Problem
from cautio.decisions.choice import excess
from cautio.errors import InvalidInputError, LeavesRegionError
from cautio.proofs.certificate import certify
from cautio.proofs.steps import steps_of
from cautio.services.answers import Evidence
from cautio.services.context import Context
from cautio.transitions.assumptions import Action
from cautio.tubes.guarantee import Guarantee


def method_code(context: Context, method: Method | None) -> int:
    """None stands for the tightest."""
    code = TIGHTEST if method is None else METHODS.index(method)
    if code == CURVATURE and not any(r.is_curved for r in context.assumptions.rules.values()):
        raise InvalidInputError(
            "The curvature method needs curvature.dynamics or curvature.reward. Diagnostics "
            "propose values.",
            field="curvature",
        )
    return code


def evidence(
    context: Context,
    initial_state: list[float],
    problem: Problem,
    actions: list[Action],
    found: Guarantee,
) -> Evidence:
    """What backs a lower bound or, for negated rewards, an upper bound."""
    fields: dict[str, Any] = {"steps": steps_of(context.sample, problem, actions, found)}
    if found.method == EXACT:
        fields["gap"] = fields["witness"] = None
        if witness := found.witness:
            fields["gap"] = excess(witness.value, found.value)
            fields["witness"] = {
                "states": context.unscaled(witness.states).tolist(),
                "rewards": (problem.sign * witness.rewards).tolist(),
                "value": problem.sign * witness.value,
                "slack": witness.slack,
            }
    question = context.stated(initial_state, actions, found.trace is not None)
    fields["certificate"] = certify(context.sample, question, problem.sign, found)
    if problem.sign < 0:
        fields = {"bound": -found.value, "status": STATUSES[found.status], **fields}
        fields = {f"upper_{name}": value for name, value in fields.items()}
    return cast(Evidence, fields)


def require_bound(context: Context, found: Guarantee, subject: str) -> Guarantee:
    """Refuse if the state may leave the region and no range covers that."""
    region, trace = context.assumptions.scope.region, found.trace
    if found.value > -math.inf or region is None or trace is None:
        return found
    step, d = len(trace.moves), context.sample.dimension
    centre, widths = (context.unscaled(rows[step, :d]) for rows in (trace.centres, trace.sizes))
    i = int(
        (
            (centre - widths - region.low).clip(max=0) + (region.high - centre - widths).clip(max=0)
        ).argmin()
    )
    state = "the initial state" if step == 0 else f"the state after step {step - 1}"
    raise LeavesRegionError(
        f"Step {trace.counted} of {subject} cannot be counted: {state} is not proved to be inside "
        f"the region. Its coordinate {i} is between {centre[i] - widths[i]:.6g} and "
        f"{centre[i] + widths[i]:.6g}, and the region allows {region.low[i]:.6g} to "
        f"{region.high[i]:.6g}. Declare reward_range to cover the steps from there on, or "
        "shorten the horizon.",
        field="reward_range",
        step=trace.counted,
    )
