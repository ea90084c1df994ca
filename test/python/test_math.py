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
}
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 1, 88.72, 88.73, -87, -104, 1e-45, 3.4e38, -3.4e38]
# Results this near the subnormal numbers may be flushed to zero.
FLUSHED = 2.0**-125


@pytest.mark.parametrize("level", X86)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_a_few_units_in_the_last_place(name, level):
    graph = Graph(0)
    any_float = graph.rng.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        x = np.concatenate([SPECIAL, any_float, np.linspace(-10, 10, 20_001)]).astype(np.float32)
        expected = FUNCTIONS[name](x.astype(np.float64)).astype(np.float32)
    model = graph.model(graph.op(name, graph.input(x)))
    (result,) = tinsmith.Session(compile_for(model, level)).run(None, graph.feeds)
    np.testing.assert_allclose(result, expected, rtol=6e-7, atol=FLUSHED)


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
