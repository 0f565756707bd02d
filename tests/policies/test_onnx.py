import json
import math

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from scipy.special import expit

from cautio.errors import CautioError, InvalidInputError, TooLargeError
from cautio.policies.onnx import read_onnx
from tests.helpers import ROOT, shared_file

FOLDER = ROOT / "tests/data/onnx"
RECORDED = json.loads((FOLDER / "recorded.json").read_text())
ACTIVATIONS = {"relu": lambda v: np.maximum(v, 0), "tanh": np.tanh, "sigmoid": expit, "none": None}
CONSTANTS = {
    "W": np.float32([[1, -2, 0.3], [0.7, 5, -6]]),
    "V": np.float32([[1, -2], [0.3, 0.7], [5, -6]]),
    "b": np.float32([0.1, -0.2, 0.3]),
    "c": np.float32([3, -0.7]),
    "low": np.float32(-0.3),
    "high": np.float32(0.9),
    "zero": np.float32(0),
    "nan": np.float32("nan"),
    "inf": np.float32("inf"),
    "kernel": np.float32([[[1], [2]], [[3], [4]], [[5], [6]]]),
    "column": np.int64([2, 1]),
    "image": np.int64([0, -1, 1]),
    "first": np.int64([0]),
    "second": np.int64([1]),
    "huge": np.int64([10**6, 10**6]),
}


def node(text, **options):
    """From "y Add x c": the output, the operator and the inputs, with _ for one left out."""
    output, operator, *inputs = text.split()
    return helper.make_node(operator, [name.strip("_") for name in inputs], [output], **options)


