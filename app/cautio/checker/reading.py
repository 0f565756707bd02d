"""Read a certificate's JSON into exact numbers, refusing anything out of shape."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cautio.checker.exact import Grid, Point, above, below

FORMAT = "cautio-certificate"
VERSION = 1

Action = str | int | float


class RejectedError(Exception):
    """Why a certificate is not valid."""


@dataclass(frozen=True, slots=True)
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
        if key not in self:
            raise RejectedError(f"{self.place} has no {key}.")
        return Json(self.value[key], self, key)

    def __iter__(self) -> Iterator["Json"]:
        self.require(type(self.value) is list, "is not a list")
        return (Json(item, self, position) for position, item in enumerate(self.value))

    def only(self, *keys: str) -> "Json":
        """An unknown field could be an assumption that this checker would ignore."""
        known = sum(key in self for key in keys)
        self.require(known == len(self.value), f"has a field other than {', '.join(keys)}")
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
        numbers = tuple(item.number() for item in self)
        self.require(len(numbers) == length, f"does not have {length} coordinates")
        return numbers


@dataclass(frozen=True)
class Rule:
    lipschitz: Fraction
    tolerance: Fraction


@dataclass(frozen=True)
class Rules:
    dynamics: Rule
    reward: Rule


@dataclass(frozen=True)
class Transition:
    state: Point
    action: Action
    reward: Fraction
    next_state: Point


@dataclass(frozen=True)
class Question:
    """Bound Σ discount^t·r_t from below. For an upper bound, the rewards here are negated."""

    grid: Grid
    initial_state: Point
    actions: list[Action]
    discount: Fraction
    rules: dict[Action, Rules]
    transitions: list[Transition]
    # Called between pieces of work; it may raise to abandon the check.
    tick: Callable[[], None]

    def rules_at(self, step: int) -> Rules:
        return self.rules[self.actions[step]]

    def cited(self, index: Json, step: int) -> Transition:
        transition = self.transitions[index.index(len(self.transitions))]
        index.require(transition.action == self.actions[step], "took another action than its step")
        return transition

    def discounted(self, t: int, value: Fraction) -> Fraction:
        """Just at or below discount^t·value."""
        if self.discount == 1:
            return value
        power = self.discount**t
        return below((below(power) if value > 0 else above(power)) * value)


def read_question(certificate: Json, sign: int, tick: Callable[[], None]) -> Question:
    question = certificate["question"].only("initial_state", "actions", "discount", "assumptions")
    start = [item.number() for item in question["initial_state"]]
    question["initial_state"].require(len(start) > 0, "is empty")
    actions = [item.action() for item in question["actions"]]
    question["actions"].require(len(actions) > 0, "is empty")

    rules: dict[Action, Rules] = {}
    for entry in question["assumptions"]:
        action = entry.only("action", "lipschitz", "tolerance")["action"].action()
        entry.require(action not in rules, "repeats an action")
        names = ("dynamics", "reward")
        lipschitz, tolerance = entry["lipschitz"].only(*names), entry["tolerance"].only(*names)
        rules[action] = Rules(*(Rule(lipschitz[n].exact(0), tolerance[n].exact(0)) for n in names))
    question["assumptions"].require(all(a in rules for a in actions), "leaves out an action")

    rows = []
    for row in certificate["transitions"]:
        tick()
        row.only("row", "state", "action", "reward", "next_state")["row"].index(sys.maxsize)
        row.require(row["action"].action() in rules, "took an action with no assumptions")
        rows.append((row, row["state"].vector(len(start)), row["next_state"].vector(len(start))))
    coordinates = [x for _, state, successor in rows for x in state + successor]
    grid = Grid([*start, *coordinates, *_box_coordinates(certificate["proof"])])
    transitions = [
        Transition(
            grid.point(x), row["action"].action(), sign * row["reward"].exact(), grid.point(y)
        )
        for row, x, y in rows
    ]
    discount = question["discount"].exact(0)
    return Question(grid, grid.point(start), actions, discount, rules, transitions, tick)


def _box_coordinates(proof: Json) -> Iterator[float]:
    if proof["kind"].value == "tree":
        for box in proof["boxes"]:
            yield from (x.number() for side in ("low", "high") for x in box[side])
        yield from (node["at"].number() for node in proof["nodes"] if "at" in node)
