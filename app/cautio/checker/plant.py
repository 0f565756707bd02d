"""The question of a zonotope proof: its variables, what it assumes, and the rows that it cites."""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

from cautio.checker.elementary import BITS, ONE, PI, Interval, fixed, fixed_above, value
from cautio.checker.filters import MOST_STAGES, Exogenous, Filter, known_dynamics
from cautio.checker.formula import COS, SIN, Formula, FormulaError
from cautio.checker.reading import Action, Json, RejectedError
from cautio.checker.size import MOST_TERMS, MOST_UNKNOWNS, require_at_most

Label = Action | None
FAR = ONE << 340
# How far a row's angle may be from the double that stands for it.
_ANGLE_ERROR = ONE >> 48


class Output(NamedTuple):
    """The terms with unknown coefficients come first, and then those of the remainder."""

    tree: list[tuple[int, int]]  # each term but the first is an earlier one times a variable
    priors: list[int | None]  # a limit on each unknown coefficient
    remainder: list[int]
    noise: int  # in a logged value
    disturbance: int


class Mode(NamedTuple):
    outputs: dict[int, Output]  # by variable, with the logged reward after the state's
    formula: Formula | None
    formula_disturbance: int


class Row(NamedTuple):
    label: Label
    variables: list[int]
    outputs: list[int]


