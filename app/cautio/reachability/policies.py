"""What chooses the action at each step: a list of actions, or a controller."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from cautio.assumptions.coordinates import Coordinates
from cautio.assumptions.declared import Action
from cautio.formulas.enclosure import ERROR, HIGH, LOW
from cautio.formulas.program import Enclosure, Program, stacked
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.policies.network import Network
from cautio.reachability.branches import between, enclosed
from cautio.reachability.plant import Label
from cautio.reachability.zonotope import Zonotope, placed, set_to

# A label, or a value for each input.
Choice = Action | Sequence[float]


class Option(NamedTuple):
    """What happens where its rule is the first that holds. It holds where `margin` is positive."""

    label: Label
    joint: Zonotope  # the set with the inputs in it
    memory: Enclosure | None = None  # the next
    rule: int = 0
    margin: Enclosure | None = None


class Fineness(NamedTuple):
    """The generators that a reduction keeps for each row, and the error that is small enough."""

    order: int = 6
    precision: float = 0.0


class Policy(Protocol):
    @property
    def fineness(self) -> Fineness: ...

    @property
    def sizes(self) -> tuple[int, int]:
        """The rows that it needs in a set: for its memory, and for what it only works with."""

    def started(self, state: Zonotope) -> Zonotope:
        """With the first memory."""

    def options(self, state: Zonotope, step: int, rule: int | None = None) -> list[Option]:
        """Those that may be taken somewhere in the set, or else that of the given rule."""


def taking(choice: Choice, state: Zonotope, coordinates: Coordinates) -> tuple[Label, Zonotope]:
    if isinstance(choice, Action):
        return choice, state
    return None, set_to(state, slice(coordinates.states, len(coordinates.variables)), choice)


class Fixed:
    """Actions that do not depend on the state. After the last, they start again."""

    sizes, fineness = (0, 0), Fineness()

    def __init__(self, choices: Sequence[Choice], coordinates: Coordinates) -> None:
        self.choices, self._coordinates = choices, coordinates

    def started(self, state: Zonotope) -> Zonotope:
        return state

    def options(self, state: Zonotope, step: int, rule: int | None = None) -> list[Option]:
        return [Option(*taking(self.choices[step % len(self.choices)], state, self._coordinates))]


class Rule(NamedTuple):
    when: Program | None
    choice: Choice
    memory: Floats | None  # the next, unless formulas give it


@dataclass
class Controller:
    """It measures the state, runs any network, and then has either `outputs` or `rules`."""

    coordinates: Coordinates
    space: Floats  # the box of the inputs, to which the `outputs` clip themselves
    outputs: list[Program] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    network: Network | None = None
    inputs: list[Program] = field(default_factory=list)  # the network's
    initial: list[Program] = field(default_factory=list)  # the memory's
    following: list[Program] = field(default_factory=list)
    sensor_error: Floats | None = None
    # A row of numbers for each step. The last row stays.
    schedule: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    first: Choice | None = None  # what it takes at step 0 instead
    precision: float = 3e-6

    @property
    def settled(self) -> int:
        """From this step on, it acts the same at every step."""
        return max(len(self.schedule) - 1, self.first is not None)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.initial), self.schedule.shape[1] + (
            self.network.outputs if self.network else 0
        )

    @property
    def fineness(self) -> Fineness:
        """Each switch adds a large generator. Feedback soon forgets small errors."""
        return Fineness(24 if self.rules else 6, self.precision)

    @property
    def programs(self) -> list[Program]:
        conditions = filter(None, (rule.when for rule in self.rules))
        return [*self.outputs, *conditions, *self.inputs, *self.initial, *self.following]

    def started(self, state: Zonotope) -> Zonotope:
        """An error of measurement in the first memory shares no generator."""
        if not self.initial:
            return state
        width, (forms, bounds) = (
            state.forms.shape[1],
            self._values(self.initial, self._measured(state), 0),
        )
        bounds[:, ERROR] += np.abs(forms[:, width:]).sum(axis=1) * (1 + 1e-12)
        cells = Enclosure(np.ascontiguousarray(forms[:, :width]), bounds)
        return placed(state, len(self.coordinates.variables), cells)

    def options(self, state: Zonotope, step: int, rule: int | None = None) -> list[Option]:
        if self.first is not None and step == 0:
            return [Option(*taking(self.first, state, self.coordinates))]
        seen, after = self._measured(state), len(self.coordinates.variables) + len(self.initial)
        if count := self.schedule.shape[1]:
            seen = set_to(
                seen, slice(after, after + count), self.schedule[min(step, len(self.schedule) - 1)]
            )
        if self.network:
            scores = self.network.enclose(self._values(self.inputs, seen, step))
            seen = placed(seen, after + count, scores)
        if self.outputs:
            inputs = self._values(self.outputs, seen, step)
            inputs.bounds[:, LOW:] = np.minimum(
                np.maximum(inputs.bounds[:, LOW:].T, self.space[0]), self.space[1]
            ).T
            return [self._option(state, None, placed(seen, self.coordinates.states, inputs), step)]
        found = []
        for k, (when, choice, memory) in enumerate(self.rules):
            if rule not in (None, k):
                continue
            margin = self._values([when], seen, step) if when and rule is None else None
            if when and margin and not when.formula.may_hold(margin.bounds.item(0, HIGH)):
                continue
            option = self._option(state, *taking(choice, seen, self.coordinates), step)
            kept = option.memory if memory is None else between(memory, memory, seen.forms.shape[1])
            found.append(option._replace(memory=kept, rule=k, margin=margin))
            if not (when and margin) or when.formula.must_hold(margin.bounds.item(0, LOW)):
                break
        return found

    def _values(
        self, programs: list[Program], on: Zonotope, step: int, label: Label = None
    ) -> Enclosure:
        return stacked(
            [enclosed(own, self.coordinates.branches, on, step, label) for own in programs]
        )

    def _measured(self, state: Zonotope) -> Zonotope:
        if (error := self.sensor_error) is None:
            return state
        low, high = state.box[:, : len(error)]
        reach = error + 4 * ROUNDOFF * (error + np.maximum(high, -low))
        bounds = np.column_stack([error, low - reach, high + reach])
        return placed(state, 0, Enclosure(state.forms[: len(error)], bounds))

    def _option(self, state: Zonotope, label: Label, seen: Zonotope, step: int) -> Option:
        """The plant has the true state, not the measured one."""
        memory = self._values(self.following, seen, step, label) if self.following else None
        if self.sensor_error is None:
            return Option(label, seen, memory)
        (forms, box), d = (own.copy() for own in seen), self.coordinates.states
        forms[:d, state.forms.shape[1] :], box[:, :d] = 0.0, state.box[:, :d]
        return Option(label, Zonotope(forms, box), memory)
