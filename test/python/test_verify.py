"""`verify` passes what is right, and leads from a planted fault to its layer and its cause."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import Graph, in_onnxruntime
from small_models import X, dense_layer, model_of
from test_commands import tinsmith_command
from tinsmith.verification import conversion
from tinsmith.verification.difference import compare

from examples.digits import drawings

PLUGIN = """
import tinsmith

@tinsmith.pattern("tin.sigmoid")
def planted(op, builder):
    if op.operands[0].op.name == "tin.tanh" and len(op.operands[0].users) == 1:
        return builder.op("tin.relu", op.operands[0])
"""
exec(PLUGIN)
DIGIT = {"image": (1, 1, 8, 8)}
SAMPLES = [{"image": x} for x in np.random.default_rng(0).random((8, 1, 1, 8, 8), np.float32)]


def network():
    """The planted pass only matches while the Tanh is no output, and raises without it."""
    g = Graph(0)
    x = first = g.input(g.normal(1, 8, 6, 6), free=[0])
    for block in range(5):
        x = g.op("Conv", x, g.constant(g.normal(8, 8, 3, 3) / 8), pads=[1] * 4, name=f"conv{block}")
        x = g.op("Sigmoid", g.op("Tanh", x), name="<gate>") if block == 2 else g.op("Elu", x)
    return g.model(g.op("Add", x, first), g.op("Neg", first))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("target", "options", "tolerance"),
    [
        ("cpu", {}, 1e-4),
        ("cpu", {"precision": "f16"}, 1e-2),
        ("cpu", {"quantize": "int8", "samples": iter(SAMPLES)}, 0.2),
        ("cpu", {"pixels": {"image": {"mean": 0.5, "std": 2}}}, 1e-4),
        ("vulkan", {"portable": False}, 1e-4),
        ("tflite", {"input_layout": "nhwc"}, 1e-4),
        ("tflite,cpu", {}, 1e-4),
        ("tosa", {}, 1e-4),
        ("ethos-u55-128", {"quantize": "int8", "samples": SAMPLES}, 0.2),
    ],
)
def test_a_right_conversion_matches(target, options, tolerance, request):
    if target == "vulkan":
        request.getfixturevalue("lavapipe")
    found = tinsmith.verify(drawings.MODEL, target, shapes=DIGIT, **options)
    assert found, str(found)
    assert (found.tolerance, found.cause) == (tolerance, None)
    assert 0 < found.outputs[0].error < tolerance
    with pytest.raises(tinsmith.Error, match="no mismatch"):
        found.save_reproducer("small.onnx")


@pytest.mark.parametrize("target", ["cpu", "vulkan", "tflite"])
def test_finds_a_planted_pass(target, lavapipe):
    shapes = {"x0": (1, 8, 6, 6)} if target == "tflite" else None
    passes = "cse,planted,simplify"
    found = tinsmith.verify(network(), target, shapes=shapes, passes=passes, portable=False)
    assert [output.matches for output in found.outputs] == [False, True]
    cause = found.cause
    assert (cause.node, cause.operator) == ("<gate>", "Sigmoid")
    assert (cause.kind, cause.name) == ("pass", "planted")

    assert found.save_reproducer("small.onnx") == 2
    onnx.checker.check_model("small.onnx", full_check=True)
    small, feeds = onnx.load("small.onnx"), dict(np.load("small.npz"))
    assert [node.op_type for node in small.graph.node] == ["Tanh", "Sigmoid"]
    [wrong] = tinsmith.Session(tinsmith.compile(small, passes="planted")).run(None, feeds)
    assert np.abs(wrong - in_onnxruntime(small, feeds)[0]).max() > 0.1


def test_keeps_the_output_that_a_fault_needs():
    @tinsmith.pattern("tin.neg")
    def wrong_if_shared(op, builder):
        return op.operands[0] if len(op.operands[0].users) > 1 else None

    model = model_of("""g (float[4] x) => (float[4] y, float[4] z, float[4] w) {
        e = Exp(x)  [turn] y = Neg(e)  z = Abs(e)  w = Relu(x) }""")
    found = tinsmith.verify(model, passes=wrong_if_shared)
    assert (found.cause.node, found.cause.name) == ("turn", "wrong-if-shared")
    found.save_reproducer("small.onnx")
    assert [output.name for output in onnx.load("small.onnx").graph.output] == ["y", "z"]


def test_names_a_wrong_kernel_and_the_way_around_it(monkeypatch):
    run = conversion.Conversion.run

    def with_wrong_winograd(self, module, artifact, feeds):
        is_wrong = any("winograd" in kernel["name"] for kernel in artifact.info()["kernels"])
        return [x + np.float32(is_wrong) for x in run(self, module, artifact, feeds)]

    monkeypatch.setattr(conversion.Conversion, "run", with_wrong_winograd)
    g = Graph(1)
    x = g.op("Tanh", g.input(g.normal(1, 32, 24, 24)))
    x = g.op("Conv", x, g.constant(g.normal(32, 32, 3, 3) / 16), pads=[1] * 4, name="wide")
    cause = tinsmith.verify(g.model(g.op("Exp", x))).cause
    assert (cause.node, cause.kind) == ("wide", "kernel")
    assert "conv3x3 (winograd) on cpu" in cause.name
    assert "--disable winograd avoids" in cause.explanation


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"quantize": "int8", "samples": SAMPLES}, "quantization"),
        ({"precision": "f16"}, "precision"),
    ],
)
def test_tells_a_loss_that_was_asked_for_from_a_fault(options, kind):
    assert tinsmith.verify(drawings.MODEL, tolerance=1e-5, **options).cause.kind == kind


def test_tells_a_model_that_amplifies_rounding():
    model = model_of("""g (float[64] x) => (float[64] y) <float k = {1e8}> {
        a = Tanh(x)  b = Mul(a, k)  y = Sin(b) }""")
    assert tinsmith.verify(model).cause.kind == "rounding"


def test_says_where_the_references_disagree():
    model = model_of("""g (float[1, 7] x) => (float[1, 4] y) <float[2] s = {1, 0.6}>
        { y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , s) }""")
    assert tinsmith.verify(model).cause.kind == "reference"


def test_does_not_blame_a_result_for_being_more_exact_than_both_references():
    model = model_of("g (float[8] x) => (float[8] y) { y = Selu(x) }")
    inputs = {"x": np.linspace(-3e-5, -1e-6, 8, dtype=np.float32)}
    assert tinsmith.verify(model, inputs=inputs).cause.kind == "reference"


def test_the_command_reports_reduces_and_fails():
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(network(), "modèle.onnx", **options)
    Path("passes.py").write_text(PLUGIN)
    faulty = "--plugin passes.py --passes planted"
    result = tinsmith_command(f"verify modèle.onnx {faulty} --reduce --report page.html")
    assert (result.returncode, result.stderr) == (1, "")
    assert all(text in result.stdout for text in ("MISMATCH", "<gate> (Sigmoid)", "pass planted"))
    page = Path("page.html").read_text()
    assert "&lt;gate&gt;" in page and "<gate>" not in page and "conv4" in page

    again = "verify modèle.reduced.onnx --inputs modèle.reduced.npz --json"
    assert json.loads(tinsmith_command(f"{again} {faulty}").stdout)["cause"]["name"] == "planted"
    result = tinsmith_command(again)
    assert (result.returncode, json.loads(result.stdout)["matches"]) == (0, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"x": X.astype("f8")}}, "float64"),
        ({"inputs": {"z": X}}, "no input 'z'"),
        ({"emit": "static"}, "no option 'emit'"),
        ({"tolerance": float("nan")}, "a tolerance"),
        ({"triple": "aarch64-linux-gnu", "cpu": "cortex-a76"}, "aarch64"),
    ],
)
def test_what_cannot_be_verified_is_refused(options, message):
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.verify(dense_layer(), **options)


def test_no_kind_of_difference_is_missed():
    ones = np.ones(10**6, np.float32)
    one_off, nan = ones.copy(), ones.copy()
    one_off[5], nan[5] = 1.01, np.nan
    for actual in (one_off, nan, ones[1:], ones.astype("f8"), [ones], None):
        assert not compare("y", actual, ones, 1e-4).matches
    assert not compare("y", (one_off * 100).astype(int), (ones * 100).astype(int), 1e-4).matches
    assert compare("y", [nan, ones * 1e30], [nan, ones * 1e30], 0).matches
