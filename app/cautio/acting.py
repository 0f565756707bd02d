"""One path gives the action of a controller, and of a policy for a hidden state."""

from typing import Annotated, Any, NotRequired, cast

from pydantic import PlainValidator, TypeAdapter
from typing_extensions import TypedDict

from cautio.certificates.format import Choice
from cautio.errors import InvalidInputError
from cautio.operations import acting as controlling
from cautio.operations.control_fields import ControllerFields, one_of
from cautio.pomdp.operations import acting as hidden
from cautio.questions.call import Call
from cautio.questions.fields import Action, State
from cautio.questions.operation import operation

_DOCUMENT: Any = hidden.ActionRequest.model_fields["policy"].rebuild_annotation()
_DOCUMENTS: TypeAdapter[Any] = TypeAdapter(_DOCUMENT)


def _policy(value: Any) -> Any:
    is_controller = (
        isinstance(value, dict)
        and "kind" not in value
        and bool(value.keys() & ControllerFields.model_fields)
    )
    return (
        ControllerFields.model_validate(value)
        if is_controller
        else _DOCUMENTS.validate_python(value, strict=True)
    )


class ActRequest(controlling.Situation, hidden.ActionRequest):
    policy: Annotated[
        Any, PlainValidator(_policy, json_schema_input_type=ControllerFields | _DOCUMENT)
    ]
    """A controller, or a policy for a hidden state, which has a `kind`."""
    state: Annotated[Any, one_of(list, State, Action | None)] = None
    """For a controller or a table. A table's is by default the last observation."""


class ActAnswer(TypedDict):
    """A controller gives its `memory` for the next step.

    Another policy gives its likeliest action. `followed` is false if the history has an action of
    no chance.
    """

    action: Choice
    memory: NotRequired[list[float]]
    probabilities: NotRequired[dict[str, float]]
    followed: NotRequired[bool]


@operation
def act(request: ActRequest, call: Call) -> ActAnswer:
    """A controller's action in a state, or a policy's after a history."""
    is_controller = isinstance(request.policy, ControllerFields)
    foreign = (
        {"history", "first_observation"}
        if is_controller
        else controlling.Situation.model_fields.keys()
    )
    for name in sorted(
        name for name in foreign & request.model_fields_set if getattr(request, name)
    ):
        raise InvalidInputError(f"{name} is not for this kind of policy.", field=name)
    if is_controller != isinstance(request.state, list):
        fault = (
            "A controller needs state, as a list of numbers."
            if is_controller
            else "This policy's state is a name or a number."
        )
        raise InvalidInputError(fault, field="state")
    if is_controller:
        return cast(ActAnswer, controlling.act(request.policy, request.state, request))
    return cast(ActAnswer, hidden.act(request, call))
