"""The fields that questions about a log share."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import BaseModel, Field, with_config
from typing_extensions import TypedDict

from cautio.assumptions import declared
from cautio.assumptions.declared import Scope
from cautio.data.filters import Filtering
from cautio.data.log import ENDS_EPISODE, TERMINAL, Log
from cautio.data.sample import Sample
from cautio.data.view import IndexedLog, View
from cautio.errors import InvalidInputError
from cautio.lipschitz.problem import Method
from cautio.numerics.arrays import Floats
from cautio.operations.assumed import Assumed, Region, action_space_of, assumptions_of, scope_of
from cautio.operations.context import Context, require_no_terminal_rows
from cautio.operations.control_fields import (
    ControllerFields,
    Decision,
    Horizon,
    Requirements,
    SensorError,
)
from cautio.operations.history import History
from cautio.operations.starts import Start, as_ball
from cautio.questions.call import Call
from cautio.questions.fields import STRICT, Choice, Choices, Count, Number, State, TimedRequest
from cautio.questions.limits import QuestionLimits

_ASSUMPTION_KEY = re.compile(
    rb'"(%s)"\s*:'
    % "|".join(
        [*Assumed.model_fields.keys() - {"reward"}, "discount", "dynamics", "coordinates", "others"]
    ).encode()
)
# With fewer inline rows, an audit costs less than looking for one that was made before.
_WORTH_LOOKING_UP = 2000


@with_config(STRICT)
class Transition(TypedDict):
    """Taking `action` in `state` gave `reward` and led to `next_state`, or ended the episode."""

    state: State
    action: Choice
    reward: NotRequired[Number]
    next_state: State
    terminal: NotRequired[bool]


class DataRequest(TimedRequest):
    """Give either `transitions` or `dataset`."""

    transitions: Annotated[list[Transition], Field(min_length=1, fail_fast=True)] | None = None
    dataset: str | None = None
    """The id of an uploaded data set."""
    precision: Literal["float32", "float64"] | None = None
    """The type in which `transitions` were logged. By default it is told from their digits."""

    @cached_property
    def inline(self) -> IndexedLog | None:
        """Finishing the request sets this, to stand in for `transitions`."""
        return None

    def has_inputs(self) -> bool:
        """Whether it takes actions as numbers."""
        return getattr(self, "action_space", None) is not None

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        if (self.dataset is None) == (self.transitions is None):
            raise InvalidInputError("Give either transitions or dataset.", field="transitions")
        if self.transitions:
            log = _log_of(
                self.transitions,
                32 if self.precision == "float32" else 64,
                limits,
                self.has_inputs(),
            )
            self.inline, self.transitions = IndexedLog(log, self.precision is not None), None
        elif self.precision:
            raise InvalidInputError(
                "A data set's precision is set when it is uploaded.", field="precision"
            )

    def sample(
        self,
        call: Call,
        scope: Scope | None,
        episodes_end: bool | None,
        filtering: Filtering | None = None,
    ) -> Sample:
        rows, view = self.inline, View(scope or Scope(), bool(episodes_end), filtering)
        sample: Sample = (rows or call.find("datasets", str(self.dataset), "dataset")).within(view)
        if rows and len(rows.log.table) >= _WORTH_LOOKING_UP:
            sample.passes.load = lambda: call.audits(rows.digest, view.name)
        if episodes_end is False:
            require_no_terminal_rows(sample.whole)
        return sample


class Question(Assumed, DataRequest):
    discount: Annotated[float, Field(ge=0, le=1)] = 1.0

    def is_audited(self) -> bool:
        return True

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        """Of two equal keys the parser keeps the last, which would ignore an assumption."""
        written = Counter(_ASSUMPTION_KEY.findall(body))
        given = Counter(_keys(self)) if written.total() > len(written) else None
        for name in (n.decode() for n in written if given and written[n] > given[n.decode()]):
            raise InvalidInputError(f"{name} is given twice.", field=name)
        if self.reward and any(own.known_reward for own in (self, *self.by_action)):
            raise InvalidInputError("Give reward or known_reward, not both.", field="reward")
        if getattr(self, "goal_reward", None) is not None and not getattr(self, "goal", None):
            raise InvalidInputError("goal_reward needs a goal.", field="goal")
        super().finish(body, limits)

    def takes_zonotopes(self, limits: QuestionLimits) -> bool:
        """They take all that the paper's methods cannot, and all that the curvature tube cannot."""
        named = self.path.removeprefix("bounds/") if self.path.startswith("bounds/") else None
        needing = [
            name
            for name in ("policy", "constraints", "goal", "mean", "filters", "exogenous")
            if getattr(self, name, None)
        ]
        needing += ["baseline"] * isinstance(getattr(self, "baseline", None), ControllerFields)
        if (named or getattr(self, "method", None)) not in (None, "curvature"):
            if needing:
                raise InvalidInputError(
                    f"Only the default method takes this {needing[0]}.", field=needing[0]
                )
            return False
        if needing:
            return True
        horizon = len(getattr(self, "actions", None) or ()) or getattr(self, "horizon", 1)
        layers = self, *self.by_action
        if self.reward or self.angles or self.periods or any(own.derivatives for own in layers):
            return True
        is_beyond = (
            self.action_space or getattr(self, "initial_set", None) or horizon > limits.max_horizon
        )
        return bool(is_beyond) and any(own.curvature for own in layers)

    def require_plain_reward(self) -> None:
        if self.reward:
            raise InvalidInputError(
                "This method or question takes the logged reward or known_reward. A formula needs "
                "the default method of a bound, a comparison or a best sequence.",
                field="reward",
            )

    def context(self, call: Call) -> Context:
        """For the methods that take labels."""
        self.require_plain_reward()
        for name in (name for name in ("filters", "exogenous") if getattr(self, name)):
            raise InvalidInputError(f"This question does not take {name}.", field=name)
        if self.action_space:
            raise InvalidInputError(
                "This question needs a list of actions to choose among. Leave action_space out to "
                "take the logged actions as labels.",
                field="action_space",
            )
        deadline, sample = call.deadline(self), self.sample(call, None, self.episodes_end)
        action_space_of(self, sample)
        if any(scope := scope_of(self, sample.dimension)):
            sample = self.sample(call, scope, self.episodes_end)
        assumptions = assumptions_of(self, sample)
        return Context(sample, assumptions, self.discount, deadline, call.limits, self.episodes_end)


