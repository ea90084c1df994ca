"""Steps of elementwise arithmetic, comparisons and reductions."""

import numpy as np
from onnx import TensorProto

from bench.differential.graph import LARGEST, Graph, Tensor, need

_UNARY = ("Abs", "Neg", "Exp", "Erf", "Sin", "Cos", "Identity", "Floor", "Ceil", "Round", "Sign")
_ACTIVATIONS = (
    "Sigmoid",
    "Tanh",
    "HardSwish",
    "HardSigmoid",
    "Elu",
    "Selu",
    "Softplus",
    "Softsign",
)
_REDUCTIONS = ("Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp", "Prod")


def partner(g: Graph, x: Tensor) -> Tensor:
    """A tensor of the same shape, if it can be from another branch."""
    alike = [
        other
        for other in g.tensors
        if other.dtype == x.dtype and [r.shape for r in other.runs] == [r.shape for r in x.runs]
    ]
    return g.pick(*[other for other in alike if other is not x] or [x])


def parameter(g: Graph, x: Tensor) -> Tensor:
    """One that broadcasts to `x`: a number, a row, a value for each channel, or any such."""
    channels = [x.shape[1] or 1, *[1] * (x.rank - 2)] if x.rank > 1 else []
    some = [g.pick(1, extent or 1) for extent in x.shape]
    return g.weight(*g.pick([], channels, channels, some, some[-1:], [1] * (x.rank + 1), [1]))


def activation(g: Graph, x: Tensor) -> Tensor:
    match g.random.randrange(8):
        case 0 | 1 | 2:
            return g.op("Relu", x)
        case 3:
            bounds = g.near(0.0, -1.0, None), g.near(6.0, 0.5, None, -0.5)
            # The oracles differ on whether a bound that is left out stops an infinity.
            need(None not in bounds or x.is_finite)
            return g.op("Clip", x, *bounds)
        case 4:
            return g.op("LeakyRelu", x, alpha=g.pick(0.1, 0.0, 1.0, 1.5, -0.5))
        case 5:
            slope = parameter(g, x)
            need(slope.rank <= x.rank)
            return g.op("PRelu", x, slope)
    return g.op(g.pick(*_ACTIVATIONS), x)


def unary(g: Graph, x: Tensor) -> Tensor:
    if g.chance(0.3):
        positive = g.op("Add", g.op("Abs", x), g.pick(0.5, 1.0))
        return g.op(g.pick("Sqrt", "Log", "Reciprocal"), positive)
    kind = g.pick(*_UNARY)
    # LiteRT reduces the argument of a sine coarsely.
    need(not g.is_static or kind not in ("Sin", "Cos") or np.all(np.abs(x.runs[0]) <= LARGEST))
    return g.op(kind, x)


def binary(g: Graph, x: Tensor) -> Tensor:
    other = partner(g, x) if g.chance(0.5) else parameter(g, x)
    kind = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Div", "Sum", "Mean")
    if kind == "Div":
        return g.op(kind, x, g.op("Add", g.op("Abs", other), 0.5))
    return g.op(kind, *g.random.sample([x, other], 2))


def algebra(g: Graph, x: Tensor) -> Tensor:
    """Identities, and chains of constants that could be merged."""
    for _ in range(g.pick(1, 2, 3)):
        kind = g.pick("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Neg")
        number = g.pick(0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 3.0)
        operands = [x] if kind == "Neg" else [x, number] if g.chance(0.75) else [number, x]
        x = g.op(kind, *operands)
    return x


def selection(g: Graph, x: Tensor) -> Tensor:
    kinds = ("Greater", "Less", "Equal", "GreaterOrEqual", "LessOrEqual")
    mask = g.op(g.pick(*kinds), x, partner(g, x) if g.chance(0.3) else g.pick(0.0, 0.3))
    if g.chance(0.3):
        mask = g.op(g.pick("And", "Or"), g.op("Not", mask), g.op("Less", partner(g, x), 0.1))
    if g.chance(0.3):
        return g.op("Mul", x, g.op("Cast", mask, to=TensorProto.FLOAT))
    return g.op("Where", mask, *g.random.sample([x, g.pick(partner(g, x), parameter(g, x))], 2))


def integers(g: Graph, x: Tensor) -> Tensor:
    need(not g.is_static)
    whole = g.op("Cast", g.op("Max", x, -90.0), to=g.pick(TensorProto.INT32, TensorProto.INT64))
    for _ in range(g.pick(1, 2, 3)):
        kind = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min")
        whole = g.op(kind, whole, g.pick(1, 2, 3, 4, -2, -1, 100))
    if g.chance(0.3):
        whole = g.op(
            "Cast", whole, to=g.pick(TensorProto.INT8, TensorProto.UINT8, TensorProto.BOOL)
        )
    return g.op("Cast", whole, to=TensorProto.FLOAT)


def in_doubles(g: Graph, x: Tensor) -> Tensor:
    need(not g.is_static and not x.is_rounded)
    wide = g.op("Cast", x, to=TensorProto.DOUBLE)
    return g.op(g.pick("Add", "Mul", "Max"), wide, wide if g.chance(0.5) else 0.25)


def reduce(g: Graph, kind: str, x: Tensor, axes: list[int], keepdims: int = 1) -> Tensor:
    if g.opset >= 18 or kind == "Sum":
        return g.op(f"Reduce{kind}", x, axes, keepdims=keepdims)
    return g.op(f"Reduce{kind}", x, axes=axes, keepdims=keepdims)


def reduction(g: Graph, x: Tensor) -> Tensor:
    need(x.rank)
    axes = g.random.sample(range(x.rank), g.random.randint(1, min(x.rank, 3)))
    # ONNX leaves the mean of nothing open.
    need(all(run.shape[axis] for run in x.runs for axis in axes))
    reduced = reduce(g, g.pick(*_REDUCTIONS), x, axes, g.pick(0, 1, 1))
    return g.op(g.pick("Sub", "Mul"), x, reduced) if reduced.rank == x.rank else reduced


def along_axis(g: Graph, x: Tensor) -> Tensor:
    axis = g.pick(-1, g.axis(x))
    if g.chance(0.25):
        return g.op("CumSum", x, np.array(axis), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))
    return g.op(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=axis)


def ordering(g: Graph, x: Tensor) -> Tensor:
    axis = g.axis(x)
    count = g.random.randint(1, x.extent(axis))
    if g.is_static or g.chance(0.5):
        last = 0 if g.is_static else g.pick(0, 1)
        kind = g.pick("ArgMax", "ArgMin")
        return g.op(kind, x, axis=axis, keepdims=g.pick(0, 1), select_last_index=last)
    need(all(run.size for run in x.runs))  # Else ONNX Runtime divides by zero.
    values, places = g.ops("TopK", 2, x, [count], axis=axis, largest=g.pick(0, 1))
    return g.op("Add", values, g.op("GatherElements", partner(g, x), places, axis=axis))


STEPS = [activation, activation, unary, binary, binary, binary, algebra, algebra, selection]
STEPS += [integers, in_doubles, reduction, reduction, along_axis, ordering]
