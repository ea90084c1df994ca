"""The float kernels against ONNX Runtime, on every instruction set, on Vulkan and untuned."""

import numpy as np
import pytest
from kernel_models import (
    CHANNELS,
    EMULATED,
    GPU_TARGETS,
    X86,
    Graph,
    in_onnxruntime,
    on_targets,
    session_for,
)

SEEDS = range(12)
on_each_target = on_targets([*X86, *EMULATED, "generic", *GPU_TARGETS])
pytestmark = pytest.mark.usefixtures("lavapipe")


def check(target, graph, *outputs):
    model = graph.model(*outputs)
    results = session_for(model, target).run(None, graph.feeds)
    for result, want in zip(results, in_onnxruntime(model, graph.feeds), strict=True):
        tolerance = 2e-6 * np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(result, want, 1e-5, tolerance, strict=True)


def with_epilogue(graph, y):
    kind = graph.pick(["none", "relu", "residual", "silu", "concat"])
    if kind == "relu":
        return graph.op("Relu", y)
    if kind == "residual":
        return graph.op("Add", graph.op("Abs", y), y)
    if kind == "silu":
        return graph.op("Mul", y, graph.op("Sigmoid", y))
    return graph.op("Concat", y, graph.op("Neg", y), axis=1) if kind == "concat" else y


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["direct", "pointwise", "grouped", "depthwise"])
def test_convolution(kind, seed, target):
    graph = Graph([seed, len(kind), ord(kind[0])])
    shape, weight, attributes = graph.convolution_shapes(kind)
    operands = [
        graph.input(graph.normal(*shape), graph.some_axes([0, *range(2, len(shape))])),
        graph.operand(graph.normal(*weight) / np.float32(np.sqrt(np.prod(weight[1:])))),
    ]
    if graph.chance(0.7):
        operands.append(graph.operand(graph.normal(weight[0])))
    check(target, graph, with_epilogue(graph, graph.op("Conv", *operands, **attributes)))


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("transposed", ["neither", "left", "right"])
def test_matmul(transposed, seed, target):
    graph = Graph([seed, len(transposed)])
    left, right = graph.matmul_shapes()

    def operand(shape, side, is_input):
        order = list(range(len(shape)))
        if side == transposed:
            order[-2:] = order[-1], order[-2]
        array = graph.normal(*[shape[axis] for axis in order]) / np.float32(left[-1] ** 0.25)
        name = graph.input(array, graph.some_axes(order)) if is_input else graph.constant(array)
        return graph.op("Transpose", name, perm=order)

    y = graph.op("MatMul", operand(left, "left", True), operand(right, "right", graph.chance(0.5)))
    check(target, graph, with_epilogue(graph, y))


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool", "GlobalAveragePool"])
def test_pool(kind, seed, target):
    graph = Graph([seed, len(kind)])
    extents, attributes = graph.window()
    attributes["ceil_mode"] = graph.pick([0, 1])
    if kind == "AveragePool":
        attributes["count_include_pad"] = graph.pick([0, 1])
    x = graph.normal(graph.pick([1, 2]), graph.pick(CHANNELS), *extents)
    x = graph.input(x, graph.some_axes(range(x.ndim)))
    check(target, graph, graph.op(kind, x, **({} if kind.startswith("Global") else attributes)))


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax", "LayerNormalization"])
def test_normalization(kind, seed, target):
    graph = Graph([seed, len(kind)])
    shape = [*graph.extents(graph.pick([1, 2]), 1, 9), graph.pick([*CHANNELS[2:], 384, 1001])]
    axis = graph.pick([-1, -1, -2])
    x = graph.normal(*shape) * 3 + 1
    if kind == "LayerNormalization":
        operands = [graph.input(x, graph.some_axes(range(len(shape) + axis)))]
        operands += [graph.operand(graph.normal(*shape[axis:])) for _ in range(2)]
    else:
        operands = [graph.input(x, graph.some_axes(range(len(shape))))]
    check(target, graph, graph.op(kind, *operands, axis=axis))


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
def test_reduction(seed, target):
    graph = Graph(seed)
    shape = [graph.pick([1, 2, 3, 9, 17, 40]) for _ in range(graph.pick([1, 2, 3, 4]))]
    axes = [axis for axis in range(len(shape)) if graph.chance(0.5)] or [-1]
    x = graph.op("Exp", graph.input(graph.normal(*shape), graph.some_axes(range(len(shape)))))
    kind = graph.pick(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"])
    check(target, graph, graph.op(kind, x, graph.constant(axes), keepdims=graph.pick([0, 1])))


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_copy(dtype, seed, target):
    graph = Graph([seed, len(dtype)])
    shape = [graph.pick([1, 2, 3, 4, 9, 17, 40]) for _ in range(graph.pick([2, 3, 4]))]
    x = graph.rng.integers(0, 200, shape).astype(dtype)
    y = graph.input(x, graph.some_axes(range(len(shape))))
    if graph.chance(0.4):
        y = graph.op("Pad", y, graph.constant(graph.extents(2 * len(shape), 0, 2)))
    if graph.chance(0.4):
        y = graph.op("Concat", y, y, axis=graph.pick(range(len(shape))))
    check(target, graph, graph.op("Transpose", y, perm=graph.rng.permutation(len(shape)).tolist()))


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
def test_attention(seed, target):
    graph = Graph(seed)
    heads, depth, width = graph.extents(2, 1, 3), *(graph.pick([4, 32, 44, 128]) for _ in range(2))
    queries, keys = (graph.pick([1, 7, 33, 70]) for _ in range(2))
    free = graph.some_axes([0, 2])
    query = graph.input(graph.normal(*heads, queries, depth) / np.float32(depth**0.5), free)
    key = graph.op(
        "Transpose", graph.input(graph.normal(*heads, keys, depth), free), perm=[0, 1, 3, 2]
    )
    scores = graph.op("MatMul", query, key)
    if graph.chance(0.7):
        # Whole blocks of keys are masked, the first ones among them.
        mask = np.where(
            np.arange(keys) < graph.pick(range(keys)), -np.inf, graph.normal(queries, keys)
        )
        scores = graph.op("Add", scores, graph.input(mask.astype(np.float32)))
    value = graph.input(graph.normal(*heads, keys, width), free)
    check(target, graph, graph.op("MatMul", graph.op("Softmax", scores), value))


@pytest.mark.parametrize("level", [*X86, "vulkan"])
def test_large_weights_stream_in_blocks(level):
    graph = Graph(0)
    x, weight = graph.normal(300, 700), graph.normal(700, 900)
    model = graph.model(graph.op("MatMul", graph.input(x, [0]), graph.constant(weight)))
    session = session_for(model, level)
    for rows in (0, 1, 7, 128, 300):
        (result,) = session.run(None, {"x0": x[:rows]})
        np.testing.assert_allclose(result, x[:rows].astype("f8") @ weight, atol=3e-4)
