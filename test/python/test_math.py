"""The vectorised math functions against NumPy in double precision."""

import math

import numpy as np
import pytest
import tinsmith
from kernel_models import X86, Graph, compile_for

erf = np.vectorize(math.erf)
FUNCTIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Erf": erf,
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}
ODD = ["Sin", "Tan", "Asin", "Atan", "Sinh", "Asinh", "Atanh"]
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 1, 88.72, 88.73, -87, -104, 1e-45, 3.4e38, -3.4e38]
# Results this near the subnormal numbers may be flushed to zero.
FLUSHED = 2.0**-125
# Where a formula changes or cancels: at overflow, near 1, and at multiples of pi / 2. The last is
# the f32 that is nearest to one.
EDGES = np.r_[
    np.linspace(79, 90, 221),
    1 + np.arange(-50, 50) * 2.0**-24,
    np.arange(1, 6000) * np.pi / 2,
    16367173 * 2.0**72,
]


def run(name, level, *operands, **attributes):
    graph = Graph(0)
    model = graph.model(graph.op(name, *map(graph.input, operands), **attributes))
    return tinsmith.Session(compile_for(model, level)).run(None, graph.feeds)[0]


@pytest.mark.parametrize("level", X86)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_a_few_units_in_the_last_place(name, level):
    any_float = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        x = np.r_[SPECIAL, any_float, np.linspace(-10, 10, 20_001), EDGES].astype(np.float32)
        expected = FUNCTIONS[name](x.astype(np.float64)).astype(np.float32)
    result = run(name, level, x)
    np.testing.assert_allclose(result, expected, rtol=6e-7, atol=FLUSHED)
    if name in ODD:
        assert list(np.signbit(result[:2])) == [False, True]


def test_a_sine_does_not_depend_on_its_neighbours():
    x = np.linspace(-100, 100, 4096, dtype=np.float32)
    mixed = np.where(np.arange(4096) % 2, np.float32(1e20), x)
    np.testing.assert_array_equal(run("Sin", "generic", mixed)[::2], run("Sin", "generic", x)[::2])


def pairs():
    """Every two special numbers, then any bits, usual sizes, and bases near 1."""
    random = np.random.default_rng(0)
    special = [*SPECIAL, -1, 0.5, -0.5, 2, -2, 3, -3, 10, 2**24 - 1, 2**24, 2**28, 2**29 + 64]
    groups = [
        np.reshape(np.meshgrid(special, special), (2, -1)),
        random.integers(0, 2**32, (2, 10_000), np.uint32).view(np.float32),
        random.normal(0, 10, (2, 10_000)),
        random.integers(-12, 12, (2, 1000)),
        [random.normal(1, 1e-5, 1000), random.normal(0, 3e6, 1000)],
    ]
    return np.concatenate(groups, axis=1, dtype=np.float32)


@pytest.mark.parametrize("level", X86)
@pytest.mark.parametrize("name", ["Pow", "Mod"])
def test_powers_are_within_a_unit_and_remainders_are_exact(name, level):
    x, y = pairs()
    with np.errstate(all="ignore"):
        wide = (np.power if name == "Pow" else np.fmod)(x.astype(np.float64), y.astype(np.float64))
        expected = wide.astype(np.float32)
    result = run(name, level, x, y, **({"fmod": 1} if name == "Mod" else {}))
    np.testing.assert_allclose(result, expected, rtol=1.2e-7, atol=1.5e-45)
    is_exact = expected == wide
    np.testing.assert_array_equal(result[is_exact].view("i4"), expected[is_exact].view("i4"))


@pytest.mark.parametrize("level", X86)
@pytest.mark.parametrize("name", ["Relu", "MaxPool", "ReduceMax", "Softmax"])
def test_nan_is_never_lost(name, level):
    graph = Graph(0)
    x = graph.normal(40, 1, 40)
    x[np.arange(40), 0, np.arange(40)] = np.nan
    attributes = dict(kernel_shape=[40]) if name == "MaxPool" else {}
    axes = [graph.constant([-1])] if name == "ReduceMax" else []
    model = graph.model(graph.op(name, graph.input(x), *axes, **attributes))
    (result,) = tinsmith.Session(compile_for(model, level)).run(None, graph.feeds)
    assert np.isnan(result).any(axis=(1, 2)).all()
