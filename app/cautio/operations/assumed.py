"""The assumptions in a request, and what they come to for each action of a sample."""

import math
from typing import Annotated, Any

from pydantic import Field

from cautio.assumptions import declared as core
from cautio.audit.whole import reward_extremes
from cautio.certificates.question import region_of
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError, UnknownActionError
from cautio.operations.context import require_length
from cautio.questions.fields import Action, Number, Request, Size, State
from cautio.values import LARGEST_NUMBER

Sizes = Annotated[list[Size], Field(min_length=1, fail_fast=True)]
Sides = Annotated[list[Number | None], Field(min_length=1, fail_fast=True)]
Scale = Annotated[float, Field(ge=1e-50, le=LARGEST_NUMBER)]


class Limits(Request):
    """Upper limits, in the scaled Euclidean norm."""

    dynamics: Size | None = None
    """For the next state as a whole. By default, the norm of `coordinates`."""
    reward: Size | None = None
    coordinates: Sizes | None = None
    """For each coordinate of the next state, in scaled units."""


class KnownReward(Request):
    """constant + Σ linear[i]·x[i] + Σ quadratic[i][j]·x[i]·x[j], in the data's own units."""

    constant: Number = 0.0
    linear: State | None = None
    quadratic: Annotated[list[State], Field(min_length=1, fail_fast=True)] | None = None
    logged: bool = True
    """False if the log holds some other reward, which is then not used."""


class Constants(Request):
    lipschitz: Limits | None = None
    """L: ‖g(x) − g(x′)‖ ≤ L·‖x − x′‖. The reward's may be left out if the reward is known."""
    curvature: Limits | None = None
    """K: the derivative is K-Lipschitz."""
    tolerance: Limits | None = None
    """How far a logged value can be from the true one, on top of rounding."""
    disturbance: Limits | None = None
    """How far noise can move the system itself, in the log and in the future."""
    known_reward: KnownReward | None = None
    max_distance_to_data: Size | None = None
    """A step counts only while its state is closer than this to a logged state of its action."""


class ActionConstants(Constants):
    """What is given here replaces the request's own value for this action."""

    action: Action


class Region(Request):
    """In the data's own units. A null leaves that side open."""

    low: Sides
    high: Sides


class RewardRange(Request):
    low: Number
    high: Number


class Assumed(Constants):
    by_action: list[ActionConstants] = Field(default_factory=list, fail_fast=True)
    scale: Annotated[list[Scale], Field(min_length=1, fail_fast=True)] | None = None
    """Distances are ‖(x − x′)/scale‖."""
    region: Region | None = None
    """A box in which the constants hold and episodes go on."""
    reward_range: RewardRange | None = None
    """Holds everywhere. It covers steps not proved to be in the region and near the data."""
    initial_radius: Size = 0.0
    """The true initial state is within this distance of the given one."""
    episodes_end: bool | None = None
    """Whether the system can terminate. Needed where episodes end early and nothing says why."""


def scope_of(request: Assumed, dimension: int) -> core.Scope:
    if request.scale:
        require_length(request.scale, dimension, "scale")
    if request.region is None:
        return core.Scope(tuple(request.scale) if request.scale else None)
    require_length(request.region.low, dimension, "region.low")
    require_length(request.region.high, dimension, "region.high")
    region = region_of(request.region.low, request.region.high)
    for i, (low, high) in enumerate(zip(*region, strict=True)):
        if low > high:
            field = f"region.low[{i}]"
            raise InvalidInputError(f"{field} is above region.high[{i}].", field=field)
    return core.Scope(tuple(request.scale) if request.scale else None, region)


def assumptions_of(request: Assumed, sample: Sample) -> core.Assumptions:
    """`sample` is already within the request's scope."""
    own: dict[core.Action, int] = {}
    for j, entry in enumerate(request.by_action):
        field = f"by_action[{j}].action"
        if entry.action not in sample.whole.codes:
            raise UnknownActionError(
                f"{field} is {entry.action!r}, which no transition took.",
                field=field,
                action=entry.action,
            )
        if own.setdefault(entry.action, j) != j:
            raise InvalidInputError(f"{field} repeats {entry.action!r}.", field=field)
    modes, shared = {}, None
    for action in sample.actions:
        if action in own:
            layers = {"": request, f"by_action[{own[action]}].": request.by_action[own[action]]}
            modes[action] = _mode(layers, sample.dimension, f" for the action {action!r}")
        else:
            whose = f" for the action {action!r}" if own else ""
            modes[action] = shared = shared or _mode({"": request}, sample.dimension, whose)
    if len({entry.known is None for entry in modes.values()}) > 1:
        action = next(action for action, entry in modes.items() if entry.known is None)
        raise InvalidInputError(
            f"known_reward is missing for the action {action!r}. Give it for all actions or none.",
            field="known_reward",
            action=action,
        )
    distances = {
        action: layer.max_distance_to_data
        for action in sample.actions
        for layer in [request, *([request.by_action[own[action]]] if action in own else [])]
        if layer.max_distance_to_data is not None
    }
    limits = _range(request, sample, modes, may_stop=bool(request.region or distances))
    return core.Assumptions(modes, sample.scope, limits, request.initial_radius, distances)


