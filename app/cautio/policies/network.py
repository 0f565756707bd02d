"""A network on a set, by the zonotope rule of Singh et al. (2018), with room for float32."""

import numpy as np

from cautio.checker.formula import TANH
from cautio.formulas.enclosure import ERROR, HIGH, LOW
from cautio.formulas.functions import line_near, range_of
from cautio.formulas.program import Enclosure
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.jit import kernel
from cautio.numerics.outwards import FLOOR, up
from cautio.policies.layers import Layer

_NONE, _RELU, _TANH, _SIGMOID = range(4)
_CODES = {"none": _NONE, "relu": _RELU, "tanh": _TANH, "sigmoid": _SIGMOID}
# Runtimes approximate tanh and the sigmoid to about 2⁻²¹.
_FLOAT32, _SMOOTH_ERROR = 2.0**-24, 2.0**-19


class Network:
    def __init__(self, layers: list[Layer], is_rounded: bool) -> None:
        self.layers, self.outputs, self._rounding = layers, len(layers[-1].bias), float(is_rounded)
        self._sizes = [np.abs(layer.weights) for layer in layers]

    def enclose(self, inputs: Enclosure) -> Enclosure:
        """A unit is held as weights on 1, the inputs, and the generators that activations add."""
        n = len(inputs.forms)
        terms, errors, ends = np.eye(n, n + 1, 1), np.zeros(n), inputs.bounds[:, LOW:]
        # No sum of a unit's terms is larger than this, whatever cancels in it.
        reach = np.abs(inputs.forms).sum(axis=1) + inputs.bounds[:, ERROR]
        for (weights, bias, activation), sizes in zip(self.layers, self._sizes, strict=True):
            # A sum of k products errs by k roundoffs of their sizes, and rounding its parts by
            # four.
            count, level = len(terms) + 4, np.abs(bias)
            share = self._rounding * count * _FLOAT32
            errors = sizes @ (errors + share * np.abs(ends).max(axis=1)) + share * level
            reach, terms = sizes @ reach + level, weights @ terms
            terms[:, 0] += bias
            errors += 4 * (count + terms.shape[1]) * ROUNDOFF * (reach + errors)
            bounds = _on_set(terms, errors, *inputs)[1]
            smooth = self._rounding * _SMOOTH_ERROR
            terms, ends = _activated(_CODES[activation], smooth, terms, errors, reach, bounds)
        forms, bounds = _on_set(terms, errors, *inputs)
        bounds[:, LOW:] = ends
        return Enclosure(forms, bounds)


@kernel
def _on_set(terms: Floats, errors: Floats, inputs: Floats, known: Floats) -> tuple[Floats, Floats]:
    """The units over the generators of the inputs' set."""
    (units, count), (n, width) = terms.shape, inputs.shape
    forms, bounds = np.zeros((units, width)), np.empty((units, 3))
    for k in range(units):
        forms[k, 0], error, size = terms[k, 0], errors[k], abs(terms[k, 0])
        for i in range(n):
            error += abs(terms[k, 1 + i]) * known[i, ERROR]
            for g in range(width):
                forms[k, g] += terms[k, 1 + i] * inputs[i, g]
                size += abs(terms[k, 1 + i] * inputs[i, g])
        for g in range(n + 1, count):
            error += abs(terms[k, g])
        radius = error = error + 2 * (count + width + 4) * ROUNDOFF * (size + error) + FLOOR
        for g in range(1, width):
            radius += abs(forms[k, g])
        bounds[k, ERROR], bounds[k, LOW], bounds[k, HIGH] = (
            error,
            forms[k, 0] - radius,
            forms[k, 0] + radius,
        )
    return forms, bounds


@kernel
def _activated(
    code: int, smooth: float, terms: Floats, errors: Floats, reach: Floats, bounds: Floats
) -> tuple[Floats, Floats]:
    """Each unit becomes a line in itself, and a generator where it bends. It updates the errors."""
    units, count = terms.shape
    lines, ends, added = np.zeros((units, 3)), np.empty((units, 2)), 0
    for k in range(units):
        low, high, slope, level, size = bounds[k, LOW], bounds[k, HIGH], 1.0, 0.0, 0.0
        if code == _RELU and low < 0.0:
            slope = high / (high - low) if high > 0.0 else 0.0
            level = size = 0.5 * up(max(-slope * low, (1.0 - slope) * high, 0.0))
            low, high = 0.0, max(high, 0.0)
        elif code >= _TANH:
            # The sigmoid is (1 + tanh(x/2))/2.
            half = 0.5 if code == _SIGMOID else 1.0
            slope, least, most = line_near(TANH, 0.0, half * low, half * high)
            low, high = range_of(TANH, 0.0, half * low, half * high)
            slope, level, size = (
                slope * half**2,
                0.5 * half * (least + most) + (1.0 - half),
                0.5 * half * (most - least),
            )
            room = smooth + 8 * ROUNDOFF
            low, high = half * low + (1.0 - half) - room, half * high + (1.0 - half) + room
        reach[k] = abs(slope) * reach[k] + abs(level) + size
        errors[k] = abs(slope) * errors[k] + 8 * ROUNDOFF * reach[k] + smooth * (code >= _TANH)
        lines[k, 0], lines[k, 1], lines[k, 2], ends[k, 0], ends[k, 1] = (
            slope,
            level,
            size,
            low,
            high,
        )
        added += size > 0.0
    found, column = np.zeros((units, count + added)), count
    for k in range(units):
        for g in range(count):
            found[k, g] = lines[k, 0] * terms[k, g]
        found[k, 0] += lines[k, 1]
        if lines[k, 2] > 0.0:
            found[k, column], column = lines[k, 2], column + 1
    return found, ends