class Starting(Question):
    initial_state: State | None = None
    initial_set: Region | None = None
    """A box of initial states, in place of `initial_state`."""
    history: History | None = None
    """In place of `initial_state`. Lags and filters are computed from it."""

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        if (
            sum(own is not None for own in (self.initial_state, self.initial_set, self.history))
            != 1
        ):
            errors = [{"field": "initial_state", "message": "Give this, initial_set or history"}]
            raise InvalidInputError(
                "Give one of initial_state, initial_set and history.",
                field="initial_state",
                errors=errors,
            )
        super().finish(body, limits)

    @property
    def start(self) -> Start:
        return self.history or self.initial_set or self.initial_state or []

    def from_ball(self, context: Context) -> tuple[Context, list[float]]:
        """With the radius of a ball around the start, and that ball's centre."""
        d = context.sample.dimension - len(self.action_space.low if self.action_space else ())
        whole, start = context.sample.whole, self.start
        if isinstance(start, History):
            start = start.with_lags(whole.coordinates[:d], whole.input_names).states[-1]
        centre, radius = as_ball(start, self.scale, d)
        if radius:
            radius = math.nextafter(radius + self.initial_radius, math.inf)
            context = replace(
                context, assumptions=replace(context.assumptions, initial_radius=radius)
            )
        return context, centre


