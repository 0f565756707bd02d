"""Transitions that came in a request, as arrays."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cautio.compiled import Floats
from cautio.errors import InvalidInputError
from cautio.services.context import require_at_most
from cautio.settings import Settings
from cautio.transitions.assumptions import Action, Scope
from cautio.transitions.sample import Sample


@dataclass
class InlineRows:
    table: Floats
    actions: list[Action]
    bits: int | None
    terminal: NDArray[np.bool_]
    samples: dict[Scope, Sample] = field(default_factory=dict)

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
        actions = [row["action"] for row in rows]
        require_at_most(
            len(set(actions)), settings, "max_actions", "transitions", "distinct actions"
        )
        bits = int(precision.removeprefix("float")) if precision else None
        terminal = np.array([row.get("terminal", False) for row in rows])
        return cls(np.array(numbers).reshape(len(rows), -1), actions, bits, terminal)

    def within(self, scope: Scope) -> Sample:
        if scope not in self.samples:
            self.samples[scope] = (
                self.within(Scope()).within(scope)
                if any(scope)
                else Sample.from_rows(self.table, self.actions, self.bits, self.terminal)
            )
        return self.samples[scope]

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr([self.actions, self.bits]).encode())
        digest.update(self.table.data)
        digest.update(self.terminal.data)
        return digest.hexdigest()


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
