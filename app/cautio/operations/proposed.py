"""A proposal as fields to paste into a question, and in words."""

from collections.abc import Sequence
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from cautio.assumptions.declared import Action, Mode, Region
from cautio.assumptions.taylor import Smoothness
from cautio.certificates.format import Bracket, Choice, Constants, OpenBox
from cautio.certificates.question import open_box, stated_mode
from cautio.data.sample import Sample
from cautio.proposals.constants import roughest, rounded_up
from cautio.proposals.derivatives import ProposedDerivatives, angles_in
from cautio.proposals.proposal import Proposal

_DERIVATIVES = {2: "second", 3: "third", 4: "fourth"}
_MOST_LISTED = 4


class ProposedForAction(TypedDict):
    action: Action
    max_distance_to_data: NotRequired[float]
    lipschitz: NotRequired[Constants]
    curvature: NotRequired[Constants]
    disturbance: NotRequired[Constants]


class ProposedAngle(TypedDict):
    name: str
    cos: str
    sin: str


class ProposedDerivative(TypedDict):
    of: str
    by: list[str]
    at_most: float


class ProposedDependence(TypedDict):
    of: str
    on: list[str]


class ProposedLimits(TypedDict):
    order: int
    others: float
    entries: list[ProposedDerivative]
    depends: NotRequired[list[ProposedDependence]]


class ProposedFilter(TypedDict):
    name: str
    of: str
    pole: float
    length: int
    low: float
    high: float


class ProposedExogenous(TypedDict):
    of: str
    low: float
    high: float
    change: NotRequired[float]


class ProposedAssumptions(TypedDict):
    """Fields to paste into any question."""

    scale: list[float]
    region: OpenBox
    max_distance_to_data: float
    max_distance_where_sparse: NotRequired[float]
    lipschitz: NotRequired[Constants]
    filters: NotRequired[list[ProposedFilter]]
    exogenous: NotRequired[list[ProposedExogenous]]
    actions_before: NotRequired[Choice]
    curvature: NotRequired[Constants]
    derivatives: NotRequired[ProposedLimits]
    angles: NotRequired[list[ProposedAngle]]
    action_space: NotRequired[OpenBox]
    action_scale: NotRequired[list[float]]
    disturbance: NotRequired[Constants]
    reward_range: NotRequired[Bracket]
    episodes_end: NotRequired[bool]
    by_action: NotRequired[list[ProposedForAction]]


def named_angles(whole: Sample) -> list[ProposedAngle]:
    angles, names = angles_in(whole)[:8], plain_names(whole)
    stem = next(
        stem
        for stem in ("angle" + "_" * k for k in range(300))
        if not any(n.startswith(stem) for n in names)
    )
    return [
        {"name": stem + str(j + 1) * (len(angles) > 1), "cos": names[cos], "sin": names[sin]}
        for j, (cos, sin) in enumerate(angles)
    ]


def plain_names(whole: Sample, inputs: int = 0) -> list[str]:
    """The columns' own, unless one of them could be taken for something else."""
    by_number = [f"x[{i}]" for i in range(whole.dimension)] + [f"u[{j}]" for j in range(inputs)]
    names = [*whole.coordinates, *(whole.names_of_inputs if inputs else ())]
    is_odd = any(
        name == "reward" or not 0 < len(name) <= 200 or (name[:2] in ("x[", "u[") and name != own)
        for name, own in zip(names, by_number, strict=True)
    )
    return by_number if is_odd or len({*names}) < len(names) else names


def block_of(proposal: Proposal, whole: Sample, space: Region | None) -> ProposedAssumptions:
    assumptions, d = proposal.assumptions, whole.dimension
    distances, (scale, region) = assumptions.max_distances, assumptions.scope
    assert scale
    assert region
    shared = roughest([mode for u, mode in assumptions.modes.items() if distances[u]])
    least = min(filter(None, distances.values()))
    block: dict[str, Any] = {
        "scale": [*scale[:d]],
        "region": open_box(Region(region.low[:d], region.high[:d])),
    }
    block |= {"action_space": open_box(space), "action_scale": [*scale[d:]]} if space else {}
    block |= {"max_distance_to_data": least, **_constants(shared, whole)}
    if proposal.derivatives:
        block |= _limits(proposal.derivatives, whole, block.get("disturbance", {}))
    if assumptions.reward_range:
        block["reward_range"] = dict(zip(("low", "high"), assumptions.reward_range, strict=True))
    own = [
        {"action": u}
        | ({"max_distance_to_data": distances[u]} if distances[u] != least else {})
        | (_constants(mode, whole) if mode != shared else {})
        for u, mode in assumptions.modes.items()
        if mode != shared or distances[u] != least
    ]
    return cast(ProposedAssumptions, block | ({"by_action": own} if own else {}))


