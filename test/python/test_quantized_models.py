"""Models that ONNX Runtime's quantizers made: they import, keep their scales and match."""

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from quantization_models import Network, distance, initializers, run, sentences, transformer


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def network_of_every_operator():
    g = Network(3)
    x = g.op("LeakyRelu", g.conv("stem", g.input(g.normal(2, 3, 10, 10)), 3, 16, 3), alpha=0.2)
    x = g.op("MaxPool", x, kernel_shape=[2, 2])
    y = g.op("Relu", g.conv("depthwise", x, 16, 16, 3, groups=16))
    gate = g.op("Sigmoid", g.conv("gate", g.op("GlobalAveragePool", y), 16, 16))
    x = g.op("Concat", g.op("Add", g.op("Mul", y, gate), x), y, axis=1)
    x = g.op("AveragePool", x, kernel_shape=[3, 3], strides=[3, 3], pads=[1, 1, 0, 0])
    weight, bias = g.weight(24, 288, summed=288), g.weight(24, summed=1)
    x = g.named("gemm", g.op("Gemm", g.op("Flatten", x), weight, bias, transB=1))
    logits = g.dense("head", x, 24, 6)
    return g.model(logits, g.op("Softmax", logits)), g.feeds


def quantized_by_peer(form, activations, weights, per_channel, folder):
    original, feeds = network_of_every_operator()
    quantization.quantize_static(
        original,
        folder / "m.onnx",
        Reader([feeds]),
        quant_format=QuantFormat[form],
        activation_type=QuantType[activations],
        weight_type=QuantType[weights],
        per_channel=per_channel,
    )
    return onnx.load(folder / "m.onnx"), feeds


def integer_nodes(model):
    kernels = tinsmith.compile(model).info()["kernels"]
    return " ".join(name for k in kernels if k["name"].startswith("int8_") for name in k["nodes"])


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        ("QDQ", "QInt8", "QInt8", True),
        ("QDQ", "QUInt8", "QUInt8", False),
        ("QDQ", "QUInt8", "QInt4", True),
        ("QOperator", "QUInt8", "QUInt8", False),
        ("QOperator", "QInt8", "QInt8", True),
    ],
)
def test_a_static_model_matches_to_one_level(form, activations, weights, per_channel, tmp_path):
    model, feeds = quantized_by_peer(form, activations, weights, per_channel, tmp_path)
    if form == "QOperator":
        assert len({node.op_type for node in model.graph.node if node.domain}) == 9
    steps = {
        node.output[0]: initializers(model)[node.input[1]]
        for node in model.graph.node
        if node.op_type == "DequantizeLinear"
    }
    results = tinsmith.Session(tinsmith.compile(model)).run(None, feeds)
    for output, actual, expected in zip(
        model.graph.output, results, in_onnxruntime(model, feeds), strict=True
    ):
        levels = actual / steps[output.name]
        assert_allclose(levels, np.rint(levels), atol=1e-4)
        assert_allclose(levels, expected / steps[output.name], atol=1.001)
    kernels = integer_nodes(model)
    assert all(name in kernels for name in ("stem", "depthwise", "gate", "gemm", "head"))


@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_a_dynamic_model_matches(weights, tmp_path):
    # Without VNNI, ONNX Runtime's sums saturate unless the weights have seven bits.
    quantization.quantize_dynamic(
        transformer(), tmp_path / "m.onnx", weight_type=QuantType[weights], reduce_range=True
    )
    model, [feeds] = onnx.load(tmp_path / "m.onnx"), sentences(1)
    assert distance(run(model, feeds), in_onnxruntime(model, feeds)[0]) < 1e-3
    kernels = integer_nodes(model)
    assert all(name in kernels for name in ("query", "key", "value", "out", "up", "down"))


def of_microsoft(g, kind, *inputs, result=TensorProto.FLOAT, **attributes):
    node = helper.make_node(kind, inputs, ["y"], domain="com.microsoft", **attributes)
    output = helper.make_tensor_value_info("y", result, None)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "g", g.inputs, [output], g.weights)
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def some_bytes(g, *shape):
    return g.rng.integers(0, 256, shape, np.uint8)


def parameters(g, scale, zero):
    return g.constant(np.float32(scale)), g.constant(np.uint8(zero))


