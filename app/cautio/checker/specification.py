"""What a zonotope proof is asked: the horizon, the return, the constraints and the goal."""

import math
from typing import NamedTuple

from cautio.checker.elementary import BITS, ONE, Interval, fixed, fixed_above, times
from cautio.checker.formula import Formula
from cautio.checker.plant import Plant
from cautio.checker.reading import Json, RejectedError
from cautio.checker.size import MOST_CONSTRAINTS, require_at_most

_NEVER = 10**9 + 1


class Constraint(NamedTuple):
    holds: Formula
    first: int
    last: float
    has_action: bool


class Specification:
    def __init__(self, plant: Plant, question: Json) -> None:
        self.horizon: float = math.inf
        if "actions" in question:
            self.horizon = question["actions"].length()
        elif question["horizon"].value != "forever":
            self.horizon = question["horizon"].index(_NEVER)
        question.require(
            self.horizon > 0 and ("actions" in question) != ("horizon" in question),
            "has no one horizon",
        )
        self.episodes_end = "episodes_end" in question and question["episodes_end"].flag()
        question.require(
            "region" in question or not self.episodes_end, "has no region in which episodes go on"
        )
        discount = question["discount"].number(0)
        question["discount"].require(discount <= 1, "is above 1")
        self._weights = [(ONE, ONE), (fixed(discount), fixed_above(discount))]
        self.range: Interval | None = None
        if stated := question.get("reward_range"):
            self.range = (
                fixed(stated.only("low", "high")["low"].number()),
                fixed_above(stated["high"].number()),
            )
            stated.require(self.range[0] <= self.range[1], "is empty")
        listed, acting = [*(question.get("constraints") or ())], range(plant.count, plant.step)
        require_at_most(question, len(listed), MOST_CONSTRAINTS, "constraints")
        self.constraints = []
        for own in listed:
            holds = plant.formula(own.only("holds", "from", "to")["holds"], True)
            first, last = (
                own["from"].index(_NEVER),
                own["to"].index(_NEVER) if "to" in own else math.inf,
            )
            has_action = holds.reads(acting)
            self.constraints.append(
                Constraint(holds, first, min(last, self.horizon - has_action), has_action)
            )
        self.goal = plant.formula(question["goal"], True) if "goal" in question else None
        question.require(
            not (self.goal and self.goal.reads(acting)), "has a goal that uses the action"
        )
        bonus = question["goal_reward"].number() if "goal_reward" in question else 0.0
        self.goal_reward = fixed(bonus), fixed_above(bonus)
        self.needs_last_state = bool(self.episodes_end or self.constraints or self.goal)

    def weight(self, t: int) -> Interval:
        while len(self._weights) <= t:
            (low, high), (least, most) = self._weights[-1], self._weights[1]
            self._weights.append((low * least >> BITS, times(high, most)))
        return self._weights[t]

    def weighted(self, t: int, ends: Interval) -> Interval:
        found = [weight * end for weight in self.weight(t) for end in ends]
        return min(found) >> BITS, -(-max(found) >> BITS)

    def declared(self) -> Interval:
        if self.range is None:
            raise RejectedError("Nothing limits the reward of a step: there is no reward_range.")
        return self.range

    def tail(self, first: int, stop: float, rewards: Interval) -> Interval:
        """Of these steps, if each earns within `rewards`."""
        if stop < math.inf:
            ends = [self.weighted(t, rewards) for t in range(first, int(stop))]
            return sum(low for low, _ in ends), sum(high for _, high in ends)
        if self._weights[1][1] >= ONE:
            raise RejectedError("A return for ever needs a discount below 1.")
        found = [
            (end << BITS) // (ONE - by)
            for end in self.weighted(first, rewards)
            for by in self._weights[1]
        ]
        return min(found), max(found) + 1

    def on_range(self, first: int, stop: float) -> Interval:
        """Wherever the state is, and if the episode ends or reaches the goal."""
        if first >= stop:
            return 0, 0
        low, high = self.declared()
        low, high = self.tail(
            first,
            stop,
            (min(low, 0), max(high, 0)) if self.episodes_end or self.goal else (low, high),
        )
        least, most = self.weighted(first, self.goal_reward) if self.goal else (0, 0)
        return low + min(least, 0), high + max(most, 0)
