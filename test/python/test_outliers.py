"""A NaN, an infinity or a huge number reaches the results that read it, and no others."""

import numpy as np
import pytest
import tinsmith
from kernel_models import X86, Graph, in_onnxruntime, instruction_sets, session_for
from numpy.lib.stride_tricks import sliding_window_view
from small_models import model_of

pytestmark = pytest.mark.usefixtures("lavapipe")
OUTLIERS = [np.nan, np.inf, -np.inf, -1e37, -9999e4, 3e4]


def winograds(artifact):
    return ["(winograd)" in kernel["name"] for kernel in artifact.info()["kernels"]]


def convolution(x, weight, pads):
    """In double precision, with the sum of the sizes of each result's terms."""
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = sliding_window_view(x, (3, 3), (2, 3))
    with np.errstate(invalid="ignore"):
        return [
            np.einsum("nchwij,ocij->nohw", f(windows), f(weight.astype(np.float64)))
            for f in (np.positive, np.abs)
        ]


def assert_is_convolution(result, x, weight, pads=(1, 1, 1, 1)):
    expected, sizes = convolution(x, weight, pads)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(result[~is_finite], expected[~is_finite])
    error = np.abs(result[is_finite] - expected[is_finite])
    np.testing.assert_array_less(error, 1e-5 * sizes[is_finite] + 1e-30)


# The input's shape, the outputs, the pads and the free axes.
LARGE_TILES = (1, 64, 18, 19), 64, (1, 1, 1, 1), ()
RAGGED = (2, 58, 13, 17), 70, (2, 0, 1, 2), (0, 2, 3)
SMALL_TILES = (1, 256, 5, 6), 200, (1, 1, 1, 1), ()


@pytest.mark.parametrize("target", X86)
def test_winograd_keeps_outliers_to_their_windows(target):
    check_outliers(target, *RAGGED)


@pytest.mark.parametrize("target", instruction_sets("x86-64-v3", "x86-64-v4"))
def test_small_winograd_tiles_keep_outliers_too(target):
    check_outliers(target, *SMALL_TILES)


@pytest.mark.parametrize("target", [*instruction_sets("x86-64-v4"), "cortex-a76"])
def test_large_winograd_tiles_keep_outliers_too(target):
    check_outliers(target, *LARGE_TILES)


def check_outliers(target, shape, outputs, pads, free):
    graph = Graph(0)
    weight = graph.normal(outputs, shape[1], 3, 3)
    weight[graph.rng.random(weight.shape) < 0.1] = 0
    weight[graph.rng.random(weight.shape) < 0.1] *= np.float32(0.01)
    y = graph.op("Conv", graph.input(graph.normal(*shape), free), graph.constant(weight), pads=pads)
    session = session_for(graph.model(y), target)
    assert any(winograds(session))
    for outlier in OUTLIERS:
        x = graph.normal(*shape)
        # The last element is in a partial vector, and in a tile that overhangs the image.
        x.flat[graph.rng.integers(x.size) if graph.chance(0.7) else -1] = outlier
        assert_is_convolution(session.run(None, {"x0": x})[0], x, weight, pads)


def single_convolution(graph, x, weight):
    return graph.op("Conv", graph.input(x), graph.constant(weight), pads=[1] * 4)


def test_an_outlier_is_measured_against_its_own_channel():
    graph = Graph(0)
    x, weight = graph.normal(1, 64, 16, 16), graph.normal(64, 64, 3, 3)
    x[:, 0] *= np.float32(1e6)
    weight[:, 0] /= np.float32(1e6)
    x[0, 1, 6, 6] = 1e6
    session = session_for(graph.model(single_convolution(graph, x, weight)), "native")
    assert any(winograds(session))
    assert_is_convolution(session.run(None, graph.feeds)[0], x, weight)


def test_a_window_of_zeros_gives_zero():
    graph = Graph(0)
    x = graph.normal(1, 64, 28, 28) * (graph.rng.random((28, 28)) < 0.03)
    weight = graph.normal(64, 64, 3, 3)
    session = session_for(graph.model(single_convolution(graph, x, weight)), "native")
    assert any(winograds(session))
    assert_is_convolution(session.run(None, graph.feeds)[0], x, weight)


@pytest.mark.parametrize("outlier", [np.inf, 1e9])
def test_an_outlying_weight_is_not_transformed(outlier):
    """The ordinary convolution beside it has the same shapes, but must not share its code."""
    graph = Graph(0)
    x, weights = graph.normal(1, 64, 16, 16), graph.normal(2, 64, 64, 3, 3)
    weights[1, 5, 7, 0, 0] = outlier
    session = session_for(
        graph.model(*(single_convolution(graph, x, w) for w in weights)), "native"
    )
    assert sum(winograds(session)) == 1
    for result, weight in zip(session.run(None, graph.feeds), weights, strict=True):
        assert_is_convolution(result, x, weight)


DECISIONS = {
    "holes": lambda g, y: g.op("Equal", y, g.constant(np.float32(0))),
    "full windows": lambda g, y: g.op("Less", y, g.constant(np.float32(9 * 64))),
    "floor": lambda g, y: g.op("Floor", y),
    "count": lambda g, y: g.op("Cast", y, to=6),
    "first of ties": lambda g, y: g.op("ArgMax", y, axis=3),
    "twice": lambda g, y: g.op(
        "Floor", g.op("Conv", y, g.constant(np.ones((64, 64, 3, 3), np.float32)))
    ),
}


