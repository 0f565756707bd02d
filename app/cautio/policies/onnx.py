"""An exported actor as plain layers, for a batch of one. The graph is read and never run.

In real arithmetic the layers are the graph, and each step that rounds is in a layer: a product
with its bias and activation is one, and every other step is its own. Weights are the file's exact
values, but for a division, whose weight is the reciprocal rounded to float64.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cautio.errors import InvalidInputError
from cautio.policies.layers import Activation, Layer
from cautio.policies.onnx_graph import (
    MOST_WEIGHTS,
    RESHAPES,
    SELECTIONS,
    Array,
    Graph,
    Node,
    Shape,
    factor_shapes,
    shape_of,
)

_MOST_LAYERS = 64
_MOST_UNITS = 1024
# Each may round two close scores to a tie, so their number bounds how close those can be.
_MOST_SHIFTS = 2
_ACTIVATIONS: dict[str, Activation] = {"Relu": "relu", "Tanh": "tanh", "Sigmoid": "sigmoid"}
# Operators whose other inputs are sizes or axes.
_SIZED = {*RESHAPES, "Expand", "ReduceMean", "ReduceLogSumExp"}


class Exported(NamedTuple):
    """If `chooses`, the last layer gives scores, and the action is the index of the largest.

    A softmax or log-sum-exp before the choice is left out. It keeps the order in real arithmetic,
    but in float32 it can tie scores up to about 1e-6 apart, however small they are.
    """

    layers: list[Layer]
    chooses: bool


@dataclass(frozen=True, eq=False)
class _Signal:
    """A tensor that depends on the input. Its entries in row-major order are the units."""

    shape: Shape
    dtype: np.dtype[Any]
    layers: tuple[Layer, ...] = ()
    # What the last layer can still take in.
    room: Literal["bias", "activation", "nothing"] = "nothing"
    # What has become of the last layer's values.
    form: Literal["values", "log-sum-exp", "shifted", "softmax", "index"] = "values"
    shifts: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class _Unread(NamedTuple):
    """Refused only if its values are used: actors take just the shape of their noise's scale."""

    shape: Shape
    refusal: InvalidInputError


_Value = Array | _Signal | _Unread


