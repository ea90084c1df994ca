"""Whole models for other processors. The tests of the kernels run on those too."""

import numpy as np
import onnx
import pytest
import tinsmith
from decoders import decoder
from kernel_models import Graph, in_onnxruntime
from numpy.testing import assert_allclose

from bench.emulation import PROCESSORS, EmulatedSession, cross_compile
from examples.digits import drawings
from examples.generate import STATES, step_inputs

FEEDS = {"image": drawings.images()}


@pytest.mark.rotate("cpu", keep=2)
@pytest.mark.parametrize("cpu", PROCESSORS)
@pytest.mark.parametrize("scheme", [None, "int8", "int4-weights"])
def test_the_demo_model_matches(cpu, scheme):
    module = tinsmith.load(drawings.MODEL)
    if scheme:
        module.quantize([FEEDS], scheme)
    [result] = EmulatedSession(cross_compile(module, cpu), cpu).run(None, FEEDS)
    [want] = in_onnxruntime(onnx.load_from_string(module.to_onnx()), FEEDS)
    assert_allclose(result, want, atol=1e-5)


@pytest.mark.parametrize("cpu", PROCESSORS)
def test_a_later_entry_point_with_states_matches(cpu):
    artifact = cross_compile({"first": drawings.MODEL, "second": decoder()}, cpu, states=STATES)
    feeds, empty = step_inputs([3, 14, 15], 0), np.zeros((1, 2, 0, 32), np.float32)
    results = EmulatedSession(artifact, cpu, "second").run(None, feeds)
    expected = in_onnxruntime(decoder(), feeds | {"past.key": empty, "past.value": empty})
    for result, want in zip(results, expected, strict=True):
        assert_allclose(result, want, atol=1e-4)


@pytest.mark.parametrize("cpu", ["cortex-a53", "cortex-a76"])
@pytest.mark.parametrize("channels", [3, 17, 64, 301])
def test_f16_is_close(cpu, channels):
    graph = Graph(channels)
    x, weight = graph.normal(2, channels, 7, 9), graph.normal(21, channels, 3, 3)
    model = graph.model(graph.op("Conv", graph.input(x, [3]), graph.constant(weight), pads=[1] * 4))
    session = EmulatedSession(cross_compile(model, cpu, precision="f16"), cpu)
    computes_in_f16 = any("(f16)" in kernel["name"] for kernel in session.info()["kernels"])
    assert computes_in_f16 == (cpu == "cortex-a76" and channels > 3)
    [result], [want] = session.run(None, graph.feeds), in_onnxruntime(model, graph.feeds)
    error = np.linalg.norm(result - want) / np.linalg.norm(want)
    assert 1e-5 < error < (2e-3 if computes_in_f16 else 3e-4)


@pytest.mark.parametrize("channels", [17, 18, 67])
def test_bf16_is_close(channels):
    graph = Graph(channels)
    x, weight = graph.normal(1, channels, 7, 9), graph.normal(21, channels, 3, 3)
    model = graph.model(graph.op("Conv", graph.input(x, [3]), graph.constant(weight), pads=[1] * 4))
    session = EmulatedSession(cross_compile(model, "neoverse-n2", precision="bf16"), "neoverse-n2")
    assert any("(bf16)" in kernel["name"] for kernel in session.info()["kernels"])
    [result], [want] = session.run(None, graph.feeds), in_onnxruntime(model, graph.feeds)
    assert 1e-4 < np.linalg.norm(result - want) / np.linalg.norm(want) < 4e-3


def test_the_best_variant_that_can_run_is_chosen():
    module = tinsmith.load(drawings.MODEL)
    module.quantize([FEEDS])
    artifact = tinsmith.compile(module, triple="aarch64-linux-gnu", cpu="cortex-a53,cortex-a76")
    assert [variant["cpu"] for variant in artifact.info()["variants"]] == [
        "cortex-a76",
        "cortex-a53",
    ]
    [scores] = EmulatedSession(artifact, "cortex-a53").run(None, FEEDS)
    assert list(scores.argmax(1)) == list(range(10))


def test_code_for_another_processor_is_refused():
    artifact = cross_compile(drawings.MODEL, "cortex-a76")
    with pytest.raises(tinsmith.Error, match="needs aarch64-unknown-linux-gnu, not x86_64"):
        tinsmith.Session(artifact)
    with pytest.raises(tinsmith.Error, match=r"status 1.*its code for cortex-a76 needs dotprod"):
        EmulatedSession(artifact, "cortex-a53").run(None, FEEDS)
    vectors = tinsmith.compile(drawings.MODEL, triple="riscv64-linux-gnu", cpu="rv64gcv")
    with pytest.raises(tinsmith.Error, match=r"status 1.*its code for rv64gcv needs v"):
        EmulatedSession(vectors, "rv64gc").run(None, FEEDS)


def test_code_for_longer_vectors_is_refused_or_passed_over():
    triple = "riscv64-linux-gnu"
    artifact = tinsmith.compile(drawings.MODEL, triple=triple, cpu="sifive-x280")
    with pytest.raises(tinsmith.Error, match=r"status 1.*its code for sifive-x280 needs zvl512b"):
        EmulatedSession(artifact, "spacemit-x60").run(None, FEEDS)
    artifact = tinsmith.compile(drawings.MODEL, triple=triple, cpu="rv64gcv,spacemit-x60")
    for machine in ["rv64gcv", "sifive-x280"]:
        [scores] = EmulatedSession(artifact, machine).run(None, FEEDS)
        assert list(scores.argmax(1)) == list(range(10))


def test_a_runtime_without_vulkan_refuses_shaders():
    """The runtimes that QEMU runs are built with TINSMITH_VULKAN=OFF."""
    artifact = cross_compile(drawings.MODEL, "cortex-a53", target="vulkan")
    message = "built without Vulkan; build it with -DTINSMITH_VULKAN=ON, or compile the model with"
    with pytest.raises(tinsmith.Error, match=f"status 1: tin-run: error: model.tin: .* {message}"):
        EmulatedSession(artifact, "cortex-a53").run(None, FEEDS)


@pytest.mark.parametrize(
    ("triple", "cpu", "message"),
    [
        (None, "cortex-a76", "not a processor for x86_64.*--triple"),
        ("aarch64-linux-gnu", "znver3", "not a processor for aarch64"),
        ("thumbv7em-none-eabi", "cortex-a7", "not a processor for thumbv7em"),
        ("riscv64-linux-gnu", "sifive-e31", "not a processor for riscv64"),
        ("mips-linux-gnu", "native", "cannot compile for the triple"),
    ],
)
def test_unknown_platforms_are_refused(triple, cpu, message):
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.compile(drawings.MODEL, triple=triple, cpu=cpu)
