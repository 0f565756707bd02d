"""The fields that questions about a log share."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import BaseModel, Field, with_config
from typing_extensions import TypedDict

from cautio.assumptions import declared
from cautio.assumptions.declared import Scope
from cautio.data.log import ENDS_EPISODE, TERMINAL, Log
from cautio.data.sample import Sample
from cautio.data.view import IndexedLog, View
from cautio.errors import InvalidInputError
from cautio.lipschitz.problem import Method
from cautio.operations.assumed import Assumed, assumptions_of, scope_of
from cautio.operations.context import Context, require_no_terminal_rows
from cautio.questions.call import Call
from cautio.questions.fields import STRICT, Action, Actions, Count, Number, State, TimedRequest
from cautio.questions.limits import QuestionLimits

_ASSUMPTION_KEY = re.compile(
    rb'"(%s)"\s*:'
    % "|".join([*Assumed.model_fields, "discount", "dynamics", "coordinates"]).encode()
)
# With fewer inline rows, an audit costs less than looking for one that was made before.
_WORTH_LOOKING_UP = 2000


@with_config(STRICT)
class Transition(TypedDict):
    """Taking `action` in `state` gave `reward` and led to `next_state`, or ended the episode."""

    state: State
    action: Action
    reward: Number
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

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        if (self.dataset is None) == (self.transitions is None):
            raise InvalidInputError("Give either transitions or dataset.", field="transitions")
        if self.transitions:
            log = _log_of(self.transitions, 32 if self.precision == "float32" else 64, limits)
            self.inline, self.transitions = IndexedLog(log, self.precision is not None), None
        elif self.precision:
            raise InvalidInputError(
                "A data set's precision is set when it is uploaded.", field="precision"
            )

    def sample(self, call: Call, scope: Scope | None, episodes_end: bool | None) -> Sample:
        rows, view = self.inline, View(scope or Scope(), bool(episodes_end))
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
        super().finish(body, limits)

    def context(self, call: Call) -> Context:
        deadline, sample = call.deadline(self), self.sample(call, None, self.episodes_end)
        if any(scope := scope_of(self, sample.dimension)):
            sample = self.sample(call, scope, self.episodes_end)
        assumptions = assumptions_of(self, sample)
        return Context(sample, assumptions, self.discount, deadline, call.limits, self.episodes_end)


class SequenceQuestion(Question):
    initial_state: State
    actions: Actions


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


def _log_of(rows: Sequence[Mapping[str, Any]], bits: int, limits: QuestionLimits) -> Log:
    d, numbers, labels = len(rows[0]["state"]), list[float](), dict[declared.Action, int]()
    limits.require(d, "max_dimensions", "transitions[0].state", "coordinates")
    for position, row in enumerate(rows):
        if len(row["state"]) != d or len(row["next_state"]) != d:
            name = "state" if len(row["state"]) != d else "next_state"
            field = f"transitions[{position}].{name}"
            detail = f"{field} has {len(row[name])} coordinates, but transitions[0].state has {d}."
            raise InvalidInputError(detail, field=field, row=position)
        numbers += row["state"]
        numbers += row["next_state"]
        numbers.append(row["reward"])
    codes = np.array([labels.setdefault(row["action"], len(labels)) for row in rows], np.int32)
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
    )
