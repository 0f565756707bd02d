"""What a question is about: a sequence or a policy, checked against the plant."""

from typing import Any, NamedTuple

from cautio.errors import UnknownActionError
from cautio.formulas.names import Names
from cautio.operations.assumed import require_inputs
from cautio.operations.control_fields import Decision
from cautio.operations.controllers import ControllerReader
from cautio.operations.requests import Question
from cautio.operations.requirements import sensor_error_of
from cautio.questions.limits import QuestionLimits
from cautio.reachability.plant import Plant
from cautio.reachability.policies import Fixed, Policy
from cautio.reachability.specification import FOREVER


class Asked(NamedTuple):
    """`stated` is as a certificate has it, and `actions` as the request has them."""

    policy: Policy
    horizon: int
    stated: dict[str, Any]
    actions: list[Any] | None
    field: str


class DecisionReader(NamedTuple):
    plant: Plant
    names: Names
    request: Question
    limits: QuestionLimits

    def read(self, decision: Decision, field: str) -> Asked:
        plant, request = self.plant, self.request
        if isinstance(decision, list):
            choices = self._checked(decision, field)
            return Asked(
                Fixed(choices, plant.coordinates),
                len(choices),
                {"actions": choices},
                decision,
                field,
            )
        controller, stated = self.controllers(field).read(decision)
        controller.sensor_error = sensor_error_of(
            getattr(request, "sensor_error", None), self.names, plant.assumptions
        )
        if controller.sensor_error is not None:
            stated["sensor_error"] = controller.sensor_error.tolist()
        horizon = getattr(request, "horizon", None) or len(getattr(request, "actions", ()))
        if isinstance(horizon, int):
            self.limits.require(horizon, "max_tube_horizon", "horizon", "steps")
        return Asked(
            controller,
            horizon if isinstance(horizon, int) else FOREVER,
            {"policy": stated, "horizon": horizon},
            None,
            field,
        )

    def controllers(self, field: str) -> ControllerReader:
        coordinates = self.plant.coordinates
        space = self.plant.domain[:, coordinates.states :] if coordinates.inputs else None
        return ControllerReader(self.names, space, field, self._require_label)

    def _checked(self, actions: list[Any], field: str) -> list[Any]:
        self.limits.require(len(actions), "max_tube_horizon", field, "steps")
        if self.request.action_space:
            return require_inputs(actions, self.request.action_space, field)
        self.plant.whole.encode(actions, field)
        for step, action in enumerate(actions):
            self._require_label(action, f"{field}[{step}]")
        return actions

    def _require_label(self, action: Any, field: str) -> None:
        if isinstance(action, list) or action not in self.plant.outputs:
            raise UnknownActionError(
                f"{field} is {action!r}, which no transition that starts inside the "
                "region and goes on took.",
                field=field,
                action=action,
            )
