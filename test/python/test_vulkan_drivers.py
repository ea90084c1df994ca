"""Shaders give the right numbers whatever a driver makes of the freedom that Vulkan leaves it."""

import functools
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import tinsmith
from kernel_models import Graph, in_onnxruntime
from onnx import TensorProto
from test_cases import Case
from twisted_vulkan import run_twisted
from vulkan_setup import run_on_newer_lavapipe

from bench.accuracy import relative_error

CASES = [
    Path(__file__).parents[1] / "cases" / f"{name}.onnxtxt"
    for name in (
        "half-keeps-subnormals",
        "half-rounds-to-nearest",
        "quantize-ties",
        "seven-operands",
        "sine-of-positions",
        "whole-quotients",
        "widened-integer-compared",
    )
]
SPECIAL = [0, -0.0, 1, -1, 0.5, 2, -3, np.inf, -np.inf, np.nan, 3.4e38, -3.4e38]
with_and_without_controls = pytest.mark.parametrize("disabled", [[], ["float_controls"]])


def run(graph, outputs, twists, disabled=(), **options):
    artifact = tinsmith.compile(graph.model(*outputs), "vulkan", **options)
    [(results, _)] = run_twisted(twists, [(artifact, graph.feeds)], disabled)
    return results


def any_floats(graph, dtype, count=4000):
    """With exponents from the whole range, but not subnormal."""
    limits = np.finfo(dtype)
    significands = graph.rng.uniform(1, 1.999, count) * graph.rng.choice([-1, 1], count)
    return np.ldexp(significands, graph.rng.integers(limits.minexp, limits.maxexp, count))


def pairs_of(values):
    return [axis.ravel() for axis in np.meshgrid(values, values)]


def assert_same(result, expected, rtol=0):
    """Down to the sign of zero. A device may flush a subnormal result."""
    counts = ~((expected != 0) & (np.abs(expected) < np.finfo(result.dtype).tiny))
    with np.errstate(over="ignore"):
        result, expected = result[counts], expected[counts].astype(result.dtype)
    np.testing.assert_allclose(result, expected, rtol)
    np.testing.assert_array_equal(*(np.signbit(x[expected == 0]) for x in (result, expected)))


@functools.cache
def compiled_case(path):
    case = Case(path)
    feeds = {value.name: case.array(value) for value in case.model.graph.input}
    return tinsmith.compile(case.model, "vulkan"), feeds


@pytest.mark.rotate("disabled")
@with_and_without_controls
@pytest.mark.parametrize("twist", ["rtz", "ftz", "rcp", "turns"])
def test_cases(twist, disabled):
    results = run_twisted(twist, [compiled_case(path) for path in CASES], disabled)
    for path, (outputs, _) in zip(CASES, results, strict=True):
        Case(path).check(lambda _, outputs=outputs: outputs)


def test_the_twists_reach_the_shaders():
    """A sigmoid's quotient is the device's own."""
    graph = Graph(0)
    y = graph.op("Sigmoid", graph.input(np.full(4, 50, np.float32)))
    assert (run(graph, [y], "loose")[0] < 1).all()


@pytest.mark.parametrize(
    ("twist", "dtype", "disabled"),
    [("rcp", np.float32, []), ("loose", np.float32, ["float_controls"]), ("loose", np.float64, [])],
)
def test_quotients_remainders_and_roots_are_exact(twist, dtype, disabled):
    graph = Graph(0)
    whole = graph.rng.integers(1, 4000, (2, 2000))
    parts = (
        pairs_of(SPECIAL),
        [whole[0] * whole[1], whole[1]],
        [whole[0] ** 2, whole[1]],
        graph.rng.standard_normal((2, 4000)),
        [any_floats(graph, dtype), any_floats(graph, dtype)],
    )
    x, y = np.concatenate(parts, 1).astype(dtype)
    a, b = graph.input(x), graph.input(y)
    outputs = [graph.op("Div", a, b), graph.op("Mod", a, b, fmod=1)]
    outputs += [graph.op("Reciprocal", b), graph.op("Sqrt", a)]
    results = run(graph, outputs, twist, disabled)
    with np.errstate(all="ignore"):
        expected = x / y, np.fmod(x, y), 1 / y, np.sqrt(x)
    for result, want in zip(results, expected, strict=True):
        assert_same(result, want)


