"""What backs a bound in an answer, or why there is none."""

import math
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.certificates.certificate import certify
from cautio.certificates.format import Certificate, Choice, OpenBox
from cautio.certificates.steps import Invariant, Step, steps_of
from cautio.errors import ContradictionError, InvalidInputError
from cautio.lipschitz.problem import (
    CURVATURE,
    EXACT,
    METHODS,
    STATUSES,
    TIGHTEST,
    Method,
    Problem,
    Status,
)
from cautio.numerics.arrays import excess
from cautio.operations.context import Context
from cautio.operations.edges import leaves_region, too_far
from cautio.reachability.curvature.rewards import RANGE
from cautio.reachability.findings import Verdict
from cautio.reachability.guarantee import Guarantee


class Witness(TypedDict):
    """A trajectory that breaks no rule by more than `slack`. `value` is its return."""

    states: list[list[float]]
    rewards: list[float]
    value: float
    slack: float


Cause = Literal["controller", "missing_data", "noise", "effort"]


class ConstraintVerdict(TypedDict):
    """`violated` is of every start. With `unknown`, a `counterexample` is a start that is
    proved to.

    `margin` is the least by which the condition holds. `step` is where that is, or else the step by
    which it is broken, or the first at which it is not proved.
    """

    holds: str
    verdict: Verdict
    margin: float | None
    step: int | None
    counterexample: NotRequired[OpenBox]


class GoalVerdict(TypedDict):
    """Every run reaches it by `step`. `violated` says that none does within the horizon."""

    verdict: Verdict
    step: int | None


class ProvedPart(TypedDict):
    """The pieces of the start from which all that was asked is proved, and their share of it."""

    share: float
    boxes: list[OpenBox]


class Place(TypedDict):
    state: list[float]
    action: Choice


class Loss(TypedDict):
    """A piece of the start from which something is not proved.

    `cause` is a diagnosis, with no proof.
    """

    start: OpenBox
    share: float
    cause: Cause
    step: int | None
    detail: str
    log_next: Place | None


class Evidence(TypedDict, total=False):
    """The `upper_` fields come with `upper: true`; witnesses and gaps with the exact method.

    `unexcited_inputs` are those that the log does not vary enough along the way.
    """

    steps: list[Step]
    certificate: Certificate
    witness: Witness | None
    gap: float | None
    upper_bound: float | None
    upper_steps_on_range: int
    upper_status: Status
    upper_steps: list[Step]
    upper_certificate: Certificate
    upper_witness: Witness | None
    upper_gap: float | None
    unexcited_inputs: list[str]
    constraints: list[ConstraintVerdict]
    goal: GoalVerdict
    mean_lower_bound: float
    mean_upper_bound: float
    pieces: int
    proved_part: ProvedPart
    lost: list[Loss]
    invariant: Invariant
    no_bound: str


MethodUsed = Literal[Method, "zonotope"]


class BoundAnswer(Evidence):
    """No system that fits the data and the assumptions returns less than `lower_bound`.

    For `steps_on_range` of its steps, that rests on `reward_range` alone. Only a question with a
    policy, constraints or a goal can have null, and `no_bound` then says why. A policy has no
    `actions`.
    """

    lower_bound: float | None
    steps_on_range: int
    status: Status
    method: MethodUsed
    actions: list[Choice] | None


def method_code(context: Context, method: Method | None) -> int:
    """None stands for the tightest."""
    code = TIGHTEST if method is None else METHODS.index(method)
    if code == CURVATURE and not any(r.is_curved for r in context.assumptions.modes.values()):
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
    fields["certificate"] = certificate_of(context, initial_state, actions, problem.sign, found)
    if problem.sign < 0:
        fields = {"status": STATUSES[found.status], **fields}
        fields = {f"upper_{name}": value for name, value in fields.items()}
    return cast(Evidence, fields)


def upper_head(found: Guarantee) -> Evidence:
    """An upper bound, for the top of an answer."""
    return {"upper_bound": -found.value, "upper_steps_on_range": len(found.on_range)}


def certificate_of(
    context: Context,
    initial_state: list[float],
    actions: list[Action],
    sign: float,
    found: Guarantee,
) -> Certificate:
    question = context.stated(initial_state, actions, found.trace is not None)
    return certify(context.sample, question, sign, found)


def require_bound(context: Context, found: Guarantee, subject: str) -> Guarantee:
    """Refuse if the proof stops early and no range covers the rest, or the range is false."""
    region, trace = context.assumptions.scope.region, found.trace
    if trace is None:
        return found
    if found.value == -math.inf and trace.far_action >= 0:
        raise too_far(context, trace, subject)
    if found.value == -math.inf and region:
        raise leaves_region(context, region, trace, subject)
    for t, move in enumerate(trace.moves):
        low, high = move.floor.least, -move.opposite.least
        if move.opposite.source == RANGE and low - high > 1e-12 * abs(high):
            raise ContradictionError(
                f"The other assumptions put the reward of step {t} of {subject} outside "
                "reward_range. Widen the range: it must hold everywhere.",
                field="reward_range",
                step=t,
            )
    return found