def model(*nodes, shape=(1, 2), kind=TensorProto.FLOAT, opset=17, **constants):
    nodes = [node(each) if isinstance(each, str) else each for each in nodes]
    graph = helper.make_graph(
        nodes,
        "actor",
        [helper.make_tensor_value_info("x", kind, shape)],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(np.array(v), name) for name, v in (CONSTANTS | constants).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def read(made):
    return read_onnx(made.SerializeToString(), "policy")


def act(exported, x):
    for weights, bias, activation in exported.layers:
        assert weights.dtype == bias.dtype == np.float64
        x = (ACTIVATIONS[activation] or np.asarray)(weights @ x + bias)
    return [x.argmax()] if exported.chooses else x


def assert_matches_reference(made, shape, name="x"):
    exported, reference = read(made), ReferenceEvaluator(made)
    for x in np.random.default_rng(0).normal(size=(20, *shape)).astype(np.float32):
        expected = reference.run(None, {name: x})[0].ravel()
        assert act(exported, x.ravel()) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("name", RECORDED)
def test_real_exports_give_what_their_packages_gave(name):
    exported = read_onnx((FOLDER / f"{name}.onnx").read_bytes(), "policy")
    assert exported.chooses == ("discrete" in name)
    for x, y in zip(RECORDED[name]["inputs"], RECORDED[name]["outputs"], strict=True):
        assert act(exported, np.float32(x)) == pytest.approx(y, abs=2e-6)


@pytest.mark.parametrize(
    ("file", "shape", "name"),
    [
        ("controller_single_pendulum", (1, 2), "sequential_2_input"),
        ("controllerTora", (1, 1, 1, 4), "input"),
    ],
)
def test_the_competitions_controllers_are_read(file, shape, name):
    assert_matches_reference(onnx.load(shared_file(f"controllers/{file}.onnx")), shape, name)


def test_the_trained_actor_swings_the_pendulum_up():
    exported = read_onnx((FOLDER / "pendulum_sac.onnx").read_bytes(), "policy")
    angle, speed = 3.0, 0.0
    for _ in range(200):
        (u,) = act(exported, np.array([math.cos(angle), math.sin(angle), speed]))
        speed = np.clip(speed + 0.05 * (15 * math.sin(angle) + 6 * u), -8, 8)
        angle += 0.05 * speed
    assert math.cos(angle) > 0.95
    assert abs(speed) < 0.01


@pytest.mark.parametrize(
    "nodes",
    [
        ["y Identity x"],
        ["h MatMul x W", "g Add b h", "f Add g b", "y Sigmoid f"],
        ["h MatMul x W", "g Relu h", "f Sub g b", "y Tanh f"],
        ["h MatMul x W", "y Sub b h"],
        ["y MatMul x c"],
        ["h Reshape x column", "y MatMul V h"],
        ["h Reshape x column", "y MatMul c h"],
        ["h Squeeze x first", "y MatMul V h"],
        [node("y Gemm x V b", transB=1)],
        [node("y Gemm W x low", transA=1, transB=1)],
        ["h Reshape x column", node("y Gemm h W", transA=1)],
        ["h Reshape x image", "g Conv h kernel b", "y Flatten g"],
        ["h Div x c", "g Mul low h", "f Neg g", "y Relu f"],
        ["y Clip x low high"],
        ["y Clip x low"],
        ["y Clip x _ high"],
        ["y Clip x low inf"],
        ["T Transpose V", "k Mul T high", "y MatMul x k"],
        ["k Slice b first second", "l Gather b second", node("m Concat k l", axis=0), "y Mul x m"],
        ["h Exp x", "s Shape h", "z ConstantOfShape s", "g Add x z", "y Expand g s"],
        ["h MatMul x W", "g LogSoftmax h", node("y ArgMax g", axis=-1)],
        ["l ReduceLogSumExp x", "h Sub x l", "g Softmax h", node("y ArgMax g", axis=1)],
    ],
)
def test_the_layers_compute_the_graph(nodes):
    assert_matches_reference(model(*nodes), (1, 2))


def test_older_opsets_give_limits_and_axes_as_attributes():
    made = model(node("h Unsqueeze x", axes=[0]), node("y Clip h", min=-0.5, max=0.25), opset=9)
    assert act(read(made), np.array([-1.0, 1.0])).tolist() == [-0.5, 0.25]


def test_each_rounding_step_has_a_layer_with_the_files_values():
    made = model("h Mul x c", "g MatMul h W", "f Add g b", "e Add f b", "y Mul e b")
    scaling, product, shift, last = read(made).layers
    assert np.array_equal(scaling.weights, np.diag(CONSTANTS["c"]))
    assert np.array_equal(product.weights, CONSTANTS["W"].T)
    assert np.array_equal(product.bias, CONSTANTS["b"])
    assert np.array_equal(shift.bias, CONSTANTS["b"])
    assert scaling.activation == last.activation == "none"


def test_only_a_narrowing_cast_is_a_layer():
    assert len(read(model("h Neg x", node("y Cast h", to=11))).layers) == 1
    assert len(read(model("h Neg x", node("y Cast h", to=1), kind=11)).layers) == 2


def test_later_outputs_are_ignored():
    made = model("noise RandomNormalLike x", "y Tanh x")
    made.graph.output.append(helper.make_empty_tensor_value_info("noise"))
    assert [layer.activation for layer in read(made).layers] == ["tanh"]


@pytest.mark.parametrize(
    ("operator", "words", "nodes"),
    [
        ("Elu", "not supported", ["y Elu x"]),
        ("Exp", "not supported", ["h Exp x", "y Tanh h"]),
        ("Exp", "runtime", ["k Exp c", "y Mul x k"]),
        ("Relu", "custom", [node("y Relu x", domain="mine")]),
        ("Relu", "attribute", [node("y Relu x", alpha=0.1)]),
        ("Relu", "missing", ["y Relu absent"]),
        ("RandomNormalLike", "deterministic", ["n RandomNormalLike x", "y Add x n"]),
        ("Add", "residual", ["h Relu x", "y Add x h"]),
        ("Add", "not finite", ["y Add x nan"]),
        ("Add", "mixes", ["y Add x column"]),
        ("Add", "number of values", ["y Add x V"]),
        ("Mul", "joins", ["y Mul x x"]),
        ("Div", "depends on the input", ["y Div c x"]),
        ("Div", "zero", ["y Div x zero"]),
        ("Gemm", "alpha", [node("y Gemm x W", alpha=2.0)]),
        ("Gemm", "constant matrix", ["y Gemm W V x"]),
        ("MatMul", "do not fit", ["y MatMul x V"]),
        ("Gather", "constants", ["y Gather x first"]),
        ("Cast", "float16", [node("y Cast x", to=10)]),
        ("Cast", "int64", [node("y Cast x", to=7)]),
        ("Clip", "limits", ["y Clip x high low"]),
        ("Clip", "limits", ["y Clip x nan high"]),
        ("Conv", "whole input", ["h Reshape x image", node("y Conv h kernel", pads=[1, 1])]),
        ("ReduceMean", "number of values", ["y ReduceMean x"]),
        ("Softmax", "final ArgMax", ["y Softmax x"]),
        ("Softmax", "all the scores", [node("h Softmax x", axis=0), node("y ArgMax h", axis=1)]),
        ("Softmax", "already", ["h Softmax x", "g Softmax h", node("y ArgMax g", axis=1)]),
        ("Neg", "after a softmax", ["h Softmax x", "g Neg h", node("y ArgMax g", axis=1)]),
        ("Sub", "joins", ["h Neg x", "l ReduceLogSumExp h", "y Sub x l"]),
        ("Sub", "joins", ["l ReduceLogSumExp x", "h Sub l x", node("y ArgMax h", axis=1)]),
        ("ArgMax", "all the scores", ["y ArgMax x"]),
        ("ArgMax", "select_last_index", [node("y ArgMax x", axis=1, select_last_index=1)]),
        ("Add", "after a softmax or an ArgMax", [node("h ArgMax x", axis=1), "y Add h second"]),
    ],
)
def test_a_refusal_names_the_operator(operator, words, nodes):
    with pytest.raises(
        InvalidInputError, match=f"{operator}.*{words}|{words}.*{operator}"
    ) as error:
        read(model(*nodes))
    assert error.value.facts == {"field": "policy", "operator": operator}


@pytest.mark.parametrize(
    ("words", "made"),
    [
        ("float16", model("y Relu x", kind=TensorProto.FLOAT16)),
        ("float16", model("y Mul x c", c=np.float16(2))),
        ("float32 or float64", model("y Relu x", kind=TensorProto.INT64)),
        ("fixed size", model("y Relu x", shape=("batch", "width"))),
        ("batch of one", model("y MatMul x W", shape=(4, 2))),
        ("opset 6", model("y Relu x", opset=6)),
        ("does not depend", model("y Neg c")),
        ("damaged", model("y Relu x", "y Tanh x")),
    ],
)
def test_other_graphs_are_refused(words, made):
    with pytest.raises(InvalidInputError, match=words):
        read(made)


def test_several_inputs_are_refused():
    made = model("y Add x memory")
    made.graph.input.append(helper.make_tensor_value_info("memory", TensorProto.FLOAT, (1, 2)))
    with pytest.raises(InvalidInputError, match="2 inputs"):
        read(made)


@pytest.mark.parametrize("is_attribute", [False, True])
def test_weights_in_another_file_are_refused(tmp_path, monkeypatch, is_attribute):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").write_bytes(CONSTANTS["c"].tobytes())
    tensor = TensorProto(name="k", dims=[2], data_type=1, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights")
    made = model(*[node("k Constant", value=tensor)] * is_attribute, "y Mul x k")
    made.graph.initializer.extend([] if is_attribute else [tensor])
    with pytest.raises(InvalidInputError, match="external_data=False"):
        read(made)


def chain(count, step, **options):
    return model("h0 Identity x", *[f"h{i + 1} {step.format(i)}" for i in range(count)], **options)


def test_the_limits_are_inclusive():
    assert len(read(chain(64, "Neg h{}")).layers) == 64
    assert read(model("y MatMul x W", W=np.ones((2, 1024), np.float32)))
    assert read(model("y Neg x", shape=(1, 1000)))


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        (64, lambda: chain(65, "Neg h{}")),
        (1024, lambda: model("y MatMul x W", W=np.ones((2, 1025), np.float32))),
        (1024, lambda: model("y Relu x", shape=(1, 10**12))),
        (10**6, lambda: chain(2, "Neg h{}", shape=(1, 800))),
        (10**6, lambda: model("k ConstantOfShape huge", "y Add x k")),
        (10**6, lambda: model("k Expand low huge", "y Add x k")),
        (10**4, lambda: chain(10**4, "Identity h{}")),
    ],
)
def test_large_networks_are_refused(limit, make):
    with pytest.raises(TooLargeError) as error:
        read(make())
    assert error.value.facts == {"field": "policy", "limit": limit}


@pytest.mark.parametrize("content", [b"", b"x,u\n1,2\n", b"PK\x03\x04" + bytes(40), b"\x08\x07"])
def test_other_files_are_refused(content):
    with pytest.raises(InvalidInputError, match="not ONNX"):
        read_onnx(content, "policy")


def test_damage_never_gives_a_traceback():
    rng = np.random.default_rng(0)
    for name in RECORDED:
        content = np.frombuffer((FOLDER / f"{name}.onnx").read_bytes(), np.uint8)
        for _ in range(40):
            damaged = content.copy()
            damaged[rng.integers(len(content))] = rng.integers(256)
            try:
                layers = read_onnx(damaged.tobytes(), "policy").layers
            except CautioError:
                continue
            assert all(np.isfinite(part).all() for layer in layers for part in layer[:2])
