"""The assumptions in a request, and what they come to for each action of a sample."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from cautio.assumptions import declared as core
from cautio.audit.whole import reward_extremes
from cautio.certificates.question import region_of
from cautio.checker.filters import MOST_STAGES
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError, UnknownActionError
from cautio.operations.context import require_length
from cautio.questions.fields import Action, Choice, Number, Request, Size, State
from cautio.values import LARGEST_NUMBER, LONGEST_NAME

Sizes = Annotated[list[Size], Field(min_length=1, fail_fast=True)]
Sides = Annotated[list[Number | None], Field(min_length=1, fail_fast=True)]
Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Scale = Annotated[float, Field(ge=1e-50, le=LARGEST_NUMBER)]

# A range this narrow for its size is one number and its rounding.
_NO_WIDTH = 1e-6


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


class Derivative(Request):
    of: Name
    """A coordinate of the next state, or `reward`."""
    by: Annotated[list[Name], Field(min_length=1, max_length=4)]
    """Coordinates or inputs. With fewer than `order`, it limits a lower derivative."""
    at_most: Size


class Dependence(Request):
    """This output depends on no other coordinate or input."""

    of: Name
    on: Annotated[list[Name], Field(max_length=1024, fail_fast=True)]


class Derivatives(Request):
    """Limits on the size of each partial derivative of one order, in the data's own units."""

    order: Literal[2, 3, 4]
    others: Size
    """The limit on every derivative of this order that is not listed."""
    entries: list[Derivative] = Field(default_factory=list, max_length=100_000, fail_fast=True)
    depends: list[Dependence] = Field(default_factory=list, max_length=1024, fail_fast=True)


class Constants(Request):
    derivatives: Derivatives | None = None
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


class ActionSpace(Request):
    low: State
    high: State


class Angle(Request):
    """A coordinate in [−π, π] that stands for two logged ones. It follows those in a state."""

    name: Name
    cos: Name
    sin: Name


class Period(Request):
    """This logged coordinate wraps from `high` to `low`, and the system is smooth across that."""

    of: Name
    low: Number
    high: Number


class FilterFields(Request):
    """Stages s₁ … sₙ that join the state, as name1, name2, …: sⱼ′ = pole·sⱼ + (1 − pole)·sⱼ₋₁.

    s₀ is `of`, an input or a coordinate. With a pole of 0 they are its lags.
    """

    name: Name
    of: Name
    pole: Annotated[float, Field(ge=0, le=0.9999)]
    length: Annotated[int, Field(ge=1, le=MOST_STAGES)] = 1
    low: Number | None = None
    high: Number | None = None
    """The range of `of` before the log and before a history. By default, that which is declared."""


class ExogenousFields(Request):
    """A coordinate that nobody controls. From step 1 on it can be anywhere in this range."""

    of: Name
    low: Number
    high: Number
    change: Size | None = None
    """The most that it moves in a step. 0 is for a constant, such as a patient's weight."""


class Assumed(Constants):
    filters: list[FilterFields] = Field(
        default_factory=list, max_length=MOST_STAGES, fail_fast=True
    )
    exogenous: list[ExogenousFields] = Field(default_factory=list, max_length=64, fail_fast=True)
    actions_before: Choice | None = None
    """The inputs that had long been held before each run of the log began."""
    action_space: ActionSpace | None = None
    """Actions are numbers, or lists of them, in this box. Without it they are labels."""
    action_scale: Annotated[list[Scale], Field(min_length=1, fail_fast=True)] | None = None
    """As `scale`, for the inputs."""
    max_distance_where_sparse: Size = 0.0
    """In a zonotope tube, a row reaches about as far as its neighbours are, up to this distance."""
    angles: list[Angle] = Field(default_factory=list, max_length=8, fail_fast=True)
    periods: list[Period] = Field(default_factory=list, max_length=8, fail_fast=True)
    reward: Annotated[str, Field(min_length=1)] | None = None
    """A formula of the state, the action and the step t, in place of the logged reward."""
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


def action_space_of(request: Assumed, whole: Sample) -> core.Region | None:
    if (space := request.action_space) is None:
        require_labels(whole)
        if request.action_scale:
            raise InvalidInputError("action_scale needs action_space.", field="action_scale")
        return None
    if request.by_action:
        raise InvalidInputError("by_action is for labels, not for action_space.", field="by_action")
    return box_of_inputs(space, request.action_scale, whole)


def box_of_inputs(space: ActionSpace, scale: list[float] | None, whole: Sample) -> core.Region:
    count = whole.inputs.values.shape[1]
    sides = {"action_space.low": space.low, "action_space.high": space.high, "action_scale": scale}
    for field, side in sides.items():
        if side and len(side) != count:
            raise InvalidInputError(
                f"{field} has {len(side)} numbers, but the log's actions have {count}.", field=field
            )
    for i in (i for i in range(count) if space.low[i] > space.high[i]):
        field = f"action_space.low[{i}]"
        raise InvalidInputError(f"{field} is above action_space.high[{i}].", field=field)
    return core.Region(tuple(space.low), tuple(space.high))


