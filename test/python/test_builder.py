"""Graphs that are built from nothing, against NumPy."""

import numpy as np
import pytest
import tinsmith
from numpy.lib.stride_tricks import sliding_window_view
from tinsmith import Builder, Error

X = np.random.default_rng(0).standard_normal((2, 4, 6, 6), np.float32)
W = np.random.default_rng(1).standard_normal((5, 4, 3, 3), np.float32)
WINDOWS = sliding_window_view(X, (3, 3), axis=(2, 3))

# The op, its further operands, its keywords, and its result for X.
LAYERS = [
    ("add", [1], {}, X + 1),
    ("mul", [X[0, :, :1, :1]], {}, X * X[0, :, :1, :1]),
    ("less", [0.25], {}, X < 0.25),
    ("clamp", [-1, 0.5], {}, X.clip(-1, 0.5)),
    ("leaky_relu", [], {"alpha": 0.5}, np.where(X < 0, X / 2, X)),
    ("cast", [], {"dtype": "int32"}, X.astype(np.int32)),
    ("reshape", [], {"shape": ("4*batch", 36)}, X.reshape(8, 36)),
    ("transpose", [], {"permutation": np.array([1, 3, 0, 2])}, X.transpose(1, 3, 0, 2)),
    ("gather", [[3, -1]], {"axis": 2}, X[:, :, [3, -1]]),
    ("tile", [], {"repeats": (2, 3)}, np.tile(X, (2, 3))),
    ("reduce", [], {"kind": "max", "axes": [1, 3]}, X.max((1, 3), keepdims=True)),
    ("arg_reduce", [], {"kind": "min", "axis": 1, "last": False}, X.argmin(1, keepdims=True)),
    ("softmax", [], {"axis": 3, "log": True}, X - np.log(np.exp(X).sum(3, keepdims=True))),
    ("matmul", [X[0, 0, :, :3]], {}, X @ X[0, 0, :, :3]),
    ("conv", [W], {}, np.einsum("nchwij,ocij->nohw", WINDOWS, W)),
    ("pool", [], {"kind": "max", "kernel": (3, 3)}, WINDOWS.max((4, 5))),
]


@pytest.fixture
def module():
    module = tinsmith.Module()
    module.add_input("x", ("batch", 4, 6, 6))
    return module


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer[0])
def test_one_layer_runs_alone(module, layer):
    name, operands, keywords, expected = layer
    y = Builder(module).op(f"tin.{name}", module.inputs["x"], *operands, **keywords)
    module.add_output("y", y)
    [interpreted] = module.interpret({"x": X})
    [compiled] = tinsmith.Session(tinsmith.compile(module)).run(["y"], {"x": X})
    for result in (interpreted, compiled):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("name", "operands", "keywords", "message"),
    [
        ("Relu", [], {}, "no op named 'Relu'"),
        ("func.return", [], {}, "no op named"),
        ("tin.add", [], {}, "expected 2 operands"),
        ("tin.add", [np.ones(5, np.float32)], {}, "'tin.add' op"),
        ("tin.add", [np.ones(6, np.int64)], {}, "'tin.add' op"),
        ("tin.add", ["one"], {}, "must hold real numbers"),
        ("tin.softmax", [], {}, "requires attribute 'axis'"),
        ("tin.softmax", [], {"axis": 4}, "'tin.softmax' op"),
        ("tin.reshape", [], {}, "needs the shape of its result"),
        ("tin.reshape", [], {"shape": (-1, 2)}, "none of them negative"),
        ("tin.cast", [], {}, "needs the element type"),
        ("tin.cast", [], {"dtype": "complex64"}, "cannot have the type complex64"),
        ("tin.conv", [W], {"strides": (0, 0)}, "'tin.conv' op"),
        ("tin.transpose", [], {"permutation": (0, 0, 1, 9)}, "'tin.transpose' op"),
    ],
)
def test_a_wrong_op_is_refused_and_leaves_nothing(module, name, operands, keywords, message):
    with pytest.raises(Error, match=message):
        Builder(module).op(name, module.inputs["x"], *operands, **keywords)
    assert list(module.walk()) == []


def test_inserts_in_order_after_an_op(module):
    first = Builder(module).op("tin.abs", module.inputs["x"])
    last = Builder(module).op("tin.exp", first)
    builder = Builder(module, after=first.op)
    builder.op("tin.cos", builder.op("tin.sin", first))
    assert [op.name[4:] for op in module.walk()] == ["abs", "sin", "cos", "exp"]
    with pytest.raises(Error, match="computed later"):
        builder.op("tin.neg", last)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint64", "float16", "bfloat16", "f8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (40, 50)])
def test_constants_come_back_as_they_went_in(module, dtype, shape):
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 7
    value = Builder(module).constant(numbers, dtype)
    assert value.constant.dtype == value.dtype == np.dtype(dtype)
    np.testing.assert_array_equal(value.constant, numbers.astype(dtype), strict=True)


def test_a_requirement_is_checked_at_run_time(module):
    Builder(module).require("at_most", "batch", 1, "a batch of {0} is more than {1}")
    module.add_output("y", module.inputs["x"])
    with pytest.raises(Error, match="a batch of 2 is more than 1"):
        tinsmith.Session(tinsmith.compile(module)).run(None, {"x": X})


@pytest.mark.parametrize("extent", [2**40, f"{2**40}*batch"])
def test_a_tensor_whose_size_would_overflow_is_refused(module, extent):
    module.add_output("y", Builder(module).op("tin.iota", shape=(2**40, extent), axis=0))
    with pytest.raises(Error, match="too large"):
        module.run_passes("fold-constants")
    with pytest.raises(Error, match="too large"):
        tinsmith.parse(str(module))


def test_names_are_unique(module):
    with pytest.raises(Error, match="'x' is empty or already taken"):
        module.add_input("x", (1,))


def test_a_dimension_must_come_from_an_input(module):
    module.add_output("y", Builder(module).op("tin.iota", shape=("length",), axis=0))
    with pytest.raises(Error, match="'length' is no extent of an input"):
        tinsmith.compile(module)


def test_an_extent_cannot_nest_without_end(module):
    with pytest.raises(Error, match="a shape is a tuple of extents"):
        module.add_input("z", ("min(1, " * 100_000 + "n" + ")" * 100_000,))
