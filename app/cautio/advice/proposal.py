"""A whole set of assumptions, tuned and back-tested on held-out episodes."""

import math
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from cautio.advice.back_test import BackTest, back_test, split
from cautio.advice.constants import proposed_rules, rounded_up
from cautio.advice.probes import posed
from cautio.advice.region import ProposedRegion, deviations, most_rows, proposed_region
from cautio.compiled import Deadline, seconds_left
from cautio.errors import ContradictionError, InvalidInputError, TimeLimitError
from cautio.transitions.assumptions import Assumptions, Rule, Rules, Scope, Vector
from cautio.transitions.audit import out_of_time
from cautio.transitions.sample import Sample
from cautio.tubes.audit import audit

USUAL_HORIZON = 5

_ROWS_FOR_EACH_DIMENSION = 8
_TUNING_TRIALS, _TRIALS = 48, 200
_MOST_RAISES, _RAISE = 8, 1.5
# Of the logged rewards' span, on each side.
_BEYOND_REWARDS = 0.5


class ScaleCandidate(TypedDict):
    """The figures are those of a short back-test."""

    name: str
    scale: list[float]
    median_width: float | None
    median_enclosure: float | None
    misses: int


@dataclass
class Proposal:
    assumptions: Assumptions
    region: ProposedRegion
    scales: list[ScaleCandidate]
    back_test: BackTest
    is_audited: bool


def propose(whole: Sample, horizon: int, deadline: Deadline) -> Proposal:
    """Raises InvalidInputError if the data are too few, and TimeLimitError."""
    held = split(whole, most_rows(whole.dimension))
    training = whole.part(held.training)
    region, scales, tried = _region_of(training, whole, deadline), list[ScaleCandidate](), {}
    for name, scale in _scales(training).items():
        try:
            sample = training.within(Scope(scale, region.region))
            assumptions, _ = _assumptions(sample, region, deadline)
            found = back_test(whole, held, sample, assumptions, horizon, _TUNING_TRIALS, deadline)
        except TimeLimitError:
            if not scales:
                raise
            break
        scales.append(
            {
                "name": name,
                "scale": list(scale),
                "median_width": found["median_width"],
                "median_enclosure": found["median_enclosure"],
                "misses": found["misses"],
            }
        )
        tried[name] = sample, assumptions
    scales.sort(key=_demerit)
    tested = back_test(whole, held, *tried[scales[0]["name"]], horizon, _TRIALS, deadline)

    region = _region_of(whole, whole, deadline)
    sample = whole.within(Scope(tuple(scales[0]["scale"]), region.region))
    assumptions, is_audited = _assumptions(sample, region, deadline)
    return Proposal(assumptions, region, scales, tested, is_audited)


def _demerit(candidate: ScaleCandidate) -> tuple[float, ...]:
    """Enclosures decide between equal widths, as those of a constant reward are."""
    width, enclosure = candidate["median_width"], candidate["median_enclosure"]
    return candidate["misses"], math.inf if width is None else rounded_up(width), enclosure or 0.0


def _region_of(sample: Sample, whole: Sample, deadline: Deadline) -> ProposedRegion:
    found, needed = (
        proposed_region(sample, deadline),
        _ROWS_FOR_EACH_DIMENSION * (whole.dimension + 1),
    )
    inside = sample.within(Scope(None, found.region)) if found.region else None
    if not inside or inside.actions != whole.actions or np.diff(inside.offsets).min() < needed:
        if found.region is None and seconds_left(deadline) <= 0:
            raise out_of_time()
        raise InvalidInputError(
            f"A proposal needs {needed} transitions of each action that are not terminal, in one "
            "smooth region, besides the quarter of the episodes that is held out."
        )
    return found


def _scales(sample: Sample) -> dict[str, Vector]:
    d, table = sample.dimension, np.delete(sample.tree.table, sample.terminal, axis=0)
    states = table[:, :d]
    usual = np.array(deviations(states))
    steps = (table[:, d:-1] - states).std(axis=0)
    steps = np.where(steps > 1e-6 * usual, steps, usual)
    named = {
        "standard deviation": usual,
        "range": np.where(np.ptp(states, axis=0) > 0, np.ptp(states, axis=0), 1.0),
        "step size": steps,
        "between standard deviation and step size": np.sqrt(usual * steps),
        "none": np.ones(d),
    }
    # In one dimension every scale gives the same bounds.
    return {name: tuple(map(rounded_up, named[name])) for name in (named if d > 1 else ["none"])}


def _assumptions(
    sample: Sample, region: ProposedRegion, deadline: Deadline
) -> tuple[Assumptions, bool]:
    stride = math.ceil(len(sample.rows) / most_rows(sample.dimension))
    rules = proposed_rules(sample.thinned(stride) if stride > 1 else sample, region, deadline)
    return _passing(sample, Assumptions(rules, sample.scope, _reward_range(sample.whole)), deadline)


def _reward_range(whole: Sample) -> tuple[float, float]:
    low, high = (float(pick(whole.tree.table[:, -1])) for pick in (np.min, np.max))
    margin = _BEYOND_REWARDS * (high - low)
    if margin == 0:
        return low, high
    places = 2 - math.floor(math.log10(margin))
    return round(low - margin, places), round(high + margin, places)


def _passing(
    sample: Sample, assumptions: Assumptions, deadline: Deadline
) -> tuple[Assumptions, bool]:
    """Raise the constants until all the data pass the audit. False if they never were seen to."""
    for _ in range(_MOST_RAISES):
        try:
            audit(sample, assumptions, posed(sample, assumptions, deadline)[0])
        except TimeLimitError:
            break
        except ContradictionError as error:
            assumptions = _raised(assumptions, error)
        else:
            return assumptions, True
    return assumptions, False


def _raised(assumptions: Assumptions, error: ContradictionError) -> Assumptions:
    """Raise the constant that an error names, or all of them if it names none."""
    kind, _, output = str(error.facts["field"]).partition(".")
    least = error.facts.get("smallest_constant")

    def raised(rule: Rule, name: str) -> Rule:
        if not output:
            return Rule(*(rounded_up(_RAISE * constant) for constant in rule))
        if name != output and not (name == "dynamics" and output.startswith("coordinates")):
            return rule
        field, value = (
            (kind, least)
            if least
            else ("disturbance", error.facts["smallest_tolerance"] + rule.disturbance)
        )
        return rule._replace(**{field: max(getattr(rule, field), rounded_up(_RAISE * value))})

    rules = {}
    for action, entry in assumptions.rules.items():
        dynamics, reward, *coordinates = (
            raised(rule, name) for name, rule in entry.named().items()
        )
        rules[action] = Rules(dynamics, reward, tuple(coordinates))
    return replace(assumptions, rules=rules)
