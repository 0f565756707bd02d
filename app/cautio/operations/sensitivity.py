"""How a decision depends on constants that nobody knows exactly."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Annotated, Literal, NotRequired, get_args

from pydantic import Field
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action, Assumptions
from cautio.decisions.choice import highest_other
from cautio.decisions.ranking import GLANCE, Entry
from cautio.errors import (
    ContradictionError,
    InvalidInputError,
    TimeLimitError,
    UnboundedGrowthError,
)
from cautio.lipschitz.exact import Effort
from cautio.lipschitz.methods import ORDINARY_EFFORT
from cautio.lipschitz.problem import Method
from cautio.numerics.deadlines import seconds_left, share_of
from cautio.operations.best_sequence import Choosing, planner_for
from cautio.operations.context import Context
from cautio.operations.evidence import method_code
from cautio.operations.requests import SequenceQuestion
from cautio.questions.call import Call
from cautio.questions.fields import Actions, Number
from cautio.questions.operation import operation
from cautio.reachability.guarantee import Guarantee, guarantee

Varied = Literal["lipschitz", "curvature", "tolerance", "disturbance", "reward_range"]
USUAL_FACTORS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0)


Factor = Annotated[float, Field(ge=1e-6, le=1e6)]


class SensitivityRequest(SequenceQuestion):
    """The decision is that `actions` beat `baseline`, or reach `threshold`, or else are optimal."""

    baseline: Actions | None = None
    threshold: Number | None = None
    method: Method | None = None
    factors: Annotated[list[Factor], Field(min_length=1, max_length=64)] = list(USUAL_FACTORS)
    vary: Annotated[list[Varied], Field(min_length=1, max_length=5)] = list(get_args(Varied))
    """Which constants the factor multiplies. Of `reward_range`, it multiplies the width."""


_LARGEST_FACTOR = 1e6
_CLOSE_ENOUGH = 1.01
# A range this narrow for its size is one number and its rounding.
_NO_WIDTH = 1e-6


class SensitivityPoint(TypedDict):
    """`rival` is what the lower bound must beat. A bound is null where there is none.

    `steps_on_range` is the greater of the lower bound's and the rival's.
    """

    factor: float
    lower_bound: float | None
    upper_bound: float | None
    rival: float | None
    steps_on_range: int
    proved: bool
    contradicted: NotRequired[bool]


class SensitivityAnswer(TypedDict):
    """The decision is proved at `proved_up_to` and not at `fails_at`, within 1% of each other.

    The first is null if the declared constants do not prove it, the second if no factor fails.
    """

    decision: Literal["beats_baseline", "reaches_threshold", "optimal"]
    steps_on_range: int
    curve: list[SensitivityPoint]
    proved_up_to: float | None
    fails_at: float | None
    complete: bool


@operation
def sensitivity(request: SensitivityRequest, call: Call) -> SensitivityAnswer:
    """The bounds as the constants are multiplied, and the factor at which a decision fails."""
    context, factors, varied = request.context(call), request.factors, set(request.vary)
    if request.baseline is not None and request.threshold is not None:
        raise InvalidInputError("Give baseline or threshold, not both.", field="threshold")
    start = context.state(request.initial_state, "initial_state")
    # Faults in the question as declared are errors, not points of the curve.
    context.problem(start, request.actions)
    if request.baseline is not None:
        context.problem(start, request.baseline, "baseline")
    points: dict[float, SensitivityPoint] = {}

    def is_proved(factor: float) -> bool:
        if factor not in points:
            if points and seconds_left(context.deadline) <= 0:
                raise TimeLimitError("Time ran out.")
            assumptions = _multiplied(context.assumptions, factor, varied)
            deadline = share_of(context.deadline, 0.25)
            varied_context = replace(context, assumptions=assumptions, deadline=deadline)
            points[factor] = _point(varied_context, request, factor, factor in factors)
        return points[factor]["proved"]

    is_proved(1.0)
    try:
        for factor in factors:
            is_proved(factor)
        _close_in(points, is_proved)
        is_complete = True
    except TimeLimitError:
        is_complete = False
    proved, failed = _bracket(points)
    has_threshold, has_baseline = request.threshold is not None, request.baseline is not None
    return {
        "decision": "beats_baseline"
        if has_baseline
        else "reaches_threshold"
        if has_threshold
        else "optimal",
        "steps_on_range": points[1.0]["steps_on_range"],
        "curve": [points[factor] for factor in sorted(set(factors) & set(points))],
        "proved_up_to": proved,
        "fails_at": failed,
        "complete": is_complete,
    }


def _multiplied(assumptions: Assumptions, factor: float, varied: Collection[str]) -> Assumptions:
    """The range grows about its middle. One with no width grows by its size, or else by 1."""
    found = assumptions.multiplied(factor, set(varied) - {"reward_range"})
    if "reward_range" not in varied or found.reward_range is None:
        return found
    low, high = found.reward_range
    unit, size = (high - low) / 2, max(-low, high)
    if factor > 1 and unit <= _NO_WIDTH * size:
        unit = size or 1.0
    growth = (factor - 1) * unit
    return replace(found, reward_range=(min(low - growth, high + growth), high + growth))


def _bracket(points: dict[float, SensitivityPoint]) -> tuple[float | None, float | None]:
    """From 1 upwards: the last factor that proves the request, and the first that does not."""
    failed = min((f for f, point in points.items() if f >= 1 and not point["proved"]), default=None)
    return max((f for f in points if 1 <= f < (failed or math.inf)), default=None), failed


def _close_in(points: dict[float, SensitivityPoint], is_proved: Callable[[float], bool]) -> None:
    while True:
        proved, failed = _bracket(points)
        if (
            proved is None
            or proved >= _LARGEST_FACTOR
            or (failed or math.inf) <= _CLOSE_ENOUGH * proved
        ):
            return
        factor = math.sqrt(proved * failed) if failed else min(10 * proved, _LARGEST_FACTOR)
        is_proved(float(f"{factor:.4g}"))


def _point(
    context: Context, request: SensitivityRequest, factor: float, is_shown: bool
) -> SensitivityPoint:
    point: SensitivityPoint = {
        "factor": factor,
        "lower_bound": None,
        "upper_bound": None,
        "rival": None,
        "steps_on_range": 0,
        "proved": False,
    }
    try:
        (rival, rival_on_range), high = _rival(context, request), math.inf
        if is_shown:
            lower = _bound(context, request, request.actions, 1.0)
            high = -_bound(context, request, request.actions, -1.0).value
        elif (lower := _bound(context, request, request.actions, 1.0, GLANCE)).value <= rival:
            # Only the verdict is needed, and a witness below the rival settles it.
            lower = _bound(
                context, request, request.actions, 1.0, ORDINARY_EFFORT._replace(floor=rival)
            )
    except ContradictionError:
        return {**point, "contradicted": True}
    except UnboundedGrowthError:
        return point
    low = lower.value
    if context.assumptions.reward_range:
        point["steps_on_range"] = max(len(lower.on_range), rival_on_range)
    point["lower_bound"], point["upper_bound"], point["rival"] = (
        value if math.isfinite(value) else None for value in (low, high, rival)
    )
    # As in a comparison, beating a baseline is strict.
    point["proved"] = low > rival or (low == rival > -math.inf and request.baseline is None)
    return point


def _bound(
    context: Context,
    request: SensitivityRequest,
    actions: list[Action],
    sign: float,
    effort: Effort = ORDINARY_EFFORT,
) -> Guarantee:
    code = method_code(context, request.method)
    problem = context.problem(context.state(request.initial_state, "initial_state"), actions)
    return guarantee(problem._replace(sign=sign), context.system.arrays_for(code), code, effort)


def _rival(context: Context, request: SensitivityRequest) -> tuple[float, int]:
    """What to beat, and how many of its steps rest on the range."""
    if request.threshold is not None:
        return request.threshold, 0
    if request.baseline is not None:
        upper = _bound(context, request, request.baseline, -1.0)
        return -upper.value, len(upper.on_range)
    start = context.state(request.initial_state, "initial_state")
    planner = planner_for(context, [start], Choosing(len(request.actions), request.method))
    chosen = Entry(context.sample.encode(request.actions, "actions").tolist(), 0.0, 0.0, 0.0, 0)
    # Two places: the chosen sequence itself may hold the first.
    uppers = planner.rank(start, 2, context.deadline, sign=-1.0)
    others = (entry.on_range for entry in uppers.entries if entry.actions != chosen.actions)
    return highest_other(uppers, chosen), len(next(others, ()))