def require_labels(whole: Sample) -> None:
    if whole.continuous:
        logged = whole.continuous.values[whole.rows]
        raise InvalidInputError(
            f"The log's actions ({', '.join(whole.names_of_inputs[:8])}) are continuous. Give "
            "action_space, the least and the greatest value of each that the system takes.",
            field="action_space",
            logged={"low": logged.min(axis=0).tolist(), "high": logged.max(axis=0).tolist()},
        )


def require_inputs(actions: list[Any], space: ActionSpace, field: str) -> list[list[float]]:
    found = [action if isinstance(action, list) else [action] for action in actions]
    for step, inputs in enumerate(found):
        if len(inputs) != len(space.low) or isinstance(inputs[0], str):
            fault = (
                f"needs {len(space.low)} number{'s' * (len(space.low) > 1)}, as action_space has"
            )
        elif not all(a <= u <= b for u, a, b in zip(inputs, space.low, space.high, strict=False)):
            fault = "is outside action_space"
        else:
            continue
        raise InvalidInputError(f"{field}[{step}] {fault}.", field=f"{field}[{step}]")
    return [[*map(float, inputs)] for inputs in found]


def no_reward() -> InvalidInputError:
    return InvalidInputError(
        "The log has no reward column. Give reward as a formula of the state and the action, or "
        'upload the log again with {"reward": "…"} in columns.',
        field="reward",
    )


def layers_by_action(
    request: Assumed, whole: Sample, actions: list[core.Action]
) -> dict[core.Action, dict[str, Constants]]:
    """For each action, the request and then its own entry, by their places in the request."""
    own: dict[core.Action, dict[str, Constants]] = {}
    for j, entry in enumerate(request.by_action):
        field = f"by_action[{j}].action"
        if entry.action not in whole.codes:
            raise UnknownActionError(
                f"{field} is {entry.action!r}, which no transition took.",
                field=field,
                action=entry.action,
            )
        if entry.action in own:
            raise InvalidInputError(f"{field} repeats {entry.action!r}.", field=field)
        own[entry.action] = {f"by_action[{j}].": entry}
    return {action: {"": request, **own.get(action, {})} for action in actions}


def assumptions_of(request: Assumed, sample: Sample) -> core.Assumptions:
    """`sample` is already within the request's scope."""
    by_action = layers_by_action(request, sample.whole, sample.actions)
    modes, shared = {}, None
    for action, layers in by_action.items():
        whose = f" for the action {action!r}" if request.by_action else ""
        if len(layers) > 1:
            modes[action] = _mode(layers, sample, len(request.angles), whose)
        else:
            modes[action] = shared = shared or _mode(layers, sample, len(request.angles), whose)
    if len({entry.known is None for entry in modes.values()}) > 1:
        action = next(action for action, entry in modes.items() if entry.known is None)
        raise InvalidInputError(
            f"known_reward is missing for the action {action!r}. Give it for all actions or none.",
            field="known_reward",
            action=action,
        )
    distances = {
        action: layer.max_distance_to_data
        for action, layers in by_action.items()
        for layer in layers.values()
        if layer.max_distance_to_data is not None
    }
    may_stop = bool(request.region or distances)
    fixed = (
        _range_of_constant_reward(sample, modes) if may_stop and not request.reward_range else None
    )
    limits = range_of(request, sample.whole, fixed, may_stop=may_stop)
    return core.Assumptions(modes, sample.scope, limits, request.initial_radius, distances)


def widened_by(limits: tuple[float, float], factor: float) -> tuple[float, float]:
    """A range grows about its middle. One with no width grows by its size, or else by 1."""
    low, high = limits
    unit, size = (high - low) / 2, max(-low, high)
    if factor > 1 and unit <= _NO_WIDTH * size:
        unit = size or 1.0
    growth = (factor - 1) * unit
    return min(low - growth, high + growth), high + growth


def range_of(
    request: Assumed, whole: Sample, fixed: tuple[float, float] | None, *, may_stop: bool
) -> tuple[float, float] | None:
    """The declared range, or else the one that a constant reward has `fixed`."""
    if request.reward_range:
        low, high = request.reward_range.low, request.reward_range.high
    elif fixed:
        low, high = fixed
    else:
        return None
    if low > high:
        raise InvalidInputError("reward_range.low is above its high.", field="reward_range.low")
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


def _mode(layers: dict[str, Constants], sample: Sample, angles: int, whose: str) -> core.Mode:
    """Later layers replace earlier ones. `dynamics` and `coordinates` are replaced together."""
    d = sample.dimension
    dynamics: dict[str, Any] = {"lipschitz": math.inf}
    reward, coordinates, known = dict(dynamics), dict.fromkeys(core.OutputLimits._fields), None
    for place, layer in layers.items():
        for kind in core.OutputLimits._fields:
            if (given := getattr(layer, kind)) is None:
                continue
            if given.coordinates and len(given.coordinates) == d + angles:
                given = given.model_copy(update={"coordinates": given.coordinates[:d]})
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
            known = known_reward_of(layer.known_reward, d, f"{place}known_reward")
    if not sample.has_reward:
        if known is None:
            raise no_reward()
        known = known._replace(logged=False)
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


def known_reward_of(given: KnownReward, d: int, field: str) -> core.KnownReward:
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