def _constants(mode: Mode, whole: Sample) -> dict[str, Any]:
    stated: dict[str, Any] = {
        kind: value for kind, value in stated_mode(0, mode).items() if kind != "action"
    }
    if not whole.has_reward:
        stated = {
            kind: {k: x for k, x in own.items() if k != "reward"} for kind, own in stated.items()
        }
    return {kind: own for kind, own in stated.items() if own}


def _names(found: ProposedDerivatives, whole: Sample) -> tuple[list[str], list[str]]:
    """Of the variables, and of the outputs."""
    coordinates = found.assumptions.coordinates
    names = plain_names(whole, coordinates.inputs)
    names[coordinates.logged : coordinates.logged] = [
        angle["name"] for angle in named_angles(whole)
    ]
    variables = [names[number] for number in coordinates.variables]
    return variables, [*variables[: coordinates.states], "reward"]


def _limits(
    found: ProposedDerivatives, whole: Sample, disturbance: dict[str, Any]
) -> dict[str, Any]:
    (variables, outputs), coordinates = _names(found, whole), found.assumptions.coordinates
    entries = [
        {"of": of, "by": [variables[j] for j in by], "at_most": limit}
        for of, own in zip(outputs, found.mode.outputs, strict=False)
        for by, limit in own.entries
    ]
    block: dict[str, Any] = {
        "derivatives": {"order": found.mode.dynamics[0].order, "others": 0, "entries": entries}
    }
    if found.assumptions.where_sparse:
        block["max_distance_where_sparse"] = found.assumptions.where_sparse
    block |= {"angles": named_angles(whole)} if coordinates.angles else {}
    if any(own.disturbance for own in found.mode.dynamics):
        # Each angle's follows those of the logged coordinates.
        block["disturbance"] = disturbance | {"coordinates": [*map(rounded_up, found.disturbances)]}
    return block


def in_words(found: ProposedDerivatives, whole: Sample) -> list[str]:
    """A sentence for each output, so that a person can judge the limits."""
    variables, outputs = _names(found, whole)
    subjects = [f"The next {name}" for name in outputs[:-1]] + ["The reward"]
    return [
        _sentence(subject, own, variables)
        for subject, own in zip(subjects, found.mode.outputs, strict=False)
    ]


def _sentence(subject: str, own: Smoothness, variables: list[str]) -> str:
    entries = sorted((entry for entry in own.entries if entry[1]), key=lambda entry: -entry[1])
    causes, kind = sorted({j for by, _ in entries for j in by}), _DERIVATIVES[own.order]
    noise = f" Noise moves it by at most {own.disturbance:g} a step." if own.disturbance else ""
    if not entries:
        shape = {2: "is affine", 3: "is at most quadratic", 4: "is at most cubic"}[own.order]
        return f"{subject} {shape}: every {kind} derivative is 0.{noise}"
    only = "only " * (len(causes) < len(variables))
    bends = "bends" if own.order == 2 else f"has {kind} derivatives"
    head = f"{subject} {bends} {only}with {listed([variables[j] for j in causes])}"
    if len(entries) == 1:
        return f"{head}, by at most {entries[0][1]:g}.{noise}"
    parts = [
        f"{limit:g} ({', '.join(variables[j] for j in by)})" for by, limit in entries[:_MOST_LISTED]
    ]
    parts += [
        f"{limit:g} for the other {len(entries) - _MOST_LISTED}"
        for _, limit in entries[_MOST_LISTED:][:1]
    ]
    return f"{head}, by at most {listed(parts)}.{noise}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
