"""Integer layers at the edges of what LiteRT, TFLite Micro and Vela take, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from npu_models import LAYERS, Layer, content, covering, rounded, run_file
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper
from onnx_engines import in_onnxruntime
from quantization_models import distance, initializers

Op = schema.BuiltinOperator
KERNELS = [
    OpResolverType.AUTO,
    OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    OpResolverType.BUILTIN_REF,
]


def in_every_kernel(artifact, inputs):
    """The first output from XNNPACK, from the built-in kernels and from the reference kernels."""
    for kernels in KERNELS:
        engine = Interpreter(model_content=content(artifact), experimental_op_resolver_type=kernels)
        engine.allocate_tensors()
        for port, x in zip(engine.get_input_details(), inputs, strict=True):
            engine.set_tensor(port["index"], x)
        engine.invoke()
        yield engine.get_tensor(engine.get_output_details()[0]["index"])


def operators_of(artifact):
    """For each operator: its code, its input tensors, and the codes of those that write them."""
    file = schema.ModelT.InitFromPackedBuf(content(artifact))
    graph, writers = file.subgraphs[0], {}
    for tensor in graph.tensors:
        tensor.data = file.buffers[tensor.buffer].data
    for op in graph.operators:
        code = writers[op.outputs[0]] = file.operatorCodes[op.opcodeIndex].builtinCode
        yield code, [graph.tensors[i] for i in op.inputs], [writers.get(i) for i in op.inputs]


def change(model, name, function):
    [tensor] = [x for x in model.graph.initializer if x.name == name]
    old = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(function(old.copy()), old.dtype), name))


def assert_close_in_litert(model, inputs, units=1):
    artifact = tinsmith.compile(model, "tflite")
    [expected] = in_onnxruntime(model, inputs)
    for actual in in_every_kernel(artifact, inputs):
        assert np.abs(actual.astype("i8") - expected).max() <= units
    return artifact


WEIGHTED = {
    **{name: layer for name, layer in LAYERS.items() if "w[" in layer.nodes},
    "depthwise-dilated": Layer(
        "y = Conv<group=4, dilations=[2,2], strides=[2,1], pads=[2,1,0,2]>(x, w[4,1,3,2])"
    ),
    "weights-first": Layer("y = MatMul(w[5,9], x)"),
    "weights-in-a-batch": Layer("y = MatMul(x, w[1,4,10,3])"),
}


@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("name", WEIGHTED)
def test_no_weight_has_the_lowest_level(name, dtype, share):
    """LiteRT's kernels for Arm add two products in 16 bits."""
    has_channels = dtype != "uint8" and not name.startswith("weights")
    model, inputs = WEIGHTED[name].quantized(dtype, has_channels)

    def lowered(weights):
        chosen = np.random.default_rng(0).random(weights.shape) < share
        chosen.flat[1] = True
        return np.where(chosen, np.iinfo(weights.dtype).min, weights)

    [weights] = [key for key in initializers(model) if key.startswith("qw")]
    change(model, weights, lowered)
    # An int16 product takes its constant in sixteen bits.
    artifact = assert_close_in_litert(model, inputs, 3 if dtype == "int16" else 1)
    assert artifact.info()["npu"]["leftovers"] == []
    lowest = {schema.TensorType.INT8: 0x80, schema.TensorType.UINT8: 0}
    for _, tensors, _ in operators_of(artifact):
        for tensor in tensors:
            assert tensor.data is None or lowest.get(tensor.type, -1) not in set(tensor.data)


@pytest.mark.parametrize(
    "name",
    [
        "conv",
        "depthwise",
        "gemm",
        "matmul",
        "average-pool",
        "global-pool",
        "sum",
        "add",
        "sub",
        "mul",
        "neg",
        "prelu",
        "relu",
        "min",
        "leaky-relu",
        "sigmoid",
        "tanh",
        "hard-swish",
        "abs",
        "requantize",
        "concat",
    ],
)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_result_may_have_any_scale(name, dtype):
    base, inputs = LAYERS[name].quantized(dtype, dtype != "uint8")
    for power in (-35, -22, -15, -10, 9, 35):
        model = onnx.ModelProto()
        model.CopyFrom(base)
        change(model, "qy_scale", lambda scale, power=power: scale * 2.0**power)
        # So fine a scale shows the rounding of the oracle's own floats.
        assert_close_in_litert(model, inputs, 128 if dtype == "int16" and power < 0 else 1)


