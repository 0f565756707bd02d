"""What a request's controller comes to: for tubes, and as a certificate states it."""

import base64
import binascii
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from cautio.checker.formula import FormulaError
from cautio.checker.size import MOST_RULES
from cautio.errors import InvalidInputError, TooLargeError
from cautio.formulas.names import Names, pointing
from cautio.formulas.program import Program
from cautio.numerics.arrays import Floats
from cautio.operations import short_forms
from cautio.operations.control_fields import ControllerFields, NetworkFields, RuleFields
from cautio.policies.layers import Layer
from cautio.policies.network import Network
from cautio.policies.onnx import Exported, read_onnx
from cautio.reachability.policies import Choice, Controller, Rule

# A controller may be run in float32. Four roundoffs cover its library's functions too.
_FLOAT32 = 2.0**-22


def _fault(field: str, fault: str) -> InvalidInputError:
    return InvalidInputError(f"{field} {fault}.", field=field)


def layers_of(given: NetworkFields, field: str) -> Exported:
    if (given.layers is None) == (given.onnx is None):
        raise _fault(field, "needs either layers or onnx")
    if given.onnx:
        try:
            return read_onnx(
                base64.b64decode("".join(given.onnx.split()), validate=True), f"{field}.onnx"
            )
        except (binascii.Error, ValueError):
            raise _fault(f"{field}.onnx", "is not the content of an ONNX file in base64") from None
    layers = list[Layer]()
    for k, own in enumerate(given.layers or ()):
        inputs = len(layers[-1].bias if layers else own.weights[0])
        if len(own.weights) != len(own.bias) or any(len(row) != inputs for row in own.weights):
            raise _fault(
                f"{field}.layers[{k}].weights",
                f"needs {len(own.bias)} rows, one for each bias, of {inputs} numbers",
            )
        layers.append(
            Layer(np.array(own.weights, np.float64), np.array(own.bias, np.float64), own.activation)
        )
    return Exported(layers, False)


