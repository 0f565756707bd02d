"""A whole set of assumptions, tuned and back-tested on held-out episodes."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import (
    Action,
    Assumptions,
    Mode,
    OutputLimits,
    Region,
    Scope,
    Vector,
)
from cautio.audit.taylor import audit_taylor
from cautio.audit.whole import audit
from cautio.data.lifting import joint
from cautio.data.sample import Sample, is_inside
from cautio.errors import ContradictionError, InvalidInputError, TimeLimitError
from cautio.numerics.deadlines import Deadline, share_of
from cautio.proposals.alignment import misalignment
from cautio.proposals.back_test import BackTest, Split, back_test, split
from cautio.proposals.constants import (
    MARGINS,
    proposed_constants,
    roughest,
    rounded_up,
    shapes_of,
    with_rare_actions,
)
from cautio.proposals.derivatives import ProposedDerivatives, propose_derivatives, size_of
from cautio.proposals.probes import deviations, most_rows, posed, with_actions
from cautio.proposals.region import ProposedRegion, region_of, rows_needed
from cautio.proposals.spacing import sparsest
from cautio.reachability.plant import Label, Plant

USUAL_HORIZON = 5

_TUNING_TRIALS, _TRIALS, _LEAST_TRIALS = 48, 200, 8
_MOST_RAISES = 4
# Scales whose shares of counted steps are this close are told apart by their widths.
_AS_MANY_STEPS = 0.05


class ScaleCandidate(TypedDict):
    """The figures are those of a short back-test."""

    name: str
    scale: list[float]
    median_width: float | None
    median_enclosure: float | None
    steps_in_region: float | None
    misses: int


@dataclass
class Proposal:
    """Its assumptions have passed the audit of all rows, and its back-test has no miss."""

    assumptions: Assumptions
    region: ProposedRegion
    scales: list[ScaleCandidate]
    back_test: BackTest
    unbounded_actions: list[Action]
    # With these, the assumptions keep only Lipschitz constants, under the same disturbances.
    derivatives: ProposedDerivatives | None = None


def propose(
    whole: Sample, horizon: int, deadline: Deadline, space: Region | None = None
) -> Proposal:
    """Raises InvalidInputError with the reason why there is none, and TimeLimitError."""
    if reason := misalignment(whole, deadline, space is not None):
        raise InvalidInputError(reason)
    if space:
        return _for_inputs(whole, space, horizon, deadline)
    found = region_of(whole, deadline)
    if found.region is None:
        raise InvalidInputError(found.reason)
    held = split(whole, found.region, most_rows(whole.dimension) // 2)
    training = _training(whole, held)
    scales, tested = _tuned(whole, held, training, horizon, deadline)
    common = with_actions(whole, np.array([whole.codes[u] for u in training.actions]))
    shapes = shapes_of(common.within(Scope(None, found.region)), deadline)
    scope = Scope(tuple(scales[0]["scale"]), found.region)
    sample = common.within(scope)
    assumptions = proposed_constants(sample, shapes, deadline)
    sample = sample if common is whole else whole.within(scope)
    assumptions = with_rare_actions(assumptions, sample)
    if found.ends_on_both_sides and (rewards := _survival_range(whole)):
        ranged = replace(assumptions, reward_range=rewards)
        assumptions = assumptions if _contradiction(sample, ranged, deadline) else ranged
    if error := _contradiction(sample, assumptions, deadline):
        raise InvalidInputError(f"No constants were found that pass the audit. {error.detail}")
    proposal = Proposal(assumptions, found, scales, tested, sample.unbounded_actions)
    distances: dict[Label, float] = {**assumptions.max_distances}  # type: ignore[dict-item]
    # The constants stand by themselves, so the derivatives need not succeed.
    with suppress(InvalidInputError, TimeLimitError):
        limits = propose_derivatives(
            whole,
            held,
            None,
            tuple(scales[0]["scale"]),
            distances,
            _where_sparse(whole, held, sample, assumptions),
            horizon,
            deadline,
        )
        floor = 1e-5 * whole.reward.magnitude + 1e-30
        if limits and size_of(limits.back_test, floor) < size_of(tested, floor):
            return _with_derivatives(proposal, sample, limits, deadline)
    return proposal


def _where_sparse(whole: Sample, held: Split, sample: Sample, assumptions: Assumptions) -> float:
    counted = [action for action, distance in assumptions.max_distances.items() if distance]
    return sparsest(sample, whole.rows[np.concatenate(held.runs)], counted)


def _for_inputs(whole: Sample, space: Region, horizon: int, deadline: Deadline) -> Proposal:
    """The region, the distance and the Lipschitz constants are of state and action together."""
    both, d = joint(whole, space), whole.dimension
    found = region_of(both, deadline, len(space.low))
    if found.region is None:
        raise InvalidInputError(found.reason)
    inside = both.within(Scope(None, found.region))
    scale = tuple(map(rounded_up, deviations(inside.tree.table[:, : both.dimension])))
    sample = both.within(Scope(scale, found.region))
    assumptions = proposed_constants(sample, shapes_of(inside, deadline), deadline)
    held = split(whole, Region(found.region.low[:d], found.region.high[:d]), 10 * most_rows(d))
    limits = propose_derivatives(
        whole,
        held,
        space,
        scale,
        {None: assumptions.max_distances[0]},
        _where_sparse(whole, held, sample, assumptions),
        horizon,
        deadline,
    )
    if limits is None:
        raise InvalidInputError(
            "The log has too few rows for so many coordinates and inputs, or over 16 of them."
        )
    if found.ends_on_both_sides:
        assumptions = replace(assumptions, reward_range=_survival_range(whole))
    return _with_derivatives(
        Proposal(assumptions, found, [], limits.back_test, []), sample, limits, deadline
    )


def _with_derivatives(
    proposal: Proposal, sample: Sample, limits: ProposedDerivatives, deadline: Deadline
) -> Proposal:
    _require_passed(limits.back_test)
    assumptions, d = proposal.assumptions, limits.assumptions.coordinates.logged
    distances, reward = assumptions.max_distances, limits.mode.reward
    rough = roughest([mode for u, mode in assumptions.modes.items() if distances[u]])
    # A little more than the norm of the coordinates' own, as they will be written.
    noises = (
        rounded_up(1.02 * math.hypot(*limits.disturbances[:d])),
        reward.disturbance if reward else 0.0,
    )
    shared = _first_order(rough, *noises)
    rare = {
        u: _first_order(own, own.dynamics.disturbance, own.reward.disturbance)
        for u, own in assumptions.modes.items()
        if not distances[u]
    }
    for _ in range(_MOST_RAISES):
        assumptions = replace(
            assumptions, modes={u: rare.get(u, shared) for u in assumptions.modes}
        )
        if (error := _contradiction(sample, assumptions, deadline)) is None:
            return replace(
                proposal, assumptions=assumptions, back_test=limits.back_test, derivatives=limits
            )
        name, least = error.facts["field"].partition(".")[2], error.facts.get("smallest_constant")
        if name not in ("dynamics", "reward") or not least:
            break
        own = getattr(shared, name)._replace(lipschitz=rounded_up(MARGINS["lipschitz"] * least))
        shared = shared._replace(**{name: own})
    raise InvalidInputError(
        f"No constants were found that pass the audit. {error and error.detail}"
    )


def _first_order(mode: Mode, dynamics: float, reward: float) -> Mode:
    """With these disturbances."""
    return Mode(
        OutputLimits(mode.dynamics.lipschitz, 0.0, dynamics),
        OutputLimits(mode.reward.lipschitz, 0.0, reward),
    )


def propose_for_either_end(
    whole: Sample, horizon: int, deadline: Deadline, space: Region | None = None
) -> Proposal | None:
    """Assumptions that hold whether the log's unexplained ends are terminations or cut-offs."""
    ending = whole.terminating()
    try:
        proposal = propose(ending, horizon, deadline, space)
    except InvalidInputError:
        return None
    # Only episodes that are known to have terminated fix a range.
    proposal.assumptions = replace(proposal.assumptions, reward_range=None)
    if limits := proposal.derivatives:
        try:
            audit_taylor(
                Plant(whole, limits.assumptions, limits.assumptions.coordinates.by_number), deadline
            )
        except ContradictionError:
            return None
    cut_off = (joint(whole, space) if space else whole).within(proposal.assumptions.scope)
    if cut_off.actions != list(proposal.assumptions.modes):
        return None
    return None if _contradiction(cut_off, proposal.assumptions, deadline) else proposal


