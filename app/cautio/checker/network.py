"""A neural network on a set, with room for its being run in float32."""

from cautio.checker.affine import Form, line_near, narrowed
from cautio.checker.elementary import BITS, ONE, fixed, times
from cautio.checker.exact import dot, wholes
from cautio.checker.formula import TANH
from cautio.checker.reading import Json
from cautio.checker.size import MOST_LAYERS, MOST_UNITS, require_at_most

_ACTIVATIONS = ("none", "relu", "tanh", "sigmoid")
# Runtimes approximate tanh and the sigmoid to about 2⁻²¹.
_SMOOTH_ERROR = ONE >> 19


class Network:
    def __init__(self, layers: Json, inputs: int) -> None:
        require_at_most(layers, layers.length(), MOST_LAYERS, "layers")
        self.layers, self.outputs = [], inputs
        for layer in layers:
            units = require_at_most(
                layer,
                layer.only("weights", "bias", "activation")["bias"].length(),
                MOST_UNITS,
                "units",
            )
            layer.require(units > 0 and layer["activation"].value in _ACTIVATIONS, "is not a layer")
            rows = [wholes(row) for row in layer["weights"].matrix(units, self.outputs)]
            self.layers.append(
                (rows, [*map(fixed, layer["bias"].vector(units))], layer["activation"].value)
            )
            self.outputs = units

    def enclose(self, inputs: list[Form]) -> list[Form]:
        """A unit is held as weights on 1, the inputs, and the generators that activations add."""
        n, width = len(inputs), max(len(own.terms) for own in inputs)
        columns = [*zip(*(x.terms + [0] * (width - len(x.terms)) for x in inputs), strict=True)]
        units = [
            Form([ONE * (j == i + 1) for j in range(n + 1)], 0, *x[2:])
            for i, x in enumerate(inputs)
        ]
        errors, count = [x.error for x in inputs], n + 1

        def on_set(terms: list[int], error: int) -> Form:
            own = [dot(terms[1 : n + 1], column) >> BITS for column in columns]
            own[0] += terms[0]
            carried = times(1, dot([*map(abs, terms[1 : n + 1])], errors))
            return narrowed(own, error + carried + sum(map(abs, terms[n + 1 :])) + width)

        for rows, bias, activation in self.layers:
            alive = [k for k, own in enumerate(units) if own.low or own.high]
            held = [
                *zip(
                    *(units[k].terms + [0] * (count - len(units[k].terms)) for k in alive),
                    strict=True,
                )
            ]
            # A sum of k products errs by k roundoffs of their sizes, and rounding its parts by
            # four.
            share = len(units) + 4
            loads = [
                (units[k].error << 24) + share * max(-units[k].low, units[k].high) for k in alive
            ]
            # Each truncated weight is off by a unit, times an input.
            truncated = (
                count
                + sum(max(-x.low, x.high) + sum(map(abs, x.terms)) for x in inputs) // ONE
                + n
                + 2
            )
            units = []
            for (weights, one), level in zip(rows, bias, strict=True):
                weights = [weights[k] for k in alive]
                terms = [dot(weights, column) // one for column in held] or [0] * count
                terms[0] += level
                error = (
                    dot([*map(abs, weights)], loads) // one + share * abs(level) >> 24
                ) + truncated
                *_, low, high = on_set(terms, error)
                slope, middle, size, ends = _activated(activation, low, high)
                terms = [slope * x >> BITS for x in terms]
                terms[0] += middle
                error = (
                    times(slope, error)
                    + truncated
                    + _SMOOTH_ERROR * (activation in _ACTIVATIONS[2:])
                )
                if size:
                    terms, count = [*terms, *[0] * (count - len(terms)), size], count + 1
                units.append(Form(terms, error, *ends))
        return [
            on_set(terms, error)._replace(low=low, high=high) for terms, error, low, high in units
        ]


def _activated(activation: str, low: int, high: int) -> tuple[int, int, int, tuple[int, int]]:
    """A slope, a level and an error for a line, and the range."""
    if activation == "none" or (activation == "relu" and low >= 0):
        return ONE, 0, 0, (low, high)
    if activation == "relu":
        slope = (high << BITS) // (high - low) if high > 0 else 0
        size = max(times(-slope, low), times(ONE - slope, high), 0) + 1 >> 1
        return slope, size, size, (0, max(high, 0))
    # The sigmoid is (1 + tanh(x/2))/2.
    half = activation == "sigmoid"
    slope, least, most, (first, last) = line_near(TANH, 0.0, low >> half, -(-high >> half))
    ends = (
        (first + half * ONE >> half) - _SMOOTH_ERROR,
        (last + half * (ONE + 1) >> half) + _SMOOTH_ERROR,
    )
    size = (most - least >> 1 + half) + 4 + (max(-low, high) >> BITS)
    return (
        max(slope, 0) >> 2 * half,
        (least + most >> 1) + half * ONE >> half,
        size + times(max(-slope, 0), max(-low, high)),
        ends,
    )