@pytest.mark.parametrize("name", ["softmax-channels", "sigmoid", "tanh", "resize-linear"])
def test_a_result_may_be_finer_than_its_kernel_gives_it(name):
    model, inputs = LAYERS[name].quantized("int8")
    change(model, "qy_scale", lambda scale: scale / 8)
    assert assert_close_in_litert(model, inputs).info()["npu"]["leftovers"] == []


@pytest.mark.parametrize("target", ["tflite", "tosa"])
@pytest.mark.parametrize("scale", [1e-12, 1e4])
def test_a_dead_channel_keeps_its_bias(scale, target):
    """Quantizers give it the scale 1, or one at which its bias does not fit 32 bits."""
    model, inputs = LAYERS["conv"].quantized("int8")
    is_dead = np.arange(6) == 2
    change(model, "w0_scale", lambda scales: np.where(is_dead, scale, scales))
    if scale > 1:
        change(model, "qw0", lambda weights: np.where(is_dead[:, None, None, None], 0, weights))
    artifact = tinsmith.compile(model, target)
    assert artifact.info()["npu"]["leftovers"] == []
    [expected] = in_onnxruntime(model, inputs)
    run = in_every_kernel if target == "tflite" else run_file
    for actual in run(artifact, inputs):
        assert_allclose(actual.astype(int), expected, atol=1)


@pytest.mark.parametrize("bias", [1, 1e6])
@pytest.mark.parametrize("name", ["conv", "depthwise-multiplied", "gemm"])
def test_weights_in_bytes_are_dequantized_by_one_scale(name, bias):
    """TFLite Micro takes the first scale for every channel."""
    model, [x] = LAYERS[name].model(), LAYERS[name].inputs()
    change(model, "c1", lambda values: bias * values)
    change(model, "w0", lambda w: (w.T * 4.0 ** np.arange(len(w))).T)
    module = tinsmith.load(model)
    module.quantize(scheme="int8-weights", target="tflite")
    artifact = tinsmith.compile(module, "tflite")
    for code, tensors, _ in operators_of(artifact):
        assert code != Op.DEQUANTIZE or len(tensors[0].quantization.scale) == 1
    [expected] = in_onnxruntime(model, [x])
    for actual in in_every_kernel(artifact, [x]):
        assert max(map(distance, actual.swapaxes(0, 1), expected.swapaxes(0, 1))) < 0.02


@pytest.mark.parametrize("dtype", [None, "int8"])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)",
        "y = AveragePool<kernel_shape=[7,7], pads=[3,3,3,3], count_include_pad=1>(x)",
        "a = Pad(x, i[0,0,1,1,0,0,1,1]) y = MaxPool<kernel_shape=[2,2]>(a)",
        "a = Pad(x, i[0,0,1,1,0,0,1,1], s[1.5]) y = Conv(a, w[6,4,3,3])",
    ],
)
def test_no_window_follows_a_pad_that_a_gpu_would_merge_wrongly(nodes, dtype):
    layer = Layer(nodes)
    model, inputs = layer.quantized(dtype) if dtype else (layer.model(), layer.inputs())
    artifact = tinsmith.compile(model, "tflite")
    wrong = {(Op.PAD, Op.AVERAGE_POOL_2D), (Op.PAD, Op.MAX_POOL_2D), (Op.PADV2, Op.CONV_2D)}
    assert not wrong & {(writers[0], code) for code, _, writers in operators_of(artifact)}
    [expected] = in_onnxruntime(model, inputs)
    for actual in in_every_kernel(artifact, inputs):
        assert_allclose(actual.astype("f4"), expected, atol=1 if dtype else 1e-4)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_table_is_indexed_by_real_numbers(dtype):
    """LiteRT's GPU holds a quantized tensor as those."""
    model, _ = Layer("y = Softplus(x)", (256,)).quantized(dtype)
    artifact = assert_close_in_litert(model, [np.arange(256).astype(dtype)], 0)
    [index] = [x[0].quantization for code, x, _ in operators_of(artifact) if code == Op.CAST]
    assert (index.scale[0], index.zeroPoint[0]) == (1, 0)