def test_means_and_quantized_ties_are_exact():
    graph = Graph(0)
    scales = graph.rng.uniform(0.01, 50, 64).astype(np.float32)
    x = (np.arange(101, dtype=np.float32)[:, None] + np.float32(0.5)) * scales
    zeros = graph.constant(np.zeros(64, np.uint8))
    ones = graph.input(np.ones((1, 4, 41), np.float32))
    outputs = [
        graph.op("QuantizeLinear", graph.input(x), graph.constant(scales), zeros, axis=1),
        graph.op("ReduceMean", ones, graph.constant([2])),
        graph.op("AveragePool", ones, kernel_shape=[41]),
    ]
    quantized, *means = run(graph, outputs, "rcp")
    np.testing.assert_array_equal(quantized, np.rint(x / scales))
    np.testing.assert_array_equal(means, 1)


@with_and_without_controls
def test_functions_are_within_a_few_units_in_the_last_place(disabled):
    graph = Graph(0)
    near_one = 1 + np.arange(-50, 50) * 2.0**-23
    parts = SPECIAL, any_floats(graph, np.float32), np.linspace(-1, 1, 2001), near_one
    parts += np.linspace(-90, 90, 2001), np.arange(2000) * np.pi / 2, np.arange(32768)[::7]
    x = np.concatenate(parts).astype(np.float32)
    names = [
        "Sin",
        "Cos",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Sinh",
        "Cosh",
        "Asinh",
        "Acosh",
        "Atanh",
        "Exp",
        "Log",
    ]
    source = graph.input(x)
    results = run(graph, [graph.op(name, source) for name in names], "turns,loose", disabled)
    for name, result in zip(names, results, strict=True):
        function = getattr(np, name.replace("A", "arc").lower())
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(result, expected, 6e-7, np.finfo(np.float32).tiny, err_msg=name)


@with_and_without_controls
def test_powers(disabled):
    graph = Graph(0)
    exact = [(base, n) for base in range(-40, 41) for n in range(25) if abs(base**n) < 2**24]
    exact += [(base**4, quarters / 4) for base in range(1, 28) for quarters in range(6)]
    parts = (
        np.transpose(exact),
        pairs_of(SPECIAL),
        [np.abs(any_floats(graph, np.float32)), graph.rng.uniform(-1, 1, 4000)],
        [graph.rng.uniform(0.5, 2, 4000), graph.rng.uniform(-120, 120, 4000)],
    )
    x, y = np.concatenate(parts, 1).astype(np.float32)
    (result,) = run(graph, [graph.op("Pow", graph.input(x), graph.input(y))], "loose", disabled)
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), y).astype(np.float32)
    assert_same(result, expected, rtol=2**-23)
    assert_same(result[: len(exact)], expected[: len(exact)])


@pytest.mark.parametrize("extra", [0, 1], ids=["vectors", "scalars"])
def test_every_half_converts_exactly(extra):
    graph = Graph(0)
    halves = np.arange(2**16 + extra).astype(np.uint16).view(np.float16)
    singles = halves.astype(np.float32)
    # The ties between neighbours, and the floats on either side of them.
    bits = singles.view(np.uint32)[None] + np.uint32([0, 0xFFF, 0x1000, 0x1001])[:, None]
    tiny = np.arange(-2048, 2048, dtype=np.float32) * np.float32(2**-25)
    near = np.float32([*bits.view(np.float32).ravel(), *tiny, *SPECIAL, *[1e5] * extra])
    outputs = [
        graph.op("Cast", graph.input(halves), to=TensorProto.FLOAT),
        graph.op("Cast", graph.input(near), to=TensorProto.FLOAT16),
    ]
    widened, narrowed = run(graph, outputs, "rtz,ftz", ["int16", "float_controls"])
    assert_same(widened, singles)
    with np.errstate(all="ignore"):
        assert_same(narrowed.astype(np.float32), near.astype(np.float16).astype(np.float32))


@pytest.mark.parametrize("twists", ["rtz,ftz", "rtz,ftz,controls"])
def test_half_precision_keeps_small_and_large_numbers(twists):
    """Whole numbers times a power of two make every product and sum exact, if none is flushed."""
    jobs, expected = [], []
    for size, factor in (2.0**-20, 2.0**6), (2.0**-10, 2.0**-10), (2.0**8, 2.0**8):
        graph = Graph(0)
        x = graph.rng.integers(-4, 5, (9, 64)).astype(np.float32) * np.float32(size)
        weight = graph.rng.integers(-4, 5, (64, 8)).astype(np.float32) * np.float32(factor)
        model = graph.model(graph.op("MatMul", graph.input(x), graph.constant(weight)))
        jobs.append((tinsmith.compile(model, "vulkan", precision="f16"), graph.feeds))
        expected.append(x @ weight)
    for ([result], features), want in zip(run_twisted(twists, jobs), expected, strict=True):
        assert ("float16_controls" in features) == ("controls" in twists)
        np.testing.assert_array_equal(result, want)


