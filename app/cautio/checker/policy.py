"""What chooses the actions: a list of them, or a controller of formulas, rules and a network."""

from typing import NamedTuple

from cautio.checker.affine import Form, constant, with_generators
from cautio.checker.cases import enclosed
from cautio.checker.elementary import fixed_above
from cautio.checker.formula import Formula, FormulaError
from cautio.checker.network import Network
from cautio.checker.plant import Label, Plant
from cautio.checker.reading import Json, RejectedError
from cautio.checker.size import MOST_MEMORY, MOST_RULES, MOST_SCHEDULED, require_at_most


class Option(NamedTuple):
    """What happens where its rule is the first that holds. It holds where `margin` is positive."""

    label: Label
    joint: list[Form]  # the state, the inputs and the memory
    memory: list[Form]  # the next
    rule: int = 0
    margin: Form | None = None


def read_action(plant: Plant, action: Json) -> tuple[Label, list[Form]]:
    label = None if plant.inputs else action.action()
    action.require(label in plant.modes, "has no assumptions")
    return label, [*map(constant, action.vector(plant.inputs))] if label is None else []


class Policy:
    """A set is the state's variables and then the memory."""

    def __init__(self, plant: Plant, question: Json) -> None:
        self.plant, self.actions = plant, question.get("actions")
        question.require(
            ("policy" in question) != ("actions" in question), "needs either actions or a policy"
        )
        stated = question.get("policy") or Json({})
        stated.only("memory", "network", "formula", "rules", "sensor_error", "schedule", "first")
        cells, rules = ([*(stated.get(name) or ())] for name in ("memory", "rules"))
        self.size = require_at_most(stated, len(cells), MOST_MEMORY, "cells of memory")
        require_at_most(stated, len(rules), MOST_RULES, "rules")
        self.schedule, self.first = list[tuple[float, ...]]([()]), stated.get("first")
        if table := stated.get("schedule"):
            table.require(table.length() > 0, "is empty")
            self.schedule = table.matrix(
                table.length(),
                require_at_most(table, next(iter(table)).length(), MOST_SCHEDULED, "columns"),
            )
        stated.require(not (self.first and cells), "has memory beside a first action")
        # From this step on, it acts the same at every step.
        self.settled = max(len(self.schedule) - 1, bool(self.first))
        self.formulas, self.network = list[Formula](), None
        self.sensor = (
            [*map(fixed_above, map(abs, stated["sensor_error"].vector(plant.states)))]
            if "sensor_error" in stated
            else []
        )
        self.initial = [self._read(cell.only("initial", "next")["initial"]) for cell in cells]
        if network := stated.get("network"):
            self.inputs = [*map(self._read, network.only("inputs", "layers")["inputs"])]
            network.require(len(self.inputs) > 0, "has no inputs")
            self.network = Network(network["layers"], len(self.inputs))
        self.outputs = [self._read(own) for own in stated.get("formula") or ()]
        self.rules = [
            (
                own.only("when", "action", "memory"),
                own.get("when") and self._read(own["when"], True),
            )
            for own in rules
        ]
        acting = range(plant.count, plant.step)
        stated.require(
            not any(own.reads(acting) for own in self.formulas), "uses the action that it chooses"
        )
        self.following = [self._read(cell["next"]) for cell in cells if "next" in cell]
        stated.require(
            not self.outputs or len(self.outputs) == plant.inputs,
            "does not have a formula for each input",
        )
        if not self.actions:
            is_whole = (
                rules[-1].get("when") is None and not self.outputs
                if rules
                else len(self.outputs) == plant.inputs > 0
            )
            stated.require(is_whole, "does not give an action everywhere")
            stated.require(
                len(self.following) == self.size or (bool(rules) and not self.following),
                "does not set its memory",
            )
        for j, formula in enumerate(self.outputs):
            try:
                formula.clip(
                    *(
                        question["action_space"][side].vector(plant.inputs)[j]
                        for side in ("low", "high")
                    )
                )
            except FormulaError as error:
                raise RejectedError(f"{stated.place} {error.fault}.") from None

    def _read(self, text: Json, is_condition: bool = False) -> Formula:
        self.formulas.append(
            self.plant.formula(text, is_condition, self.size, len(self.schedule[0]))
        )
        return self.formulas[-1]

    def _value(self, formula: Formula, joint: list[Form], t: int, label: Label = None) -> Form:
        return enclosed(self.plant, formula, joint, t, label, is_rounded=True)

    def _measured(self, held: list[Form]) -> tuple[list[Form], list[Form]]:
        """The set and its measurement, each with zeros for the inputs.

        Each error is a generator.
        """
        d, width, none = self.plant.states, len(held[0].terms), [constant(0)] * self.plant.inputs
        seen = held[:d]
        if self.sensor:
            seen = with_generators(
                [
                    Form(x.terms, e, x.low - e, x.high + e)
                    for x, e in zip(seen, self.sensor, strict=True)
                ],
                width,
            )
        return [*held[:d], *none, *held[d:]], [*seen, *none, *held[d:]]

    def started(self, state: list[Form]) -> list[Form]:
        """With the first memory. An error of measurement in it shares no generator."""
        width, seen = len(state[0].terms), self._measured(state)[1]
        found = (self._value(formula, seen, 0) for formula in self.initial)
        cells = [
            x._replace(terms=x.terms[:width], error=x.error + sum(map(abs, x.terms[width:])))
            for x in found
        ]
        return [
            *(x._replace(terms=x.terms + [0] * len(cells)) for x in state),
            *with_generators(cells, width),
        ]

    def options(
        self, held: list[Form], t: int, rule: int | None = None
    ) -> tuple[list[Option], int]:
        """Those that may be taken, or else the given rule's; and how many terms their forms
        have.
        """
        if self.first and t == 0:
            label, inputs = read_action(self.plant, self.first)
            return [Option(label, [*held, *inputs], [])], len(held[0].terms)
        plant, (joint, seen) = self.plant, self._measured(held)
        seen += map(constant, self.schedule[min(t, len(self.schedule) - 1)])
        d, n, width = plant.states, len(plant.numbers), len(seen[0].terms)
        if self.network:
            seen += with_generators(
                self.network.enclose([self._value(own, seen, t) for own in self.inputs]), width
            )
            width += self.network.outputs

        def option(label: Label, inputs: list[Form], stated: Json | None = None) -> Option:
            known = [*seen[:d], *inputs, *seen[n:]]
            memory = [self._value(own, known, t, label) for own in self.following]
            if stated and self.size and not self.following:
                memory = [*map(constant, stated["memory"].vector(self.size))]
            return Option(label, [*joint[:d], *inputs, *joint[n:]], memory)

        if self.actions:
            return [
                option(*read_action(plant, Json(self.actions.value[t], self.actions, t)))
            ], width
        if self.outputs:
            found = (self._value(own, seen, t) for own in self.outputs)
            inputs = [
                x._replace(low=max(x.low, a), high=min(x.high, b))
                for x, (a, b) in zip(found, plant.domain[d:], strict=True)
            ]
            return [option(None, with_generators(inputs, width))], width + plant.inputs
        options = []
        for k, (stated, when) in enumerate(self.rules):
            margin = self._value(when, seen, t) if when and rule is None else None
            if k == rule or (
                rule is None and (not (when and margin) or when.may_hold(margin.high))
            ):
                options.append(
                    option(*read_action(plant, stated["action"]), stated)._replace(
                        rule=k, margin=margin
                    )
                )
                if not (when and margin) or when.must_hold(margin.low):
                    break
        return options, width
