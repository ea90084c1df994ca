"""Steps of convolutions, pools, products and norms, with the neighbours that fuse into them."""

import math
from typing import Any

import numpy as np

from bench.differential.arithmetic import activation, binary, parameter, partner, reduce
from bench.differential.graph import Graph, Tensor, need

CHANNELS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 17, 24, 32, 33, 48, 70)


def _window(g: Graph, x: Tensor, side: int | None = None) -> dict[str, Any]:
    need(3 <= x.rank <= (4 if g.is_static else 5))
    count = x.rank - 2
    kernel = [side] * count if side else [g.pick(1, 2, 3, 3, 5) for _ in range(count)]
    dilations = [g.near(1, 2) for _ in kernel]
    pads = [size // 2 for size in kernel] * 2
    pads = pads if g.chance(0.7) else [g.random.randrange(size) for size in kernel * 2]
    # Where a window does not fit, ONNX defines no result.
    for i, (size, dilation) in enumerate(zip(kernel, dilations, strict=True)):
        room = min(run.shape[2 + i] for run in x.runs)
        need(room and room + pads[i] + pads[i + count] > (size - 1) * dilation)
    strides = [g.pick(1, 1, 1, 2)] * count if g.chance(0.9) else [g.pick(1, 2, 3) for _ in kernel]
    return {"kernel_shape": kernel, "dilations": dilations, "pads": pads, "strides": strides}


def conv(g: Graph, x: Tensor, outputs: int, side: int | None = None, groups: int = 1) -> Tensor:
    window = _window(g, x, side)
    need(x.extent(1) % groups == 0)
    shape = [outputs, x.extent(1) // groups, *window["kernel_shape"]]
    bias = g.weight(outputs) if g.chance(0.6) else None
    weight = g.weight(*shape, scale=math.prod(shape[1:]) ** -0.5)
    return g.op("Conv", x, weight, *filter(None, [bias]), group=groups, **window)


def batch_norm(g: Graph, x: Tensor) -> Tensor:
    channels = x.extent(1)
    variance = np.abs(g.normal(channels)) + np.float32(0.5)
    return g.op("BatchNormalization", x, *(g.weight(channels) for _ in range(3)), variance)


def finish(g: Graph, x: Tensor) -> Tensor:
    for step in (batch_norm, binary, activation):
        x = step(g, x) if g.chance(0.35) and x.rank > 1 and x.shape[1] else x
    return x


def convolution(g: Graph, x: Tensor) -> Tensor:
    channels = x.extent(1)
    if g.chance(0.1):
        spatial = [1] * (x.rank - 2)
        x = g.op("Pad", x, [0, g.near(0, 1), *spatial] * 2, g.near(None, 1.0))
    elif g.chance(0.1):
        x = g.op(g.pick("Mul", "Add"), x, parameter(g, x))
    groups = g.pick(1, 1, 1, channels, *[count for count in (2, 3) if channels % count == 0])
    outputs = groups * g.pick(*CHANNELS) if groups == 1 else groups * g.pick(1, 1, 1, 2, 5)
    return finish(g, conv(g, x, g.pick(outputs, channels), g.pick(None, 1, 3, 3), groups))


def transposed_convolution(g: Graph, x: Tensor) -> Tensor:
    window, channels = _window(g, x), x.extent(1)
    groups = g.near(1, channels)
    weight = g.weight(channels, g.pick(1, 3, 8), *window["kernel_shape"], scale=channels**-0.5)
    window["output_padding"] = [g.random.randrange(stride) for stride in window["strides"]]
    return finish(g, g.op("ConvTranspose", x, weight, group=groups, **window))


def inverted_residual(g: Graph, x: Tensor) -> Tensor:
    wide = g.pick(16, 24, 32, 36, 48)
    y = activation(g, conv(g, activation(g, conv(g, x, wide, 1)), wide, g.pick(3, 3, 5), wide))
    if g.chance(0.4):
        pooled = g.op("GlobalAveragePool", y)
        y = g.op("Mul", y, g.op("Sigmoid", conv(g, g.op("Relu", conv(g, pooled, 4, 1)), wide, 1)))
    y = conv(g, y, x.extent(1), 1)
    return g.op("Add", x, y) if y.shape == x.shape and None not in x.shape[2:] else y


def branches(g: Graph, x: Tensor) -> Tensor:
    arms = [activation(g, conv(g, x, g.pick(*CHANNELS[:10]), side)) for side in (1, 3)]
    return g.op("Concat", *arms, *[x] * g.pick(0, 1), axis=1)


def pool(g: Graph, x: Tensor) -> Tensor:
    window = _window(g, x, g.pick(2, 3, 3, None))
    del window["dilations"]
    match g.random.randrange(6):
        case 0:
            return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
        case 1:
            return reduce(g, "Mean", x, list(range(2, x.rank)), g.pick(0, 1))
        case 2 | 3:
            return g.op("MaxPool", x, ceil_mode=g.near(0, 1), **window)
    return g.op("AveragePool", x, count_include_pad=g.pick(0, 1), **window)


def dense(g: Graph, x: Tensor, columns: int) -> Tensor:
    y = g.op("MatMul", x, g.weight(x.extent(-1), columns, scale=x.extent(-1) ** -0.5))
    return g.op("Add", y, g.weight(columns)) if g.chance(0.6) else y


def product(g: Graph, x: Tensor) -> Tensor:
    need(x.rank)
    columns = g.pick(*CHANNELS)
    match g.random.randrange(6):
        case 0:
            rows = g.op("Flatten", x, axis=1)
            is_turned = g.pick(0, 1)
            weight = g.weight(*[rows.extent(1), columns][:: 1 - 2 * is_turned], scale=0.2)
            alpha, beta = g.near(1.0, 0.5), g.near(1.0, 2.0, 0.0)
            return g.op(
                "Gemm", rows, weight, g.weight(columns), transB=is_turned, alpha=alpha, beta=beta
            )
        case 1:
            order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
            return g.op("MatMul", x, g.op("Transpose", partner(g, x), perm=order))
        case 2:
            return g.op("MatMul", g.weight(*[columns] * g.near(1, 0), x.extent(-2), scale=0.3), x)
        case 3:
            equation = g.pick("...i,ij->...j", "...i,ij->j...", "...ki,ij->...jk")
            return g.op("Einsum", x, g.weight(x.extent(-1), columns), equation=equation)
    return finish(g, dense(g, x, columns))


def norm(g: Graph, x: Tensor) -> Tensor:
    match g.random.randrange(4):
        case 0:
            return batch_norm(g, x)
        case 1:
            return g.op("InstanceNormalization", x, g.weight(x.extent(1)), g.weight(x.extent(1)))
    axis = g.near(-1, -2)
    shape = [x.extent(i) for i in range(axis, 0)]
    return g.op("LayerNormalization", x, g.weight(*shape), g.weight(*shape), axis=axis)


def quantized(g: Graph, x: Tensor) -> Tensor:
    """A product of dequantized bytes. Its own bytes can only be an output."""
    need(not g.is_static)
    if x.is_rounded:
        x = g.inputs[0][0]
    kind = g.pick(np.uint8, np.uint8, np.int8)

    def encoding() -> list[Any]:
        zero = g.pick(0, 3, 120) + (0 if kind == np.int8 else g.pick(0, 128))
        return [np.array(g.pick(1 / 32, 0.023, 0.05), np.float32), np.array(zero, kind)]

    def weight(*shape: int, axis: int) -> Tensor:
        scales = np.abs(g.normal(*g.pick((), (shape[axis],)), scale=1e-3)) + np.float32(1e-3)
        bytes_ = g.integers(-127, 128, *shape, dtype=np.int8)
        return g.op("DequantizeLinear", bytes_, np.asarray(scales), axis=axis)

    own = encoding()
    x = g.op("DequantizeLinear", g.op("QuantizeLinear", x, *own), *own)
    if x.rank >= 3 and g.chance(0.7):
        window, groups = _window(g, x), g.pick(1, 1, x.extent(1))
        shape = [g.pick(*CHANNELS) if groups == 1 else groups, x.extent(1) // groups]
        y = g.op("Conv", x, weight(*shape, *window["kernel_shape"], axis=0), group=groups, **window)
    else:
        y = g.op("MatMul", x, weight(x.extent(-1), g.pick(*CHANNELS), axis=1))
    y = finish(g, y)
    return g.op("QuantizeLinear", y, *encoding(), is_loose=True) if g.chance(0.6) else y


STEPS = [*[convolution] * 6, transposed_convolution, inverted_residual, branches, pool, pool]
STEPS += [product, product, product, norm, quantized]