@pytest.mark.parametrize("decision", DECISIONS)
def test_a_decision_gets_exact_counts(decision):
    graph = Graph(0)
    density = 0.03 if decision == "holes" else 0.9
    mask = np.repeat(graph.rng.random((1, 1, 28, 28)) < density, 64, 1).astype(np.float32)
    counts = single_convolution(graph, mask, np.ones((64, 64, 3, 3), np.float32))
    model = graph.model(DECISIONS[decision](graph, counts))
    results = session_for(model, "native").run(None, graph.feeds)
    np.testing.assert_array_equal(results, in_onnxruntime(model, graph.feeds))


@pytest.mark.parametrize("is_residual", [False, True])
def test_a_decision_after_a_deep_network_costs_only_its_last_layer(is_residual):
    graph = Graph(0)
    y = graph.input(graph.normal(1, 64, 16, 16))
    for _ in range(5):
        weight = graph.constant(graph.normal(64, 64, 3, 3) / np.float32(24))
        z = graph.op("Conv", y, weight, pads=[1] * 4)
        y = graph.op("Relu", graph.op("Add", y, z) if is_residual else z)
    assert sum(winograds(tinsmith.compile(graph.model(graph.op("ArgMax", y, axis=1))))) == 4


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def masks_with_outliers(graph, keys):
    mask = np.where(graph.rng.random((9, keys)) < 0.3, -np.inf, 0)
    mask[:, -1] = 0
    mask[1], mask[2, :-1], mask[3] = -np.inf, -np.inf, np.finfo(np.float32).min
    mask[4, 1], mask[5, -2], mask[6, -1] = np.nan, np.inf, 3e38
    return mask.astype(np.float32)


@pytest.mark.parametrize("target", ["native", "generic", "vulkan", "vulkan-plain"])
@pytest.mark.parametrize("keys", [5, 131])
def test_attention_and_softmax(keys, target):
    graph = Graph(0)
    query, key, value = (graph.normal(3, rows, 8) / np.float32(2) for rows in (9, keys, keys))
    query[0, 7, 2], key[1, 0, 3], value[2, -1, 4], value[2, 0, 5] = np.nan, np.nan, np.inf, np.nan
    mask = masks_with_outliers(graph, keys)
    transposed = graph.op("Transpose", graph.input(key), perm=[0, 2, 1])
    scores = graph.op("Add", graph.op("MatMul", graph.input(query), transposed), graph.input(mask))
    with np.errstate(invalid="ignore", over="ignore"):
        masked = query @ key.swapaxes(1, 2) + mask
        weights = softmax(masked.astype(np.float64))
        expected = [(weights[..., None] * value[:, None]).sum(2), weights]
    outputs = graph.op("MatMul", graph.op("Softmax", scores), graph.input(value))
    session = session_for(graph.model(outputs, graph.op("Softmax", graph.input(masked))), target)
    assert target == "generic" or any("attention" in k["name"] for k in session.info()["kernels"])
    for result, want in zip(session.run(None, graph.feeds), expected, strict=True):
        np.testing.assert_allclose(result, want, atol=2e-6)


@pytest.mark.parametrize("target", ["native", "vulkan"])
@pytest.mark.parametrize("kind", ["matmul", "direct", "grouped", "depthwise"])
@pytest.mark.parametrize("seed", range(2))
def test_the_lanes_that_fill_a_vector_up_spread_nothing(seed, kind, target):
    graph = Graph([seed, len(kind)])
    if kind == "matmul":
        shape, weight, attributes = *graph.matmul_shapes(), {}
    else:
        shape, weight, attributes = graph.convolution_shapes(kind)
    x = graph.normal(*shape)
    x.flat[[0, x.size // 2, -1]] = np.inf, np.nan, -np.inf
    operands = graph.input(x), graph.constant(graph.normal(*weight))
    model = graph.model(graph.op("MatMul" if kind == "matmul" else "Conv", *operands, **attributes))
    results = session_for(model, target).run(None, graph.feeds)
    np.testing.assert_allclose(results, in_onnxruntime(model, graph.feeds), atol=1e-4)


def test_exp_has_subnormal_results():
    graph = Graph(0)
    x = np.linspace(-110, -70, 4001, dtype=np.float32)
    (result,) = session_for(graph.model(graph.op("Exp", graph.input(x))), "native").run(
        None, {"x0": x}
    )
    np.testing.assert_allclose(result, np.exp(x.astype(np.float64)), rtol=6e-7, atol=2.0**-149)


@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_weights_that_f16_would_flush_stay_f32(target):
    graph = Graph(0)
    x, weight = graph.normal(8, 64) * np.float32(1e7), graph.normal(64, 64) / np.float32(1e7)
    model = graph.model(graph.op("MatMul", graph.input(x), graph.constant(weight)))
    session = tinsmith.Session(tinsmith.compile(model, target, precision="f16"))
    np.testing.assert_allclose(session.run(None, graph.feeds)[0], x @ weight, atol=1e-4)


def test_a_product_may_leave_the_range_of_floats_on_its_way():
    model = model_of("""g (float[3, 4] x) => (float[3] y) <int64[1] axes = {1}> {
        y = ReduceProd<keepdims=0>(x, axes) }""")
    x = np.float32([[1e30, 1e30, 0, 1], [1e30, 1e30, 1e-30, 1e-30], [1e-30, 1e-30, 1e30, 1e30]])
    [y] = tinsmith.Session(tinsmith.compile(model)).run(None, {"x": x})
    np.testing.assert_allclose(y, [0, 1, 1], rtol=1e-6)