def read_onnx(content: bytes, field: str) -> Exported:
    """The chain of layers from the graph's one input to its first output."""
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        with np.errstate(all="ignore"):
            return _trace(Graph(onnx.ModelProto.FromString(content), field))
    except (DecodeError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as why:
        raise InvalidInputError("The file is not ONNX, or it is damaged.", field=field) from why


def _trace(graph: Graph) -> Exported:
    start = _Signal(graph.shape, graph.dtype)
    graph.require(start.size, _MOST_UNITS, "units in a layer")
    values: dict[str, _Value] = {**graph.constants, graph.input: start}
    for node in graph.nodes:
        try:
            inputs = [values[name] if name else None for name in node.inputs]
            values[node.output] = _evaluate(graph, node, inputs)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as why:
            reason = "has inputs that are missing or do not fit. The file may be damaged"
            raise graph.refusal(node.operator, reason) from why
    end = values[graph.output]
    if isinstance(end, _Unread):
        raise end.refusal
    if not isinstance(end, _Signal):
        message = "The network's first output does not depend on its input."
        raise InvalidInputError(message, field=graph.field)
    if end.form not in ("values", "index"):
        last = next(node for node in reversed(graph.nodes) if node.operator not in RESHAPES)
        raise graph.refusal(last.operator, "is supported here only before a final ArgMax")
    layers = end.layers or _diagonal(graph, start, 1, 0).layers
    return Exported(list(layers), end.form == "index")


def _evaluate(graph: Graph, node: Node, inputs: list[Any]) -> _Value:
    operator = node.operator
    if operator == "Shape":
        sizes = inputs[0].shape[node.options.get("start") : node.options.get("end")]
        return np.array(sizes, np.int64)
    unread = [value.refusal for value in inputs if isinstance(value, _Unread)]
    signals = [value for value in inputs if isinstance(value, _Signal)]
    fixed = inputs if operator in SELECTIONS else inputs[1:] if operator in _SIZED else []
    if any(isinstance(value, _Signal | _Unread) for value in fixed):
        raise unread[0] if unread else graph.refusal(operator, "is supported only on constants")
    if operator in SELECTIONS:
        return graph.fold(node, inputs)
    if operator == "Conv":
        if unread:
            raise unread[0]
        return _convolve(graph, node, inputs)
    shape = shape_of(node, inputs)
    if unread:
        return _Unread(shape, unread[0])
    try:
        if not signals:
            return graph.fold(node, inputs)
        return replace(_follow(graph, node, inputs, signals, math.prod(shape)), shape=shape)
    except InvalidInputError as refusal:
        return _Unread(shape, refusal)


def _follow(graph: Graph, node: Node, inputs: list[Any], signals: list[_Signal], n: int) -> _Signal:
    """The node's result, which has n entries, but for its shape."""
    operator, x = node.operator, signals[0]
    if operator in ("Softmax", "LogSoftmax", "ReduceLogSumExp", "ArgMax"):
        return _rank(graph, node, x, n)
    if len(signals) > 1:
        y = signals[1]
        is_own = x.layers is y.layers and x.shifts == y.shifts and y.form == "log-sum-exp"
        if operator == "Sub" and is_own:
            return _rank(graph, node, x, n)
        raise graph.refusal(
            operator,
            "joins two values that depend on the input, as a residual connection or an ensemble "
            "does. Only a chain of layers is supported",
        )
    # d3rlpy stacks and averages an ensemble even of one.
    if operator in {*RESHAPES, "Expand", "Concat", "ReduceMean"} and n == x.size:
        return x
    if operator == "Cast":
        return _cast(graph, x, graph.type_of(node.options["to"], operator=operator))
    _require_plain(graph, node, x, inputs)
    if operator in ("Gemm", "MatMul"):
        return _multiply(graph, node, x, inputs)
    if n != x.size:
        raise graph.refusal(operator, "is not supported where it changes the number of values")
    if operator in ("Add", "Sub", "Mul", "Div"):
        return _combine(graph, node, x, inputs)
    if operator == "Neg":
        return _diagonal(graph, x, -1, 0)
    if operator == "Clip" and inputs[0] is x:
        return _clip(graph, node, x, inputs)
    if operator in _ACTIVATIONS:
        x = _diagonal(graph, x, 1, 0) if x.room == "nothing" else x
        last = x.layers[-1]._replace(activation=_ACTIVATIONS[operator])
        return replace(x, layers=(*x.layers[:-1], last), room="nothing")
    raise graph.refusal(operator, "is not supported on values that depend on the input")


def _three(inputs: list[Any]) -> list[Any]:
    return [*inputs, None, None][:3]


def _require_plain(graph: Graph, node: Node, x: _Signal, inputs: list[Any]) -> None:
    if x.form != "values":
        raise graph.refusal(node.operator, "is not supported after a softmax or an ArgMax")
    for array in (value for value in inputs if isinstance(value, np.ndarray)):
        if array.dtype != x.dtype:
            raise graph.refusal(node.operator, "mixes types of number")
        if node.operator != "Clip" and not np.isfinite(array).all():
            raise graph.refusal(node.operator, "has a weight that is not finite")


def _append(
    graph: Graph, x: _Signal, weights: Array, bias: Any, activation: Activation = "none"
) -> _Signal:
    if not weights.size:
        raise ValueError("an empty layer")
    graph.require(len(weights), _MOST_UNITS, "units in a layer")
    graph.require(len(x.layers) + 1, _MOST_LAYERS, "layers")
    graph.require(weights.size + sum(old.weights.size for old in x.layers), MOST_WEIGHTS, "weights")
    graph.reserve(weights.shape)
    bias = np.full(len(weights), bias, np.float64)
    layer = Layer(np.array(weights, np.float64, order="C"), bias, activation)
    return _Signal((len(weights),), x.dtype, (*x.layers, layer))


def _diagonal(graph: Graph, x: _Signal, scale: Any, bias: Any) -> _Signal:
    return _append(graph, x, np.diag(np.full(x.size, scale, np.float64)), bias)


def _shift(graph: Graph, x: _Signal, bias: Array) -> _Signal:
    if not bias.any():
        return x
    if x.room != "bias":
        return _diagonal(graph, x, 1, bias)
    last = x.layers[-1]._replace(bias=bias.astype(np.float64))
    return replace(x, layers=(*x.layers[:-1], last), room="activation")


def _cast(graph: Graph, x: _Signal, dtype: np.dtype[Any]) -> _Signal:
    if dtype in (x.dtype, np.float64) or (x.form == "index" and dtype.kind != "b"):
        return replace(x, dtype=dtype)
    if dtype != np.float32 or x.form != "values":
        raise graph.refusal("Cast", f"to {dtype} is not supported here")
    # Narrowing rounds, so it is a layer.
    return replace(_diagonal(graph, x, 1, 0), dtype=dtype)


def _combine(graph: Graph, node: Node, x: _Signal, inputs: list[Any]) -> _Signal:
    operator, is_first = node.operator, inputs[0] is x
    c = np.broadcast_to(inputs[is_first], shape_of(node, inputs)).astype(np.float64).ravel()
    if operator == "Add":
        return _shift(graph, x, c)
    if operator == "Sub":
        return _shift(graph, x, -c) if is_first else _diagonal(graph, x, -1, c)
    if operator == "Div":
        if not is_first:
            raise graph.refusal(operator, "divides by a value that depends on the input")
        c = 1 / c
        # A subnormal reciprocal would be less exact than the others.
        if not (np.isfinite(c) & (np.abs(c) >= np.finfo(np.float64).tiny)).all():
            raise graph.refusal(operator, "divides by zero, or by a number of extreme size")
    return x if (c == 1).all() else _diagonal(graph, x, c, 0)


def _multiply(graph: Graph, node: Node, x: _Signal, inputs: list[Any]) -> _Signal:
    a, b, c = _three(inputs)
    options = node.options
    if options.get("alpha", 1) != 1 or (c is not None and options.get("beta", 1) != 1):
        raise graph.refusal("Gemm", "is supported only with alpha and beta of 1")
    matrix = b if a is x else a
    if c is x or matrix.ndim > 2:
        raise graph.refusal(node.operator, "must multiply the input by one constant matrix")
    if factor_shapes(node, inputs)[0][-1] != x.size:
        raise graph.refusal(node.operator, "acts on several rows. Export with a batch of one")
    is_turned = not options.get("transB") if a is x else options.get("transA")
    weights = np.atleast_2d(matrix.T if is_turned else matrix)
    y = replace(_append(graph, x, weights, 0), room="bias")
    return y if c is None else _shift(graph, y, np.broadcast_to(c, shape_of(node, inputs)).ravel())


def _convolve(graph: Graph, node: Node, inputs: list[Any]) -> _Signal:
    x, kernel, bias = _three(inputs)
    options = node.options
    if not (
        [isinstance(value, _Signal) for value in (x, kernel, bias)] == [True, False, False]
        and x.shape == (1, *kernel.shape[1:])
        and kernel.ndim > 2
        and tuple(options.get("kernel_shape", x.shape[2:])) == x.shape[2:]
        and options.get("group", 1) == 1
        and options.get("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID")
        and not any(options.get("pads", ()))
        and set(options.get("dilations", ())) <= {1}
    ):
        raise graph.refusal("Conv", "is supported only if one kernel covers its whole input")
    _require_plain(graph, node, x, inputs)
    y = replace(_append(graph, x, kernel.reshape(len(kernel), x.size), 0), room="bias")
    y = y if bias is None else _shift(graph, y, bias.reshape(len(kernel)))
    return replace(y, shape=(1, len(kernel), *[1] * (kernel.ndim - 2)))


def _clip(graph: Graph, node: Node, x: _Signal, inputs: list[Any]) -> _Signal:
    """clip(x) = low + relu(x − low) − relu(x − high), in which no constant is rounded."""
    _, least, most = _three(inputs)
    low = node.options.get("min", -math.inf) if least is None else least.item()
    high = node.options.get("max", math.inf) if most is None else most.item()
    if not (low <= high and low < math.inf and high > -math.inf):
        raise graph.refusal("Clip", "has limits with no number between them")
    largest, eye = float(np.finfo(x.dtype).max), np.eye(x.size)
    has_low, has_high = low > -largest, high < largest
    if has_low and has_high:
        x = _append(graph, x, np.vstack([eye, eye]), np.repeat([-low, -high], x.size), "relu")
        return _append(graph, x, np.hstack([eye, -eye]), low)
    if has_low or has_high:
        sign, limit = (1, low) if has_low else (-1, high)
        return _diagonal(graph, _append(graph, x, sign * eye, -sign * limit, "relu"), sign, limit)
    return x


def _rank(graph: Graph, node: Node, x: _Signal, n: int) -> _Signal:
    """A step from the scores towards the index of the largest."""
    operator = node.operator
    if node.options.get("select_last_index"):
        raise graph.refusal(operator, "is not supported with select_last_index")
    if operator in ("Softmax", "LogSoftmax"):
        is_whole = x.shape[node.options.get("axis", -1 if graph.opset >= 13 else 1)] == x.size
    else:
        is_whole = operator == "Sub" or n == 1
    if not is_whole:
        raise graph.refusal(operator, "must run over all the scores of one observation")
    shifts = x.shifts + (operator in ("Sub", "LogSoftmax"))
    is_ordered = x.form in ("values", "shifted") or (x.form, operator) == ("softmax", "ArgMax")
    if not is_ordered or shifts > _MOST_SHIFTS:
        raise graph.refusal(operator, "is not supported on scores that are already normalised")
    if operator == "ArgMax":
        return replace(x, form="index", dtype=np.dtype(np.int64))
    if operator == "ReduceLogSumExp":
        return replace(x, form="log-sum-exp")
    return replace(x, form="softmax" if operator == "Softmax" else "shifted", shifts=shifts)
