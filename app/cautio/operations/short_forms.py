"""A PID controller, a thermostat and a network's choice, as formulas, rules and memory."""

from collections.abc import Sequence

from cautio.assumptions.declared import Action
from cautio.errors import InvalidInputError
from cautio.formulas.names import Names
from cautio.numerics.arrays import Floats
from cautio.operations.control_fields import Cell, ControllerFields, Pid, RuleFields, Thermostat

# In float32 a softmax can tie scores 1e-6 apart. The rounding of a sum with this covers that.
_FOR_TIES = 16


def _checked(value: str | float, names: Names, field: str) -> str:
    """So that an error points into the user's own text."""
    if isinstance(value, str) and names.reads_action(names.read(value, field)):
        raise InvalidInputError(f"{field} uses the action that it helps to choose.", field=field)
    return f"({value})"


def pid(given: Pid, names: Names, space: Floats | None, field: str) -> ControllerFields:
    if space is None or space.shape[1] != 1:
        raise InvalidInputError(
            f"{field} needs an action_space of one input.", field="action_space"
        )
    measure, target = (
        _checked(getattr(given, name), names, f"{field}.{name}") for name in ("measure", "target")
    )
    (low, high), error = space[:, 0].tolist(), f"({target} - {measure})"
    integral, memory = f"({given.bias})", []
    if given.ki:
        integral = f"clip(m[0] + {given.ki * given.interval}*{error}, {low}, {high})"
        memory.append(Cell(initial=given.bias, next=integral))
    formula = f"{given.kp}*{error} + {integral}"
    if given.kd:
        formula += f" - {given.kd / given.interval}*({measure} - m[{len(memory)}])"
        memory.append(Cell(initial=measure, next=measure))
    return ControllerFields(formula=[formula], memory=memory)


def thermostat(given: Thermostat, names: Names, field: str) -> ControllerFields:
    if given.low > given.high:
        raise InvalidInputError(f"{field}.low is above its high.", field=f"{field}.low")
    measure = _checked(given.measure, names, f"{field}.measure")
    is_cold = f"{measure} < {given.high}*m[0] + {given.low}*(1 - m[0])"
    rules = [
        RuleFields(when=is_cold, action=given.on, memory=[1.0]),
        RuleFields(action=given.off, memory=[0.0]),
    ]
    return ControllerFields(rules=rules, memory=[Cell(initial=float(given.starts_on))])


def largest(labels: Sequence[Action]) -> list[RuleFields]:
    """The first output that is as large as all later ones is the largest."""
    scores = [f"y[{i}] + {_FOR_TIES}" for i in range(len(labels))]
    return [
        RuleFields(
            when=" and ".join(f"{scores[i]} >= {other}" for other in scores[i + 1 :]) or None,
            action=label,
        )
        for i, label in enumerate(labels)
    ]
