"""An ONNX file as checked nodes, with the shapes and constants that no input changes.

Faults that only a damaged file can have are raised as ValueError.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cautio.errors import InvalidInputError, TooLargeError

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

Array = NDArray[Any]
Shape = tuple[int, ...]

MOST_WEIGHTS = 1_000_000
_MOST_NODES = 10_000
_MOST_AXES = 16
# Of all arrays together: room for each weight to be renamed, cast and transposed.
_MOST_NUMBERS = 16 * MOST_WEIGHTS
# Before this, broadcasting followed other rules.
_OLDEST_OPSET = 7
_TYPES = {1: "float32", 6: "int32", 7: "int64", 9: "bool", 11: "float64"}

RESHAPES = {"Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze"}
# IEEE 754 fixes every bit of these, which it does not for Exp or Tanh.
_EXACT: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Abs": np.abs,
    "Equal": np.equal,
    "Where": np.where,
}
_BROADCASTS = {*_EXACT, "Pow"}
_UNARY = {"Cast", "Clip", "Relu", "Tanh", "Sigmoid", "Softmax", "LogSoftmax", "Exp", "Log", "Sqrt"}
_REDUCTIONS = {"ArgMax", "ReduceMean", "ReduceLogSumExp"}
# For the weights and for lists of sizes. The input's values may not pass through them.
SELECTIONS = {"Constant", "ConstantOfShape", "Gather", "Slice", "Transpose"}
_OTHERS = {"Shape", "Expand", "Concat", "Gemm", "MatMul", "Conv"}
_KNOWN = RESHAPES | SELECTIONS | _BROADCASTS | _UNARY | _REDUCTIONS | _OTHERS
_RANDOM = ("Random", "Multinomial", "Bernoulli")


class Node(NamedTuple):
    operator: str
    inputs: list[str]  # "" for one that is left out
    output: str
    options: dict[str, Any]


class Graph:
    """The ancestors of the first output, in order, and the tensors that they name."""

    def __init__(self, model: "ModelProto", field: str) -> None:
        self.field = field
        self._numbers = 0
        graph = model.graph
        self.require(len(graph.node), _MOST_NODES, "operations")
        (self.opset,) = {o.version for o in model.opset_import if o.domain in ("", "ai.onnx")}
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in tensors]
        if len(inputs) != 1:
            raise InvalidInputError(
                f"The network has {len(inputs)} inputs. Export it with one: the observation.",
                field=field,
            )
        self.input, self.output = inputs[0].name, graph.output[0].name
        self.shape, self.dtype = self._declared(inputs[0])
        names = [self.input, *(tensor.name for tensor in graph.initializer)]
        names += [tensor.values.name for tensor in graph.sparse_initializer]
        names += [name for node in graph.node for name in node.output if name]
        if len(set(names)) < len(names) or "" in names:
            raise ValueError("a name is missing or repeated")
        needed, ancestors = {self.output}, []
        for node in reversed(graph.node):
            if needed.intersection(node.output):
                needed.update(filter(None, node.input))
                ancestors.append(node)
        redefined = {f.name for f in model.functions if f.domain in ("", "ai.onnx")}
        self.nodes = [self._node(node, redefined) for node in reversed(ancestors)]
        self.constants = {name: self._array(t) for name, t in tensors.items() if name in needed}

    def refusal(self, operator: str, reason: str) -> InvalidInputError:
        message = f"The ONNX operator {operator} {reason}."
        return InvalidInputError(message, field=self.field, operator=operator)

    def require(self, count: int, most: int, things: str) -> None:
        if count > most:
            message = f"The network has more than {most:,} {things}."
            raise TooLargeError(message, field=self.field, limit=most)

    def reserve(self, shape: Sequence[int]) -> None:
        """Called before an array is made, because a few bytes can ask for any size."""
        if len(shape) > _MOST_AXES or min(shape, default=0) < 0:
            raise ValueError("an impossible shape")
        size = math.prod(max(length, 1) for length in shape)
        self.require(size, MOST_WEIGHTS, "weights")
        self._numbers += size
        self.require(self._numbers, _MOST_NUMBERS, "numbers in its constants and layers")

    def type_of(self, code: int, **facts: str) -> np.dtype[Any]:
        from onnx import TensorProto

        if code not in _TYPES:
            name = TensorProto.DataType.Name(code).lower()
            where = f" (in {facts['operator']})" if facts else ""
            message = f"The network uses {name} numbers{where}. Export it in float32."
            raise InvalidInputError(message, field=self.field, **facts)
        return np.dtype(_TYPES[code])

    def _declared(self, value: "ValueInfoProto") -> tuple[Shape, np.dtype[Any]]:
        dtype = self.type_of(value.type.tensor_type.elem_type)
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        if len(shape) > 1 and shape[0] <= 0:
            shape[0] = 1  # the batch
        if dtype.kind != "f" or min(shape, default=0) <= 0 or len(shape) > _MOST_AXES:
            raise InvalidInputError(
                "The network's input must be float32 or float64, and of a fixed size but for "
                "the batch.",
                field=self.field,
            )
        return tuple(shape), dtype

    def _node(self, node: "NodeProto", redefined: set[str]) -> Node:
        from onnx import TensorProto, defs, helper

        operator = str(node.op_type)[:64]
        if operator.startswith(_RANDOM):
            raise self.refusal(operator, "is random. Export the actor with deterministic=True")
        if node.domain not in ("", "ai.onnx") or operator in redefined:
            raise self.refusal(operator, "has a custom definition, which is not supported")
        if operator not in _KNOWN:
            raise self.refusal(operator, "is not supported")
        newest = defs.onnx_opset_version()
        if not _OLDEST_OPSET <= self.opset <= newest:
            reason = f"is of opset {self.opset}. Export with opset {_OLDEST_OPSET} to {newest}"
            raise self.refusal(operator, reason)
        if not defs.has(operator, self.opset):
            raise self.refusal(operator, f"does not exist in opset {self.opset}")
        schema, options = defs.get_schema(operator, self.opset), dict[str, Any]()
        if not schema.min_input <= len(node.input) <= min(schema.max_input, _MOST_NODES):
            raise self.refusal(operator, "has the wrong number of inputs")
        for given in node.attribute:
            known: Any = schema.attributes.get(given.name)
            if known is None or int(known.type) != given.type or given.name in options:
                raise self.refusal(operator, "has an attribute that is not valid")
            value = helper.get_attribute_value(given)
            is_tensor = isinstance(value, TensorProto)
            options[given.name] = self._array(value, operator=operator) if is_tensor else value
        (output,) = node.output
        return Node(operator, list(node.input), output, options)

    def _array(self, tensor: "TensorProto", **facts: str) -> Array:
        from onnx import numpy_helper

        # to_array would open whichever file the tensor names.
        if tensor.data_location or tensor.external_data:
            raise InvalidInputError(
                "The network keeps weights in another file. Export it with external_data=False.",
                field=self.field,
                **facts,
            )
        self.type_of(tensor.data_type, **facts)
        self.reserve(tensor.dims)
        return numpy_helper.to_array(tensor)

    def fold(self, node: Node, arrays: list[Any]) -> Array:
        """The value of a node whose inputs are all constant, where every runtime agrees on it."""
        operator, options = node.operator, node.options
        if operator in SELECTIONS:
            return np.asarray(self._select(node, arrays))
        shape = shape_of(node, arrays)
        self.reserve(shape)
        first: Array = arrays[0]
        if operator in RESHAPES:
            return first.reshape(shape)
        if operator == "Expand":
            return np.broadcast_to(first, shape)
        if operator == "Cast":
            cast = first.astype(self.type_of(options["to"], operator=operator))
            if cast.dtype.kind == "f" or np.array_equal(cast, first):
                return cast
        elif len({array.dtype for array in arrays[operator == "Where" :]}) > 1:
            raise self.refusal(operator, "mixes types of number")
        elif operator == "Concat":
            return np.concatenate(arrays, options["axis"])
        elif operator in _EXACT and (operator != "Div" or first.dtype.kind == "f"):
            return np.asarray(_EXACT[operator](*arrays))
        raise self.refusal(
            operator,
            "makes a constant whose exact value may depend on the runtime. Compute it before "
            "the export",
        )

    def _select(self, node: Node, arrays: list[Any]) -> Any:
        options = node.options
        if node.operator == "Constant":
            ((kind, value),) = options.items()
            if kind == "value":
                return value
            if not kind.startswith(("value_float", "value_int")):
                raise self.refusal("Constant", f"is not supported with {kind}")
            self.reserve(np.shape(value))
            return np.array(value, np.float32 if "float" in kind else np.int64)
        first = arrays[0]
        if node.operator == "ConstantOfShape":
            self.reserve(shape := _whole(first))
            return np.full(shape, options.get("value", np.float32(0)).reshape(()))
        if node.operator == "Transpose":
            return first.transpose(options.get("perm"))
        if node.operator == "Gather":
            axis = range(first.ndim)[options.get("axis", 0)]
            self.reserve((*first.shape[:axis], *arrays[1].shape, *first.shape[axis + 1 :]))
            return first.take(arrays[1], axis)
        names = ("starts", "ends", "axes", "steps")
        starts, ends, axes, steps = (_listed(node, arrays, n, i) for i, n in enumerate(names, 1))
        if set(steps) - {1}:
            raise self.refusal("Slice", "is supported only with a step of 1")
        cuts = [slice(None)] * first.ndim
        for axis, start, end in zip(axes or range(len(starts)), starts, ends, strict=True):
            cuts[axis] = slice(start, end)
        return first[tuple(cuts)]


def shape_of(node: Node, values: list[Any]) -> Shape:
    """The result's shape. Lists of sizes and axes must be arrays; the rest need only a shape."""
    operator, options = node.operator, node.options
    shape: Shape = values[0].shape
    if operator in _BROADCASTS:
        return np.broadcast_shapes(*(value.shape for value in values))
    if operator in _REDUCTIONS:
        return _reduced(node, values)
    if operator in ("Gemm", "MatMul"):
        left, right = factor_shapes(node, values)
        if left[-1] != right[-min(2, len(right))]:
            raise ValueError("factors that do not fit")
        batch = np.broadcast_shapes(left[:-2], right[:-2])
        return (*batch, *left[-2:-1], *right[1:][-1:])
    if operator == "Expand":
        return np.broadcast_shapes(shape, _whole(values[1]))
    if operator == "Concat":
        axis = range(len(shape))[options["axis"]]
        if len({(v.shape[:axis], v.shape[axis + 1 :]) for v in values}) > 1:
            raise ValueError("parts that do not fit")
        return (*shape[:axis], sum(value.shape[axis] for value in values), *shape[axis + 1 :])
    if operator in RESHAPES:
        return _reshaped(node, values)
    if operator in _UNARY:
        return shape
    raise ValueError("an operator without a rule")


