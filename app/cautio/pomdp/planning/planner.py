"""Close the gap between a policy's value and a limit on all policies'."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.pomdp.graphs import Graph
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Bounds, Objective
from cautio.pomdp.planning.lower import Lower
from cautio.pomdp.planning.spaces import Space
from cautio.pomdp.planning.upper import Upper

Policy = TypeVar("Policy")
Status = Literal["solved", "reduced_accuracy", "size_limit", "time_limit"]
Report = Callable[[Bounds], None]

_PATIENCE = 40
_FEWEST_ROUNDS, _ROUNDS_WITHOUT_GAIN, _SLIGHT = 16, 6, 0.01


@dataclass
class Plan(Generic[Policy]):
    """The policy is worth at least the last low bound, and none is worth more than the high."""

    policy: Policy
    history: list[Bounds]
    status: Status


def plan(
    model: Model, objective: Objective, space: Space, gap: float, deadline: Deadline, report: Report
) -> Plan[Graph]:
    """The two bounds take turns by counted work, not by the clock, so that answers repeat."""
    lower, upper = Lower(model, objective, space, deadline), Upper(model, objective, deadline)
    rounding, history, idle = objective.rounding(model), list[Bounds](), 0
    size = len(model.states)
    while True:
        bounds, idle = Bounds(lower.value - rounding, upper.value + rounding), idle + 1
        left = bounds.high - bounds.low
        if not history or left < history[-1].high - history[-1].low - rounding:
            idle = 0
            history.append(bounds)
            report(bounds)
        if status := status_of(
            left <= gap,
            left <= 4 * rounding or idle > _PATIENCE,
            lower.is_full and upper.is_full,
            deadline,
        ):
            return Plan(lower.graph, [*history[:-1], bounds], status)
        # A bound that has nothing left to do may cost next to nothing, and keep its turn.
        if idle % 2 if idle > 4 else lower.work <= upper.work:
            # The upper bound's points leave out the states themselves.
            corners = np.eye(size * (idle > 4 and size <= 1000), size)
            lower.improve([np.vstack([own.points.beliefs, corners]) for own in upper.layers], left)
        else:
            upper.improve(lower.floor, left)


def improve_only(
    model: Model, objective: Objective, space: Space, deadline: Deadline, report: Report
) -> Plan[Graph]:
    """For a lossy space, where the bounds need not meet. It ends when the policy stops gaining."""
    lower, rounding, history = (
        Lower(model, objective, space, deadline),
        objective.rounding(model),
        list[Bounds](),
    )
    high, nothing = (
        Upper(model, objective, deadline).value + rounding,
        [own.beliefs[:0] for own in lower.points],
    )
    while True:
        history.append(Bounds(lower.value - rounding, high))
        report(history[-1])
        left = high - history[-1].low
        is_level = len(history) > _FEWEST_ROUNDS and history[-1].low - history[
            -_ROUNDS_WITHOUT_GAIN
        ].low <= _SLIGHT * (history[-1].low - history[0].low)
        if status := status_of(is_level, False, lower.is_full, deadline):
            return Plan(lower.graph, history, status)
        lower.improve(nothing, 0.1 * left)


def status_of(is_closed: bool, is_stuck: bool, is_full: bool, deadline: Deadline) -> Status | None:
    if is_closed:
        return "solved"
    if seconds_left(deadline) <= 0:
        return "time_limit"
    return "size_limit" if is_full else "reduced_accuracy" if is_stuck else None
