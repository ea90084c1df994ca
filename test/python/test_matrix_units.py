"""GEMMs on AMX and SME2 against NumPy, in emulators. Each test checks that the unit ran."""

import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tinsmith
from kernel_models import Graph, in_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from small_models import dense_layer
from test_embedding import LLVM, call
from test_integer_kernels import (
    byte_type,
    exact_convolution,
    int32_bias,
    quantized,
    quantized_input,
    quantized_weight,
    some_bytes,
    with_epilogue,
    zero_points,
)

from bench.emulation import (
    AMX,
    SME,
    EmulatedSession,
    cross_compile,
    has_amx,
    qemu_with_sme2,
    tin_run,
    why_it_cannot_be_emulated,
)
from bench.instructions.matrix import LAYERS, count_layer

UNITS = {AMX: "(amx)", SME: "(sme)"}
# AMX has no f32.
PRECISIONS = {AMX: "bf16", SME: "f32"}
# Rows, depth and columns, on and beside the edges of tiles and blocks.
MATMULS = [(64, 256, 64), (97, 301, 111), (80, 258, 144), (113, 515, 97), (300, 191, 88)]
# The input, the weights and the attributes.
CONVOLUTIONS = {
    "1x1": ([2, 264, 7, 9], [120, 264, 1, 1], {}),
    "strided 1x1": ([1, 320, 17, 19], [90, 320, 1, 1], dict(strides=[2, 2])),
    "3x3": ([1, 64, 19, 15], [64, 64, 3, 3], dict(pads=[1] * 4)),
    "odd channels": ([2, 59, 9, 8], [93, 59, 3, 3], dict(pads=[2, 0, 1, 1], strides=[1, 2])),
    "unpadded": ([1, 20, 14, 13], [96, 20, 5, 5], {}),
    "dilated": ([1, 70, 90], [60, 70, 5], dict(pads=[4, 3], dilations=[2])),
    "grouped": ([1, 128, 8, 8], [128, 64, 3, 3], dict(pads=[1] * 4, group=2)),
    "3-D": ([1, 48, 4, 5, 6], [64, 48, 2, 2, 2], dict(pads=[1] * 6, strides=[2, 1, 1])),
}


def needs(cpu):
    reason = why_it_cannot_be_emulated(cpu, PRECISIONS[cpu])
    return pytest.mark.skipif(bool(reason), reason=reason or "")


on_each_unit = pytest.mark.parametrize("cpu", [pytest.param(x, marks=needs(x)) for x in UNITS])


def profiled(artifact, cpu, feeds, command=None):
    """The first result, and the profile of the variant that ran."""
    session = EmulatedSession(artifact, cpu)
    session.command = [*(command or session.command), "--profile"]
    return session.run(None, feeds)[0], session.printed


def on_the_unit(cpu, graph, output, **options):
    result, profile = profiled(cross_compile(graph.model(output), cpu, **options), cpu, graph.feeds)
    assert UNITS[cpu] in profile
    return result


def rounded(graph, *shape):
    """So that bf16 loses nothing."""
    return graph.normal(*shape).astype(ml_dtypes.bfloat16).astype(np.float32)


def assert_rounding_only(result, exact):
    assert_allclose(result, exact, atol=3e-6 * np.abs(exact).max())


def convolution(name):
    shape, weight, attributes = CONVOLUTIONS[name]
    return shape, weight, dict(group=1, strides=[1] * (len(shape) - 2)) | attributes


