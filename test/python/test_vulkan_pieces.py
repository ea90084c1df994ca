"""A tensor that is beyond the range of a device's buffers is bound in pieces."""

import numpy as np
import pytest
import tinsmith
from cache_models import parse
from kernel_models import Graph, in_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from test_block_matmul import assert_is_product, model_of, rounded
from test_block_matmul import layer as block_layer
from test_caches import normal
from test_vulkan_tilings import layer
from twisted_vulkan import run_sessions, run_twisted

from bench.accuracy import relative_error

pytestmark = pytest.mark.usefixtures("lavapipe")


def run_in_pieces(model, feeds, **options):
    [(outputs, _)] = run_twisted("narrow", [(tinsmith.compile(model, "vulkan", **options), feeds)])
    return outputs


def test_a_dynamic_size_may_pass_an_adreno_s_range_and_return():
    model = parse("""g (float[n, 1] a, float[4096] b, int64[4] at)
        => (float[4, 4096] y) <int64 one = {1}> {
        all = Mul(a, b)
        sums = CumSum(all, one)
        y = Gather(sums, at)
    }""")
    feeds = [
        {"a": normal(rows, 1), "b": normal(4096), "at": np.int64([0, -4, -3, -1])}
        for rows in (5, 2**13 + 3, 9)
    ]
    [(runs, info)] = run_sessions("adreno618", [(tinsmith.compile(model, "vulkan"), feeds)])
    assert {kernel["device"] for kernel in info["kernels"]} == {"vulkan"}
    for run, feed in zip(runs, feeds, strict=True):
        assert_allclose(run.outputs[0], (feed["a"][feed["at"]] * feed["b"]).cumsum(1), 1e-5, 1e-4)


@pytest.mark.sample(3)
@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(
    "name", ["elementwise", "softmax", "deep batch", "dynamic winograd", "depthwise", "argmax"]
)
def test_each_kind_of_shader(name, precision):
    model, feeds = layer(name)
    (result,) = run_in_pieces(model, feeds, precision=precision)
    error = relative_error(result, in_onnxruntime(model, feeds)[0])
    assert error < (1e-5 if precision == "f32" else 1e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_elements_that_are_no_word(dtype):
    graph = Graph(0)
    shape = (3, 45001 // np.dtype(dtype).itemsize | 1)
    a, b = (graph.rng.integers(0, 100, shape).astype(dtype) for _ in "ab")
    model = graph.model(graph.op("Add", graph.input(a, [1]), graph.input(b, [1])))
    assert_array_equal(run_in_pieces(model, graph.feeds)[0], a + b)


def test_block_weights():
    graph = Graph(0)
    x = graph.input(graph.normal(3, 608))
    y, weights = block_layer(graph, x, 608, 700, 4)
    (result,) = run_in_pieces(model_of(graph, y), graph.feeds)
    assert_is_product(result, rounded(graph.feeds[x], 32), weights)


def test_more_pieces_than_the_device_has_buffers_are_an_error():
    model = parse("g (float[n] x) => (float[n] y) { [negation] y = Neg(x) }")
    with pytest.raises(AssertionError, match=r"'negation'.* too few buffers .* pieces of 65536"):
        run_in_pieces(model, {"x": normal(2**18)})