def n_bits(g, has_zero_points):
    inputs = g.input(g.normal(2, 3, 70)), g.constant(some_bytes(g, 5, 3, 16))
    zeros = [g.constant(some_bytes(g, 5, 2))] if has_zero_points else []
    scales = g.constant(g.normal(5, 3))
    return of_microsoft(g, "MatMulNBits", *inputs, scales, *zeros, K=70, N=5, bits=4, block_size=32)


def integer_to_float(g):
    (a_scale, a_zero), (b_scale, b_zero) = parameters(g, 0.1, 7), parameters(g, [1, 2], [100, 9])
    a, b, bias = g.input(some_bytes(g, 3, 9)), g.constant(some_bytes(g, 9, 2)), g.normal(2)
    inputs = a, b, a_scale, b_scale, a_zero, b_zero, g.constant(bias)
    return of_microsoft(g, "MatMulIntegerToFloat", *inputs)


def gemm_to_float(g):
    a = g.input(some_bytes(g, 9, 3)), *parameters(g, 0.1, 7)
    b = g.constant(some_bytes(g, 9, 2)), *parameters(g, [1, 2], [100, 9])
    return of_microsoft(g, "QGemm", *a, *b, g.constant(np.int32([900, -7000])), transA=1, alpha=0.5)


def pool_with_channels_last(g):
    inputs = g.input(some_bytes(g, 2, 3, 5, 4)), *parameters(g, 0.1, 7), *parameters(g, 0.13, 20)
    return of_microsoft(
        g, "QLinearGlobalAveragePool", *inputs, result=TensorProto.UINT8, channels_last=1
    )


def where(g):
    x, y = ((g.input(some_bytes(g, 4, 3)), *parameters(g, scale, 9)) for scale in (0.11, 0.07))
    inputs = g.input(g.normal(4, 3) > 0), *x, *y, *parameters(g, 0.13, 30)
    return of_microsoft(g, "QLinearWhere", *inputs, result=TensorProto.UINT8)


def quantize(g):
    inputs = g.input(g.normal(4, 2)), *parameters(g, [0.1, 0.01], [100, 9])
    return of_microsoft(g, "QuantizeLinear", *inputs, result=TensorProto.UINT8, axis=1)


def dequantize(g):
    return of_microsoft(g, "DequantizeLinear", g.input(some_bytes(g, 4)), *parameters(g, 0.1, 9))


@pytest.mark.parametrize(
    "make",
    [
        lambda g: n_bits(g, False),
        lambda g: n_bits(g, True),
        integer_to_float,
        gemm_to_float,
        pool_with_channels_last,
        where,
        quantize,
        dequantize,
    ],
)
def test_an_operator_of_microsoft_matches(make):
    g = Network(4)
    model = make(g)
    actual, [expected] = run(model, g.feeds), in_onnxruntime(model, g.feeds)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert distance(actual.astype(float), expected.astype(float)) < 1e-5


@pytest.mark.parametrize("kind", ["QLinearAdd", "QGemm", "QLinearConcat", "MatMulNBits"])
@pytest.mark.parametrize("count", [1, 9])
def test_an_operator_of_microsoft_with_wrong_inputs_is_refused(kind, count):
    g = Network(5)
    with pytest.raises(tinsmith.Error, match=kind):
        tinsmith.load(of_microsoft(g, kind, *[g.input(g.normal(2, 2))] * count))


@pytest.mark.parametrize(("kind", "low"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
@pytest.mark.parametrize("keep_unknown_ops", [False, True])
def test_four_bit_weights_unpack(kind, low, keep_unknown_ops):
    g = Network(6)
    levels = np.arange(low + 1, low + 16).reshape(5, 3)
    g.weights += [
        helper.make_tensor("w", kind, [5, 3], levels),
        helper.make_tensor("z", kind, [], [3]),
    ]
    weight = g.op("DequantizeLinear", "w", g.constant(np.float32(0.5)), "z")
    model = g.model(g.op("MatMul", g.input(np.eye(5, dtype=np.float32)), weight))
    module = tinsmith.load(model, keep_unknown_ops=keep_unknown_ops)
    assert_array_equal(run(module, g.feeds), (levels - 3) / 2)
