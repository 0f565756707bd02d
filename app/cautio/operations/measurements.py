"""Where new transitions would most help to settle the choice."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.decisions.choice import regret_of
from cautio.decisions.measurements import suggest
from cautio.decisions.telling import can_tell
from cautio.numerics.deadlines import share_of
from cautio.operations.choices import (
    ChoiceAnswer,
    Choosing,
    RegretAnswer,
    planner_for,
    regret_answer,
    tied_groups,
)
from cautio.operations.requests import SearchQuestion
from cautio.questions.call import Call
from cautio.questions.fields import State
from cautio.questions.limits import QuestionLimits
from cautio.questions.operation import operation


class MeasurementsRequest(SearchQuestion):
    initial_state: State
    count: Annotated[int, Field(ge=1, le=1000)] = 5

    def takes_zonotopes(self, limits: QuestionLimits) -> bool:
        return False


class Suggestion(TypedDict):
    """Take `action` in `state`, which `sequence` may reach at `step`. Higher scores help more."""

    state: list[float]
    action: Action
    step: int
    sequence: list[Action]
    score: float


class MeasurementsAnswer(ChoiceAnswer, RegretAnswer):
    measurements: list[Suggestion]


@operation
def next_measurements(request: MeasurementsRequest, call: Call) -> MeasurementsAnswer:
    """Where new transitions would most help to settle the choice."""
    context, choosing = request.context(call), Choosing(request.horizon, request.method)
    start = context.state(request.initial_state, "initial_state")
    planner = planner_for(context, [start], choosing)
    ranking = planner.rank(start, 1, share_of(context.deadline, 0.4))
    chosen = tied_groups(context, ranking)[0][0]
    is_told = can_tell(
        planner, start, ranking, chosen, context.sample.reward.magnitude, context.deadline
    )
    regret = regret_of(planner, start, chosen, share_of(context.deadline, 0.7))
    return {
        "verdict": "chosen" if is_told else "cannot_tell",
        "actions": context.spelt(chosen.actions) if is_told else None,
        "lower_bound": chosen.value,
        "steps_on_range": len(chosen.on_range),
        "measurements": [
            {
                "state": context.unscaled(pick.state).tolist(),
                "action": context.sample.actions[pick.action],
                "step": pick.step,
                "sequence": context.spelt(pick.sequence),
                "score": pick.score,
            }
            for pick in suggest(planner, start, chosen, regret, request.count, context.deadline)
        ],
        **regret_answer(context.spelt, regret, is_told),
    }
