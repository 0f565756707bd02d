"""A controller outside any proof: its action in one state, and its export."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from cautio.assumptions.coordinates import Angle, Coordinates
from cautio.certificates.format import Choice
from cautio.checker.size import MOST_UNITS
from cautio.errors import InvalidInputError
from cautio.formulas.enclosure import LOW
from cautio.formulas.names import Names
from cautio.formulas.program import Enclosure
from cautio.numerics.arrays import Floats
from cautio.operations import assumed
from cautio.operations.context import require_length
from cautio.operations.control_fields import ControllerFields, StepNumber, Texts
from cautio.operations.controllers import ControllerReader, layers_of
from cautio.policies.source import python_of
from cautio.questions.call import Call
from cautio.questions.fields import Number, Request, TimedRequest
from cautio.questions.operation import operation
from cautio.reachability.policies import Controller
from cautio.reachability.zonotope import around
from cautio.values import LARGEST_NUMBER


class Setting(Request):
    """What a policy is read in, with no log."""

    action_space: assumed.ActionSpace | None = None
    """Give that of the proof, since the action is clipped to it."""
    coordinates: Texts | None = None
    """The names of the state's coordinates, if formulas use them."""
    angles: list[assumed.Angle] = Field(default_factory=list, max_length=8, fail_fast=True)


class Situation(Setting):
    """What a controller needs besides its state."""

    step: StepNumber = 0
    memory: list[Number] | None = None
    """From the answer for the step before. It is needed after step 0, if the policy has any."""


class ExportRequest(Setting, TimedRequest):
    policy: ControllerFields
    dimension: Annotated[int, Field(ge=1, le=MOST_UNITS)] | None = None
    """The length of a state, in place of `coordinates`."""


class ExportAnswer(TypedDict):
    """`policy` has its variables by number, and `python` defines it as the function `policy`."""

    policy: dict[str, Any]
    python: str


@operation
def export(request: ExportRequest, call: Call) -> ExportAnswer:
    """A policy as plain JSON, and as a Python function that needs only the standard library."""
    if not (dimension := request.dimension or len(request.coordinates or ())):
        raise InvalidInputError("Give coordinates or dimension.", field="coordinates")
    space = _space(request.policy, request)
    names = _names(request, dimension, 0 if space is None else space.shape[1])
    stated = ControllerReader(names, space, "policy", _require_label).read(request.policy)[1]
    return {
        "policy": stated,
        "python": python_of(
            stated, None if space is None else space.tolist(), names.coordinates.angles
        ),
    }


class ControllerAction(TypedDict):
    """`memory` is for the next step."""

    action: Choice
    memory: list[float]


def act(policy: ControllerFields, state: list[float], given: Situation) -> ControllerAction:
    space = _space(policy, given)
    names = _names(given, len(state), 0 if space is None else space.shape[1])
    controller = ControllerReader(names, space, "policy", _require_label, False).read(policy)[0]
    size = controller.sizes[0]
    if given.memory is None and size and given.step:
        raise InvalidInputError("After step 0, give the memory of the last answer.", field="memory")
    if given.memory is not None and len(given.memory) != size:
        raise InvalidInputError(f"memory needs {size} numbers.", field="memory")
    variables = names.coordinates.of_states(np.array([state], np.float64))[0]
    return action_of(controller, variables, given.step, given.memory)


def action_of(
    controller: Controller, state: Floats, step: int, memory: list[float] | None
) -> ControllerAction:
    """`state` has the variables."""
    (size, others), d, n = controller.sizes, len(state), len(controller.coordinates.variables)
    point = np.zeros((2, n + size + others + 1))
    point[:, :d] = state
    point[:, n : n + size] = (
        controller.started(around(point, ())).box[:, n : n + size].mean(axis=0)
        if memory is None
        else memory
    )
    # Rounding may leave a tie open, and the middle of the margin then settles it.
    option = next(
        own
        for own in controller.options(around(point, ()), step)
        if not (own.margin and (when := controller.rules[own.rule].when))
        or when.formula.must_hold(_middle(own.margin)[0])
    )
    action: Any = (
        option.joint.box[:, d:n].mean(axis=0).tolist() if option.label is None else option.label
    )
    return {"action": action, "memory": _middle(option.memory) if option.memory else []}


def _middle(found: Enclosure) -> list[float]:
    middle: list[float] = found.bounds[:, LOW:].mean(axis=1).tolist()
    return middle


def _require_label(action: Any, field: str) -> None:
    if isinstance(action, list):
        raise InvalidInputError(
            f"{field} is a list, which needs action_space.", field="action_space"
        )


def _space(policy: ControllerFields, given: Setting) -> Floats | None:
    """Without one, a formula's values are not clipped."""
    if space := given.action_space:
        require_length(space.high, len(space.low), "action_space.high")
        if any(low > high for low, high in zip(space.low, space.high, strict=True)):
            raise InvalidInputError("action_space.low is above its high.", field="action_space")
        return np.array([space.low, space.high], np.float64)
    count = len(policy.formula or ())
    if policy.network and not (count or policy.rules or policy.network.labels):
        layers, chooses = layers_of(policy.network, "policy.network")
        count = int(len(layers[-1].bias) == 1 and not chooses)
    return np.outer([-LARGEST_NUMBER, LARGEST_NUMBER], np.ones(count)) if count else None


def _names(given: Setting, dimension: int, inputs: int) -> Names:
    listed = given.coordinates or [f"x[{i}]" for i in range(dimension)]
    if len(listed) != dimension:
        raise InvalidInputError(
            f"state has {dimension} numbers, but coordinates has {len(listed)} names.",
            field="state",
        )
    plain = Names(Coordinates(dimension), listed)
    angles = tuple(
        Angle(*(plain.column(getattr(own, side), f"angles[{j}].{side}") for side in ("cos", "sin")))
        for j, own in enumerate(given.angles)
    )
    if len({i for angle in angles for i in angle if i < dimension}) < 2 * len(angles):
        raise InvalidInputError(
            "Each cosine and sine in angles needs a coordinate of its own.", field="angles"
        )
    return Names(
        Coordinates(dimension, inputs, angles), [*listed, *(own.name for own in given.angles)]
    )