class Plant:
    def __init__(self, certificate: Json, tick: Callable[[], None]) -> None:
        question, self.tick = certificate["question"], tick
        space, angles = question.get("action_space"), question.get("angles")
        start = (
            question["initial_set"]["low"]
            if "initial_set" in question
            else question["initial_state"]
        )
        self.count, self.inputs = start.length(), space["low"].length() if space else 0
        self.logged = self.count - (angles.length() if angles else 0)
        self.step = self.count + max(self.inputs, 1)
        self.angles = [
            (angle.only("cos", "sin")["cos"].index(self.logged), angle["sin"].index(self.logged))
            for angle in angles or ()
        ]
        on_circles = {i for pair in self.angles for i in pair}
        question.require(len(on_circles) == 2 * len(self.angles), "uses a coordinate in two angles")
        self.numbers = [i for i in range(self.count + self.inputs) if i not in on_circles]
        self.states = len(self.numbers) - self.inputs
        question.require(self.states > 0 and (self.inputs > 0 or not space), "has an empty box")
        # By variable: where its principal branch starts, and its period.
        self.branches = dict.fromkeys(
            range(self.states - len(self.angles), self.states), (-PI, 2 * PI)
        )
        for entry in question.get("periods") or ():
            j = self.variable(entry.only("of", "low", "high")["of"])
            low, high = (fixed(entry[side].number()) for side in ("low", "high"))
            entry.require(
                j < self.states and j not in self.branches and low < high, "is not a period"
            )
            self.branches[j] = low, high - low
        self.domain = self.box(question.get("region"), True) + self._inputs(space)
        for j, (_, period) in self.branches.items():
            low, high = self.domain[j]
            question.require(high - low < period or high == -low == FAR, "limits an angle wrongly")
        self.wrapping = [j for j in self.branches if self.domain[j][1] == FAR]
        self.rounding = [fixed_above(x) + 2 for x in question["rounding"].vector(len(self.numbers))]
        question["rounding"].require(min(self.rounding) >= 2, "is negative")
        for j in range(self.states - len(self.angles), self.states):
            self.rounding[j] += _ANGLE_ERROR
        self._read_known(question)
        self.modes: dict[Label, Mode] = {}
        for entry in question["assumptions"]:
            label = self.label(entry)
            entry.require(label not in self.modes, "repeats an action")
            self.modes[label] = self._mode(entry, entry.get("reward") or question.get("reward"))
        self.rows = [self._row(row) for row in certificate["transitions"]]

    def _read_known(self, question: Json) -> None:
        listed = [own.only(*Filter._fields) for own in question.get("filters") or ()]
        lengths = [own["length"].index(MOST_STAGES + 1) for own in listed]
        self.measured = self.logged - require_at_most(question, sum(lengths), MOST_STAGES, "stages")
        question.require(self.measured > 0 and all(lengths), "has no room for its filters")
        self.filters = [
            Filter(
                own["of"].index(self.measured + self.inputs),
                own["pole"].number(0),
                length,
                own["low"].number(),
                own["high"].number(),
            )
            for own, length in zip(listed, lengths, strict=True)
        ]
        exogenous = [
            Exogenous(
                own.only(*Exogenous._fields)["of"].index(self.measured),
                own["low"].number(),
                own["high"].number(),
                own["change"].number(0) if "change" in own else math.inf,
            )
            for own in question.get("exogenous") or ()
        ]
        is_proper = all(own.pole < 1 and own.low <= own.high for own in self.filters) and all(
            own.low <= own.high for own in exogenous
        )
        question.require(
            is_proper and len({own.of for own in exogenous}) == len(exogenous),
            "has a filter or an exogenous input that is not one",
        )
        question.require(not (self.branches and (listed or exogenous)), "has filters beside angles")
        if "actions_before" in question:
            question["actions_before"].vector(self.inputs)
        self.known = {
            j: (
                self.formula(Json(text, question, "filters")),
                fixed_above(noise),
                fixed(low),
                fixed_above(high),
            )
            for j, (text, noise, low, high) in known_dynamics(
                self.filters, exogenous, self.measured
            ).items()
        }

    def label(self, entry: Json) -> Label:
        entry.require(not (self.inputs and "action" in entry), "has a label")
        return None if self.inputs else entry["action"].action()

    def number_of(self, name: str, memory: int = 0, scheduled: int = 0) -> int:
        """The coordinates, the inputs or the label, the step, the memory, a schedule, and a
        network's
        outputs.
        """
        firsts = {
            "x": 0,
            "u": self.count,
            "t": self.step,
            "m": self.step + 1,
            "s": self.step + 1 + memory,
            "y": self.step + 1 + memory + scheduled,
            "": 2**20,
        }
        if name == "t":
            return self.step
        if match := re.fullmatch(r"([xumsy])\[([0-9]{1,6})\]", name):
            number, following = (
                firsts[match[1]] + int(match[2]),
                [*firsts][[*firsts].index(match[1]) + 1],
            )
            if number < firsts[following]:
                return number
        raise LookupError(f"has the unknown name {name[:64]}")

    def variable(self, name: Json) -> int:
        try:
            return self.numbers.index(self.number_of(name.text()))
        except (LookupError, ValueError):
            raise RejectedError(f"{name.place} is not a variable.") from None

    def output(self, name: Json) -> int:
        found = self.states if name.value == "reward" else self.variable(name)
        name.require(found < self.states or name.value == "reward", "is not an output")
        return found

    def formula(
        self, text: Json, is_condition: bool = False, memory: int = 0, scheduled: int = 0
    ) -> Formula:
        try:
            return Formula(
                text.text(),
                partial(self.number_of, memory=memory, scheduled=scheduled),
                is_condition,
            )
        except FormulaError as error:
            raise RejectedError(f"{text.place} {error.fault}.") from None

    def box(self, box: Json | None, is_region: bool) -> list[Interval]:
        """Of the state's variables. Only a region may be open, and it is rounded inwards."""
        sides = []
        for name, sign in (("low", -1), ("high", 1)):
            listed = [*box.only("low", "high")[name]] if box else [Json(None)] * self.count
            if box:
                box.require(len(listed) == self.count, f"does not have {self.count} coordinates")
                box.require(
                    all(listed[i].value is None for a in self.angles for i in a),
                    "limits a cosine or a sine",
                )
            rounded = fixed if (sign > 0) == is_region else fixed_above
            own = (listed[i] for i in self.numbers[: self.states])
            sides.append(
                [sign * FAR if x.value is None and is_region else rounded(x.number()) for x in own]
            )
        if box:
            box.require(all(map(int.__le__, *sides)), "is empty")
        return list(zip(*sides, strict=True))

    def _inputs(self, space: Json | None) -> list[Interval]:
        if not space:
            return []
        low, high = (
            space.only("low", "high")[side].vector(self.inputs) for side in ("low", "high")
        )
        return list(zip(map(fixed, low), map(fixed_above, high), strict=True))

    def _mode(self, entry: Json, reward: Json | None) -> Mode:
        entry.only("action", "outputs", "reward", "reward_disturbance")
        outputs = {self.output(own["of"]): self._output(own) for own in entry["outputs"]}
        entry.require(len(outputs) == entry["outputs"].length(), "repeats an output")
        noise = entry["reward_disturbance"].number(0) if "reward_disturbance" in entry else 0.0
        return Mode(outputs, self.formula(reward) if reward else None, fixed_above(noise))

    def _output(self, stated: Json) -> Output:
        stated.only("of", "order", "others", "entries", "tolerance", "disturbance", "declared_as")
        self.tick()
        order, n = stated["order"].index(5), len(self.numbers)
        stated["order"].require(order > 0, "is 0")
        require_at_most(stated, math.comb(n + order, order), MOST_TERMS, "terms")
        require_at_most(stated, stated["entries"].length(), MOST_TERMS, "entries")
        limits = {}
        for entry in stated["entries"]:
            by = tuple(sorted(map(self.variable, entry.only("by", "at_most")["by"])))
            entry.require(
                0 < len(by) <= order and by not in limits, "is repeated or of another order"
            )
            limits[by] = entry["at_most"].number(0)
        places: dict[tuple[int, ...], int] = {(): 0}
        priors: list[int | None] = [None]
        tree, remainder = list[tuple[int, int]](), list[int]()
        vanished = set[tuple[int, ...]]()
        for degree in range(1, order + 1):
            for by in combinations_with_replacement(range(n), degree):
                limit = limits.get(by, stated["others"].number(0) if degree == order else None)
                if limit == 0 or any(by[:k] + by[k + 1 :] in vanished for k in range(degree)):
                    vanished.add(by)
                    continue
                factorials = math.prod(map(math.factorial, Counter(by).values()))
                above = None if limit is None else fixed_above(limit) // factorials + 1
                if degree == order and above:
                    remainder.append(above)
                else:
                    priors.append(above)
                places[by] = len(places)
                tree.append((places[by[:-1]], by[-1]))
        require_at_most(stated, len(priors), MOST_UNKNOWNS, "coefficients")
        tolerance, disturbance = (
            fixed_above(stated[k].number(0)) for k in ("tolerance", "disturbance")
        )
        is_angle = self.states - len(self.angles) <= self.output(stated["of"]) < self.states
        noise = tolerance + disturbance + _ANGLE_ERROR * is_angle + 2
        return Output(tree, priors, remainder, noise, disturbance)

    def _row(self, row: Json) -> Row:
        self.tick()
        row.only("row", "state", "action", "reward", "next_state")["row"].index(sys.maxsize)
        label = None if self.inputs else row["action"].action()
        inputs = row["action"].vector(self.inputs) if self.inputs else ()
        variables = [*self._variables(row["state"]), *map(fixed, inputs)]
        outputs = [*self._variables(row["next_state"]), fixed(row["reward"].number())]
        for j, (_, period) in self.branches.items():
            outputs[j] += nearest_turn(variables[j] - outputs[j], period)
        return Row(label, variables, outputs)

    def _variables(self, state: Json) -> list[int]:
        logged = state.vector(self.logged)
        found = [fixed(logged[i]) for i in self.numbers[: self.states - len(self.angles)]]
        for cos, sin in self.angles:
            # The double is only a guess, until the point is seen to lie on its ray.
            found.append(angle := fixed(math.atan2(logged[sin], logged[cos])))
            (c, _), (s, _) = value(COS, 0.0, angle), value(SIN, 0.0, angle)
            x, y = fixed(logged[cos]), fixed(logged[sin])
            along, across = c * x + s * y >> BITS, c * y - s * x >> BITS
            is_on_ray = along > ONE // 2 and abs(across) < _ANGLE_ERROR // 4
            state.require(is_on_ray, "has no cosine and sine where an angle needs them")
        return found


def nearest_turn(gap: int, period: int) -> int:
    """The multiple of the period that is nearest to the gap."""
    return (2 * gap + period) // (2 * period) * period
