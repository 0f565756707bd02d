"""What a request's constraints, goal and sensor error come to."""

import numpy as np

from cautio.assumptions.taylor import TaylorAssumptions
from cautio.errors import InvalidInputError
from cautio.formulas.names import Names
from cautio.formulas.program import Program
from cautio.numerics.arrays import Floats
from cautio.operations.context import require_length
from cautio.operations.control_fields import ConstraintFields, Requirements
from cautio.reachability.specification import FOREVER, Constraint


def constraints_of(
    request: Requirements, names: Names, horizon: int, most_steps: int
) -> tuple[Constraint, ...]:
    found = []
    for i, own in enumerate(request.constraints):
        field = f"constraints[{i}]"
        given = own if isinstance(own, ConstraintFields) else ConstraintFields(holds=own)
        formula = names.read(given.holds, field, True)
        has_action = names.reads_action(formula)
        last, end = (
            min(horizon - has_action, FOREVER if given.to is None else given.to),
            most_steps if horizon == FOREVER else horizon,
        )
        for name, step in (("from", given.first), ("to", given.to or 0)):
            if step > end:
                raise InvalidInputError(
                    f"{field}.{name} is after step {end}, the last that can be asked about.",
                    field=f"{field}.{name}",
                )
        if given.first > last:
            reason = (
                "No action is taken at the horizon."
                if given.first == horizon == last + 1
                else "Its from is after its to."
            )
            raise InvalidInputError(f"{field} is about no step. {reason}", field=f"{field}.from")
        found.append(Constraint(Program(formula, names, field), given.first, last, has_action))
    return tuple(found)


def goal_of(text: str | None, names: Names) -> Program | None:
    if text is None:
        return None
    if names.reads_action(formula := names.read(text, "goal", True)):
        raise InvalidInputError(
            "goal is a condition on the state, and cannot use the action.", field="goal"
        )
    return Program(formula, names, "goal")


def sensor_error_of(
    given: list[float] | float | None, names: Names, assumptions: TaylorAssumptions
) -> Floats | None:
    """For each of the state's variables."""
    coordinates = names.coordinates
    if given is None and any(
        own.tolerance for mode in assumptions.modes.values() for own in mode.dynamics
    ):
        raise InvalidInputError(
            "With a tolerance the logged state is a measurement, and the policy sees one too. Give "
            "sensor_error: how far what it sees can be from the true state. 0 says that "
            "it is exact.",
            field="sensor_error",
        )
    if isinstance(given, list) and len(given) != coordinates.count:
        require_length(given, coordinates.measured, "sensor_error")
    if not np.any(given):
        return None
    errors = np.array(
        given if isinstance(given, list) else [given] * coordinates.measured, np.float64
    )
    if any(errors[[*angle]].any() for angle in coordinates.angles):
        raise InvalidInputError(
            "sensor_error cannot be of a cosine or a sine. Give 0 for those, and each angle's own "
            "error after the logged coordinates.",
            field="sensor_error",
        )
    return np.pad(errors, (0, coordinates.count - len(errors)))[
        coordinates.variables[: coordinates.states]
    ]