@on_each_unit
@pytest.mark.sample(3, per="cpu")
@pytest.mark.parametrize("right_is", ["constant", "constant too", "input", "batched"])
@pytest.mark.parametrize("sizes", MATMULS, ids=str)
def test_matmul_sums_are_exact(sizes, right_is, cpu):
    graph = Graph([*sizes, len(right_is)])
    rows, depth, columns = sizes
    batch = [2] if right_is == "batched" else []
    left = some_bytes(graph, byte_type(graph), *(batch or graph.pick([[], [2]])), rows, depth)
    right = some_bytes(graph, byte_type(graph), *batch, depth, columns)
    left_zero = zero_points(graph, left.dtype, *graph.pick([[], [*left.shape[:-1], 1]]))
    right_zero = zero_points(graph, right.dtype, *graph.pick([[], [*batch, 1, columns]]))
    operands = [graph.input(left, graph.pick([[], [left.ndim - 2]]))]
    free = graph.pick([[], [1]])
    operands.append(graph.input(right, free) if right_is == "input" else graph.constant(right))
    y = graph.op("MatMulInteger", *operands, *map(graph.operand, [left_zero, right_zero]))
    expected = (left.astype(int) - left_zero) @ (right.astype(int) - right_zero)
    assert_array_equal(on_the_unit(cpu, graph, y), expected)


@on_each_unit
@pytest.mark.sample(3, per="cpu")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution_sums_are_exact(name, seed, cpu):
    graph = Graph([seed, len(name)])
    shape, weight_shape, attributes = convolution(name)
    x = some_bytes(graph, byte_type(graph), *shape)
    weight = some_bytes(graph, byte_type(graph), *weight_shape)
    x_zero = zero_points(graph, x.dtype)
    weight_zero = zero_points(graph, weight.dtype, *weight_shape[: graph.pick([0, 1])])
    operands = [graph.input(x, [0, 2] if seed else []), graph.constant(weight)]
    operands += map(graph.operand, [x_zero, weight_zero])
    centred = weight.astype(int) - weight_zero.reshape(-1, *[1] * (x.ndim - 1))
    expected = exact_convolution(x.astype(int) - x_zero, centred, **attributes)
    y = graph.op("ConvInteger", *operands, **attributes)
    assert_array_equal(on_the_unit(cpu, graph, y), expected)


@on_each_unit
@pytest.mark.sample(1, per="cpu")
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_quantized_layers_equal_those_on_vectors(name, cpu):
    graph = Graph(len(name))
    shape, weight_shape, attributes = convolution(name)
    x, x_value = quantized_input(graph, *shape)
    weight, weight_value = quantized_weight(graph, weight_shape, 0)
    bias, bias_value = int32_bias(graph, weight_shape[0])
    exact = exact_convolution(x_value, weight_value, **attributes)
    exact += bias_value.reshape(-1, *[1] * (len(shape) - 2))
    y, exact = with_epilogue(graph, graph.op("Conv", x, weight, bias, **attributes), exact)
    scale, zero = np.float32(np.abs(exact).max(initial=1e-3) / 200), np.uint8(90)
    y = graph.op("QuantizeLinear", y, graph.constant(scale), graph.constant(zero))
    result = on_the_unit(cpu, graph, y)
    assert np.abs(result.astype(int) - quantized(exact, scale, zero)).max() <= 1
    others = {AMX: "icelake-server", SME: "neoverse-n2"}
    triple = cross_compile(graph.model(y), cpu).info()["variants"][0]["triple"]
    on_vectors = tinsmith.compile(graph.model(y), triple=triple, cpu=others[cpu])
    assert_array_equal(result, profiled(on_vectors, cpu, graph.feeds)[0])


@on_each_unit
@pytest.mark.sample(2, per="cpu")
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("sizes", [*MATMULS, (200, 18, 96), (90, 37, 130)], ids=str)
def test_fully_connected_floats(sizes, transposed, cpu):
    graph = Graph([*sizes, transposed])
    rows, depth, columns = sizes
    x, weight = rounded(graph, rows, depth), rounded(graph, depth, columns)
    bias, residual = graph.normal(columns), graph.normal(rows, columns)
    free = [0] if transposed and depth > 100 else []
    operands = graph.input(x, free), graph.constant(weight.T if transposed else weight)
    y = graph.op("Gemm", *operands, graph.constant(bias), transB=transposed)
    y = graph.op("Relu", graph.op("Add", y, graph.input(residual, free)))
    result = on_the_unit(cpu, graph, y, precision=PRECISIONS[cpu])
    assert_rounding_only(result, np.maximum(x.astype("f8") @ weight + bias + residual, 0))


