"""The kernels for narrow groups, long rows and int8 depthwise layers, against NumPy."""

import re
import subprocess

import numpy as np
import pytest
import tinsmith
from kernel_models import X86, Graph, on_targets, session_for
from numpy.testing import assert_array_equal, assert_array_less
from test_commands import CONVERT_OPT
from test_integer_kernels import VNNI, exact_convolution, result_on, some_bytes, zero_points

ARM = ["cortex-a53", "cortex-a76", "neoverse-n2"]


def lowerings(model, cpu="x86-64-v3"):
    command = [CONVERT_OPT, "-", f"--cpu={cpu}", "--stop-after=select-lowering"]
    text = subprocess.check_output(
        command, input=tinsmith.load(model).to_text(resumable=True), text=True
    )
    return " ".join(re.findall(r"#tin\.lowering<(.*?)>", text))


def assert_is_convolution(result, x, weight, attributes, tolerance=1e-5):
    """Each result is within rounding of its own window, and only those that read a NaN are NaN."""
    x, weight = x.astype("f8"), weight.astype("f8")
    with np.errstate(invalid="ignore"):
        expected = exact_convolution(x, weight, **attributes)
        sizes = exact_convolution(abs(x), np.full_like(weight, abs(weight).mean()), **attributes)
    is_finite = np.isfinite(expected)
    assert_array_equal(result[~is_finite], expected[~is_finite])
    assert_array_less(np.abs(result - expected)[is_finite], tolerance * sizes[is_finite] + 1e-30)


def window(graph, rank, taps):
    kernel = [graph.pick(taps) for _ in range(rank)]
    return kernel, dict(
        strides=[graph.pick([1, 1, 2]) for _ in kernel],
        dilations=[graph.pick([1, 1, 2]) for _ in kernel],
        pads=[int(graph.rng.integers(size)) for size in kernel * 2],
    )


def narrow_groups(graph, inputs):
    rank, groups, outputs = graph.pick([1, 2, 2]), graph.pick([2, 5, 8, 11]), graph.pick([2, 4])
    kernel, attributes = window(graph, rank, [1, 3, 3, 5])
    inputs = graph.pick(inputs[outputs])
    shape = [graph.pick([1, 2]), groups * inputs, *graph.extents(rank, 9, 23)]
    return shape, [groups * outputs, inputs, *kernel], attributes | dict(group=groups)


@on_targets([*X86, "cortex-a76"])
@pytest.mark.parametrize("seed", range(6))
def test_narrow_groups_keep_a_nan_to_their_own(seed, target):
    graph = Graph(seed)
    shape, weight_shape, attributes = narrow_groups(graph, {2: [1, 2], 4: [2, 3, 4]})
    x, weight = graph.normal(*shape), graph.normal(*weight_shape)
    x.flat[graph.rng.integers(x.size, size=2)] = np.nan, np.inf
    model = graph.model(
        graph.op("Conv", graph.input(x, graph.some_axes([0])), graph.constant(weight), **attributes)
    )
    assert "method = grouped" in lowerings(model)
    [result] = session_for(model, target).run(None, graph.feeds)
    assert_is_convolution(result, x, weight, attributes)


def check_integer_convolution(graph, shape, weight_shape, attributes, target):
    x, weight = some_bytes(graph, np.uint8, *shape), some_bytes(graph, np.int8, *weight_shape)
    zero = zero_points(graph, np.uint8)
    operands = graph.input(x, graph.some_axes([0, 2, x.ndim - 1])), graph.constant(weight)
    y = graph.op("ConvInteger", *operands, graph.constant(zero), **attributes)
    expected = exact_convolution(x.astype(int) - zero, weight.astype(int), **attributes)
    assert_array_equal(result_on(target, graph, y), expected)
    return graph.model(y)


@on_targets([*X86, *VNNI, *ARM])
@pytest.mark.parametrize("seed", range(6))
def test_narrow_groups_of_int8_are_exact(seed, target):
    graph = Graph(seed)
    layer = narrow_groups(graph, {2: [4, 8], 4: [4, 8, 16]})
    check_integer_convolution(graph, *layer, target)


