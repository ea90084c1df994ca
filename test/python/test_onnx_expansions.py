"""Operators that become several ops keep their meaning on extreme data."""

import itertools

import numpy as np
import onnx
import pytest
import tinsmith
from numpy.testing import assert_allclose, assert_array_equal
from onnx_engines import compiled, in_onnxruntime, interpreted, with_free_extents
from random_nodes import Draw, node

ENGINES = pytest.mark.parametrize("engine", [interpreted, compiled])


def parsed(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


def transposed_convolution(x, weight, strides, dilations, pads, group):
    """Each input is added to the outputs that it reaches."""
    kernel, inputs = weight.shape[2:], len(weight) // group
    reach = [(n - 1) * s + 1 for n, s in zip(x.shape[2:], strides, strict=True)]
    full = [r + (k - 1) * d for r, k, d in zip(reach, kernel, dilations, strict=True)]
    y = np.zeros((len(x), group, weight.shape[1], *full))
    for channel, tap in itertools.product(range(len(weight)), np.ndindex(kernel)):
        places = map(lambda t, d, r, s: slice(t * d, t * d + r, s), tap, dilations, reach, strides)
        factors = weight[channel, :, *tap].reshape(-1, *[1] * len(kernel))
        y[:, channel // inputs, :, *places] += x[:, channel, None] * factors
    kept = map(lambda n, low, high: slice(low, n - high), full, pads, pads[len(full) :])
    return y.reshape(len(x), -1, *full)[:, :, *kept]


@pytest.mark.parametrize(("engine", "trials"), [(interpreted, 120), (compiled, 6)])
def test_a_transposed_convolution_keeps_a_nan_to_its_window(engine, trials):
    for seed in range(trials):
        d = Draw(seed)
        size, group, inputs, outputs = d.one_of(1, 2, 2, 3), *d.ints(1, 2, 3)
        how = {"strides": d.ints(1, 4, size), "pads": d.ints(0, 2, 2 * size), "group": group}
        how["dilations"] = d.ints(1, d.one_of(1, 4), size)
        x = d.floats(2, group * inputs, *d.ints(5, 6, size))
        x.flat[d.ints(0, x.size - 1, 2)] = np.nan, np.inf
        weight, bias = (
            d.floats(group * inputs, outputs, *d.ints(1, 5, size)),
            d.floats(group * outputs),
        )
        model, _ = node("ConvTranspose", 21, x, weight, bias if seed % 2 else None, **how)
        [y] = engine(with_free_extents(model) if seed % 3 == 0 else model, [x])
        expected = transposed_convolution(x, weight, **how) + seed % 2 * bias.reshape(
            -1, *[1] * size
        )
        assert_allclose(y, expected, rtol=1e-4, atol=1e-5, err_msg=f"seed {seed}")


@ENGINES
@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize(
    ("size", "how"),
    [
        (17, {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
        (18, {"mode": "cubic", "coordinate_transformation_mode": "asymmetric"}),
        (27, {"mode": "cubic", "exclude_outside": 1}),
        (3, {"mode": "linear"}),
        (3, {"mode": "linear", "antialias": 1}),
    ],
)
def test_a_resize_keeps_a_nan_to_the_pixels_that_weigh_it(size, how, is_free, engine):
    # Row i has a one at i, so the result has the weight of that pixel.
    model, ones = node("Resize", 19, np.eye(9, dtype=np.float32), None, None, [9, size], **how)
    [weights] = in_onnxruntime(model, [ones])
    if is_free:
        model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "width"
    assert_allclose(engine(model, [ones])[0], weights, atol=1e-5)
    [y] = engine(model, [np.where(ones, np.float32(np.nan), 0)])
    assert_array_equal(np.isnan(y), np.abs(weights) > 1e-5)


@ENGINES
def test_a_resize_passes_an_infinity_on(engine):
    how = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    model, x = node("Resize", 19, np.float32([1, np.inf, 3]), None, None, [5], **how)
    assert engine(model, [x])[0].tolist() == [1, np.inf, np.inf, np.inf, 3]


LONELY_NAN = np.float32([[np.nan, 1, 1, 1], *[[1] * 4] * 3])[None, None]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: node("GridSample", 20, x, np.float32([[[[9, 9], [1, 1]]]]), align_corners=1),
        lambda x: node("RoiAlign", 16, x, np.float32([[2, 2, 9, 9]]), [0], sampling_ratio=2),
        lambda x: node("Trilu", 14, x, 1),
        lambda x: node("Einsum", 12, x[0, 0, ::-1].copy(), equation="ii->i"),
        lambda x: node("Col2Im", 18, x[0], [1, 1], [2, 2], pads=[1] * 4),
        lambda x: node("DeformConv", 19, x, x[..., 1:2, 1:2], np.full((1, 2, 4, 4), 1, "f4")),
        lambda x: node("OneHot", 11, np.int64([5]), 3, x[0, 0, 0, 1::-1]),
        lambda x: node("Gemm", 13, x[0, 0, 1:], x[0, 0, 1:].T, x[0, 0, :3, :3], beta=0.0),
    ],
)
def test_an_element_that_is_not_read_does_not_reach_the_result(make):
    model, x = make(LONELY_NAN)
    assert np.isfinite(compiled(model, [x])[0]).all()


@ENGINES
@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 1e4), (np.float16, 300)])
@pytest.mark.parametrize(
    ("name", "axes"),
    [("MeanVarianceNormalization", (0, 2, 3)), ("InstanceNormalization", (2, 3))],
)
def test_a_variance_does_not_cancel(name, axes, dtype, mean, engine):
    x = (Draw(0).floats(2, 3, 32, 32) + mean).astype(dtype)
    parameters = [np.ones(3, dtype), np.zeros(3, dtype)] * (name == "InstanceNormalization")
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(axes, keepdims=True)) / wide.std(axes, keepdims=True)
    assert_allclose(engine(node(name, 21, x, *parameters)[0], [x])[0], expected, atol=5e-3)


