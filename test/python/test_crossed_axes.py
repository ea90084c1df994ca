"""Kernels whose work goes along another axis than their memory, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
from kernel_models import EMULATED, X86, Graph, in_onnxruntime, session_for
from numpy.testing import assert_allclose, assert_array_equal

# Around the edges of tiles, of vectors and of a task's block.
EXTENTS = [1, 2, 3, 4, 5, 8, 13, 16, 17, 40, 64, 131]
TYPES = ["float32", "float32", "float64", "int64", "int16", "uint8", "bool"]
on_each_target = pytest.mark.parametrize("target", [*X86, *EMULATED])
seeded = pytest.mark.parametrize("seed", range(24))
pytestmark = pytest.mark.sample(1, per="target")


def run(graph, output, target):
    return session_for(graph.model(output), target).run(None, graph.feeds)[0]


def numbers(graph, shape, dtype):
    return graph.rng.integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)


def some_shape(graph):
    small = graph.extents(graph.pick([0, 1, 2]), 1, 5)
    return graph.rng.permutation([*small, graph.pick(EXTENTS), graph.pick(EXTENTS[4:])]).tolist()


@on_each_target
@seeded
def test_transpose(seed, target):
    graph = Graph(seed)
    x = numbers(graph, some_shape(graph), graph.pick(TYPES))
    order = np.roll(range(x.ndim), graph.pick([1, -1])).tolist()
    y = graph.op("Transpose", graph.input(x, graph.some_axes(range(x.ndim))), perm=order)
    want = x.transpose(order)
    if x.dtype == np.float32:
        other, row = (numbers(graph, shape, "f") for shape in (want.shape, want.shape[-1:]))
        y = graph.op("Sub", graph.op("Mul", y, graph.input(row)), graph.input(other))
        want = want * row - other
    assert_array_equal(run(graph, y, target), want, strict=True)


@pytest.mark.parametrize("target", X86)
def test_a_transpose_of_dynamic_sizes_above_and_below_its_tile(target):
    graph = Graph(0)
    y = graph.op("Transpose", graph.input(graph.normal(2, 3), [0, 1]))
    session = session_for(graph.model(y), target)
    for shape in [(0, 20), (1, 1), (3, 200), (200, 3), (16, 16), (17, 130), (150, 31)]:
        x = graph.normal(*shape)
        assert_array_equal(session.run(None, {"x0": x})[0], x.T, strict=True)


@on_each_target
@seeded
def test_every_few_elements(seed, target):
    graph = Graph(seed)
    x = numbers(graph, [3, graph.pick([64, 257, 300])], graph.pick(TYPES))
    step = [-4, -3, -2, -1, 2, 3, 4][seed % 7]
    bounds = [0, 999] if step > 0 else [-1, -999]
    operands = (graph.constant([value]) for value in (*bounds, 1, step))
    y = graph.op("Slice", graph.input(x, graph.some_axes([1])), *operands)
    assert_array_equal(run(graph, y, target), x[:, ::step], strict=True)


@on_each_target
@seeded
def test_softmax_and_norms_of_columns(seed, target):
    graph = Graph(seed)
    x = graph.normal(2, graph.pick([2, 3, 21, 200]), 3, graph.pick(EXTENTS)) * 3 + 1
    kind = graph.pick(["Softmax", "LogSoftmax", "LayerNormalization"])
    y = graph.input(x, graph.some_axes([0, 2, 3]))
    if kind == "LayerNormalization":
        scale, bias = (graph.constant(graph.normal(x.shape[1])) for _ in range(2))
        y = graph.op(kind, graph.op("Transpose", y, perm=[0, 2, 3, 1]), scale, bias, epsilon=0.1)
        y = graph.op("Transpose", y, perm=[0, 3, 1, 2]) if graph.chance(0.7) else y
    else:
        y = graph.op(kind, y, axis=graph.pick([1, 1, 3]))
    assert_allclose(
        run(graph, y, target), in_onnxruntime(graph.model(y), graph.feeds)[0], 1e-5, 1e-5
    )


@on_each_target
@seeded
def test_running_sums_of_columns(seed, target):
    graph = Graph(seed)
    x = numbers(graph, [2, 7, graph.pick([17, 40, 512, 1100])], graph.pick(TYPES[1:4]))
    how = {"exclusive": graph.pick([0, 1]), "reverse": graph.pick([0, 1])}
    axis = graph.constant(graph.pick([0, 1]))
    y = graph.op("CumSum", graph.input(x, graph.some_axes(range(3))), axis, **how)
    assert_array_equal(run(graph, y, target), in_onnxruntime(graph.model(y), graph.feeds)[0])


@on_each_target
@seeded
def test_the_best_of_a_row_with_ties_and_nans(seed, target):
    graph = Graph(seed)
    dtype = graph.pick(["float32", "float32", "float64", "int64", "int32", "uint8", "int8"])
    x = numbers(graph, [6, graph.pick([16, 17, 100, 300, 1001])], dtype)
    limits = (
        (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    x[0], x[1] = limits
    if x.dtype.kind == "f":
        x[2, graph.rng.integers(x.shape[1], size=3)] = np.nan
    kind, last = graph.pick(["ArgMax", "ArgMin"]), seed % 2
    y = graph.op(kind, graph.input(x, graph.some_axes([0, 1])), axis=1, select_last_index=last)
    search = np.argmax if kind == "ArgMax" else np.argmin
    want = x.shape[1] - 1 - search(x[:, ::-1], 1) if last else search(x, 1)
    assert_array_equal(run(graph, y, target), want[:, None], strict=True)