def _contradiction(
    sample: Sample, assumptions: Assumptions, deadline: Deadline
) -> ContradictionError | None:
    """What a question's audit would find."""
    try:
        audit(sample, assumptions, posed(sample, assumptions, deadline)[0])
    except ContradictionError as error:
        return error
    return None


def _survival_range(whole: Sample) -> tuple[float, float] | None:
    """The range of a task that pays one amount for going on, and one for the last step."""
    rewards = whole.tree.table[:, -1]
    going_on, last = np.delete(rewards, whole.terminal), rewards[whole.terminal]
    if np.ptp(going_on) or np.ptp(last) or not whole.has_reward:
        return None
    paid = going_on.item(0), last.item(0), 0.0
    return min(paid), max(paid)


def _tuned(
    whole: Sample, held: Split, training: Sample, horizon: int, deadline: Deadline
) -> tuple[list[ScaleCandidate], BackTest]:
    """The scales, best first, and the back-test of the best."""
    shapes, scales, tried = shapes_of(training, deadline), list[ScaleCandidate](), {}
    # The final constants and their audit need time too.
    tuning = share_of(deadline, 0.5)
    for name, scale in _scales(training).items():
        limit = tuning if scales else deadline
        try:
            sample = training.within(Scope(scale, held.region))
            assumptions = proposed_constants(sample, shapes, limit)
            found = back_test(whole, held, sample, assumptions, horizon, _TUNING_TRIALS, limit)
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
                "steps_in_region": found["steps_in_region"],
                "misses": found["misses"],
            }
        )
        tried[name] = sample, assumptions
    most_steps = max(candidate["steps_in_region"] or 0.0 for candidate in scales)
    scales.sort(key=lambda candidate: _demerit(candidate, most_steps))
    tested = back_test(whole, held, *tried[scales[0]["name"]], horizon, _TRIALS, deadline)
    _require_passed(tested)
    return scales, tested


