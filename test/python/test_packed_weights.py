"""Weights that are stored once and packed at load, and one file for every processor."""

import ctypes
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import Graph, in_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from test_embedding import LLVM, call
from test_integer_kernels import some_bytes

from bench.emulation import PROCESSORS, EmulatedSession
from bench.machine import LEVELS, why_it_cannot_run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convolution(graph):
    x, weight, attributes = graph.convolution_shapes(graph.pick(["plain", "grouped", "depthwise"]))
    x = graph.input(graph.normal(*x))
    return graph.op("Conv", x, graph.constant(graph.normal(*weight)), **attributes)


def winograd(graph):
    x, weight = graph.normal(1, 58, 19, 17), graph.normal(70, 58, 3, 3)
    # These tiles are convolved directly, with taps that are recovered from the points.
    x[0, 3, 4:6] *= 1e6
    return graph.op("Conv", graph.input(x), graph.constant(weight), pads=[1] * 4)


def gemm(graph, dtype=np.float32):
    depth, columns, transposed = graph.pick([37, 130]), graph.pick([26, 75]), graph.pick([0, 1])
    weight = graph.normal(*[depth, columns][:: 1 - 2 * transposed]).astype(dtype)
    x = graph.input(graph.normal(9, depth).astype(dtype))
    return graph.op("Gemm", x, graph.constant(weight), transB=transposed)


def gemm_of_f16(graph):
    return gemm(graph, np.float16)


def integer_gemm(graph):
    weight = np.clip(graph.pick([12, 99]) * graph.normal(132, 43), -128, 127).astype(np.int8)
    x = graph.input(some_bytes(graph, np.uint8, 20, 132))
    return graph.op("MatMulInteger", x, graph.constant(weight), graph.constant(np.uint8(9)))


def tied_table(graph):
    """It is also read as it is."""
    table = graph.constant(graph.normal(90, 33))
    rows = graph.op("Gather", table, graph.input(np.array([3, 89, 0])))
    return graph.op("MatMul", rows, graph.op("Transpose", table))


def run_variant(path, cpu, feeds):
    command = [Path(tinsmith.__file__).parents[2] / "bin/tin-run", path, f"--cpu={cpu}"]
    for name, array in feeds.items():
        np.save(f"{name}.npy", array)
        command += ["--input", f"{name}={name}.npy"]
    [output] = tinsmith.Artifact(path).info()["outputs"]
    call(*command, "--output", f"{output['name']}=result.npy")
    return np.load("result.npy")


@pytest.mark.sample(1, per="layer")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "layer", [convolution, winograd, gemm, gemm_of_f16, integer_gemm, tied_table]
)
def test_each_variant_gives_the_bits_that_it_gives_alone(layer, seed):
    graph = Graph(seed)
    model = graph.model(layer(graph))
    tinsmith.compile(model, cpu="all").save("all.tin")
    [expected] = in_onnxruntime(model, graph.feeds)
    variants = [x["cpu"] for x in tinsmith.Artifact("all.tin").info()["variants"]]
    for cpu in (x for x in variants if not why_it_cannot_run(x)):
        [alone] = tinsmith.Session(tinsmith.compile(model, cpu=cpu)).run(None, graph.feeds)
        assert_array_equal(run_variant("all.tin", cpu, graph.feeds), alone)
        # Without VNNI, ONNX Runtime's integer sums saturate. test_integer_kernels.py has those.
        if tolerance := {"float32": 1e-5, "float16": 2e-3}.get(alone.dtype.name):
            assert_allclose(alone, expected, 0, tolerance * np.abs(expected).max())


@pytest.fixture(scope="module")
def network():
    """A model of 3 MB, its feeds and its result."""
    graph = Graph(0)
    y = graph.input(graph.normal(1, 128, 8, 8))
    for _ in range(3):
        weight = graph.constant(graph.normal(128, 128, 3, 3) / 30)
        y = graph.op("Relu", graph.op("Conv", y, weight, pads=[1] * 4))
    y = graph.op("MatMul", graph.op("Flatten", y), graph.constant(graph.normal(8192, 40) / 90))
    model = graph.model(y)
    return model, graph.feeds, in_onnxruntime(model, graph.feeds)[0]


def test_one_file_for_all_is_hardly_larger_than_the_model(network):
    model, feeds, expected = network
    artifact = tinsmith.compile(model, cpu="all")
    info = artifact.info()
    assert [x["cpu"] for x in info["variants"]] == LEVELS[::-1]
    assert info["format_version"] == 2 and info["file_bytes"] < 1.1 * model.ByteSize()
    [ours] = [x for x in info["variants"] if x["selected"]]
    assert ours["weight_bytes"] > ours["stored_weight_bytes"]

    artifact.save("m.tin")
    for session in [
        tinsmith.Session(artifact),
        tinsmith.Session("m.tin"),
        tinsmith.Session("m.tin", map_weights=True),
        pickle.loads(pickle.dumps(tinsmith.Session("m.tin"))),
    ]:
        assert_allclose(session.run(None, feeds)[0], expected, atol=1e-4)
    artifact.save("again.tin")
    assert Path("again.tin").read_bytes() == Path("m.tin").read_bytes()


