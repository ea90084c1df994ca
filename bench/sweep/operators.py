"""A case for each operator, as a function of the scale `s`, which multiplies the job's size.

A name is an operator's, and after a space says which of its uses it is.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from tinsmith._arrays import Array

from bench.sweep.case import MICROSOFT, Case, Weight, below, between, floats, graph, node, weight

CASES: dict[str, Callable[[int], Case]] = {}
RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}
HALF, ZERO, MIDDLE = np.float32(0.5), np.int8(0), np.uint8(128)
SCALE = np.float32(0.02)


def add(names: str, operands: Callable[[int], list[Any]], use: str = "", **how: Any) -> None:
    def make(operator: str, s: int) -> Case:
        return node(operator, *operands(s), **how)

    for name in names.split():
        operator = name.replace("ms.", MICROSOFT + ".")
        CASES[f"{operator} {use}".strip()] = partial(make, operator)


def rows(s: int) -> Array:
    return floats(128 * s, 512)


def image(s: int) -> Array:
    return floats(1, 32, 40 * s, 48)


def tokens(s: int) -> Array:
    return floats(1, 64 * s, 256)


def heads(s: int) -> Array:
    return floats(1, 4, 32 * s, 64)


def octets(*shape: int) -> Array:
    return below(256, *shape, dtype="uint8")


def levels(*shape: int) -> Weight:
    return Weight(below(64, *shape, dtype="int8") - np.int8(32))


def flags(s: int) -> Array:
    return rows(s) > 0


def quantized_image(s: int) -> list[Any]:
    return [octets(1, 32, 40 * s, 48), SCALE, MIDDLE, SCALE, MIDDLE]


def with_attribute(case: Case, **attributes: Any) -> Case:
    """For a name that `node` takes for itself."""
    case.model.graph.node[0].attribute.extend(starmap(helper.make_attribute, attributes.items()))
    return case


def boxes(count: int, side: float) -> Array:
    corners = between(0, side * 0.75, count, 2)
    return np.concatenate([corners, corners + between(1, side / 4, count, 2)], axis=1)


def fourier(x: Array, *length: Array) -> Case:
    bins = np.fft.fft(x @ np.array([1, 1j])[: x.shape[-1]])
    return replace(node("DFT", x, *length), expected=[np.stack([bins.real, bins.imag], axis=-1)])


# Elementwise.
add(
    "Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf "
    "IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus "
    "Softsign Tan Tanh ThresholdedRelu Dropout Flatten Shape Size ms.Gelu ms.FastGelu ms.QuickGelu "
    "RandomNormalLike RandomUniformLike",
    lambda s: [rows(s)],
)
add("Swish", lambda s: [rows(s)], opset=24)
add("Acos Asin Atanh Bernoulli Log Sqrt", lambda s: [between(0.01, 0.99, 128 * s, 512)])
add("Acosh", lambda s: [between(1, 9, 128 * s, 512)])
add("Sin", lambda s: [rows(s) * 1e5], "of large angles")
add("Sin Exp", lambda s: [rows(s).astype(np.float64)], "of f64")
add(
    "Add Sub Mul Div Max Min Mean Sum Equal Less LessOrEqual Greater GreaterOrEqual PRelu",
    lambda s: [rows(s), rows(s)],
)
add("Sum", lambda s: [floats(64, 64) for _ in range(12 * s)], "of many")
add("Pow", lambda s: [np.abs(rows(s)), rows(s)])
add("Pow", lambda s: [rows(s), 3.0], "cube")
add("Mod", lambda s: [rows(s), rows(s)], "of floats", fmod=1)
add(
    "Mod Div BitwiseAnd BitwiseOr BitwiseXor",
    lambda s: [below(9999, 128 * s, 512, dtype="int32") + np.int32(1) for _ in range(2)],
    "of int32",
)
add("BitwiseNot", lambda s: [octets(128 * s, 512)])
add("BitShift", lambda s: [octets(128 * s, 512), octets(512) % 8], direction="LEFT")
add("And Or Xor", lambda s: [flags(s), flags(s)])
add("Not NonZero", lambda s: [flags(s)])
add("Where", lambda s: [flags(s), rows(s), rows(s)])
add("Clip", lambda s: [rows(s), -1.0, 1.0])
add("Cast", lambda s: [rows(s)], "to f16", to=10)
add("Cast", lambda s: [rows(s)], "to int64", to=7)
add("CastLike", lambda s: [octets(128 * s, 512), 1.0])
add("BitCast", lambda s: [rows(s)], to=6, opset=26)
for name in ("RandomNormal", "RandomUniform"):
    CASES[name] = partial(lambda name, s: node(name, shape=[128 * s, 512]), name)
CASES["Constant"] = lambda s: node("Constant", value=numpy_helper.from_array(rows(s)))
add("ms.BiasGelu", lambda s: [rows(s), weight(512)])

# Reductions, norms and orders.
for axis, use in ((1, "of rows"), (0, "of columns")):
    add(
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
        "ReduceSum ReduceSumSquare",
        partial(lambda axis, s: [between(0.99, 1.01, 128 * s, 512), [axis]], axis),
        use,
    )
    add("ArgMax ArgMin Softmax LogSoftmax Hardmax", lambda s: [rows(s)], use, axis=axis)
    add("CumSum", partial(lambda axis, s: [rows(s), axis], axis), use)
    add(
        "CumProd",
        partial(lambda axis, s: [between(0.99, 1.01, 128 * s, 512), axis], axis),
        use,
        opset=26,
    )
add("ArgMax Softmax", lambda s: [floats(16_000 * s, 2)], "of pairs", axis=1)
add("ArgMax Softmax", lambda s: [image(s)], "of channels", axis=1)
add("LpNormalization", lambda s: [rows(s)])
add("LayerNormalization", lambda s: [rows(s), weight(512), weight(512)])
add("RMSNormalization", lambda s: [rows(s), weight(512)], opset=23)
add("SimplifiedLayerNormalization", lambda s: [rows(s), weight(512)])
add(
    "ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization",
    lambda s: [tokens(s), tokens(s), weight(256)],
)
add("InstanceNormalization", lambda s: [image(s), weight(32), weight(32)])
add("GroupNormalization", lambda s: [image(s), weight(32), weight(32)], num_groups=8)
add("BatchNormalization", lambda s: [image(s), *[Weight(between(1, 2, 32)) for _ in range(4)]])
add("MeanVarianceNormalization GlobalAveragePool GlobalMaxPool GlobalLpPool", lambda s: [image(s)])
add("LRN", lambda s: [image(s)], size=5)
add("TopK", lambda s: [floats(4, 8000 * s), [50]], outputs=2)
add("TopK", lambda s: [floats(4000 * s), [4000 * s]], "of all", outputs=2)
add("Unique", lambda s: [below(1000 * s, 4000 * s)], outputs=4)
add("NonMaxSuppression", lambda s: [boxes(500 * s, 600)[None], floats(1, 2, 500 * s), [100], 0.5])
add(
    "NonMaxSuppression",
    lambda s: [boxes(2100 * s, 600)[None], floats(1, 80, 2100 * s), [100], 0.5, 2.5],
    "of many classes",
)
add(
    "NonMaxSuppression",
    lambda s: [boxes(200 * s, 600)[None], floats(1, 1, 200 * s), [2**31], 0.1],
    "without a limit",
)
add("Multinomial", lambda s: [floats(4, 1000 * s)], sample_size=100)
add("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", lambda s: [rows(s), below(512, 128 * s)])

# Movement.
add("Transpose", lambda s: [rows(s)])
add("Transpose", lambda s: [image(s)], "to channels last", perm=[0, 2, 3, 1])
add("Transpose", lambda s: [floats(1, 40 * s, 48, 32)], "to channels first", perm=[0, 3, 1, 2])
add("Transpose", lambda s: [floats(1, 128 * s, 160, 3)], "from RGB", perm=[0, 3, 1, 2])
add("Transpose", lambda s: [floats(400 * s, 8, 20)], "of channel groups", perm=[0, 2, 1])
add("Transpose", lambda s: [octets(128 * s, 512)], "of bytes")
add("Reshape", lambda s: [rows(s), [-1, 64]])
add("Squeeze Unsqueeze", lambda s: [image(s), [0]])
add("Concat", lambda s: [rows(s), rows(s)], axis=1)
add("Concat", lambda s: [floats(64, 64) for _ in range(12 * s)], "of many", axis=1)
add("Split", lambda s: [rows(s)], outputs=4, axis=1, num_outputs=4)
add("Slice", lambda s: [image(s), [0, 0], [9999, 9999], [2, 3], [2, 2]])
add("Expand", lambda s: [floats(128 * s, 1), [1, 512]])
add("Tile", lambda s: [floats(32 * s, 100), [4, 5]])
for mode in ("constant", "reflect", "edge", "wrap"):
    add("Pad", lambda s: [image(s), [0, 0, 2, 2] * 2], mode, mode=mode)
add("CenterCropPad", lambda s: [image(s), [1, 32, 36 * s, 56]])
add("DepthToSpace SpaceToDepth", lambda s: [image(s)], blocksize=2)
add("Trilu EyeLike", lambda s: [rows(s)])
add("ReverseSequence", lambda s: [floats(32 * s, 8, 256), below(32 * s, 8) + 1])
add("Gather", lambda s: [rows(s), below(128 * s, 128 * s)], "of rows")
add("Gather", lambda s: [rows(s), below(512, 512)], "of columns", axis=1)
add("GatherElements", lambda s: [rows(s), below(512, 128 * s, 512)], axis=1)
add("GatherND", lambda s: [rows(s), below(128, 8000 * s, 2)])
add("Compress", lambda s: [rows(s), floats(128 * s) > 0], axis=0)
add(
    "ScatterElements",
    lambda s: [rows(s), below(512, 128 * s, 64), floats(128 * s, 64)],
    axis=1,
    reduction="add",
)
add(
    "Scatter",
    lambda s: [rows(s), np.tile(np.arange(64) * 8, (128 * s, 1)), floats(128 * s, 64)],
    axis=1,
    opset=10,
)
add("ScatterND", lambda s: [rows(s), np.arange(0, 128 * s, 2)[:, None], floats(64 * s, 512)])
add("TensorScatter", lambda s: [heads(s), floats(1, 4, 8, 64), below(8, 1)], opset=24)
add("OneHot", lambda s: [below(512, 128 * s), 512, [0.0, 1.0]])
add("Range", lambda s: [np.array(0), np.array(50_000 * s), np.array(1)])
add("ConstantOfShape", lambda s: [np.array([128 * s, 512])])

# Products and windows.
add("MatMul Gemm ms.FusedMatMul", lambda s: [floats(32 * s, 256), weight(256, 256)])
add("MatMul", lambda s: [floats(500 * s, 4, 4), floats(500 * s, 4, 4)], "of small matrices")
add("MatMul", lambda s: [floats(32 * s, 256).astype("d"), floats(256, 256).astype("d")], "of f64")
add("Einsum", lambda s: [floats(4 * s, 64, 64), floats(4 * s, 64, 64)], equation="bid,bjd->bij")
add("Det", lambda s: [floats(200 * s, 4, 4)])
add("Conv", lambda s: [image(s), weight(32, 32, 3, 3)], pads=[1] * 4)
add("Conv", lambda s: [image(s), weight(32, 1, 3, 3)], "depthwise", pads=[1] * 4, group=32)
add("Conv", lambda s: [floats(1, 32, 1000 * s), weight(32, 32, 9)], "in 1-D")
add("Conv", lambda s: [floats(1, 16, 8 * s, 16, 16), weight(16, 16, 3, 3, 3)], "in 3-D")
add("ConvTranspose", lambda s: [image(s), weight(32, 16, 4, 4)], strides=[2, 2], pads=[1] * 4)
add(
    "DeformConv",
    lambda s: [image(s), weight(32, 32, 3, 3), floats(1, 18, 40 * s, 48)],
    pads=[1] * 4,
    opset=22,
)
add("MaxPool AveragePool LpPool", lambda s: [image(s)], kernel_shape=[3, 3], strides=[2, 2])
add("MaxPool", lambda s: [image(s)], "with indices", outputs=2, kernel_shape=[2, 2], strides=[2, 2])
add(
    "MaxUnpool",
    lambda s: [image(s), 4 * np.arange(32 * 40 * s * 48).reshape(1, 32, -1, 48)],
    kernel_shape=[2, 2],
    strides=[2, 2],
)
add("Col2Im", lambda s: [floats(1, 72, (40 * s - 2) * 46), [40 * s, 48], [3, 3]])
for mode in ("nearest", "linear", "cubic"):
    add("Resize", lambda s: [image(s), None, [1.0, 1.0, 2.0, 2.0]], mode, mode=mode)
    add("GridSample", lambda s: [image(s), between(-1, 1, 1, 40 * s, 48, 2)], mode, mode=mode)
add("Resize", lambda s: [image(s), None, [1, 1, 0.3, 0.3]], "antialias", mode="linear", antialias=1)
add("Upsample", lambda s: [image(s), [1.0, 1.0, 2.0, 2.0]], opset=9)
add("AffineGrid", lambda s: [floats(1, 2, 3), [1, 1, 128 * s, 128]])
add(
    "RoiAlign",
    lambda s: [image(1), boxes(16 * s, 40), below(1, 16 * s)],
    output_height=7,
    output_width=7,
    sampling_ratio=2,
)
add(
    "MaxRoiPool",
    lambda s: [image(1), np.pad(boxes(16 * s, 40), ((0, 0), (1, 0)))],
    pooled_shape=[7, 7],
)

# Signals, recurrences and attention.
CASES["DFT"] = lambda s: fourier(floats(1, 4800 * s, 1))
CASES["DFT of a power of two"] = lambda s: fourier(floats(16 * s, 1024, 2))
CASES["DFT of a large prime"] = lambda s: fourier(floats(1, 4801 * s, 2))
CASES["DFT of a dynamic length"] = lambda s: fourier(floats(1, 4800 * s, 2), np.array(4800 * s))
add("STFT", lambda s: [floats(1, 16_000 * s, 1), 256, weight(1024)])
add("BlackmanWindow HammingWindow HannWindow", lambda s: [np.array(4096 * s)])
add("MelWeightMatrix", lambda s: [np.array(80), np.array(512 * s), 16_000, 0.0, 8000.0])
for operator, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
    add(
        operator,
        partial(
            lambda g, s: [floats(20 * s, 1, 128), weight(1, g, 128), weight(1, g, 128)], 128 * gates
        ),
        hidden_size=128,
    )
add("Attention", lambda s: [heads(s), heads(4), heads(4)], opset=23)
add("ms.MultiHeadAttention", lambda s: [tokens(s), tokens(2), tokens(2)], num_heads=4)
add("ms.Attention", lambda s: [floats(s, 64, 256), weight(256, 768), weight(768)], num_heads=4)
add(
    "ms.GroupQueryAttention",
    lambda s: [
        *(tokens(s), floats(1, 64 * s, 128), floats(1, 64 * s, 128), None, None),
        *(np.array([64 * s - 1], "int32"), Weight(np.array(64 * s, "int32"))),
    ],
    outputs=3,
    num_heads=4,
    kv_num_heads=2,
)
add(
    "ms.EmbedLayerNormalization",
    lambda s: [
        *(below(limit, s, 128, dtype="int32") for limit in (999, 2)),
        *(weight(count, 256) for count in (999, 128, 2)),
        *(weight(256), weight(256)),
    ],
    outputs=2,
)
add(
    "RotaryEmbedding",
    lambda s: [heads(s), weight(320, 32), weight(320, 32), below(320, 1, 32 * s)],
    opset=23,
)
add(
    "ms.RotaryEmbedding",
    lambda s: [heads(s), below(320, 1, 32 * s), weight(320, 32), weight(320, 32)],
)
add(
    "TfIdfVectorizer",
    lambda s: [below(200 * s, 4, 200 * s)],
    mode="TF",
    min_gram_length=1,
    max_gram_length=1,
    max_skip_count=0,
    ngram_counts=[0],
    ngram_indexes=range(200),
    pool_int64s=range(200),
)
CASES["TfIdfVectorizer of pairs"] = lambda s: node(
    "TfIdfVectorizer",
    below(100, 4, 200 * s),
    mode="TF",
    min_gram_length=2,
    max_gram_length=2,
    max_skip_count=1,
    ngram_counts=[0, 0],
    ngram_indexes=range(500 * s),
    pool_int64s=[token for pair in range(500 * s) for token in divmod(pair, 100)],
)

# Quantized tensors.
add("QuantizeLinear", lambda s: [rows(s), SCALE, MIDDLE])
add("DequantizeLinear", lambda s: [octets(128 * s, 512), SCALE, MIDDLE])
add("DynamicQuantizeLinear", lambda s: [rows(s)], outputs=3)
add("MatMulInteger", lambda s: [octets(32 * s, 256), levels(256, 256)])
add("ms.MatMulIntegerToFloat", lambda s: [octets(32 * s, 256), levels(256, 256), SCALE, SCALE])
add("ms.DynamicQuantizeMatMul", lambda s: [floats(32 * s, 256), levels(256, 256), SCALE])
add("ConvInteger", lambda s: [octets(1, 32, 40 * s, 48), Weight(octets(32, 32, 3, 3))])
for operator, left, right in (
    ("QLinearMatMul", (32, 256), (256, 256)),
    ("QLinearConv", (1, 32, 40, 48), (32, 32, 3, 3)),
):
    add(
        operator,
        partial(
            lambda x, w, s: [
                *(octets(x[0] * s, *x[1:]), SCALE, MIDDLE),
                *(levels(*w), SCALE, ZERO, HALF, MIDDLE),
            ],
            left,
            right,
        ),
    )
add(
    "ms.QLinearAdd ms.QLinearMul",
    lambda s: [*[octets(128 * s, 512), SCALE, MIDDLE] * 2, HALF, MIDDLE],
)
add("ms.QLinearSigmoid ms.QLinearLeakyRelu ms.QLinearGlobalAveragePool", quantized_image)
add("ms.QLinearAveragePool", quantized_image, kernel_shape=[3, 3], strides=[2, 2])
CASES[f"{MICROSOFT}.QLinearSoftmax"] = lambda s: with_attribute(
    node(f"{MICROSOFT}.QLinearSoftmax", octets(128 * s, 512), SCALE, MIDDLE, 1 / 256, np.uint8(0)),
    opset=13,
)
add(
    "ms.QLinearConcat",
    lambda s: [HALF, MIDDLE, *[octets(128 * s, 512), SCALE, MIDDLE] * 2],
    axis=1,
)
add(
    "ms.QLinearWhere",
    lambda s: [flags(s), *[octets(128 * s, 512), SCALE, MIDDLE] * 2, HALF, MIDDLE],
)
add("ms.QGemm", lambda s: [octets(32 * s, 256), SCALE, MIDDLE, levels(256, 256), SCALE, ZERO])
add("ms.QuantizeLinear", lambda s: [rows(s), SCALE, MIDDLE])
add("ms.DequantizeLinear", lambda s: [octets(128 * s, 512), SCALE, MIDDLE])
add(
    "ms.GatherBlockQuantized",
    lambda s: [Weight(octets(999, 256)), below(999, 128 * s), weight(999, 16)],
    block_size=32,
)
add(
    "ms.MatMulNBits",
    lambda s: [floats(8 * s, 512), Weight(octets(512, 16, 16)), weight(512 * 16)],
    K=512,
    N=512,
    bits=4,
    block_size=32,
)

# Control flow and sequences.
_LOOP = """g (int64 n, float[16, 64] x) => (float[a, b] y) <bool go = {{1}}> {{
    e = SequenceEmpty()
    s = Loop(n, go, e) <body = b (int64 i, bool c, seq(float[16, 64]) v)
        => (bool d, seq(float[16, 64]) w) {{
        d = Identity(c) z = Cast<to = 1>(i) t = Add(x, z) w = SequenceInsert(v, t) }}>
    y = ConcatFromSequence<axis = {axis}>(s) }}"""
CASES["SequenceInsert in a loop"] = lambda s: graph(
    _LOOP.format(axis=0), n=np.array(100 * s), x=floats(16, 64)
)
CASES["ConcatFromSequence of columns"] = lambda s: graph(
    _LOOP.format(axis=1), n=np.array(100 * s), x=floats(16, 64)
)
CASES["SequenceMap"] = lambda s: graph(
    """g (float[n, 256] x) => (float[a, 256] y) { s = SplitToSequence(x)
        t = SequenceMap(s) <body = b (float[1, 256] v) => (float[1, 256] w) { w = Neg(v) }>
        y = ConcatFromSequence<axis = 0>(t) }""",
    x=floats(200 * s, 256),
)
CASES["SequenceErase"] = lambda s: graph(
    """g (float[n, 256] x, int64 i) => (float[a, 256] y) { s = SplitToSequence(x)
        t = SequenceErase(s, i) y = ConcatFromSequence<axis = 0>(t) }""",
    x=floats(200 * s, 256),
    i=np.array(7),
)
CASES["Optional"] = lambda s: graph(
    """g (float[n, 512] x) => (bool b, float[n, 512] y) {
        o = Optional(x) b = OptionalHasElement(o) y = OptionalGetElement(o) }""",
    x=rows(s),
)
CASES["Loop"] = lambda s: graph(
    """g (int64 n, float[256] x) => (float[256] y) <bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[256] v) => (bool d, float[256] w) {
            d = Identity(c) w = Tanh(v) }> }""",
    n=np.array(100 * s),
    x=floats(256),
)
CASES["Scan"] = lambda s: graph(
    """g (float[256] h, float[n, 256] x) => (float[256] z, float[n, 256] y) {
        z, y = Scan(h, x) <num_scan_inputs = 1, body = b (float[256] v, float[256] r)
            => (float[256] w, float[256] o) { w = Add(v, r) o = Neg(w) }> }""",
    h=floats(256),
    x=floats(100 * s, 256),
)
CASES["If"] = lambda s: graph(
    """g (bool c, float[n, 512] x) => (float[n, 512] y) { y = If(c) <
        then_branch = a () => (float[n, 512] p) { p = Neg(x) },
        else_branch = b () => (float[n, 512] q) { q = Abs(x) }> }""",
    c=np.array(True),
    x=rows(s),
)
