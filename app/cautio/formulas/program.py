"""A formula as arrays for the kernel, over the rows of a set."""

from typing import NamedTuple

import numpy as np

from cautio.checker.formula import (
    CONSTANT,
    COS,
    EXP,
    LOG,
    POWER,
    SIN,
    VARIABLE,
    Formula,
    Operation,
    is_short,
)
from cautio.errors import InvalidInputError, UndefinedError
from cautio.formulas.enclosure import LABEL, STEP, enclose
from cautio.formulas.names import Names, pointing
from cautio.numerics.arrays import Floats


class Enclosure(NamedTuple):
    """Quantities as affine forms in a set's generators, each with an error and an interval."""

    forms: Floats  # quantity × (centre, generators)
    bounds: Floats  # quantity × (ERROR, LOW, HIGH)


class Program:
    """A logged cosine or sine is computed from its angle.

    A set's rows are the variables, and then a controller's memory, schedule and network's outputs.
    """

    def __init__(self, formula: Formula, names: Names, field: str, roundoff: float = 0.0) -> None:
        self.formula, self._field, coordinates = formula, field, names.coordinates
        rows = {number: row for row, number in enumerate(coordinates.variables)}
        rows |= {names.step + 1 + k: len(rows) + k for k in range(len(names.internal))}
        self._label = coordinates.count
        rows = {coordinates.count: LABEL, names.step: STEP} | rows
        on_circles = {
            number: (kind, rows[coordinates.logged + j])
            for j, angle in enumerate(coordinates.angles)
            for kind, number in zip((COS, SIN), angle, strict=True)
        }
        # The angles come first, for those to refer to.
        angles = [rows[number] for number in range(coordinates.logged, coordinates.count)]
        listed, self._added = [Operation(VARIABLE, row) for row in angles], len(angles)
        self.rows: set[int] = set()  # those whose own values it reads
        for kind, first, second, number in formula.operations:
            if kind != VARIABLE:
                listed.append(Operation(kind, first + len(angles), second + len(angles), number))
            elif first in on_circles:
                listed.append(Operation(on_circles[first][0], angles.index(on_circles[first][1])))
            else:
                listed.append(Operation(VARIABLE, rows[first]))
                self.rows.add(rows[first])
        self.operations = np.array([operation[:3] for operation in listed], np.int64)
        self.numbers = np.array([operation.number for operation in listed])
        self._roundoffs = np.array(
            [roundoff * (k >= len(angles) and not _is_exact(own)) for k, own in enumerate(listed)]
        )
        self.results = np.array([formula.result + len(angles)])

    def require_number(self, label: object) -> None:
        if LABEL in self.rows and isinstance(label, str):
            position = next(start for start, _, n in self.formula.mentions if n == self._label)
            fault = f"uses the action as a number, but the log has the action {label!r}"
            raise pointing(self.formula.text, position, self._field, fault)

    def enclose(self, forms: Floats, box: Floats, step: int, label: float) -> Enclosure:
        found, bounds, failed = enclose(
            self.operations,
            self.numbers,
            self._roundoffs,
            self.results,
            forms,
            box,
            float(step),
            label,
        )
        if failed >= 0:
            raise self._undefined(max(failed - self._added, 0), step, *bounds[0, 1:].tolist())
        return Enclosure(found, bounds)

    def _undefined(self, index: int, step: int, low: float, high: float) -> InvalidInputError:
        kind, *_, exponent = self.formula.operations[index]
        powers = {-1.0: "a division", 0.5: "sqrt"}
        name = {LOG: "log", EXP: "exp", POWER: powers.get(exponent, "a power")}.get(kind)
        fault = (
            f"may be undefined or overflow at step {step}, where {name or 'an operation'} is given "
            f"a value between {low:.6g} and {high:.6g}"
        )
        text, position = self.formula.text, self.formula.positions[index]
        return pointing(text, position, self._field, fault, UndefinedError, step=step)


def _is_exact(operation: Operation) -> bool:
    """Whether float32 holds it."""
    kind, row, _, number = operation
    return is_short(number) if kind == CONSTANT else kind == VARIABLE and row < 0


def stacked(found: list[Enclosure]) -> Enclosure:
    return (
        found[0] if len(found) == 1 else Enclosure(*map(np.concatenate, zip(*found, strict=True)))
    )


def noisy(found: Enclosure, noise: float) -> Enclosure:
    """Of one quantity, which it changes."""
    if noise:
        room = noise + 2.0**-50 * (noise + np.abs(found.bounds).max())
        found.bounds[0] += room, -room, room
    return found
