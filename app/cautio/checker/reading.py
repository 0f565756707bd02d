"""Read a certificate's JSON into exact numbers, refusing anything out of shape."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

FORMAT = "cautio-certificate"
VERSION = 3

Action = str | int | float


class RejectedError(Exception):
    """Why a certificate is not valid."""


class RepeatedKeyError(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"The key {key[:64]!r} is given twice in one object.")


def parse(text: str | bytes) -> Any:
    """As `json.loads`, which keeps the last of two equal keys where a person reads the first."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return found

    return json.loads(text, object_pairs_hook=unique)


@dataclass(slots=True)
class Json:
    """A JSON value that knows its place in the certificate."""

    value: Any
    parent: "Json | None" = None
    key: str | int = "certificate"

    @property
    def place(self) -> str:
        if self.parent is None:
            return str(self.key)
        return self.parent.place + (f"[{self.key}]" if type(self.key) is int else f".{self.key}")

    def require(self, condition: bool, fault: str) -> None:
        if not condition:
            raise RejectedError(f"{self.place} {fault}.")

    def __contains__(self, key: str) -> bool:
        self.require(type(self.value) is dict, "is not an object")
        return key in self.value

    def __getitem__(self, key: str) -> "Json":
        if type(self.value) is not dict or key not in self.value:
            self.require(key in self, f"has no {key}")
        return Json(self.value[key], self, key)

    def __iter__(self) -> Iterator["Json"]:
        self.require(type(self.value) is list, "is not a list")
        return (Json(item, self, position) for position, item in enumerate(self.value))

    def length(self) -> int:
        self.require(type(self.value) is list, "is not a list")
        return len(self.value)

    def only(self, *keys: str) -> "Json":
        """An unknown field could be an assumption that this checker would ignore."""
        self.require(type(self.value) is dict, "is not an object")
        if self.value.keys() - keys:
            raise RejectedError(f"{self.place} has a field other than {', '.join(keys)}.")
        return self

    def number(self, least: float = -math.inf) -> float:
        is_number = type(self.value) in (int, float) and abs(self.value) <= sys.float_info.max
        self.require(is_number, "is not a finite number")
        if self.value < least:
            raise RejectedError(f"{self.place} is below {least}.")
        return float(self.value)

    def exact(self, least: float = -math.inf) -> Fraction:
        return Fraction(*self.number(least).as_integer_ratio())

    def index(self, count: int) -> int:
        if type(self.value) is not int or not 0 <= self.value < count:
            raise RejectedError(f"{self.place} is not a whole number from 0 to {count - 1}.")
        return self.value

    def action(self) -> Action:
        if type(self.value) is not str:
            self.number()
        action: Action = self.value
        return action

    def vector(self, length: int) -> tuple[float, ...]:
        self.require(self.length() == length, f"does not have {length} coordinates")
        if {*map(type, self.value)} == {float} and math.isfinite(sum(self.value)):
            return tuple(self.value)
        return tuple(item.number() for item in self)

    def get(self, key: str) -> "Json | None":
        return self[key] if key in self else None  # noqa: SIM401

    def matrix(self, rows: int, columns: int) -> list[tuple[float, ...]]:
        self.require(self.length() == rows, f"does not have {rows} rows")
        return [row.vector(columns) for row in self]

    def text(self) -> str:
        self.require(type(self.value) is str, "is not text")
        return str(self.value)

    def flag(self) -> bool:
        self.require(type(self.value) is bool, "is neither true nor false")
        return bool(self.value)
