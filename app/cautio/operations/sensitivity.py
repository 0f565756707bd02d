"""How a decision depends on constants that nobody knows exactly."""

import math
from collections.abc import Callable
from typing import Annotated, Literal, NotRequired, get_args

from pydantic import Field
from typing_extensions import TypedDict

from cautio.decisions.ranking import GLANCE
from cautio.errors import (
    ContradictionError,
    InvalidInputError,
    TimeLimitError,
    UnboundedGrowthError,
    UndefinedError,
)
from cautio.lipschitz.methods import ORDINARY_EFFORT
from cautio.lipschitz.problem import Method
from cautio.numerics.deadlines import seconds_left, share_of
from cautio.operations.control_fields import Baseline
from cautio.operations.provers import Prover, prover_for
from cautio.operations.requests import SequenceQuestion
from cautio.questions.call import Call
from cautio.questions.fields import Number
from cautio.questions.operation import operation

Varied = Literal[
    "lipschitz", "curvature", "derivatives", "tolerance", "disturbance", "reward_range"
]
USUAL_FACTORS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0)


Factor = Annotated[float, Field(ge=1e-6, le=1e6)]


class SensitivityRequest(SequenceQuestion):
    """The decision is that `actions` beat `baseline`, or reach `threshold`, or else are optimal.

    Any constraints and goal must be proved too, and without a baseline or a threshold are the
    decision.
    """

    baseline: Baseline | None = None
    threshold: Number | None = None
    method: Method | None = None
    factors: Annotated[list[Factor], Field(min_length=1, max_length=64)] = list(USUAL_FACTORS)
    vary: Annotated[list[Varied], Field(min_length=1, max_length=6)] = list(get_args(Varied))
    """Which constants the factor multiplies. Of `reward_range`, it multiplies the width."""


_LARGEST_FACTOR = 1e6
_CLOSE_ENOUGH = 1.01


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

    decision: Literal["beats_baseline", "reaches_threshold", "keeps_constraints", "optimal"]
    steps_on_range: int
    curve: list[SensitivityPoint]
    proved_up_to: float | None
    fails_at: float | None
    complete: bool


@operation
def sensitivity(request: SensitivityRequest, call: Call) -> SensitivityAnswer:
    """The bounds as the constants are multiplied, and the factor at which a decision fails."""
    prover, factors, varied = (
        prover_for(request, call, request.method),
        request.factors,
        set(request.vary),
    )
    if request.baseline is not None and request.threshold is not None:
        raise InvalidInputError("Give baseline or threshold, not both.", field="threshold")
    if request.policy and not (
        request.has_requirements or request.baseline or request.threshold is not None
    ):
        raise InvalidInputError(
            "A policy needs a decision to test: give constraints, a goal, a baseline or "
            "a threshold.",
            field="threshold",
        )
    # Faults in the question as declared are errors, not points of the curve.
    prover.check(request.decision, request.field)
    if request.baseline is not None:
        prover.check(request.baseline, "baseline")
    points: dict[float, SensitivityPoint] = {}

    def is_proved(factor: float) -> bool:
        if factor not in points:
            if points and seconds_left(prover.deadline) <= 0:
                raise TimeLimitError("Time ran out.")
            own = prover.varied(factor, varied, share_of(prover.deadline, 0.25))
            points[factor] = _point(own, request, factor, factor in factors)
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
        else "keeps_constraints"
        if request.has_requirements
        else "optimal",
        "steps_on_range": points[1.0]["steps_on_range"],
        "curve": [points[factor] for factor in sorted(set(factors) & set(points))],
        "proved_up_to": proved,
        "fails_at": failed,
        "complete": is_complete,
    }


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
    prover: Prover, request: SensitivityRequest, factor: float, is_shown: bool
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
        (rival, rival_on_range), high = _rival(prover, request), math.inf
        low, on_range = prover.side(
            request.decision, request.field, 1.0, ORDINARY_EFFORT if is_shown else GLANCE
        )
        if is_shown:
            high = -prover.side(request.decision, request.field, -1.0, ORDINARY_EFFORT)[0]
        elif low <= rival:
            # Only the verdict is needed, and a witness below the rival settles it.
            low, on_range = prover.side(
                request.decision, request.field, 1.0, ORDINARY_EFFORT._replace(floor=rival)
            )
    except ContradictionError:
        return {**point, "contradicted": True}
    except (UnboundedGrowthError, UndefinedError):
        return point
    # With no range, a step that is not counted leaves no bound at all.
    point["steps_on_range"] = max(on_range * (low > -math.inf), rival_on_range * (rival < math.inf))
    point["lower_bound"], point["upper_bound"], point["rival"] = (
        value if math.isfinite(value) else None for value in (low, high, rival)
    )
    # As in a comparison, beating a baseline is strict.
    point["proved"] = low > rival or (
        low == rival and request.baseline is None and (low > -math.inf or _is_unrivalled(request))
    )
    point["proved"] &= prover.keeps(request.decision, request.field)
    return point


def _is_unrivalled(request: SensitivityRequest) -> bool:
    return request.has_requirements and request.threshold is None


def _rival(prover: Prover, request: SensitivityRequest) -> tuple[float, int]:
    """What to beat, and how many of its steps rest on the range."""
    if request.threshold is not None:
        return request.threshold, 0
    if request.baseline is None:
        return (
            (-math.inf, 0)
            if request.has_requirements
            else prover.highest_other(request.actions or [])
        )
    value, on_range = prover.side(request.baseline, "baseline", -1.0, ORDINARY_EFFORT)
    return -value, on_range
