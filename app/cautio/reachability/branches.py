"""A set whose periodic variables may have wrapped, as cases in which none has."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from cautio.formulas.enclosure import ERROR
from cautio.formulas.program import Enclosure, Program
from cautio.numerics.arrays import Floats
from cautio.reachability.zonotope import Zonotope, around

# For each of some variables: where its principal branch starts, and its period.
Branches = dict[int, tuple[float, float]]

# Of a value and its period: far more than subtracting a multiple of 2π can err.
_SLACK = 2.0**-46


class Case(NamedTuple):
    """The part of a set in one branch of each variable. It is that many periods from principal."""

    turns: dict[int, int]
    part: Zonotope


def cases_of(whole: Zonotope, branches: Branches) -> list[Case]:
    """A set that lies across a cut is split into boxes, which share no generators with it."""
    choices = []
    for j, (start, period) in branches.items():
        low, high = whole.box[:, j].tolist()
        slack = _SLACK * (abs(low) + abs(high) + period)
        first, last = (math.floor((x - start) / period) for x in (low - slack, high + slack))
        # Of many turns, one that is passed through whole stands for all.
        turns = [first + 1] if last > first + 1 else range(first, last + 1)
        cuts = [(k, start + k * period - slack, start + (k + 1) * period + slack) for k in turns]
        choices.append([(j, k, max(low, a), min(high, b), last > first) for k, a, b in cuts])
    cases = []
    for chosen in product(*choices):
        part = whole
        if any(is_cut for *_, is_cut in chosen):
            box = whole.box.copy()
            for j, _, low, high, _ in chosen:
                box[:, j] = min(low, high), max(low, high)
            part = around(box, range(box.shape[1] - 1))
        cases.append(Case({j: k for j, k, *_ in chosen}, part))
    return cases


def turned_back(part: Zonotope, shifts: dict[int, float]) -> Zonotope:
    """Each shift that is not 0 adds a generator for its rounding, after the others."""
    rows = [j for j, shift in shifts.items() if shift]
    if not rows:
        return part
    by = np.array([shifts[j] for j in rows])
    errors, box = np.zeros((len(part.forms), len(rows))), part.box.copy()
    errors[rows, range(len(rows))] = slack = _SLACK * (
        np.abs(by) + np.abs(box[:, rows]).max(axis=0)
    )
    forms = np.ascontiguousarray(np.hstack([part.forms, errors]))
    forms[rows, 0] -= by
    box[:, rows] += np.outer([-1, 1], slack) - by
    return Zonotope(forms, box)


def enclosed(
    program: Program, branches: Branches, on: Zonotope, step: int, label: object = None
) -> Enclosure:
    """A formula sees each periodic variable in its principal branch, as the log has it."""
    number = float(label) if isinstance(label, int | float) else math.nan
    if not (read := {j: own for j, own in branches.items() if j in program.rows}):
        return program.enclose(*on, step, number)
    cases, found = cases_of(on, read), []
    for turns, part in cases:
        shifts = {j: k * read[j][1] for j, k in turns.items()}
        found.append(program.enclose(*turned_back(part, shifts), step, number))
    return joined(on, cases, found)


def joined(whole: Zonotope, cases: list[Case], found: list[Enclosure]) -> Enclosure:
    """What was found in each case, over the generators of the whole set."""
    width = whole.forms.shape[1]
    if cases[0].part is whole:
        forms, bounds = found[0]
        if forms.shape[1] > width:
            bounds[:, ERROR] += np.abs(forms[:, width:]).sum(axis=1)
            bounds[:, ERROR] *= 1 + _SLACK
        return Enclosure(np.ascontiguousarray(forms[:, :width]), bounds)
    ends = np.array([own.bounds for own in found])
    return between(ends[:, :, 1].min(axis=0), ends[:, :, 2].max(axis=0), width)


def between(low: Floats, high: Floats, width: int) -> Enclosure:
    forms = np.zeros((len(low), width))
    forms[:, 0] = middle = 0.5 * (low + high)
    errors = np.maximum(high - middle, middle - low) * (1 + _SLACK)
    return Enclosure(forms, np.column_stack([errors, low, high]))
