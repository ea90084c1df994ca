"""Users' passes on the recognised graph, ONNX operators by name, plugins and cuts."""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from numpy.testing import assert_allclose
from small_models import B, W, X, Y, dense_layer, model_of
from test_commands import CONVERT_OPT, succeed, tinsmith_command

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
SWISH = "g (float[4, 3] x) => (float[4, 3] y) { s = Sigmoid(x) y = Mul(x, s) }"
HARD_SWISH = X * np.clip(X / 6 + 0.5, 0, 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(SWISH), "swish.onnx")
    onnx.save(dense_layer(), "layer.onnx")
    np.save("x.npy", X)
    with warnings.catch_warnings():
        warnings.simplefilter("error", tinsmith.UnmatchedPatternWarning)
        yield


def run(artifact, **feeds):
    return tinsmith.Session(artifact, threads=1).run(None, feeds)


def run_onnx(content, **feeds):
    return in_onnxruntime(onnx.load_from_string(content), feeds)


@tinsmith.pattern("tin.silu")
def harden(op, builder):
    return builder.op("tin.hard_swish", op.operands[0])


def test_a_pattern_sees_what_an_exporter_spelt_out():
    assert_allclose(run(tinsmith.compile("swish.onnx", passes=[harden]), x=X)[0], HARD_SWISH, 1e-6)
    content = tinsmith.optimize("swish.onnx", passes=[harden, "simplify"]).to_onnx()
    assert_allclose(run_onnx(content, x=X)[0], HARD_SWISH, 1e-6)
    module = tinsmith.load("swish.onnx")
    module.run_passes(harden)
    assert_allclose(module.interpret({"x": X})[0], HARD_SWISH, 1e-6)


def test_a_pattern_on_a_part_still_finds_it():
    @tinsmith.pattern("tin.sigmoid")
    def tanh_instead(op, builder):
        return builder.op("tin.tanh", op.operands[0])

    [y] = run(tinsmith.compile("swish.onnx", passes=[tanh_instead]), x=X)
    assert_allclose(y, X * np.tanh(X), 1e-5)


def test_a_module_pass_sees_the_recognised_graph():
    seen = []

    @tinsmith.module_pass
    def look(module):
        seen.extend(op.name for op in module.walk())

    tinsmith.compile("swish.onnx", passes=[look])
    assert "tin.silu" in seen and "tin.sigmoid" not in seen


def test_a_pattern_reaches_into_a_branch():
    model = model_of("""g (float[4, 3] x, bool c) => (float[4, 3] y) {
        y = If(c) <then_branch = t () => (float[] a) { s = Sigmoid(x) a = Mul(x, s) },
                   else_branch = e () => (float[] b) { b = Neg(x) }> }""")
    [y] = run(tinsmith.compile(model, passes=[harden]), x=X, c=np.array(True))
    assert_allclose(y, HARD_SWISH, 1e-6)


def test_a_pattern_that_never_matches_is_reported():
    @tinsmith.pattern("tin.relu")
    def declines(op, builder):
        return None

    with pytest.warns(tinsmith.UnmatchedPatternWarning) as caught:
        tinsmith.compile("layer.onnx", passes=[harden, declines])
    assert [str(x.message) for x in caught] == [
        "layer.onnx: the pattern 'harden' never matched: the graph has no tin.silu",
        "layer.onnx: the pattern 'declines' never matched: it returned None for every tin.relu",
    ]
    assert {x.filename for x in caught} == {__file__}


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Selu", [], dict(alpha=1.5)),
        ("Clip", [None, 0.5], {}),
        ("Resize", [None, [2.0, 1.5]], dict(mode="linear")),
        ("Einsum", [W], dict(equation="ab,bc->ca")),
        ("ReduceL2", [[1]], dict(keepdims=0)),
        ("TopK", [[2]], dict(outputs=2)),
        ("com.microsoft.QuickGelu", [], {}),
    ],
)
def test_an_onnx_operator_is_built_by_name(op_type, operands, attributes):
    module = tinsmith.Module()
    built = tinsmith.Builder(module).onnx(
        op_type, module.add_input("x", X.shape), *operands, **attributes
    )
    names = []
    for number, value in enumerate(built if isinstance(built, list) else [built]):
        module.add_output(f"y{number}", value)
        names.append(onnx.ValueInfoProto(name=f"y{number}"))

    weights = {f"w{i}": np.array(x) for i, x in enumerate(operands) if x is not None}
    weights = {name: x.astype("f4") if x.dtype.kind == "f" else x for name, x in weights.items()}
    inputs = ["x", *(f"w{i}" if x is not None else "" for i, x in enumerate(operands))]
    domain, _, name = op_type.rpartition(".")
    own = {key: value for key, value in attributes.items() if key != "outputs"}
    model = model_of("g (float[4, 3] x) => () {}")
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    model.graph.node.append(
        onnx.helper.make_node(name, inputs, [y.name for y in names], domain=domain, **own)
    )
    model.graph.output.extend(names)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    for actual, expected in zip(
        run(tinsmith.compile(module), x=X), in_onnxruntime(model, {"x": X}), strict=True
    ):
        assert_allclose(actual, expected, 1e-5, 1e-6)


