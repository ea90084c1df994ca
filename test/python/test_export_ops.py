"""The ops and forms that no ONNX node imports as, exported and checked against the interpreter."""

import numpy as np
import pytest
import tinsmith
from onnx_engines import assert_same, in_onnxruntime
from round_trips import exported, random_inputs

SIZES = ({"n": 1, "h": 6}, {"n": 3, "h": 11})
IMAGE = "tensor<?x2x?xf32, #tin.dims<n, 2, h>>"
SAME_POOL = "kernel [3] strides [2] dilations [1] pads <1> <1>"


def function(inputs, body):
    """The last op's result is the output."""
    arguments = ", ".join(f"%{name}: {type}" for name, type in inputs.items())
    result = body[body.rindex("tensor<") :]
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"


def image(extent):
    return f"tensor<?x2x?xf32, #tin.dims<n, 2, {extent}>>"


def pool(kind, window, extent, flags=""):
    return {"x": IMAGE}, f"%y = tin.pool <{kind}> %x {window} {flags} : {IMAGE} -> {image(extent)}"


def binary(op, element):
    type = f"tensor<12x{element}>"
    return {"a": type, "b": type}, f"%y = tin.{op} %a, %b : {type}"


def reorg(op, order, element, before, after):
    types = [f"tensor<{shape}x{element}>" for shape in (before, after)]
    return {"x": types[0]}, f"%y = tin.{op} %x block 2 <{order}> : {types[0]} -> {types[1]}"


def quantization(op, source, result, scale_shape):
    real, quantized = sorted([source, result])
    return {"x": f"tensor<2x3x{source}>", "z": f"tensor<{scale_shape}{quantized}>"}, (
        f"%c = tin.constant dense<0.013> : tensor<{scale_shape}{real}>\n"
        f"%s = tin.broadcast %c : tensor<{scale_shape}{real}> -> tensor<2x3x{real}>\n"
        f"%p = tin.broadcast %z : tensor<{scale_shape}{quantized}> -> tensor<2x3x{quantized}>\n"
        f"%y = tin.{op} %x, %s, %p : (tensor<2x3x{source}>, tensor<2x3x{real}>, "
        f"tensor<2x3x{quantized}>) -> tensor<2x3x{result}>"
    )