@on_targets([*X86, *VNNI, *ARM])
@pytest.mark.parametrize("seed", range(8))
def test_depthwise_dot_products_are_exact(seed, target):
    graph = Graph(seed)
    channels = graph.pick([3, 8, 17, 40, 70])
    kernel, attributes = window(graph, 2, [2, 3, 3, 5, 7])
    shape = [graph.pick([1, 2]), channels, *graph.extents(2, 13, 25)]
    attributes["group"] = channels
    model = check_integer_convolution(graph, shape, [channels, 1, *kernel], attributes, target)
    assert re.search("method = window, [^>]*packing = int8", lowerings(model))


@on_targets([*X86, *VNNI, *ARM])
@pytest.mark.parametrize("seed", range(4))
def test_the_first_layer_of_an_image_is_exact(seed, target):
    graph = Graph(seed)
    channels, (kernel, attributes) = graph.pick([1, 2, 3, 3]), window(graph, 2, [2, 3, 7])
    shape = [1, channels, *graph.extents(2, 15, 30)]
    attributes["group"] = 1
    check_integer_convolution(graph, shape, [24, channels, *kernel], attributes, target)


# The input, the weights, the attributes and the free axes.
LONG_ROWS = {
    "three taps": ([1, 128, 301], [96, 128, 3], dict(pads=[1, 1]), ()),
    "dilated": ([2, 70, 390], [90, 70, 7], dict(pads=[9, 4], dilations=[3]), (0, 2)),
    "long and grouped": ([1, 96, 250], [96, 48, 31], dict(pads=[15, 15], group=2), ()),
    "an image": ([1, 96, 12, 93], [96, 96, 2, 7], dict(pads=[1, 2, 0, 2], strides=[2, 1]), ()),
}


@on_targets([*X86, "cortex-a76"])
@pytest.mark.parametrize("name", LONG_ROWS)
def test_winograd_along_rows_keeps_outliers_to_their_windows(name, target):
    graph, (shape, weight_shape, attributes, free) = Graph(len(name)), LONG_ROWS[name]
    attributes = dict(group=1, strides=[1] * (len(shape) - 2)) | attributes
    weight, x = graph.normal(*weight_shape), graph.normal(*shape)
    y = graph.op("Conv", graph.input(x, free), graph.constant(weight), **attributes)
    assert "method = winograd" in lowerings(graph.model(y))
    session = session_for(graph.model(y), target)
    x[..., 20:60] = 0
    for outlier in [1, np.nan, -np.inf, -9999e4]:
        uneven = x.copy()
        uneven.flat[[graph.rng.integers(x.size), -1]] = outlier
        [result] = session.run(None, {"x0": uneven})
        # The bound of kMostEnergyRatio, which a lone pixel among zeros comes near.
        assert_is_convolution(result, uneven, weight, attributes, tolerance=7e-5)


def quantized_silu(graph, y):
    y = graph.op("Mul", y, graph.op("Sigmoid", y))
    return graph.op(
        "QuantizeLinear", y, graph.constant(np.float32(0.03)), graph.constant(np.uint8(10))
    )


@on_targets([*X86, *VNNI, *ARM])
@pytest.mark.parametrize("is_depthwise", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_quantized_silu_is_within_a_unit_and_mostly_exact(seed, is_depthwise, target):
    """It goes through scratch memory, to a loop over groups of rows and one over the rest."""
    graph = Graph(seed)
    channels, outputs = graph.pick([8, 19, 40]), graph.pick([5, 16, 43])
    shape = [2, channels, *graph.extents(2, 5, 14)]
    attributes = dict(group=channels if is_depthwise else 1, pads=[int(is_depthwise)] * 4)
    weight_shape = (channels, 1, 3, 3) if is_depthwise else (outputs, channels, 1, 1)
    x, weight = some_bytes(graph, np.uint8, *shape), some_bytes(graph, np.int8, *weight_shape)
    scale, zero = np.float32(2**-7), np.uint8(120)
    pixels = graph.input(x, graph.some_axes([0, 2, 3]))
    operands = (
        graph.op("DequantizeLinear", pixels, graph.constant(scale), graph.constant(zero)),
        graph.op("DequantizeLinear", graph.constant(weight), graph.constant(scale)),
    )
    result = result_on(
        target, graph, quantized_silu(graph, graph.op("Conv", *operands, **attributes))
    )
    y = (
        exact_convolution(x.astype(int) - zero, weight.astype(int), strides=[1, 1], **attributes)
        * 2.0**-14
    )
    differences = abs(
        result - np.clip(np.rint(y / (1 + np.exp(-y)) / np.float32(0.03)) + 10, 0, 255)
    )
    assert differences.max() <= 1 and differences.mean() < 0.002