@ENGINES
def test_equal_values_normalize_to_zero(engine):
    model, x = node("MeanVarianceNormalization", 13, np.full((3, 2, 7, 7), 1234.567, np.float32))
    assert not engine(model, [x])[0].any()


@ENGINES
def test_the_mean_of_halves_does_not_overflow(engine):
    model, x = node("Mean", 13, np.float16([60000]), np.float16([50016]))
    assert engine(model, [x])[0].tolist() == [55008]


@ENGINES
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize(("limit", "bias"), [(0.5, 2.5), (2.5, -1.25), (-1.5, 1.0), (300.0, 0.0)])
def test_shrink_truncates_its_result(limit, bias, dtype, engine):
    x = np.arange(3 if np.dtype(dtype).kind == "u" else -7, 8, dtype=dtype)
    expected = np.where(x < -limit, x + bias, np.where(x > limit, x - bias, 0)).astype(dtype)
    [y] = engine(node("Shrink", 13, x, lambd=limit, bias=bias)[0], [x])
    assert_array_equal(y, expected, strict=True)


def test_shrink_keeps_every_digit_of_an_int64():
    model, x = node("Shrink", 13, np.int64([2**60 + 1]), bias=0.5)
    assert compiled(model, [x])[0].tolist() == [2**60]


def test_a_quantized_softmax_takes_the_last_axis_in_any_opset():
    operands = np.float32(0.1), np.uint8(0), np.float32(1 / 256), np.uint8(0)
    model, x = node("QLinearSoftmax", 11, Draw(0).bytes(2, 3, 4), *operands, domain="com.microsoft")
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", 11))
    assert_allclose(np.int32(compiled(model, [x])[0]), in_onnxruntime(model, [x])[0], atol=1)


@ENGINES
def test_unpooling_puts_each_maximum_back_in_an_image_of_odd_size(engine):
    model = parsed("""g (float[2, 2, 5, 7] x) => (y) {
        maxima, places = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)
        shape = Shape(x)
        y = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(maxima, places, shape) }""")
    x = Draw(0).floats(2, 2, 5, 7)
    [y] = engine(model, [x])
    assert np.count_nonzero(y) == 2 * 2 * 2 * 3
    assert_array_equal(y, np.where(y, x, 0))


@ENGINES
@pytest.mark.parametrize(("counter", "flag"), [("[1]", "[1]"), ("", "[1]"), ("[1]", ""), ("", "")])
@pytest.mark.parametrize("trips", [1, 3])
def test_a_loops_body_gets_the_ranks_that_it_declares(counter, flag, trips, engine):
    model = parsed(f"""g (float[1] x) => (y, z) <int64 n = {{{trips}}}, bool go = {{1}}> {{
        y, z = Loop(n, go) <body = b (int64{counter} i, bool{flag} c) => (d, row, truth) {{
            d = Identity(c)
            row = Cast<to=1>(i)
            truth = Cast<to=1>(c) }}> }}""")
    y, z = engine(model, [np.float32([0])])
    assert y.tolist() == [[i] if counter else i for i in range(trips)]
    assert z.tolist() == [[1] if flag else 1] * trips


@pytest.mark.parametrize(("counter", "expected"), [("[1]", [13]), ("", 13)])
def test_a_carried_scalar_takes_its_declared_rank_only_if_it_must(counter, expected):
    model = parsed(f"""g (int64 x) => (y) <int64 n = {{3}}> {{
        y = Loop(n, "", x) <body = b (int64{counter} i, bool c, int64[1] sum) => (d, more) {{
            d = Identity(c)
            more = Add(sum, i) }}> }}""")
    assert compiled(model, [np.array(10)])[0].tolist() == expected


@pytest.mark.parametrize(("depth", "message"), [(np.nan, "1 exceeds 0"), (1e30, "the limit is")])
def test_a_float_that_gives_a_size_saturates(depth, message):
    model, _ = node("OneHot", 11, np.int64([0, 1]), np.float32(depth), np.float32([0, 1]))
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.compile(model)


AXES = ", ".join(f"n{i}" for i in range(30))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("g (float[1, 5, 5] x, int64[42] s) => (y) { y = Col2Im(x, s, s) }", "42 axes"),
        (
            "g (float[1, 5, 5] x, int64[16] s, int64[16] b) => (y) { y = Col2Im(x, s, b) }",
            "--shape",
        ),
        (
            f"g (float[{AXES}] x) => (y) <int64[60] pads = {{{', '.join('1' * 60)}}}> "
            "{ padded = Pad(x, pads)  y = Size(padded) }",
            "--shape",
        ),
        (
            f"g (float[1, 1, {AXES}] x, int64[1, 1, {AXES}] i) => (y) "
            f"{{ y = MaxUnpool<kernel_shape={[2] * 30}>(x, i) }}",
            "--shape",
        ),
    ],
    ids=["rank", "blocks", "size", "unpooled"],
)
def test_a_product_of_many_free_extents_is_not_multiplied_out(graph, message):
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.load(parsed(graph))


def test_a_product_of_many_extents_that_are_not_empty_is_imported():
    module = tinsmith.load(
        parsed(f"""g (float[1, 1, {AXES}] x, float[m] other) => (y) {{
            pooled = MaxPool<kernel_shape={[1] * 30}>(x)
            row = Flatten(pooled)
            y = Add(row, other) }}""")
    )
    feeds = {"x": np.ones([1] * 31 + [2], np.float32), "other": np.float32([1, 2])}
    assert module.interpret(feeds)[0].tolist() == [[2, 3]]