def with_result_in(dtype, layer, input_type):
    model, inputs = layer.quantized(input_type)
    scale, zero = covering(in_onnxruntime(layer.model(), layer.inputs())[0], np.dtype(dtype))
    change(model, "qy_scale", lambda _: scale)
    [tensor] = [x for x in model.graph.initializer if x.name == "qy_zero"]
    tensor.CopyFrom(numpy_helper.from_array(zero, "qy_zero"))
    model.graph.output[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(zero.dtype)
    return model, inputs


MIXED = [
    "conv",
    "depthwise",
    "gemm",
    "average-pool",
    "max-pool",
    "global-pool",
    "add",
    "mul",
    "sub",
    "concat",
    "sigmoid",
    "tanh",
    "silu",
    "hard-swish",
    "hard-sigmoid",
    "leaky-relu",
    "relu",
    "normalize",
    "resize-linear",
]


@pytest.mark.parametrize(("before", "after"), [("int8", "int16"), ("int16", "int8")])
@pytest.mark.parametrize("name", MIXED)
def test_a_layer_may_change_its_width(name, before, after):
    model, inputs = with_result_in(after, LAYERS[name], before)
    artifact = assert_close_in_litert(model, inputs, 1 if after == "int8" else 4)
    assert artifact.info()["npu"]["leftovers"] == []


@pytest.mark.sample(1)
@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u85-256"])
def test_vela_places_layers_that_change_their_width(target):
    parts = [
        onnx.compose.add_prefix(with_result_in(after, LAYERS[name], before)[0], f"{name}{after}/")
        for name in MIXED
        for before, after in [("int8", "int16"), ("int16", "int8")]
    ]
    for part in parts[1:]:
        parts[0].graph.MergeFrom(part.graph)
    assert tinsmith.compile(parts[0], target).info()["vela"][0]["cpu_operators"] == []


@pytest.mark.parametrize(
    ("nodes", "x"),
    [
        ("y = Log(x)", np.geomspace(3e-4, 9, 4000)),
        ("a = Sqrt(x) y = Reciprocal(a)", np.geomspace(3e-3, 9, 4000)),
        ("y = Exp(x)", np.linspace(-300, 2, 4000)),
        ("y = Softmax(x)", np.where(np.arange(4000) == 7, 30, 0)),
    ],
)
def test_int16_keeps_its_digits_over_a_wide_range(nodes, x):
    layer, x = Layer(nodes, x.shape, positive=True), x.astype("f4")
    model, _ = layer.quantized("int16")
    scale, zero = covering(x, np.dtype("int16"))
    [result] = in_onnxruntime(layer.model(), [x])
    change(model, "x_scale", lambda _: scale)
    change(model, "qy_scale", lambda _: covering(result, zero.dtype)[0])
    levels = rounded(x, scale, zero)
    # The least inputs are a few levels, so half of one is a large part of them.
    assert_close_in_litert(model, [levels], 48)


def test_a_float_far_outside_the_range_saturates():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[4] x) => (int16[4] y) <float scale = {0.001}, int16 zero = {0}> {
            y = QuantizeLinear(x, scale, zero)
        }""")
    x = np.float32([1e20, -np.inf, np.inf, 1])
    for actual in in_every_kernel(tinsmith.compile(model, "tflite"), [x]):
        assert actual.tolist() == [32767, -32768, 32767, 1000]


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def test_the_arena_holds_velas_scratch_tensor(target, tmp_path):
    """On a U65 or U85 it lies in DRAM, and the SRAM is only a cache."""
    model, _ = Layer("y = Conv<pads=[1,1,1,1]>(x, w[8,8,3,3])", (1, 8, 256, 256)).quantized("int8")
    artifact = tinsmith.compile(model, target, input_layout="nhwc", output_layout="nhwc")
    artifact.save(path := Path(tmp_path, "m.tflite"))
    tensors = schema.ModelT.InitFromPackedBuf(content(artifact)).subgraphs[0].tensors
    [scratch] = [x.shape[0] for x in tensors if x.name == b"scratch"]
    assert artifact.info()["arena_bytes"] == artifact.info()["vela"][0]["arena_bytes"] == scratch
    assert tinsmith.Artifact(path).info()["arena_bytes"] == scratch