@pytest.mark.parametrize("twists", ["rtz,ftz", "rtz,ftz,controls"])
def test_half_precision_has_no_bias(twists):
    graph = Graph(0)
    y = graph.input(np.abs(graph.normal(1, 8, 9, 9)))
    for group in 1, 8, 1, 8, 1:
        weight = graph.constant(np.abs(graph.normal(8, 8 // group, 3, 3)) * np.float32(group / 60))
        y = graph.op("Conv", y, weight, pads=[1] * 4, group=group)
    (result,) = run(graph, [y], twists, precision="f16")
    assert 0 < relative_error(result, in_onnxruntime(graph.model(y), graph.feeds)[0]) < 5e-4


def on_old_mesa(graph, outputs, disabled):
    return run(graph, outputs, "", disabled)


def on_new_mesa(graph, outputs, disabled):
    artifact = tinsmith.compile(graph.model(*outputs), "vulkan")
    return run_on_newer_lavapipe(artifact, graph.feeds, disabled_features=disabled)[0]


@with_and_without_controls
@pytest.mark.parametrize("driver", [on_old_mesa, on_new_mesa])
def test_a_driver_neither_regroups_nor_forgets_nan(driver, disabled):
    graph = Graph(0)
    x = np.float32(SPECIAL)
    source = graph.input(x)

    def with_number(kind, y, number):
        return graph.op(kind, y, graph.constant(np.float32(number)))

    rest = graph.op("Sub", graph.constant(np.float32(1)), source)
    with np.errstate(all="ignore"):
        expected = {
            graph.op("Log", with_number("Add", rest, 1e-10)): np.log(1 - x + np.float32(1e-10)),
            with_number("Mul", source, 0): x * 0,
            graph.op("Sub", source, source): x - x,
            graph.op("Relu", source): np.maximum(x, 0),
            with_number("Min", source, 1): np.minimum(x, 1),
            graph.op("IsNaN", source): np.isnan(x),
            graph.op("Not", with_number("Less", source, 1)): ~(x < 1),
            graph.op("ReduceMax", source): np.float32([np.nan]),
        }
    for result, want in zip(driver(graph, expected, disabled), expected.values(), strict=True):
        np.testing.assert_allclose(result, want, 1e-6, strict=True)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32])
def test_widened_integers_compare_rightly(dtype):
    graph, limits = Graph(0), np.iinfo(dtype)
    x = np.array([limits.min, limits.min + 1, 0, 1, 2, 100, limits.max - 1, limits.max], dtype)
    source = graph.input(x)
    kinds = {"Less": np.less, "GreaterOrEqual": np.greater_equal, "Max": np.maximum}
    expected = {}
    for number in np.int64([-(2**31) - 1, -(2**31), 1, 2**31]):
        for kind, function in kinds.items():
            # Each has a cast of its own, which stays in its kernel.
            rolled = graph.op("Gather", source, graph.constant(order := graph.rng.permutation(8)))
            wide = graph.op("Cast", rolled, to=TensorProto.INT64)
            expected[graph.op(kind, wide, graph.constant(number))] = function(x[order], number)
    np.testing.assert_array_equal(run(graph, expected, ""), list(expected.values()))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_remainders_of_negative_integers(dtype):
    graph, limits = Graph(0), np.iinfo(dtype)
    x, y = pairs_of(np.array([limits.min, -7, -3, 3, 5, limits.max], dtype))
    a, b = graph.input(x), graph.input(y)
    outputs = [graph.op("Mod", a, b, fmod=1), graph.op("Mod", a, b)]
    np.testing.assert_array_equal(run(graph, outputs, ""), [np.fmod(x, y), np.mod(x, y)])


def test_masks_that_compare_widened_integers():
    """Attention widens its padding mask, and Trilu its positions."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[2, 6, 16] x, int32[2, 6] keep, float[1, n] row)
        => (float[2, 6, 16] y, float[1, n] z)
        <int64 diagonal = {2}> {
            y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "", keep)
            z = Trilu(row, diagonal)
        }""")
    graph, keep = Graph(0), np.int32(np.arange(6) < [[3], [5]])
    feeds = {"x": graph.normal(2, 6, 16), "keep": keep, "row": graph.normal(1, 7)}
    [(results, _)] = run_twisted("", [(tinsmith.compile(model, "vulkan"), feeds)])
    for result, want in zip(results, in_onnxruntime(model, feeds), strict=True):
        np.testing.assert_allclose(result, want, atol=1e-5)