CASES = {
    "channels-last conv": (
        {"x": "tensor<?x?x2xf32, #tin.dims<n, h, 2>>", "k": "tensor<3x2x3xf32>"},
        "%y = tin.conv %x, %k strides [1] dilations [1] pads <n> <1> groups 1 {channels_last} : "
        "(tensor<?x?x2xf32, #tin.dims<n, h, 2>>, tensor<3x2x3xf32>) "
        "-> tensor<?x?x3xf32, #tin.dims<n, h + n - 1, 3>>",
    ),
    "sum pool": pool("sum", SAME_POOL, "floordiv(h + 1, 2)"),
    **{
        f"{kind} pool {flags} with fewer windows": pool(kind, SAME_POOL, "floordiv(h, 2)", flags)
        for kind, flags in [("max", ""), ("sum", ""), ("mean", ""), ("mean", "{count_padding}")]
    },
    "mean pool with free pads": pool(
        "mean", "kernel [4] strides [1] dilations [1] pads <n> <1>", "h + n - 2", "{count_padding}"
    ),
    "signed shift": binary("shift_right", "i32"),
    "narrow power": binary("pow", "i8"),
    "unsigned negation": ({"x": "tensor<5xui8>"}, "%y = tin.neg %x : tensor<5xui8>"),
    "narrow reduction": (
        {"x": "tensor<2x5xi8>"},
        "%y = tin.reduce <sum> %x axes [1] : tensor<2x5xi8> -> tensor<2x1xi8>",
    ),
    "clamp by tensors": (
        dict.fromkeys("abc", IMAGE),
        f"%y = tin.clamp %a, %b, %c : {IMAGE}",
    ),
    "softmax in the middle": ({"x": IMAGE}, f"%y = tin.softmax %x axis 1 {{log}} : {IMAGE}"),
    "tanh gelu": ({"x": IMAGE}, f"%y = tin.gelu %x {{tanh}} : {IMAGE}"),
    "batch norm, last axis": (
        {"x": "tensor<2x4x3xf32>", "p": "tensor<3xf32>"},
        "%v = tin.abs %p : tensor<3xf32>\n"
        "%y = tin.batch_norm %x, %p, %p, %p, %v {axis = 2, epsilon = 0.5 : f32} : "
        f"(tensor<2x4x3xf32>{', tensor<3xf32>' * 4}) -> tensor<2x4x3xf32>",
    ),
    "batch norm, last axis, constant": (
        {"x": "tensor<2x4x3xf32>"},
        "%p = tin.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>\n"
        "%y = tin.batch_norm %x, %p, %p, %p, %p {axis = 2, epsilon = 0.5 : f32} : "
        f"(tensor<2x4x3xf32>{', tensor<3xf32>' * 4}) -> tensor<2x4x3xf32>",
    ),
    "attention that zeroes NaN": (
        {"x": "tensor<2x2xf32>"},
        "%m = tin.constant dense<[[0.0, 1.0], [0xFF800000, 0xFF800000]]> : tensor<2x2xf32>\n"
        "%y = tin.attention %x, %x, %x, %m {scale = 0.5 : f32, zero_nans} : "
        f"({', '.join(['tensor<2x2xf32>'] * 4)}) -> tensor<2x2xf32>",
    ),
    "tile of a higher rank": (
        {"x": IMAGE},
        f"%y = tin.tile %x repeats <2, 1, n, 1> : {IMAGE} "
        "-> tensor<2x?x?x?xf32, #tin.dims<2, n, 2*n, h>>",
    ),
    **{
        f"{op} {order} {element}": reorg(op, order, element, *shapes)
        for op, shapes in [
            ("space_to_depth", ("1x2x4x6", "1x8x2x3")),
            ("depth_to_space", ("1x8x2x3", "1x2x4x6")),
        ]
        for order in ("block_major", "channel_major")
        for element in ("f32", "i32")
    },
    "expressions": (
        {"x": IMAGE},
        "%y = tin.extents <floordiv(n - h, 2), min(h, 8), max(h - 8, n), broadcast(n, 3*n - 2), "
        "2*n*h - h + 1, floordiv(h, n), 7, h> : tensor<2x4xi32>",
    ),
    "iota": ({"x": IMAGE}, "%y = tin.iota axis 0 : tensor<?x?xi32, #tin.dims<h, n>>"),
    "reversed slice": (
        {"x": IMAGE},
        f"%y = tin.slice %x from <0, 0, n + 1> by [1, 1, -2] : {IMAGE} "
        "-> tensor<?x2x2xf32, #tin.dims<n, 2, 2>>",
    ),
    **{
        f"{op} {source} {result} by {shape or 'tensor'}": quantization(op, source, result, shape)
        for integer in ("i8", "i16")
        for op, source, result in [("quantize", "f32", integer), ("dequantize", integer, "f32")]
        for shape in ("", "2x1x", "2x3x")
    },
}


@pytest.mark.parametrize("opset", [12, 17, 23])
@pytest.mark.parametrize("name", CASES)
def test_matches_the_interpreter(name, opset):
    module = tinsmith.parse(function(*CASES[name]))
    model = exported(module, opset)
    for sizes in SIZES:
        inputs = random_inputs(model, **sizes)
        expected = module.interpret(dict(zip(module.inputs, inputs, strict=True)))
        assert_same(in_onnxruntime(model, inputs), expected, atol=1e-5)


def test_a_built_graph_keeps_its_names():
    module = tinsmith.Module()
    x = module.add_input("pixels", ["batch", 3])
    module.add_output("positive", tinsmith.Builder(module).op("tin.relu", x))
    model = exported(module)
    assert model.graph.output[0].name == "positive"
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert in_onnxruntime(model, [np.float32([[-1, 0, 2]])])[0].tolist() == [[0, 0, 2]]
