"""Steps that spell out an op as exporters do, or nearly so, and steps of control flow."""

import math

import numpy as np
import onnx.parser
from onnx import TensorProto

from bench.differential.arithmetic import partner, reduce
from bench.differential.graph import Graph, Operand, Tensor, need
from bench.differential.layers import dense
from bench.differential.movement import extents, reshape_to


def _itself(g: Graph, x: Tensor) -> Tensor:
    return g.near(x, partner(g, x))


def gelu(g: Graph, x: Tensor) -> Tensor:
    if g.chance(0.5):
        gate = g.op("Erf", g.op("Div", x, g.near(math.sqrt(2), 1.4, 2.0)))
    else:
        cube = g.op("Mul", g.op("Pow", x, g.near(3.0, 2.0)), g.near(0.044715, 0.05))
        gate = g.op("Tanh", g.op("Mul", g.op("Add", _itself(g, x), cube), math.sqrt(2 / math.pi)))
    factors: list[Operand] = [_itself(g, x), g.near(0.5, 0.51)]
    first, second = g.random.sample(factors, 2)
    return g.op("Mul", g.op("Mul", g.op("Add", gate, g.near(1.0, 0.99)), first), second)


def swish(g: Graph, x: Tensor) -> Tensor:
    if g.chance(0.5):
        return g.op("Mul", _itself(g, x), g.op("Sigmoid", x))
    gate = g.op("Clip", g.op("Add", x, g.near(3.0, 2.0)), 0.0, g.near(6.0, 5.0))
    return g.op("Div", g.op("Mul", _itself(g, x), gate), g.near(6.0, 6.5))


def spelled_norm(g: Graph, x: Tensor) -> Tensor:
    axes = g.near([-1], [g.axis(x)], [-2, -1])
    need(all(run.size for run in x.runs))
    centred = g.op("Sub", x, reduce(g, "Mean", _itself(g, x), axes)) if g.chance(0.7) else x
    square = g.op("Pow", centred, 2.0) if g.chance(0.5) else g.op("Mul", centred, centred)
    variance = reduce(g, g.near("Mean", "Sum"), square, g.near(axes, [g.axis(x)]))
    root = g.op("Sqrt", g.op("Add", variance, g.near(1e-5, 0.5)))
    y = g.op("Div", g.near(centred, x), root)
    return g.op("Add", g.op("Mul", y, g.weight(x.shape[-1] or 1)), g.weight(x.shape[-1] or 1))


def spelled_softmax(g: Graph, x: Tensor) -> Tensor:
    axes = [g.pick(-1, g.axis(x))]
    need(all(run.size for run in x.runs))
    peak = reduce(g, g.near("Max", "Min"), x, g.near(axes, [g.axis(x)]))
    powers = g.op("Exp", g.op("Sub", x, peak))
    return g.op("Div", powers, reduce(g, "Sum", powers, g.near(axes, [g.axis(x)])))


def attention(g: Graph, x: Tensor) -> Tensor:
    need(x.rank == 3)
    batch, length, _ = extents(g, x)
    heads, size = g.pick(1, 2, 3), g.pick(4, 8, 16, 20)

    def project(order: list[int]) -> Tensor:
        split = reshape_to(g, dense(g, x, heads * size), batch, length, heads, size)
        return g.op("Transpose", split, perm=order)

    scores = g.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
    scores = g.op(g.pick("Div", "Mul"), scores, g.near(1.5, -2.0))
    if g.chance(0.3):
        scores = g.op("Add", scores, g.weight(g.pick(1, heads), 1, x.shape[1] or 1))
    elif g.chance(0.3):
        zeros = g.op("ConstantOfShape", g.op("Shape", scores, start=2))
        scores = g.op("Add", scores, g.op("Trilu", g.op("Sub", zeros, 30.0), np.array(1)))
    elif g.is_wild and x.shape[1] and g.chance(0.7):
        is_padding = g.given(np.arange(x.extent(1)) >= g.random.randint(1, x.extent(1)))
        fill = np.array(g.pick(-math.inf, -3.4e38, -1e9, -1e4), np.float32)
        scores = g.op("Add", scores, g.op("Where", is_padding, fill, np.zeros_like(fill)))
    mixed = g.op("MatMul", g.op("Softmax", scores, axis=g.near(-1, -2)), project([0, 2, 1, 3]))
    return reshape_to(g, g.op("Transpose", mixed, perm=[0, 2, 1, 3]), batch, length, -1)


def recurrence(g: Graph, x: Tensor) -> Tensor:
    need(x.rank == 3 and not g.is_static and all(run.size for run in x.runs))
    need(all(np.abs(run).max() > 0.01 for run in x.runs))  # The oracle's tanh is coarse near 0.
    (kind, gates), size = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1)), g.pick(1, 5, 8)
    direction, count = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    weights = [g.normal(count, gates * size, n, scale=0.3) for n in (x.extent(2), size)]
    return g.op(kind, x, *weights, hidden_size=size, direction=direction)


def branch(g: Graph, x: Tensor) -> Tensor:
    need(not g.is_static and x.rank)
    other = partner(g, x)
    total = reduce(g, "Sum", x, list(range(x.rank)), 0)
    arms = [
        onnx.parser.parse_graph(f"{y} () => ({y}) {{ {y} = {kind}({x.name}, {other.name}) }}")
        for y, kind in ((g.fresh("then"), "Add"), (g.fresh("else"), g.pick("Max", "Mul")))
    ]
    need(x.name not in g.weights and other.name not in g.weights)
    condition = g.op("Greater", total, 0.1)
    return g.op("If", condition, then_branch=arms[0], else_branch=arms[1], captures=[x, other])


def loop(g: Graph, x: Tensor) -> Tensor:
    other, n = partner(g, x), g.fresh("body")
    need(not g.is_static and other.name not in g.weights)
    body = onnx.parser.parse_graph(
        f"{n} (int64 {n}i, bool {n}c, float[] {n}x) => (bool {n}d, float[] {n}y, float[] {n}s) {{"
        f" {n}d = Identity({n}c) {n}s = Tanh({n}x) {n}y = Add({n}s, {other.name}) }}"
    )
    trips = np.array(g.pick(1, 2, 3))
    return g.pick(*g.ops("Loop", 2, trips, np.array(True), x, body=body, captures=[other]))


def sizes_from_data(g: Graph, x: Tensor) -> Tensor:
    """The result is only an output: a later step would take its extents for fixed ones."""
    need(not g.is_static and x.rank)
    before = len(g.tensors)
    places = g.op("NonZero", g.op("Greater", x, g.pick(0.3, 1.1, 50.0)))
    chosen = g.op("GatherND", x, g.op("Transpose", places))
    result = g.pick(g.op("Neg", chosen), g.op("Cast", places, to=TensorProto.INT32))
    del g.tensors[before:]
    return result


STEPS = [gelu, swish, spelled_norm, spelled_softmax, attention, attention, recurrence, branch, loop]
STEPS += [sizes_from_data]