class ControllerReader:
    """`space` is the box of the inputs, or None for labels.

    `check` refuses a label that it cannot have.
    """

    def __init__(
        self,
        names: Names,
        space: Floats | None,
        field: str,
        check: Callable[[Any, str], None],
        is_rounded: bool = True,
    ) -> None:
        self._names, self._space, self._field, self._check, self._is_rounded = (
            names,
            space,
            field,
            check,
            is_rounded,
        )

    def read(self, given: ControllerFields) -> tuple[Controller, dict[str, Any]]:
        schedule, first, field = given.schedule or [[]], given.first, self._field
        given, count = self._long_form(given), len(schedule[0])
        for t in (t for t, row in enumerate(schedule) if len(row) != count):
            raise _fault(
                f"{field}.schedule[{t}]",
                f"has {len(schedule[t])} numbers, but the first row has {count}",
            )
        if first is not None and given.memory:
            raise _fault(f"{field}.first", "is for a policy without memory")
        exported = given.network and layers_of(given.network, f"{field}.network")
        network = Network(exported.layers, self._is_rounded) if exported else None
        cells = [cell.name for cell in given.memory]
        for k, name in enumerate(cells):
            if name and (name in (*self._names.listed, *cells[:k], "t", "pi", "u", "and", "or")):
                raise _fault(f"{field}.memory[{k}].name", "is taken")
        before, seeing = (
            self._names.with_controller(cells, count, 0),
            self._names.with_controller(cells, count, network.outputs if network else 0),
        )
        found = Controller(
            self._names.coordinates,
            np.zeros((2, 0)) if self._space is None else self._space,
            network=network,
            schedule=np.array(schedule, np.float64),
            first=None if first is None else self.choice(first, f"{field}.first"),
        )
        found.initial = [
            self._program(str(cell.initial), self._names, f"memory[{k}].initial")
            for k, cell in enumerate(given.memory)
        ]
        found.following = [
            self._program(cell.next, seeing, f"memory[{k}].next", may_act=True)
            for k, cell in enumerate(given.memory)
            if cell.next
        ]
        formula, rules = given.formula, given.rules
        if given.network and exported:
            found.inputs = self._inputs(given.network, exported.layers[0].weights.shape[1], before)
            formula, rules = self._around(given, given.network, exported)
        found.outputs = self._outputs(formula, seeing) if formula else []
        found.rules = [
            self._rule(own, k, len(rules or ()), seeing) for k, own in enumerate(rules or ())
        ]
        self._require_memory_set(found)
        return found, _stated(found, seeing)

    def _long_form(self, given: ControllerFields) -> ControllerFields:
        forms = [name for name in ("formula", "rules", "pid", "thermostat") if getattr(given, name)]
        if len(forms) > 1 or not (forms or given.network):
            raise _fault(
                self._field, "needs one of formula, rules, pid and thermostat, or a network"
            )
        if (given.pid or given.thermostat) and (given.memory or given.network):
            raise _fault(
                f"{self._field}.{forms[0]}",
                "takes no memory and no network. Write it as a formula or rules",
            )
        if given.pid:
            return short_forms.pid(given.pid, self._names, self._space, f"{self._field}.pid")
        return (
            short_forms.thermostat(given.thermostat, self._names, f"{self._field}.thermostat")
            if given.thermostat
            else given
        )

    def _program(
        self,
        text: str,
        names: Names,
        place: str,
        *,
        is_condition: bool = False,
        may_act: bool = False,
        clip: list[float] | None = None,
    ) -> Program:
        field = f"{self._field}.{place}"
        formula = names.read(text, field, is_condition)
        if names.reads_action(formula) and not may_act:
            raise _fault(
                field, "uses the action that it helps to choose. Keep the last action in memory"
            )
        if formula.reads(range(names.coordinates.measured, names.coordinates.logged)):
            raise _fault(
                field,
                "uses a filter, which is the plant's and is not measured. Keep its own in memory",
            )
        try:
            if clip:
                formula.clip(*clip)
        except FormulaError as error:
            raise pointing(text, error.position, field, error.fault) from None
        return Program(formula, names, field, _FLOAT32 * self._is_rounded)

    def _inputs(self, given: NetworkFields, count: int, names: Names) -> list[Program]:
        texts = given.inputs or [f"x[{i}]" for i in range(names.coordinates.measured)]
        if len(texts) != count:
            what = "inputs has" if given.inputs else "a state has"
            raise _fault(
                f"{self._field}.network",
                f"takes {count} numbers, but {what} {len(texts)}. Give a formula for each "
                "in inputs",
            )
        return [self._program(text, names, f"network.inputs[{i}]") for i, text in enumerate(texts)]

    def _around(
        self, given: ControllerFields, network: NetworkFields, exported: Exported
    ) -> tuple[list[str] | None, list[RuleFields] | None]:
        """The formulas or the rules that turn its outputs into the action."""
        count, field = len(exported.layers[-1].bias), f"{self._field}.network"
        if given.formula or given.rules:
            if exported.chooses or network.labels:
                raise _fault(
                    field, "chooses the action itself, so it takes no formula and no rules"
                )
            return given.formula, given.rules
        if self._space is not None and not (exported.chooses or network.labels):
            if count != self._space.shape[1]:
                raise _fault(
                    field, f"has {count} outputs, but action_space has {self._space.shape[1]}"
                )
            return [f"y[{i}]" for i in range(count)], None
        if count > MOST_RULES:
            raise TooLargeError(
                f"{field} chooses among {count} actions, and the limit is {MOST_RULES}.",
                field=field,
                limit=MOST_RULES,
            )
        if count == 1:
            raise _fault(
                field,
                "has one output. Give action_space if that is the action, or rules about y[0]",
            )
        if len(labels := network.labels or [*range(count)]) != count:
            raise _fault(f"{field}.labels", f"needs {count} actions, one for each output")
        for i, label in enumerate(labels if self._space is None else ()):
            self._check(label, f"{field}.labels[{i}]")
        return None, short_forms.largest(labels)

    def _outputs(self, texts: list[str], names: Names) -> list[Program]:
        if self._space is None:
            raise InvalidInputError(
                f"{self._field}.formula gives numbers, so it needs action_space. Labels "
                "take rules.",
                field="action_space",
            )
        if len(texts) != self._space.shape[1]:
            raise _fault(
                f"{self._field}.formula",
                f"has {len(texts)} formulas, but action_space has {self._space.shape[1]} inputs",
            )
        return [
            self._program(text, names, f"formula[{j}]", clip=self._space[:, j].tolist())
            for j, text in enumerate(texts)
        ]

    def choice(self, action: Any, field: str) -> Choice:
        """Inputs are clipped."""
        if self._space is None:
            self._check(action, field)
            return cast(Choice, action)
        if isinstance(action, str) or np.size(action) != self._space.shape[1]:
            raise _fault(field, "needs a number for each input of action_space")
        return cast(Choice, np.clip(action, *self._space).tolist())

    def _rule(self, given: RuleFields, k: int, count: int, names: Names) -> Rule:
        field = f"{self._field}.rules[{k}]"
        if (given.when is None) != (k == count - 1):
            raise _fault(
                field,
                "is the last rule, which has no condition: it covers all other states"
                if given.when
                else "needs a condition in when, since rules follow it",
            )
        when = (
            self._program(given.when, names, f"rules[{k}].when", is_condition=True)
            if given.when
            else None
        )
        return Rule(
            when,
            self.choice(given.action, f"{field}.action"),
            None if given.memory is None else np.array(given.memory, np.float64),
        )

    def _require_memory_set(self, found: Controller) -> None:
        size, by_rules = (
            len(found.initial),
            [own.memory for own in found.rules if own.memory is not None],
        )
        is_by_rules = len(by_rules) == len(found.rules) > 0 and all(
            len(own) == size for own in by_rules
        )
        if not (len(found.following) == size and not by_rules) and not (
            is_by_rules and not found.following
        ):
            raise _fault(
                f"{self._field}.memory",
                "needs either next in every cell, or a number for every cell in the "
                "memory of every rule",
            )
        for program in found.following:
            for rule in found.rules:
                program.require_number(rule.choice)


def _stated(found: Controller, names: Names) -> dict[str, Any]:
    def texts(programs: list[Program]) -> list[str]:
        return [names.by_number(own.formula) for own in programs]

    def rule(own: Rule) -> dict[str, Any]:
        fields = {
            "when": own.when and texts([own.when])[0],
            "action": own.choice,
            "memory": None if own.memory is None else own.memory.tolist(),
        }
        return {name: value for name, value in fields.items() if value is not None}

    memory = [{"initial": text} for text in texts(found.initial)]
    for cell, text in zip(memory, texts(found.following), strict=False):
        cell["next"] = text
    stated: dict[str, Any] = {
        "formula": texts(found.outputs),
        "rules": [*map(rule, found.rules)],
        "memory": memory,
    }
    if found.network:
        layers = [
            {"weights": w.tolist(), "bias": b.tolist(), "activation": name}
            for w, b, name in found.network.layers
        ]
        stated["network"] = {"inputs": texts(found.inputs), "layers": layers}
    stated["schedule"] = found.schedule.tolist() if found.schedule.size else None
    return {name: value for name, value in stated.items() if value} | (
        {} if found.first is None else {"first": found.first}
    )
