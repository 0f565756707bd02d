"""The question as a certificate states it, and the assumptions read back from that."""

import math
from typing import Any, cast

from cautio.assumptions.declared import (
    Action,
    Assumptions,
    KnownReward,
    Mode,
    OutputLimits,
    Region,
    Scope,
    by_coordinate,
)
from cautio.certificates.format import ActionAssumptions, CertifiedQuestion, Constants, OpenBox
from cautio.data.sample import Sample

# What a constant is when it is not stated.
_ABSENT = OutputLimits(math.inf)


def with_scope(
    question: CertifiedQuestion, sample: Sample, assumptions: Assumptions
) -> CertifiedQuestion:
    """Add what is assumed of all actions alike."""
    scale, region = assumptions.scope
    if scale:
        question["scale"] = list(scale)
    if assumptions.initial_radius:
        question["initial_radius"] = assumptions.initial_radius
    if region:
        question["region"] = open_box(region)
        question["episodes_end"] = sample.whole.episodes_end
    if assumptions.reward_range:
        low, high = assumptions.reward_range
        question["reward_range"] = {"low": low, "high": high}
    return question


def open_box(region: Region) -> OpenBox:
    low, high = ([x if math.isfinite(x) else None for x in side] for side in region)
    return {"low": low, "high": high}


def region_of(low: list[float | None], high: list[float | None]) -> Region:
    return Region(
        tuple(-math.inf if x is None else float(x) for x in low),
        tuple(math.inf if x is None else float(x) for x in high),
    )


def stated_modes(
    sample: Sample, assumptions: Assumptions, actions: list[Action], is_tube: bool
) -> list[ActionAssumptions]:
    """Only a tube can rest on curvature or on constants by coordinate."""

    def stated(mode: Mode) -> ActionAssumptions:
        return stated_mode(0, sample.with_rounding(mode if is_tube else _first_order(mode)))

    known: dict[Mode, ActionAssumptions] = sample.memo.get(
        (assumptions, is_tube), dict, lambda _: []
    )
    entries: list[ActionAssumptions] = []
    for action in dict.fromkeys(actions):
        mode = assumptions.modes[action]
        # 1 and 1.0 are one action, and each user gets their own spelling back.
        entries.append(
            {**(known.get(mode) or known.setdefault(mode, stated(mode))), "action": action}
        )
    return entries


def _first_order(mode: Mode) -> Mode:
    dynamics, reward = (limits._replace(curvature=math.inf) for limits in mode[:2])
    return Mode(dynamics, reward, (), mode.known)


def stated_mode(action: Action, mode: Mode) -> ActionAssumptions:
    stated: dict[str, Any] = {"action": action}
    for kind, absent, dynamics, reward, *coordinates in zip(
        OutputLimits._fields, _ABSENT, mode.dynamics, mode.reward, *mode.coordinates, strict=True
    ):
        constants: Constants = {}
        if dynamics != absent:
            constants["dynamics"] = dynamics
        if reward != absent:
            constants["reward"] = reward
        if coordinates and dynamics != absent:
            constants["coordinates"] = coordinates
        if constants:
            stated[kind] = constants
    if known := mode.known:
        quadratic = [list(row) for row in known.quadratic]
        stated["known_reward"] = known._asdict() | {
            "linear": [*known.linear],
            "quadratic": quadratic,
        }
    return cast(ActionAssumptions, stated)


def is_version_1(question: CertifiedQuestion) -> bool:
    return len(question) == 4 and all(
        len(entry) == 3 and "coordinates" not in entry["lipschitz"]
        for entry in question["assumptions"]
    )


def assumptions_in(question: CertifiedQuestion) -> Assumptions:
    """The question must have passed the checker, which makes sure of its shape."""
    region, rewards = question.get("region"), question.get("reward_range")
    scope = Scope(
        tuple(map(float, question["scale"])) if "scale" in question else None,
        region_of(region["low"], region["high"]) if region else None,
    )
    modes = {entry["action"]: _mode_in(entry) for entry in question["assumptions"]}
    return Assumptions(modes, scope, (rewards["low"], rewards["high"]) if rewards else None)


def _mode_in(entry: Any) -> Mode:
    kinds = [entry.get(kind, {}) for kind in OutputLimits._fields]
    dynamics, reward = (
        OutputLimits(
            *(float(kind.get(name, absent)) for kind, absent in zip(kinds, _ABSENT, strict=True))
        )
        for name in ("dynamics", "reward")
    )
    coordinates = by_coordinate(dynamics, [kind.get("coordinates") for kind in kinds])
    if known := entry.get("known_reward"):
        linear, quadratic = tuple(known["linear"]), tuple(map(tuple, known["quadratic"]))
        known = KnownReward(known["constant"], linear, quadratic, known["logged"])
    return Mode(dynamics, reward, coordinates, known)
