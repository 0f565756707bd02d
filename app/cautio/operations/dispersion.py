"""How well the data cover a box."""

from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.certificates.format import Bracket
from cautio.errors import InvalidInputError
from cautio.lipschitz.dispersion import dispersion as largest_empty_ball
from cautio.lipschitz.dispersion import worst_gap
from cautio.numerics.deadlines import seconds_left, share_of
from cautio.operations.requests import Question
from cautio.questions.call import Call
from cautio.questions.fields import Count, Request, State
from cautio.questions.limits import QuestionLimits
from cautio.questions.operation import operation


class ActionDispersion(TypedDict):
    """`state` is in the box, and at least `dispersion.low` from every state of this action."""

    action: Action
    dispersion: Bracket
    state: list[float]


class DispersionAnswer(TypedDict):
    """While the true trajectory stays in the box, no bound misses by more than `worst_gap`.

    It is null with a region or a known reward.
    """

    dispersion: Bracket
    worst_gap: float | None
    status: Literal["solved", "size_limit", "time_limit"]
    by_action: list[ActionDispersion]


class Box(Request):
    low: State
    high: State


class DispersionRequest(Question):
    box: Box
    horizon: Count = 2

    def takes_zonotopes(self, limits: QuestionLimits) -> bool:
        return False


@operation
def dispersion(request: DispersionRequest, call: Call) -> DispersionAnswer:
    """The largest empty ball in a box, and the worst gap that it implies."""
    context, horizon = request.context(call), request.horizon
    lows, highs = (
        context.state(request.box.low, "box.low"),
        context.state(request.box.high, "box.high"),
    )
    if (lows > highs).any():
        i = int(np.argmax(lows > highs))
        raise InvalidInputError(f"box.low[{i}] is above box.high[{i}].", field=f"box.low[{i}]")
    problem = context.open_problem(np.maximum(np.abs(lows), np.abs(highs)), horizon)
    actions = context.sample.actions
    by_action: list[ActionDispersion] = []
    is_closed, is_late = True, False
    for code, action in enumerate(actions):
        deadline = share_of(context.deadline, 1 / (len(actions) - code))
        found = largest_empty_ball(problem._replace(deadline=deadline), code, lows, highs)
        is_closed, is_late = is_closed and found.closed, is_late or seconds_left(deadline) <= 0
        by_action.append(
            {
                "action": action,
                "dispersion": {"low": found.low, "high": found.high},
                "state": context.unscaled(found.state).tolist(),
            }
        )
    most = max(entry["dispersion"]["high"] for entry in by_action)
    may_stop = context.sample.scope.region or context.assumptions.max_distances
    is_first_order = not (may_stop or len(problem.known))
    return {
        "dispersion": {"low": max(entry["dispersion"]["low"] for entry in by_action), "high": most},
        "worst_gap": worst_gap(problem, most) if is_first_order else None,
        "status": "solved" if is_closed else "time_limit" if is_late else "size_limit",
        "by_action": by_action,
    }