@on_each_unit
@pytest.mark.sample(2, per="cpu")
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_nan_stays_in_its_windows(name, cpu):
    graph = Graph(len(name))
    shape, weight_shape, attributes = convolution(name)
    x, weight = rounded(graph, *shape), rounded(graph, *weight_shape)
    x[0, -1].flat[[0, -1]] = np.nan, np.inf
    y = graph.op("Conv", graph.input(x, graph.some_axes([0])), graph.constant(weight), **attributes)
    with np.errstate(invalid="ignore"):
        exact = exact_convolution(x.astype("f8"), weight, **attributes)
    result = on_the_unit(cpu, graph, y, precision=PRECISIONS[cpu])
    assert_allclose(result, exact, atol=3e-6 * np.abs(exact[np.isfinite(exact)]).max())


@needs(SME)
@pytest.mark.sample(2)
@pytest.mark.parametrize("vector_bytes", [16, 32, 128, 256])
@pytest.mark.parametrize("is_integer", [False, True])
def test_sme_is_right_at_any_vector_length(is_integer, vector_bytes):
    graph = Graph(vector_bytes)
    shape, weight_shape, attributes = convolution("odd channels")
    x = graph.rng.integers(0, 256, shape).astype(np.uint8 if is_integer else np.float32)
    weight = graph.rng.integers(-9, 9, weight_shape).astype(np.int8 if is_integer else np.float32)
    kind = "ConvInteger" if is_integer else "Conv"
    y = graph.op(kind, graph.input(x), graph.constant(weight), **attributes)
    command = tin_run(SME, f"max,sme_fa64=off,sme-default-vector-length={vector_bytes}")
    result, profile = profiled(cross_compile(graph.model(y), SME), SME, graph.feeds, command)
    assert UNITS[SME] in profile
    assert_array_equal(result, exact_convolution(x.astype(int), weight.astype(int), **attributes))


@on_each_unit
@pytest.mark.sample(1, per="cpu")
@pytest.mark.parametrize("rows", [0, 1, 2, 32, 257])
def test_one_artifact_takes_any_number_of_rows(rows, cpu):
    graph = Graph(0)
    weight = rounded(graph, 100, 72)
    model = graph.model(graph.op("MatMul", graph.input(weight.T, [0]), graph.constant(weight)))
    x = rounded(graph, rows, 100)
    artifact = cross_compile(model, cpu, precision=PRECISIONS[cpu])
    result, profile = profiled(artifact, cpu, {"x0": x})
    assert UNITS[cpu] in profile or rows == 0
    assert_allclose(result, x.astype("f8") @ weight, atol=1e-4)