def _training(whole: Sample, held: Split) -> Sample:
    """The rows in the region that go on and are not held out, of the actions that have enough."""
    d, rows = whole.dimension, np.setdiff1d(held.training, whole.terminal)
    codes, table = whole.codes_of(rows), whole.tree.table
    is_used = is_inside(table[:, :d], held.region)
    is_used[whole.terminal] = False
    totals = np.bincount(whole.codes_of(np.flatnonzero(is_used)), minlength=len(whole.actions))
    counts = np.minimum(totals, 2 * np.bincount(codes, minlength=len(totals)))
    if counts.max() < rows_needed(d):
        raise InvalidInputError(
            f"No action has {rows_needed(d) // 2} rows in the region besides those that are held "
            "out for the back-test. Log more episodes."
        )
    training = whole.part(rows[counts[codes] >= rows_needed(d)])
    # As in a question, a step that may end the episode is then not counted.
    training.episodes_end = whole.episodes_end
    return training


def _demerit(candidate: ScaleCandidate, most_steps: float) -> tuple[float, ...]:
    """Enclosures decide between equal widths, as those of a constant reward are."""
    width, enclosure = candidate["median_width"], candidate["median_enclosure"]
    lost = max(most_steps - (candidate["steps_in_region"] or 0.0), _AS_MANY_STEPS)
    return lost, math.inf if width is None else rounded_up(width), enclosure or 0.0


def _require_passed(tested: BackTest) -> None:
    if tested["misses"]:
        raise InvalidInputError(
            f"Constants from three quarters of the log missed in {tested['misses']} of "
            f"{tested['trials']} trials on the rest, so new rows still show more than the old ones "
            "did. The log may be too short, its noise may have no limit, or its episodes may "
            "differ in something that the state leaves out."
        )
    if tested["trials"] < _LEAST_TRIALS:
        raise InvalidInputError(
            f"Only {tested['trials']} held-out rows start in the region and near the other rows, "
            "which is too few to test a proposal. Log more episodes."
        )


def _scales(sample: Sample) -> dict[str, Vector]:
    d, table = sample.dimension, sample.tree.table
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