class Deciding(Requirements, Question):
    """Give either `actions`, or `policy` and `horizon`."""

    actions: Choices | None = None
    policy: ControllerFields | None = None
    horizon: Horizon | None = None
    """The number of steps of a policy, or `forever`."""
    sensor_error: SensorError | None = None
    """How far the state that a policy sees can be from the true one, in the data's own units."""
    max_pieces: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Into how many the start may be split.

    By default 256, and 1 for the return of a sequence alone.
    """

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        if (self.actions is None) == (self.policy is None):
            errors = [{"field": "actions", "message": "Give this or policy"}]
            raise InvalidInputError(
                "Give either actions or policy.", field="actions", errors=errors
            )
        if self.policy and self.horizon is None:
            raise InvalidInputError(
                'A policy needs a horizon: a number of steps, or "forever".', field="horizon"
            )
        if self.actions and self.horizon not in (None, len(self.actions)):
            raise InvalidInputError("horizon is not the number of actions.", field="horizon")
        super().finish(body, limits)

    @property
    def decision(self) -> Decision:
        return self.policy or self.actions or []

    @property
    def field(self) -> str:
        return "policy" if self.policy else "actions"


class SequenceQuestion(Deciding, Starting):
    pass


class SearchQuestion(Question):
    horizon: Count = 2
    method: Method | None = None
    """By default, the tightest that the assumptions allow."""


def _keys(model: BaseModel) -> Iterator[str]:
    for name in model.model_fields_set:
        yield name
        value = getattr(model, name)
        for part in value if name == "by_action" else [value]:
            if isinstance(part, BaseModel):
                yield from _keys(part)


def _log_of(
    rows: Sequence[Mapping[str, Any]], bits: int, limits: QuestionLimits, has_inputs: bool
) -> Log:
    d, numbers, has_reward = len(rows[0]["state"]), list[float](), "reward" in rows[0]
    limits.require(d, "max_dimensions", "transitions[0].state", "coordinates")
    for position, row in enumerate(rows):
        if len(row["state"]) != d or len(row["next_state"]) != d:
            name = "state" if len(row["state"]) != d else "next_state"
            field = f"transitions[{position}].{name}"
            detail = f"{field} has {len(row[name])} coordinates, but transitions[0].state has {d}."
            raise InvalidInputError(detail, field=field, row=position)
        numbers += row["state"]
        numbers += row["next_state"]
        numbers.append(row.get("reward", 0.0))
        if ("reward" in row) != has_reward:
            place = position if has_reward else 0
            field = f"transitions[{place}].reward"
            raise InvalidInputError(
                f"{field} is missing. Give every row a reward, or none.", field=field, row=place
            )
    actions, labels, inputs = [row["action"] for row in rows], dict[declared.Action, int](), None
    if list in (kinds := {*map(type, actions)}) or (has_inputs and str not in kinds):
        inputs, actions = _inputs_of(actions, limits), [0] * len(rows)
    codes = np.array([labels.setdefault(action, len(labels)) for action in actions], np.int32)
    limits.require(len(labels), "max_actions", "transitions", "distinct actions")
    marks = [row.get("terminal") for row in rows]
    return Log(
        np.array(numbers).reshape(len(rows), -1),
        codes,
        np.array(marks, bool) * np.uint8(TERMINAL | ENDS_EPISODE),
        [*labels],
        [f"x[{i}]" for i in range(d)],
        [bits] * (2 * d + 1),
        marks_terminals=marks.count(None) < len(marks),
        # Numbers in a request are as the user states them.
        exact=[*range(2 * d + 1)],
        inputs=inputs,
        input_bits=64 if inputs is None else bits,
        has_exact_inputs=inputs is not None,
        has_reward=has_reward,
    )


def _inputs_of(actions: list[Any], limits: QuestionLimits) -> Floats:
    listed = [action if isinstance(action, list) else [action] for action in actions]
    limits.require(len(listed[0]), "max_dimensions", "transitions[0].action", "inputs")
    for row, inputs in enumerate(listed):
        if len(inputs) != len(listed[0]) or isinstance(inputs[0], str):
            field = f"transitions[{row}].action"
            raise InvalidInputError(
                f"{field} is not {len(listed[0])} numbers, as other actions are.",
                field=field,
                row=row,
            )
    return np.array(listed, np.float64)
