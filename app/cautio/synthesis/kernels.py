"""A fitted model of one mode, evaluated at points."""

import math
from typing import NamedTuple

import numpy as np

from cautio.checker.formula import ADD, CONSTANT, MAX, MULTIPLY, VARIABLE
from cautio.formulas.enclosure import STEP
from cautio.formulas.functions import is_defined, value_of
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import inner, kernel, routine
from cautio.reachability.neighbours import Nearness, depth_in_data

# Rows of `Model.bases` and of `Model.branches`.
MIDDLE, HALF, PERIOD = range(3)
START, LENGTH = range(2)
# An output's entry in `Model.sources`, unless it is the number of a formula.
POLYNOMIAL, NOTHING = -1, -2


class Model(NamedTuple):
    """Its outputs are the next state's variables, and then the reward."""

    sources: Ints
    spans: Ints  # output × (first term, stop)
    terms: Ints
    coefficients: Floats
    bases: Floats  # output × row × variable
    operations: Ints  # of all formulas
    numbers: Floats
    formulas: Ints  # formula × (first operation, stop, result)
    branches: Floats
    label: float


@inner
def _formula(model: Model, k: int, point: Floats, step: float, work: Floats) -> float:
    first = model.formulas[k, 0]
    for i in range(model.formulas[k, 1] - first):
        kind, a, b = (
            model.operations[first + i, 0],
            model.operations[first + i, 1],
            model.operations[first + i, 2],
        )
        number = model.numbers[first + i]
        if kind == CONSTANT:
            work[i] = number
        elif kind == VARIABLE:
            work[i] = point[a] if a >= 0 else step if a == STEP else model.label
        elif kind == ADD:
            work[i] = work[a] + work[b]
        elif kind == MULTIPLY:
            work[i] = work[a] * work[b]
        elif kind == MAX:
            work[i] = max(work[a], work[b])
        else:
            work[i] = (
                value_of(kind, number, work[a])
                if is_defined(kind, number, work[a], work[a])
                else math.nan
            )
    return float(work[model.formulas[k, 2]])


@inner
def _polynomial(model: Model, i: int, point: Floats, levels: Floats) -> float:
    """In the basis of `proposals.polynomial`."""
    first, stop, total = model.spans[i, 0], model.spans[i, 1], 0.0
    for j in range(len(point)):
        most, period = 0, model.bases[i, PERIOD, j]
        for t in range(first, stop):
            most = max(most, model.terms[t, j])
        levels[j, 0] = 1.0
        if most > 0 and period > 0.0:
            cos, sin = (
                math.cos(math.tau / period * point[j]),
                math.sin(math.tau / period * point[j]),
            )
            levels[j, 1], levels[j, 2] = sin, cos
            for k in range(3, most + 1, 2):
                levels[j, k] = levels[j, k - 2] * cos + levels[j, k - 1] * sin
                levels[j, k + 1] = levels[j, k - 1] * cos - levels[j, k - 2] * sin
        elif most > 0:
            levels[j, 1] = x = (point[j] - model.bases[i, MIDDLE, j]) / model.bases[i, HALF, j]
            for k in range(2, most + 1):
                levels[j, k] = 2 * x * levels[j, k - 1] - levels[j, k - 2]
    for t in range(first, stop):
        term = model.coefficients[t]
        for j in range(len(point)):
            term *= levels[j, model.terms[t, j]]
        total += term
    return total


@inner
def _principal(model: Model, points: Floats, k: int, point: Floats) -> None:
    for j in range(len(point)):
        start, length = model.branches[START, j], model.branches[LENGTH, j]
        point[j] = start + (points[k, j] - start) % length if length > 0.0 else points[k, j]


@routine
def _step(
    model: Model,
    points: Floats,
    k: int,
    step: float,
    found: Floats,
    point: Floats,
    levels: Floats,
    work: Floats,
) -> None:
    """A periodic variable goes on from its own copy."""
    _principal(model, points, k, point)
    for i, source in enumerate(model.sources):
        found[k, i] = _formula(model, source, point, step, work) if source >= 0 else 0.0
        if source == POLYNOMIAL:
            is_change = i < len(model.sources) - 1 and model.branches[LENGTH, i] > 0.0
            found[k, i] = _polynomial(model, i, point, levels) + (
                points[k, i] if is_change else 0.0
            )


@kernel
def outputs_at(model: Model, points: Floats, steps: Floats) -> Floats:
    n, found = points.shape[1], np.empty((len(points), len(model.sources)))
    point, levels, work = np.empty(n), np.empty((n, 20)), np.empty(len(model.numbers))
    for k in range(len(points)):
        _step(model, points, k, steps[k], found, point, levels, work)
    return found


@kernel
def formula_at(model: Model, formula: int, points: Floats, steps: Floats) -> Floats:
    found, point, work = (
        np.empty(len(points)),
        np.empty(points.shape[1]),
        np.empty(len(model.numbers)),
    )
    for k in range(len(points)):
        _principal(model, points, k, point)
        found[k] = _formula(model, formula, point, steps[k], work)
    return found


@kernel
def depths_at(near: Nearness, logged: Floats) -> Floats:
    found = np.empty(len(logged))
    for k in range(len(logged)):
        found[k] = depth_in_data(near, logged[k])
    return found


@kernel
def rollout(
    model: Model, start: Floats, reference: Floats, gains: Floats, limits: Floats
) -> Floats:
    """The variables at each step, under feedback about a `reference` of them.

    The inputs stay within their `limits`, and the states within theirs, where the model was fitted.
    """
    (horizon, n), d = reference.shape, len(start)
    points, found = np.zeros((horizon, n)), np.empty((horizon, d + 1))
    point, levels, work = np.empty(n), np.empty((n, 20)), np.empty(len(model.numbers))
    for t in range(horizon):
        for j in range(n):
            if j < d:
                value = found[t - 1, j] if t else start[j]
            else:
                value = reference[t, j]
                for i in range(d):
                    value += gains[t, j - d, i] * (points[t, i] - reference[t, i])
            points[t, j] = min(max(value, limits[0, j]), limits[1, j])
        _step(model, points, t, float(t), found, point, levels, work)
    return points


@kernel
def adjoint(slopes: Floats, gains: Floats, is_free: Floats) -> Floats:
    """The gradient of the summed scores by the reference's inputs.

    `slopes` is step × variable × (next state, score). A clipped input has no feedback.
    """
    (horizon, n, _), d = slopes.shape, gains.shape[2]
    found, costate, pulls = np.zeros((horizon, n - d)), np.zeros(d), np.empty(n)
    for t in range(horizon - 1, -1, -1):
        for j in range(n):
            pulls[j] = slopes[t, j, d]
            for i in range(d):
                pulls[j] += slopes[t, j, i] * costate[i]
        for i in range(d):
            costate[i] = pulls[i]
        for j in range(n - d):
            found[t, j] = pulls[d + j] * is_free[t, j]
            for i in range(d):
                costate[i] += gains[t, j, i] * found[t, j]
    return found
