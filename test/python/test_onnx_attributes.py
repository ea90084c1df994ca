"""Seeded random attributes and shapes, against ONNX Runtime, with fixed and with free extents."""

import numpy as np
import pytest
from onnx_engines import compiled, interpreted
from random_nodes import compare, node

TRIALS = 60


def window(d, size):
    kernel = d.ints(1, 3, size)
    attributes = {"kernel_shape": kernel, "strides": d.ints(1, 3, size)}
    if d.int(0, 2) == 0:
        # ONNX Runtime pads negatively where a stride exceeds the kernel.
        attributes["strides"] = [d.int(1, k) for k in kernel]
        return attributes | {"auto_pad": d.one_of("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = [d.int(0, k - 1) for k in kernel * 2]
    return attributes | {"pads": pads, "dilations": d.ints(1, 2, size)}


def conv(d):
    size, groups, inputs, outputs = d.int(1, 3), *d.ints(1, 3, 3)
    attributes = window(d, size)
    x = d.floats(d.int(1, 2), groups * inputs, *d.ints(5, 8, size))
    weight = d.floats(groups * outputs, inputs, *attributes["kernel_shape"])
    return node("Conv", 11, x, weight, d.floats(groups * outputs), group=groups, **attributes)


def conv_transpose(d):
    size, groups, inputs, outputs = d.int(1, 3), *d.ints(1, 2, 3)
    attributes = window(d, size)
    if "pads" in attributes:
        attributes["output_padding"] = [d.int(0, s - 1) for s in attributes["strides"]]
    x = d.floats(d.int(1, 2), groups * inputs, *d.ints(3, 5, size))
    weight = d.floats(groups * inputs, outputs, *attributes["kernel_shape"])
    bias = d.floats(groups * outputs)
    return node("ConvTranspose", 11, x, weight, bias, group=groups, **attributes)


def quantized_conv(d):
    attributes = window(d, 2)
    weight = d.bytes(3, 2, *attributes["kernel_shape"])
    scales = np.float32([0.25, 0.5, 0.125])
    operands = [np.float32(0.5), d.bytes(), weight, scales, d.bytes(), np.float32(64), d.bytes()]
    bias = np.int32(d.ints(-999, 999, 3))
    return node("QLinearConv", 10, d.bytes(1, 2, 6, 7), *operands, bias, **attributes)


def pool(d):
    size, op_type = d.int(1, 3), d.one_of("MaxPool", "AveragePool", "LpPool")
    attributes = window(d, size)
    if "pads" in attributes:
        attributes["ceil_mode"] = d.int(0, 1)
    if op_type == "AveragePool":
        attributes["count_include_pad"] = d.int(0, 1)
    return node(op_type, 19, d.floats(2, 2, *d.ints(5, 8, size)), **attributes)


def resize(d):
    mode = d.one_of("nearest", "linear", "cubic")
    grids = ["half_pixel", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"]
    attributes = {"mode": mode}
    if mode == "nearest":
        rules = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        attributes["nearest_mode"] = d.one_of(*rules)
    if mode == "cubic":
        attributes["exclude_outside"] = d.int(0, 1)
    # In these ratios, ONNX Runtime's single precision meets each tie between pixels exactly.
    x = d.floats(1, 2, 4, 8)
    if d.int(0, 1):
        operands = [None, [1, 2, d.one_of(1, 2, 8, 16), d.one_of(2, 4, 6, 12, 24)]]
        grids += [] if mode == "nearest" else ["align_corners"]
    else:
        operands = [np.float32([1, 1, d.one_of(0.5, 1, 2, 3), d.one_of(0.75, 1.5, 2, 2.5)])]
    attributes["coordinate_transformation_mode"] = d.one_of(*grids)
    return node("Resize", 19, x, None, *operands, **attributes)


def upsample(d):
    x, mode = d.floats(1, 2, *d.ints(2, 5, 2)), d.one_of("nearest", "linear")
    scales = [1.0, 1.0, d.one_of(1.0, 2.0, 2.5), d.one_of(1.5, 3.0)]
    return d.one_of(
        node("Upsample", 7, x, scales=scales, mode=mode),
        node("Upsample", 9, x, np.float32(scales), mode=mode),
        node("Resize", 10, x, np.float32([1, 1, 0.75, 2]), mode=mode),
    )


def einsum(d):
    extents = dict(zip("abcde", d.ints(1, 4, 5), strict=True))
    terms = ["".join(d.one_of(*extents) for _ in range(d.int(1, 3))) for _ in range(d.int(1, 3))]
    letters = sorted(set("".join(terms)))
    result = "".join(letters[axis] for axis in d.axes(len(letters)))
    batch = d.ints(1, 3, d.int(0, 2))
    dots = "..." if batch else ""
    equation = ",".join(dots + term for term in terms) + d.one_of("", f"->{dots}{result}")
    operands = [d.floats(*batch, *(extents[letter] for letter in term)) for term in terms]
    return node("Einsum", 12, *operands, equation=equation)


def matmul(d):
    inner, batch = d.int(1, 4), d.ints(2, 3, 2)

    def some_batch():
        return [d.one_of(1, extent) for extent in batch[d.int(0, 2) :]]

    lhs = d.one_of([inner], [*some_batch(), d.int(1, 3), inner])
    rhs = d.one_of([inner], [*some_batch(), inner, d.int(1, 3)])
    return node("MatMul", 13, d.floats(*lhs), d.floats(*rhs))


def slices(d):
    x, axes = d.floats(*d.ints(1, 6, 3)), d.axes(3)
    steps = [d.one_of(1, 1, 2, 3, -1, -2) for _ in axes]
    starts = d.ints(-8, 8, len(axes))
    ends = [d.one_of(d.int(-8, 8), (2**63 - 1) * (1 if step > 0 else -1)) for step in steps]
    return node("Slice", 13, x, starts, ends, axes, steps)


def pad(d):
    x, mode = d.floats(*d.ints(3, 5, 3)), d.one_of("constant", "edge", "reflect", "wrap")
    axes = d.axes(3)
    pads = d.ints(-1 if mode == "constant" else 0, 2, 2 * len(axes))
    return node("Pad", 19, x, pads, np.float32(1.5), axes, mode=mode)


def split(d):
    sizes = d.ints(0, 3, 3)
    return d.one_of(
        node("Split", 11, d.floats(2, sum(sizes)), outputs=3, axis=-1, split=sizes),
        node("Split", 13, d.floats(3 * d.int(1, 3), 2), outputs=3),
        node("Split", 18, d.floats(d.int(5, 9), 2), outputs=3, num_outputs=3),
    )


def reduction(d):
    kind = d.one_of("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    x, axes, keeps = d.floats(*d.ints(1, 4, 3)), d.axes(3), d.int(0, 1)
    return d.one_of(
        node("Reduce" + kind, 11, x, axes=axes, keepdims=keeps),
        node("Reduce" + kind, 18, x, axes, keepdims=keeps),
    )


def softmax(d):
    op_type, opset = d.one_of("Softmax", "LogSoftmax", "Hardmax"), d.one_of(11, 13)
    return node(op_type, opset, d.floats(*d.ints(1, 4, 3)), axis=d.int(-3, 2))


def blocked_quantization(d):
    shape, axis, block = d.ints(3, 7, 3), d.int(-3, 2), d.int(2, 4)
    blocks = shape.copy()
    blocks[axis] = -(-shape[axis] // block)
    parameters = np.abs(d.floats(*blocks)) + 0.01, d.bytes(*blocks)
    return d.one_of(
        node("QuantizeLinear", 21, d.floats(*shape) * 9, *parameters, axis=axis, block_size=block),
        node("DequantizeLinear", 21, d.bytes(*shape), *parameters, axis=axis, block_size=block),
    )


FAMILIES = [
    blocked_quantization,
    conv,
    conv_transpose,
    einsum,
    matmul,
    pad,
    pool,
    quantized_conv,
    reduction,
    resize,
    slices,
    softmax,
    split,
    upsample,
]
WITH_FED_WEIGHTS = (pad, resize, slices, split)


@pytest.mark.parametrize("family", FAMILIES)
def test_interpreted(family):
    compare(family, interpreted, TRIALS, feeds_weights=family in WITH_FED_WEIGHTS)


@pytest.mark.sample(2, per="family")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", FAMILIES)
def test_compiled(family, seed):
    compare(family, compiled, 1, feeds_weights=family in WITH_FED_WEIGHTS, first_seed=seed)
