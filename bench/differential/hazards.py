"""Steps on which a rewrite that looks like rounding goes wrong by much more."""

import math

import numpy as np
from onnx import TensorProto
from tinsmith._arrays import Array

from bench.differential import arithmetic, layers, movement
from bench.differential.graph import Graph, Tensor, need
from bench.differential.subgraphs import perhaps_enclosed

# Each reads only some of its input for an element of its result.
_LOCAL_STEPS = [
    *(layers.convolution, layers.convolution, layers.transposed_convolution, layers.pool),
    *(layers.inverted_residual, layers.product, arithmetic.along_axis, arithmetic.selection),
    *(movement.resize, movement.reorganise, movement.triangle, movement.pad, movement.scatter),
]
# A multiple of one of these, times its reciprocal, may fall short of the whole number.
_DIVISORS = (41.0, 47.0, 55.0, 61.0, 82.0, 83.0, 97.0)


def _unrounded(g: Graph, x: Tensor) -> Tensor:
    return g.inputs[0][0] if x.is_rounded else x


def _image_shape(g: Graph) -> tuple[int, int, int, int]:
    """Large enough for Winograd's method."""
    return 1, g.pick(32, 32, 48, 64), g.pick(12, 16, 23), g.pick(14, 16, 24)


def _filtered(g: Graph, x: Tensor, weight: Array, is_exact: bool = True) -> Tensor:
    return g.op("Conv", x, weight, pads=[weight.shape[-1] // 2] * 4, is_exact=is_exact)


def spoiled(g: Graph, x: Tensor) -> Tensor:
    """A NaN, an infinity or an outlier, which must stay in the windows that hold it."""
    need(g.is_wild)
    if g.chance(0.3):
        values = g.normal(*_image_shape(g))
        values[g.spots(*values.shape)] = g.hazard()
        channels = values.shape[1]
        weight = g.normal(g.pick(32, channels), channels, 3, 3, scale=0.05)
        return layers.finish(g, _filtered(g, g.given(values), weight, is_exact=False))
    spots = g.spots(*(extent or 1 for extent in x.shape))
    return g.pick(*_LOCAL_STEPS)(g, g.op("Where", spots, g.hazard(), x))


def morphology(g: Graph, x: Tensor) -> Tensor:
    """Box filters over a mask, whose counts and holes are exact."""
    _, channels, height, width = g.pick(_image_shape(g), (1, g.pick(1, 3), 9, 10))
    marks = g.numbers.random((1, 1, height, width)) < g.pick(0.02, 0.02, 0.9)
    mask = g.given(np.repeat(marks, channels, 1).astype(np.float32))
    before = len(g.tensors)
    if g.chance(0.2):
        # Trained weights keep nothing exact but the zeros.
        for _ in range(g.pick(1, 2)):
            mask = _filtered(g, mask, g.normal(channels, channels, 3, 3, scale=0.05))
        holes = g.op("Equal", g.op("Abs", mask), 0.0)
        need(np.abs(mask.runs[0][mask.runs[0] != 0]).min(initial=1) > 1e-5)
        del g.tensors[before:]
        return g.op("Cast", holes, to=TensorProto.FLOAT)
    box = np.ones((channels, channels, *[g.near(3, 5)] * 2), np.float32)
    counts = _filtered(g, mask, box)
    if g.chance(0.3):
        counts = _filtered(g, g.op("Min", counts, 1.0), box)

    def read(g: Graph, counts: Tensor) -> Tensor:
        match g.random.randrange(4):
            case 0:
                return g.op("Floor", g.op("Div", counts, float(box[0].size), is_exact=True))
            case 1:
                guarded = g.op("Add", counts, 1e-8, is_exact=True)
                return g.op("Div", g.op("Clip", counts, 0.0, 1.0), guarded)
        return g.op("Cast", g.op(g.pick("Equal", "Greater"), counts, 0.0), to=TensorProto.FLOAT)

    return perhaps_enclosed(g, counts, read)


def guarded(g: Graph, x: Tensor) -> Tensor:
    """An epsilon before a pole, which is all that is left where the other terms cancel."""
    offset = g.pick(1.0, 1.0, 0.5, 0.25)
    x = g.op("Max", _unrounded(g, x), -offset)
    need(x.is_finite)
    if g.chance(0.3):
        x, offset = g.op("Mul", x, 0.5, is_exact=True), offset / 2
    if x.rank == 4 and g.chance(0.3):
        same = np.eye(x.extent(1), dtype=np.float32)
        x = g.op("Conv", x, same[:, :, None, None], offset * same.sum(0), is_exact=True)
    else:
        if g.chance(0.3):
            x = g.op("MatMul", x, np.eye(x.extent(-1), dtype=np.float32), is_exact=True)
        x = g.op("Add", x, offset, is_exact=True)
    x = g.op("Add", x, g.pick(1e-6, 1e-8, 1e-8, 1e-12, 1e-30), is_exact=True)
    kind = g.pick("Log", "Log", "Reciprocal")
    return perhaps_enclosed(g, x, lambda g, x: g.op(kind, x))


def quotient(g: Graph, x: Tensor) -> Tensor:
    """A quotient that is a whole number, and a jump that must find it so."""
    divisor = g.pick(*_DIVISORS)
    whole = g.op("Round", g.op("Mul", _unrounded(g, x), 4.0, is_exact=True))
    need(all(np.all(np.abs(run) < 100) for run in whole.runs))
    x = g.op("Mul", whole, divisor, is_exact=True)
    x = perhaps_enclosed(g, x, lambda g, x: g.op("Div", x, divisor, is_exact=True))
    if g.chance(0.3):
        x = perhaps_enclosed(g, x, lambda g, x: g.op(g.pick("Neg", "Abs", "Relu"), x))

    def jump(g: Graph, x: Tensor) -> Tensor:
        match g.random.randrange(4):
            case 0:
                y = g.op("Cast", x, to=TensorProto.INT32)
            case 1:
                y = g.op(g.pick("Equal", "GreaterOrEqual", "Less"), x, g.pick(1.0, 2.0))
            case _:
                return g.op(g.pick("Floor", "Ceil"), x)
        return g.op("Cast", y, to=TensorProto.FLOAT)

    return perhaps_enclosed(g, x, jump)


def residue(g: Graph, x: Tensor) -> Tensor:
    """What the rounding of a product leaves, which a fused multiply-add would change."""
    whole = g.op("Round", g.op("Clip", _unrounded(g, x), -9.0, 9.0))
    tenths = g.op("Mul", g.op("Mul", whole, 10.0, is_exact=True), 0.1, is_exact=True)
    return g.op(g.pick("Sign", "Ceil"), g.op("Sub", tenths, whole, is_exact=True))


def far_from_zero(g: Graph, x: Tensor) -> Tensor:
    """A norm of numbers whose mean is exact, and whose squares would cancel."""
    values = np.round(4 * g.normal(1, g.pick(1, 3), 4, g.pick(4, 16))) / 4 + np.float32(4096)
    normed = g.op("MeanVarianceNormalization", g.given(values), is_exact=True)
    g.tensors.remove(normed)
    return g.op("Mul", normed, 0.5)


def rescaled(g: Graph, x: Tensor) -> Tensor:
    """Samples of 16 or 24 bits, or features in their own units, that are scaled for a product."""
    need(g.is_wild and x.rank and None not in x.shape)
    whites = np.array([255, 32768, 65535, 2**23, 1e-6], np.float32)
    shape = g.pick((), (), (x.extent(-1),))
    white = np.asarray(g.numbers.choice(whites, shape))
    raw = g.given(np.asarray(g.normal(*x.runs[0].shape) * white))
    x = g.op("Div", raw, white)
    if x.rank in (3, 4) and not shape:
        return layers.conv(g, x, g.pick(*layers.CHANNELS))
    return layers.dense(g, x, g.pick(*layers.CHANNELS))


def masked(g: Graph, x: Tensor) -> Tensor:
    """A softmax over what a mask leaves."""
    need(g.is_wild)
    hidden = g.numbers.random(x.extent(-1)) < 0.4
    hidden[g.random.randrange(hidden.size)] = False
    mask, fill = g.pick(g.given, g.constant)(hidden), g.pick(-math.inf, -3.4e38, -1e9, -1e4)
    if g.chance(0.5):
        return g.op("Softmax", g.op("Where", mask, np.array(fill, np.float32), x), axis=-1)
    bias = g.op("Where", mask, np.array(fill, np.float32), np.array(0, np.float32))
    return g.op("Softmax", g.op("Add", x, bias), axis=-1)


def emptied(g: Graph, x: Tensor) -> Tensor:
    """Ops on no elements, whose shapes still count."""
    need(not g.is_static and x.rank)
    if all(run.size for run in x.runs):
        x = g.op("Slice", x, [0], [0], [g.axis(x)])
    for _ in range(g.pick(1, 2, 3)):
        match g.random.randrange(6):
            case 0 | 1 if not any(run.size for run in x.runs):
                shape = [0, *(g.pick(1, 2, 5) for _ in range(g.pick(0, 1, 2)))]
                shape = g.pick(shape, [extent or 0 for extent in x.shape[:-1]] + [g.pick(0, 7)])
                x = g.op("Reshape", x, g.random.sample(shape, len(shape)), allowzero=1)
            case 0 | 1 | 2:
                order = g.random.sample(range(x.rank), x.rank)
                x = g.op("Reshape", x, g.op("Gather", g.op("Shape", x), order), allowzero=1)
            case 3:
                x = g.op("Flatten", x, axis=g.axis(x))
            case 4:
                x = arithmetic.reduce(g, "Sum", x, [g.axis(x) % x.rank])
            case 5:
                x = g.pick(movement.transpose, movement.repeat, movement.concat)(g, x)
    return x


def other_types(g: Graph, x: Tensor) -> Tensor:
    """Clamps, in the types for which a runtime may lack the op that they become."""
    need(not g.is_static)
    x = g.op("Clip", _unrounded(g, x), -9.0, 9.0)
    kind = g.pick(TensorProto.INT8, TensorProto.INT32, TensorProto.INT64, TensorProto.DOUBLE)
    x = g.op("Cast", x, to=kind)
    if kind == TensorProto.DOUBLE:
        gate = g.op("Clip", g.op("Add", x, g.pick(3.0, 2.0)), 0.0, g.pick(6.0, 4.0))
        return g.op("Div", g.op("Mul", x, gate) if g.chance(0.5) else gate, g.pick(6.0, 4.0))
    for _ in range(g.pick(1, 2)):
        x = g.op(g.pick("Max", "Clip", "Min"), x, g.pick(0, 0, 1))
    return g.op("Cast", x, to=TensorProto.FLOAT)


STEPS = [*[spoiled] * 5, morphology, guarded, quotient, residue, far_from_zero, rescaled, masked]
STEPS += [emptied, other_types]