def test_sessions_that_start_together_pack_once(network):
    model, feeds, expected = network
    artifact = tinsmith.compile(model)
    with ThreadPoolExecutor(6) as pool:
        for [y] in pool.map(lambda _: tinsmith.Session(artifact, 2).run(None, feeds), range(6)):
            assert_allclose(y, expected, atol=1e-4)


def test_an_int8_model_has_variants_for_its_instructions():
    graph = Graph(0)
    x, weight = some_bytes(graph, np.uint8, 64, 256), some_bytes(graph, np.int8, 256, 64)
    model = graph.model(graph.op("MatMulInteger", graph.input(x), graph.constant(weight)))
    features = [set(x["features"]) for x in tinsmith.compile(model, cpu="all").info()["variants"]]
    assert all(any(x in one for one in features) for x in ["amx-int8", "avx512vnni", "avxvnni"])
    for triple in ["aarch64", "riscv64"]:
        artifact = tinsmith.compile(model, triple=f"{triple}-linux-gnu", cpu="all")
        for cpu in (x for x, (architecture, _) in PROCESSORS.items() if architecture == triple):
            [y] = EmulatedSession(artifact, cpu).run(None, graph.feeds)
            assert_array_equal(y, x.astype(int) @ weight)


def test_all_stands_alone():
    with pytest.raises(tinsmith.Error, match="give it alone"):
        tinsmith.compile(onnx.ModelProto(), cpu="all,x86-64-v3")


def test_a_library_is_for_every_processor_by_default(network):
    model, feeds, expected = network
    library = tinsmith.compile(model, emit="shared", name="m")
    assert len(library.info()["variants"]) == len(LEVELS)
    library.save("m.so")
    assert Path("m.so").stat().st_size < 1.25 * model.ByteSize()
    [size] = [x.split()[-1] for x in Path("m.h").read_text().splitlines() if "define M_WORK" in x]
    y, workspace = np.zeros_like(expected), np.zeros(int(size.strip("()uUL")), np.uint8)
    assert (
        ctypes.CDLL(Path("m.so").absolute()).m_run(feeds["x0"].ctypes, y.ctypes, workspace.ctypes)
        == 0
    )
    assert_allclose(y, expected, atol=1e-4)


_PRINTS_ITS_RESULT = """
#include "m.h"
#include <stdio.h>
static unsigned long long workspace[M_WORKSPACE_BYTES / 8 + 1];
static unsigned char x[20 * 132];
static int y[20 * 43];
int main(void) {
  return !fread(x, sizeof x, 1, stdin) || m_run(x, y, workspace) || !fwrite(y, sizeof y, 1, stdout);
}
"""


@pytest.mark.parametrize(
    ("architecture", "machines"),
    [
        ("x86_64", ["Nehalem", "Haswell"]),
        ("aarch64", ["cortex-a53", "cortex-a76", "max"]),
        ("riscv64", ["rv64", "rv64,v=true,vext_spec=v1.0,vlen=256"]),
    ],
)
def test_a_standalone_function_packs_for_the_processor_that_it_finds(architecture, machines):
    graph, triple = Graph(1), f"{architecture}-linux-gnu"
    model = graph.model(integer_gemm(graph))
    x, weight = graph.feeds["x0"], onnx.numpy_helper.to_array(graph.weights[0])
    tinsmith.compile(model, triple=triple, emit="static", name="m").save("m.o")
    assert "packs the weights" in Path("m.h").read_text()
    Path("main.c").write_text(_PRINTS_ITS_RESULT)
    flags = [f"--target={triple}", "-static", "-fuse-ld=lld"]
    call(LLVM / "clang", *flags, "main.c", "m.o", "-o", "main")
    for machine in machines:
        command = [f"qemu-{architecture}", "-cpu", machine, "main"]
        done = subprocess.run(command, input=x.tobytes(), capture_output=True, check=True)
        y = np.frombuffer(done.stdout, np.int32).reshape(20, 43)
        assert_array_equal(y, (x.astype(int) - 9) @ weight)


def test_a_damaged_file_is_refused_wherever_the_damage_is():
    graph = Graph(0)
    tinsmith.compile(graph.model(winograd(graph)), cpu="all").save("m.tin")
    whole = Path("m.tin").read_bytes()
    [expected] = tinsmith.Session("m.tin").run(None, graph.feeds)
    for position in graph.rng.integers(len(whole), size=60):
        damaged = bytearray(whole)
        damaged[position] ^= 0x40
        Path("m.tin").write_bytes(damaged)
        try:
            session = tinsmith.Session(tinsmith.Artifact("m.tin"))
        except tinsmith.Error as error:
            assert "damaged" in str(error)
        else:
            # It was in the padding between two sections.
            assert_array_equal(session.run(None, graph.feeds)[0], expected)