def _range(
    request: Assumed, sample: Sample, modes: dict[core.Action, core.Mode], *, may_stop: bool
) -> tuple[float, float] | None:
    if request.reward_range:
        low, high = request.reward_range.low, request.reward_range.high
    elif may_stop and (fixed := _range_of_constant_reward(sample, modes)):
        low, high = fixed
    else:
        return None
    if low > high:
        raise InvalidInputError("reward_range.low is above its high.", field="reward_range.low")
    whole = sample.whole
    may_end = whole.may_terminate or whole.has_unexplained_ends
    if may_stop and may_end and not whole.episodes_end and request.episodes_end is None:
        # No episode is known to have ended in this log, but where the proof stops one may.
        return min(low, 0.0), max(high, 0.0)
    return low, high


def _range_of_constant_reward(
    sample: Sample, modes: dict[core.Action, core.Mode]
) -> tuple[float, float] | None:
    """No other quadratic is bounded on both sides. The log must not show another reward."""
    levels = []
    for _, reward, _, known in modes.values():
        if known is None or any(known.linear) or any(map(any, known.quadratic)) or reward.noise:
            return None
        levels.append(known.constant)
    is_logged = any(entry.known and entry.known.logged for entry in modes.values())
    (least, _), (most, _) = reward_extremes(sample.whole)
    is_refuted = is_logged and (least < min(levels) or most > max(levels))
    return None if is_refuted or sample.unbounded_actions else (min(levels), max(levels))


def _mode(layers: dict[str, Constants], d: int, whose: str) -> core.Mode:
    """Later layers replace earlier ones. `dynamics` and `coordinates` are replaced together."""
    dynamics: dict[str, Any] = {"lipschitz": math.inf}
    reward, coordinates, known = dict(dynamics), dict.fromkeys(core.OutputLimits._fields), None
    for place, layer in layers.items():
        for kind in core.OutputLimits._fields:
            if (given := getattr(layer, kind)) is None:
                continue
            if given.reward is not None:
                reward[kind] = given.reward
            if given.coordinates:
                require_length(given.coordinates, d, f"{place}{kind}.coordinates")
                dynamics[kind] = math.nextafter(math.hypot(*given.coordinates), math.inf)
                dynamics[kind] *= any(given.coordinates)
                coordinates[kind] = given.coordinates
            if given.dynamics is not None:
                dynamics[kind], coordinates[kind] = given.dynamics, given.coordinates
        if layer.known_reward:
            known = _known(layer.known_reward, d, f"{place}known_reward")
    for name, assumed in (("dynamics", dynamics), ("reward", reward)):
        if assumed["lipschitz"] == math.inf and not (name == "reward" and known):
            field = (
                f"lipschitz.{name}" if any(x.lipschitz for x in layers.values()) else "lipschitz"
            )
            raise InvalidInputError(
                f"{field} is required{whose}. Cautio never guesses a constant; diagnostics propose "
                "some.",
                field=field,
            )
    if known and (reward["lipschitz"] == math.inf or not known.logged):
        # These constants would be about a reward that is not used.
        reward |= {"lipschitz": math.inf, "curvature": math.inf}
    whole = core.OutputLimits(**dynamics)
    return core.Mode(
        whole,
        core.OutputLimits(**reward),
        core.by_coordinate(whole, list(coordinates.values())),
        known,
    )


def _known(given: KnownReward, d: int, field: str) -> core.KnownReward:
    linear, quadratic = given.linear or [0.0] * d, given.quadratic or [[0.0] * d] * d
    require_length(linear, d, f"{field}.linear")
    if len(quadratic) != d:
        field = f"{field}.quadratic"
        raise InvalidInputError(f"{field} needs {d} rows of {d} numbers.", field=field)
    for i, row in enumerate(quadratic):
        require_length(row, d, f"{field}.quadratic[{i}]")
    return core.KnownReward(
        given.constant, tuple(linear), tuple(map(tuple, quadratic)), given.logged
    )