@on_each_unit
@pytest.mark.sample(1)
def test_the_stages_of_a_chain(cpu):
    graph = Graph(0)
    x = graph.input(graph.rng.integers(-2, 3, (1, 21, 70, 64)).astype(np.float32))

    def weights(*shape):
        return graph.constant(graph.rng.integers(-1, 2, shape).astype(np.float32))

    y = graph.op("Conv", graph.op("Transpose", x, perm=[0, 3, 1, 2]), weights(112, 64, 1, 1))
    y = graph.op("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4)
    y = graph.op("Transpose", graph.op("Conv", y, weights(48, 112, 1, 1)), perm=[0, 2, 3, 1])
    model = graph.model(y)
    result, profile = profiled(
        cross_compile(model, cpu, precision=PRECISIONS[cpu]), cpu, graph.feeds
    )
    assert profile.count(" > ") == 2 and UNITS[cpu] in profile
    assert_array_equal(result, in_onnxruntime(model, graph.feeds)[0])


def integer_layer():
    """Its model, its feeds and its result."""
    graph = Graph(0)
    x, weight = some_bytes(graph, np.uint8, 64, 256), some_bytes(graph, np.int8, 256, 64)
    y = graph.op("MatMulInteger", graph.input(x), graph.constant(weight))
    return graph.model(y), graph.feeds, x.astype(int) @ weight


@pytest.mark.parametrize(
    ("cpu", "other"),
    [
        pytest.param(SME, "neoverse-n2", marks=needs(SME)),
        pytest.param(AMX, "icelake-server", marks=needs(AMX)),
    ],
)
@pytest.mark.sample(0)
def test_a_large_gemm_takes_under_a_quarter_of_the_instructions(cpu, other):
    layer, qemu = next(iter(LAYERS)), qemu_with_sme2()
    ours, theirs = (count_layer(layer, x, cpu, "int8", qemu) for x in (cpu, other))
    assert 0 < 4 * ours < theirs


@pytest.mark.parametrize("cpu", UNITS)
def test_a_model_without_large_gemms_needs_no_unit(cpu):
    [variant] = cross_compile(dense_layer(), cpu).info()["variants"]
    assert not {"amx-tile", "amx-int8", "sme2"} & set(variant["features"])


def test_a_processor_without_sme2_takes_the_vectors():
    model, feeds, expected = integer_layer()
    result, profile = profiled(cross_compile(model, SME), "neoverse-n2", feeds)
    assert "int8_matmul" in profile and UNITS[SME] not in profile
    assert_array_equal(result, expected)


@needs(AMX)
@pytest.mark.skipif(has_amx(), reason="Linux grants this machine's tiles")
@pytest.mark.parametrize("assumed", ["", "amx-int8", "amx-int8,amx-tiles"])
def test_a_process_that_is_refused_amx_takes_the_vectors(assumed, monkeypatch):
    monkeypatch.setenv("TINSMITH_ASSUME_FEATURES", assumed)
    model, feeds, expected = integer_layer()
    session = tinsmith.Session(cross_compile(model, AMX))
    assert not any(UNITS[AMX] in kernel["name"] for kernel in session.info()["kernels"])
    assert_array_equal(session.run(None, feeds)[0], expected)


_CALLER_WITH_ZA = r"""
#include "m.h"
#include <string.h>
static unsigned long long workspace[M_WORKSPACE_BYTES / 8 + 1];
static unsigned char x[64 * 256], before[64 * 64], saved[64 * 64];
static int y[64 * 64];
int main(void) {
  struct { void *buffer; unsigned long vectors; } block = {saved, 64};
  for (int i = 0; i < sizeof before; ++i)
    before[i] = i % 251;
  asm volatile("smstart za");
  for (int i = 0; i < 64; ++i)
    asm volatile("mov w12, %w0\n ldr za[w12, 0], [%1]" ::"r"(i), "r"(before + 64 * i)
                 : "x12", "memory");
  asm volatile("msr TPIDR2_EL0, %0" ::"r"(&block) : "memory");
  int status = m_run(x, y, workspace);
  unsigned long pending, modes;
  asm volatile("mrs %0, TPIDR2_EL0\n mrs %1, SVCR" : "=r"(pending), "=r"(modes)::"memory");
  return status || pending || modes || memcmp(before, saved, sizeof saved);
}
"""


@needs(SME)
def test_a_callers_data_in_za_is_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cross_compile(integer_layer()[0], SME, emit="static", name="m").save("m.o")
    Path("main.c").write_text(_CALLER_WITH_ZA)
    flags = ["--target=aarch64-linux-gnu", "-march=armv8-a+sme2", "-static", "-fuse-ld=lld"]
    call(LLVM / "clang", *flags, "main.c", "m.o", "-o", "main")
    machine = "max,sme-default-vector-length=64"
    assert subprocess.run([qemu_with_sme2(), "-cpu", machine, "main"]).returncode == 0
