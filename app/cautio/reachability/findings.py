"""What the tubes of some runs prove together."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from cautio.reachability.runs import Leg, Run

Verdict = Literal["proved", "violated", "unknown"]


class Finding(NamedTuple):
    verdict: Verdict
    step: int | None
    margin: float | None = None


class Worst(NamedTuple):
    """A lower limit on the return or on minus the return, and the legs that give it."""

    value: float
    steps_on_range: int
    legs: tuple[Leg, ...]


def legs_of(runs: Iterable[Run]) -> list[Leg]:
    return [leg for run in runs for leg in run.legs]


def constraint_finding(runs: list[Run], i: int) -> Finding:
    """The step is that of the least margin, the one by which all runs break it, or the first in
    doubt.
    """
    legs, (*_, last, has_action) = legs_of(runs), runs[0].tubes.specification.constraints[i]
    least, at = min(leg.last.watches[i][:2] for leg in legs)
    doubts = [step for leg in legs if (step := leg.last.watches[i].doubted) is not None]
    unseen = [leg.last.step + 1 - has_action for leg in legs if leg.last.stop]
    if (broken := max(_broken_by(run, i) for run in runs)) < math.inf:
        return Finding("violated", int(broken), least)
    if doubts or min(unseen, default=math.inf) <= last:
        return Finding("unknown", min(doubts + unseen), least if doubts else None)
    return Finding("proved", at, least) if least < math.inf else Finding("proved", None)


def _broken_by(run: Run, i: int) -> float:
    found: dict[Leg, float] = {}
    for leg in reversed(run.legs):
        goes_on = leg.then and not leg.loops and leg.last.ended is None
        later = max(found[own] for own in leg.then) if goes_on else math.inf
        found[leg] = later if (step := leg.last.watches[i].broken) is None else step
    return found[run.legs[0]]


def goal_finding(runs: list[Run]) -> Finding:
    nodes = [leg.last for leg in legs_of(runs)]
    if all(leg.last.is_over or leg.then for leg in legs_of(runs)):
        return Finding("proved", max(node.step for node in nodes))
    return Finding(
        "unknown" if any(node.ended or node.stop for node in nodes) else "violated", None
    )


def findings(runs: list[Run]) -> list[Finding]:
    """Of each constraint, and then of any goal."""
    asked = runs[0].tubes.specification
    found = [constraint_finding(runs, i) for i in range(len(asked.constraints))]
    return [*found, goal_finding(runs)] if asked.goal else found


def stops_short(run: Run) -> bool:
    """Whether a return is asked that the tubes do not cover."""
    return run.tubes.specification.has_return and any(leg.last.stop for leg in run.legs)


def is_proved(run: Run) -> bool:
    return all(own.verdict == "proved" for own in findings([run])) and not stops_short(run)


def is_settled(run: Run) -> bool:
    """Whether a smaller start could show no more."""
    verdicts = {own.verdict for own in findings([run])}
    return "violated" in verdicts or is_proved(run)


def worst_of(run: Run) -> tuple[Worst, Worst]:
    found: dict[Leg, list[Worst]] = {}
    for leg in reversed(run.legs):
        later = [Worst(0.0, 0, ())] * 2
        if leg.loops:
            later = [Worst(value, 0, ()) for value in _tail(run, leg)]
        elif leg.then:
            later = [least_of(found[own][side] for own in leg.then) for side in (0, 1)]
        sides = run.tubes.bounds(leg.last, (later[0].value, later[1].value) if leg.then else None)
        found[leg] = [
            Worst(own.value, len(own.on_range) + rest.steps_on_range, (leg, *rest.legs))
            for own, rest in zip(sides, later, strict=True)
        ]
    lower, upper = found[run.legs[0]]
    return lower, upper


def least_of(listed: Iterable[Worst]) -> Worst:
    """With the most steps on the range of any."""
    every = [*listed]
    return min(every, key=lambda own: own.value)._replace(
        steps_on_range=max(own.steps_on_range for own in every)
    )


def _tail(run: Run, leg: Leg) -> tuple[float, float]:
    """For ever, with each reward among those of the loop."""
    discount = run.tubes.specification.discount
    rewards = [
        end for own in run.legs if own.loops for node in own.last.path()[1:] for end in node.reward
    ]
    low, high = min(rewards), max(rewards)
    room, weight = (
        1e-7 * (high - low) + 1e-12 * max(-low, high) / (1 - discount),
        discount**leg.last.step / (1 - discount),
    )
    return weight * (low - room), -weight * (high + room)