def test_a_node_that_cannot_be_built_leaves_the_module_as_it_was():
    module = tinsmith.load("layer.onnx")
    before, builder = module.to_text(), tinsmith.Builder(module)
    for op_type, attributes, message in [
        ("Nothing", {}, "no such operator"),
        ("Softmax", dict(axis=7), "axis"),
        ("Relu", dict(alpha=1.0), "alpha"),
    ]:
        with pytest.raises(tinsmith.Error, match=message):
            builder.onnx(op_type, module.inputs["x"], **attributes)
    with pytest.raises(tinsmith.Error, match="MatMul"):
        builder.onnx("MatMul", module.inputs["x"], np.ones((5, 2), np.float32))
    assert module.to_text() == before


def test_an_unknown_node_shows_its_attributes_and_can_be_replaced():
    model = model_of("""g (float[4, 3] x) => (float[4, 3] y) {
        y = com.example.Twist<gain = 2.5, axes = [0, 1], mode = "é",
                              table = float[2] {1, 2}>(x) }""")
    seen = {}

    @tinsmith.pattern("tin.opaque")
    def untwist(op, builder):
        seen.update(op.attributes)
        return builder.onnx("Mul", op.operands[0], op.attributes["gain"])

    assert_allclose(run(tinsmith.compile(model, passes=[untwist]), x=X)[0], 2.5 * X)
    assert (seen["axes"], seen["mode"], seen["table"].tolist()) == ((0, 1), "é", [1, 2])


def test_a_loaded_model_is_saved_with_its_layers():
    model = model_of("""g (float[n, 1, 4, 3] x) => (y)
        <float[4] scales = {1, 1, 2, 2}, float[1, 2, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
        r = Resize<mode = "linear">(x, "", scales) y = ConvTranspose<strides = [2, 2]>(r, w) }""")
    saved, x = tinsmith.load(model).to_onnx(), X.reshape(1, 1, 4, 3)
    assert [x.op_type for x in onnx.load_from_string(saved).graph.node] == [
        "Resize",
        "ConvTranspose",
    ]
    assert_allclose(run_onnx(saved, x=x)[0], in_onnxruntime(model, {"x": x})[0], 1e-5, 1e-6)


def test_the_commands_take_a_plugin():
    flags = f"--plugin {EXAMPLE}/passes.py --passes hard-swish-for-silu"
    succeed(f"compile swish.onnx {flags} -o m.tin")
    succeed(f"optimize swish.onnx {flags},simplify -o out.onnx")
    command = [CONVERT_OPT, "swish.onnx", *flags.split(), "--emit=artifact", "-o", "same.tin"]
    subprocess.run(command, check=True)
    for results in (
        run("m.tin", x=X),
        run("same.tin", x=X),
        run_onnx(Path("out.onnx").read_bytes(), x=X),
    ):
        assert_allclose(results[0], HARD_SWISH, 1e-6)
    assert "never matched" in tinsmith_command(f"compile layer.onnx {flags}").stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("1 / 0", "the plugin failed: ZeroDivisionError"),
        (
            "import tinsmith\n@tinsmith.module_pass\ndef mine(module): raise KeyError('it')",
            "KeyError",
        ),
        ("import os; os._exit(3)", "has ended"),
    ],
)
def test_a_plugin_that_fails_is_an_error_of_convert_opt(script, message):
    Path("bad.py").write_text(script)
    command = [CONVERT_OPT, "swish.onnx", "--plugin=bad.py", "--passes=mine", "-o", "out.mlir"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr
    assert not Path("out.mlir").exists()


def test_the_examples_lit_suite_passes(tmp_path):
    suite = shutil.copytree(EXAMPLE, tmp_path / "suite")
    lit = [Path(sys.executable).with_name("lit"), "-v", suite]
    done = subprocess.run(lit, capture_output=True, text=True)
    assert done.returncode == 0 and "Passed: 2" in done.stdout, done.stdout + done.stderr


def test_the_commands_cut_a_model():
    np.save("p.npy", X @ W)
    cut = "--inputs p --outputs y"
    succeed(f"compile layer.onnx {cut} -o part.tin")
    succeed(f"optimize layer.onnx {cut} -o part.onnx")
    subprocess.run(
        [CONVERT_OPT, "layer.onnx", *cut.split(), "--emit=artifact", "-o", "c.tin"], check=True
    )
    for source in ["part.tin", "part.onnx", "c.tin", f"layer.onnx {cut}"]:
        succeed(f"run {source} --input p=p.npy -o out.npz")
        assert list(np.load("out.npz")) == ["y"]
        assert_allclose(np.load("out.npz")["y"], Y)
    succeed("run layer.onnx --outputs s --input x=x.npy -o out.npz")
    assert_allclose(np.load("out.npz")["s"], X @ W + B)
    succeed(f"verify layer.onnx {cut}")
    assert "is a node; name a tensor" in tinsmith_command("compile layer.onnx --inputs bias").stderr


def test_what_is_cut_off_may_be_unsupported():
    model = model_of("""g (float[4, 3] x) => (float[4, 3] y) <float[4, 3] a> {
        a = com.example.Twist(x) b = Neg(a) y = com.example.Shout(b) }""")
    assert_allclose(run(tinsmith.compile(model, inputs=["a"], outputs=["b"]), a=X)[0], -X)
