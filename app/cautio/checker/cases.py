"""Formulas and lemmas on a set whose periodic variables may have wrapped."""

import math
from collections.abc import Callable
from itertools import product

from cautio.checker.affine import Arithmetic, Form, between, constant, with_generators
from cautio.checker.formula import COS, SIN, VARIABLE, Formula
from cautio.checker.plant import Label, Plant
from cautio.checker.reading import RejectedError

_MOST_CASES = 256


def enclosed(
    plant: Plant,
    formula: Formula,
    joint: list[Form],
    t: int,
    label: Label,
    is_rounded: bool = False,
) -> Form:
    """`joint` has the variables, and then a controller's memory and its network's outputs."""
    rows = {number: j for j, number in enumerate(plant.numbers)}
    rows |= {
        plant.step + 1 + k: len(plant.numbers) + k for k in range(len(joint) - len(plant.numbers))
    }
    circles = {
        number: (kind, rows[plant.logged + a])
        for a, pair in enumerate(plant.angles)
        for kind, number in zip((COS, SIN), pair, strict=True)
    }
    read = {rows.get(own.first) for own in formula.operations if own.kind == VARIABLE}

    def evaluate(part: list[Form], turns: dict[int, int]) -> Form:
        arithmetic = Arithmetic(max(len(own.terms) for own in part), is_rounded)

        def variable(number: int) -> Form:
            if number in circles:
                return arithmetic.rounded(
                    arithmetic.unary(circles[number][0], part[circles[number][1]])
                )
            if number in rows:
                (centre, *rest), error, low, high = part[rows[number]]
                turn = turns.get(rows[number], 0)
                return arithmetic.rounded(
                    Form([centre - turn, *rest], error, low - turn, high - turn)
                )
            if number == plant.step:
                return constant(t)
            if number > plant.step or label is None or isinstance(label, str):
                raise RejectedError("A formula uses a value that it cannot have.")
            return constant(label)

        return arithmetic.closed(arithmetic.evaluate(formula, variable))

    return by_cases(plant, [j for j in plant.branches if j in read], joint, evaluate)


def by_cases(
    plant: Plant,
    periodic: list[int],
    joint: list[Form],
    work: Callable[[list[Form], dict[int, int]], Form],
) -> Form:
    """A set that lies across a cut is split into boxes, and only intervals are kept of those."""
    choices, is_cut = [], False
    for j in periodic:
        (start, period), (*_, low, high) = plant.branches[j], joint[j]
        first, last = ((x - start) // period for x in (low, high))
        turns = [k * period for k in ([first + 1] if last > first + 1 else range(first, last + 1))]
        choices.append([(j, k, max(low, start + k), min(high, start + k + period)) for k in turns])
        is_cut |= last > first
    if math.prod(map(len, choices)) > _MOST_CASES:
        raise RejectedError("The tube lies across too many cuts at once.")
    found = []
    for chosen in product(*choices):
        plant.tick()
        box = [x[2:] for x in joint]
        for j, _, low, high in chosen:
            box[j] = low, high
        part = with_generators([between(*own) for own in box], 1) if is_cut else joint
        found.append(work(part, {j: turn for j, turn, *_ in chosen}))
    return between(min(x.low for x in found), max(x.high for x in found)) if is_cut else found[0]
