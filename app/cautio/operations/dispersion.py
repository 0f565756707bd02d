"""How well the data cover a box."""

import numpy as np

from cautio.errors import InvalidInputError
from cautio.lipschitz.dispersion import dispersion, worst_gap
from cautio.numerics.deadlines import seconds_left, share_of
from cautio.operations.answers import ActionDispersion, DispersionAnswer
from cautio.operations.context import Context


def sample_dispersion(
    context: Context, low: list[float], high: list[float], horizon: int
) -> DispersionAnswer:
    lows, highs = context.state(low, "box.low"), context.state(high, "box.high")
    if (lows > highs).any():
        i = int(np.argmax(lows > highs))
        raise InvalidInputError(f"box.low[{i}] is above box.high[{i}].", field=f"box.low[{i}]")
    problem = context.open_problem(np.maximum(np.abs(lows), np.abs(highs)), horizon)
    actions = context.sample.actions
    by_action: list[ActionDispersion] = []
    is_closed, is_late = True, False
    for code, action in enumerate(actions):
        deadline = share_of(context.deadline, 1 / (len(actions) - code))
        found = dispersion(problem._replace(deadline=deadline), code, lows, highs)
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
