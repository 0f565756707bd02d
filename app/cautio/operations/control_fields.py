"""The fields of a controller, and of what a run must keep to."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, TypeAdapter

from cautio.checker.size import (
    MOST_CONSTRAINTS,
    MOST_LAYERS,
    MOST_MEMORY,
    MOST_RULES,
    MOST_SCHEDULED,
    MOST_UNITS,
)
from cautio.policies.layers import Activation
from cautio.questions.fields import Actions, Choice, Choices, Count, Number, Request, Size, State

Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], Field(min_length=1, max_length=MOST_UNITS, fail_fast=True)]
Units = Annotated[list[Number], Field(min_length=1, max_length=MOST_UNITS, fail_fast=True)]
StepNumber = Annotated[int, Field(ge=0, le=10**8)]


def one_of(kind: type, this: Any, other: Any) -> PlainValidator:
    """A union whose errors are those of one member: `this` for a value of that kind."""
    adapters = TypeAdapter(other), TypeAdapter(this)

    def validate(value: Any) -> Any:
        return adapters[isinstance(value, kind)].validate_python(value, strict=True)

    return PlainValidator(validate, json_schema_input_type=this | other)


NumberOrFormula = Annotated[str | float, one_of(str, Text, Number)]
Horizon = Annotated[Literal["forever"] | int, one_of(str, Literal["forever"], Count)]
SensorError = Annotated[
    list[float] | float, one_of(list, Annotated[list[Size], Field(fail_fast=True)], Size)
]


class Cell(Request):
    """A number that the controller keeps. Formulas know it by its name, or as m[k]."""

    name: Annotated[str, Field(pattern=r"^[^\W\d]\w{0,63}$")] | None = None
    initial: NumberOrFormula = Field(default_factory=float)
    """A number, by default 0, or a formula of the first state."""
    next: Text | None = None
    """A formula that may use the action too. Without it, each rule gives the memory."""


class RuleFields(Request):
    when: Text | None = None
    """A condition. The last rule has none."""
    action: Choice
    memory: State | None = None
    """The memory after this step."""


class LayerFields(Request):
    weights: Annotated[list[Units], Field(min_length=1, max_length=MOST_UNITS, fail_fast=True)]
    """Outputs × inputs."""
    bias: Units
    activation: Activation = "none"


class NetworkFields(Request):
    """Its outputs are the action, or y[i] in a formula or rules beside it."""

    inputs: Texts | None = None
    """By default, the logged coordinates."""
    layers: (
        Annotated[list[LayerFields], Field(min_length=1, max_length=MOST_LAYERS, fail_fast=True)]
        | None
    ) = None
    onnx: Text | None = None
    """An ONNX file in base64, in place of `layers`."""
    labels: Actions | None = None
    """The action that each output stands for, where the largest chooses. By default 0, 1, …"""


class Pid(Request):
    """The integral is clamped to `action_space`, and the derivative is that of the measurement."""

    measure: Text
    target: NumberOrFormula
    kp: Number = 0.0
    ki: Number = 0.0
    kd: Number = 0.0
    interval: Annotated[Size, Field(gt=0)] = 1.0
    """The time between steps, in the units of `ki` and `kd`."""
    bias: Number = 0.0
    """The integral's first value."""


class Thermostat(Request):
    """It is on below `low` and off from `high` up, and between them stays as it was."""

    measure: Text
    low: Number
    high: Number
    on: Choice
    off: Choice
    starts_on: bool = False


class ControllerFields(Request):
    """One of `formula`, `rules`, `pid` and `thermostat`, or a `network` alone or with the first
    two.
    """

    formula: Texts | None = None
    """One for each input. The action is clipped to `action_space`."""
    rules: (
        Annotated[list[RuleFields], Field(min_length=1, max_length=MOST_RULES, fail_fast=True)]
        | None
    ) = None
    """The first that holds gives the action."""
    memory: list[Cell] = Field(default_factory=list, max_length=MOST_MEMORY, fail_fast=True)
    schedule: (
        Annotated[
            list[
                Annotated[
                    list[Number], Field(min_length=1, max_length=MOST_SCHEDULED, fail_fast=True)
                ]
            ],
            Field(min_length=1, fail_fast=True),
        ]
        | None
    ) = None
    """A row for each step, whose numbers formulas know as s[i]. The last row stays."""
    first: Choice | None = None
    """An action to take at step 0 instead."""
    network: NetworkFields | None = None
    pid: Pid | None = None
    thermostat: Thermostat | None = None


Decision = ControllerFields | list[Any]
Baseline = Annotated[Decision, one_of(dict, ControllerFields, Choices)]


class ConstraintFields(Request):
    holds: Text
    first: StepNumber = Field(0, alias="from")
    to: StepNumber | None = None
    """The last step that it is about. By default, the horizon."""


class Requirements(Request):
    constraints: list[Annotated[ConstraintFields | str, one_of(dict, ConstraintFields, Text)]] = (
        Field(default_factory=list, max_length=MOST_CONSTRAINTS, fail_fast=True)
    )
    """Conditions on the state and the action, at the sampling instants from 0 to the horizon."""
    goal: Text | None = None
    """A condition on the state that ends the episode."""
    goal_reward: Number | None = None
    """What the step that reaches the goal earns besides its reward."""

    @property
    def has_requirements(self) -> bool:
        return bool(self.constraints or self.goal)