def factor_shapes(node: Node, values: list[Any]) -> tuple[Shape, Shape]:
    left, right = values[0].shape, values[1].shape
    if node.operator == "Gemm" and not len(left) == len(right) == 2:
        raise ValueError("factors that are not matrices")
    return (
        left[::-1] if node.options.get("transA") else left,
        right[::-1] if node.options.get("transB") else right,
    )


def _reduced(node: Node, values: list[Any]) -> Shape:
    shape, options = values[0].shape, node.options
    every = range(len(shape))
    axes = [options.get("axis", 0)] if node.operator == "ArgMax" else _listed(node, values, "axes")
    gone = {every[axis] for axis in axes or (() if options.get("noop_with_empty_axes") else every)}
    kept = [axis for axis in every if options.get("keepdims", 1) or axis not in gone]
    return tuple(1 if axis in gone else shape[axis] for axis in kept)


def _reshaped(node: Node, values: list[Any]) -> Shape:
    # A stand-in without memory, on which NumPy checks the sizes and axes.
    shape = values[0].shape
    blank = np.broadcast_to(False, shape)
    match node.operator:
        case "Flatten":
            if abs(axis := node.options.get("axis", 1)) > len(shape):
                raise ValueError("no such axis")
            return math.prod(shape[:axis]), math.prod(shape[axis:])
        case "Reshape":
            sizes = _whole(values[1])
            if min(sizes, default=0) < -1:
                raise ValueError("an impossible shape")
            if not node.options.get("allowzero"):
                sizes = tuple(size or shape[axis] for axis, size in enumerate(sizes))
            blank = blank.reshape(sizes)
        case "Squeeze":
            blank = blank.squeeze(_listed(node, values, "axes") or None)
        case "Unsqueeze":
            blank = np.expand_dims(blank, _listed(node, values, "axes"))
    return blank.shape


def _listed(node: Node, values: list[Any], name: str, place: int = 1) -> Shape:
    """A list that older opsets give as an attribute, and newer ones as an input."""
    if place < len(values) and values[place] is not None:
        return _whole(values[place])
    return _whole(np.array(node.options.get(name, ()), np.int64))


def _whole(array: Array) -> Shape:
    if array.dtype.kind != "i" or array.ndim > 1 or array.size > _MOST_AXES:
        raise ValueError("not a short list of whole numbers")
    return tuple(array.ravel().tolist())
