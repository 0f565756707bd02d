"""Transitions that came in a request, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cautio.assumptions.declared import Action
from cautio.data.log import ENDS_EPISODE, TERMINAL, Log
from cautio.data.sample import Sample
from cautio.data.view import View
from cautio.errors import InvalidInputError
from cautio.numerics.packing import digest_of
from cautio.operations.context import require_at_most
from cautio.server.settings import Settings


@dataclass
class InlineRows:
    log: Log
    has_stated_precision: bool
    samples: dict[View, Sample] = field(default_factory=dict)

    @classmethod
    def of(
        cls, rows: Sequence[Mapping[str, Any]], precision: str | None, settings: Settings
    ) -> "InlineRows":
        d = len(rows[0]["state"])
        require_at_most(d, settings, "max_dimensions", "transitions[0].state", "coordinates")
        numbers: list[float] = []
        for position, row in enumerate(rows):
            if len(row["state"]) != d or len(row["next_state"]) != d:
                raise _ragged(position, row, d)
            numbers += row["state"]
            numbers += row["next_state"]
            numbers.append(row["reward"])
        labels: dict[Action, int] = {}
        codes = np.array([labels.setdefault(row["action"], len(labels)) for row in rows], np.int32)
        require_at_most(len(labels), settings, "max_actions", "transitions", "distinct actions")
        marks = [row.get("terminal") for row in rows]
        log = Log(
            np.array(numbers).reshape(len(rows), -1),
            codes,
            np.array(marks, bool) * np.uint8(TERMINAL | ENDS_EPISODE),
            [*labels],
            [f"x[{i}]" for i in range(d)],
            [32 if precision == "float32" else 64] * (2 * d + 1),
            marks_terminals=marks.count(None) < len(marks),
            # Numbers in a request are as the user states them.
            exact=[*range(2 * d + 1)],
        )
        return cls(log, precision is not None)

    def within(self, view: View) -> Sample:
        if view not in self.samples:
            self.samples[view] = (
                view.of(self.within(view.source))
                if view.source != view
                else self.log.sample(trusts_bits=self.has_stated_precision)
            )
        return self.samples[view]

    @cached_property
    def digest(self) -> str:
        return digest_of([self.log.digest(), self.has_stated_precision], [])


def _ragged(position: int, row: Mapping[str, Any], d: int) -> InvalidInputError:
    name, length = "state", len(row["state"])
    if length == d:
        name, length = "next_state", len(row["next_state"])
    field = f"transitions[{position}].{name}"
    return InvalidInputError(
        f"{field} has {length} coordinates, but transitions[0].state has {d}.",
        field=field,
        row=position,
    )
