"""Unknown nodes that are declared when compiling, and run by Python functions."""

import numpy as np
import onnx
import pytest
import tinsmith
from numpy.testing import assert_allclose, assert_array_equal
from test_commands import succeed

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


def model_of(body, outputs="float[n, 4] y"):
    header = '<ir_version: 10, opset_import: ["" : 21, "com.acme" : 1]>'
    return onnx.parser.parse_model(f"{header} g (float[n, 4] x) => ({outputs}) {{ {body} }}")


def run(model, declaration, function, **options):
    artifact = tinsmith.compile(model, custom_ops={"Op": declaration}, **options)
    return tinsmith.Session(artifact, custom_ops={"com.acme.Op": function}).run(None, {"x": X})


@pytest.mark.usefixtures("lavapipe")
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_results_have_declared_shapes_and_attributes_arrive(target):
    def op(x, count, gain, mode, taps):
        assert (count, gain, mode, taps) == (2, 0.5, "fast", [1, 2])
        return np.tile(x, (count, 1))[:, :3] * gain, x.argmax(1)

    model = model_of(
        'a = Relu(x) b, z = com.acme.Op<count = 2, gain = 0.5, mode = "fast", taps = [1, 2]>(a)'
        " y = Neg(b)",
        "float[m, 3] y, int64[n] z",
    )
    y, z = run(model, "input0[2*input0.0, input0.1 - 1]; int64[n]", op, target=target)
    assert_array_equal(y, -np.tile(X.clip(0), (2, 1))[:, :3] / 2, strict=True)
    assert_array_equal(z, [0, 3, 3])


def test_the_models_own_shapes_do_for_a_declaration():
    assert_array_equal(run(model_of("y = com.acme.Op(x)"), "", np.square), [X * X])


@pytest.mark.usefixtures("lavapipe")
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
@pytest.mark.parametrize(("last", "factor"), [("c", 8), ("a", 5), ("b", 6), ("x", 3)])
def test_in_place_spares_what_is_still_needed(target, last, factor):
    def double(x):
        x *= 2

    model = model_of(f"a = Neg(x) b = com.acme.Op(a) c = com.acme.Op(b) y = Add(c, {last})")
    assert_array_equal(run(model, "in-place", double, target=target), [-factor * X])


def test_in_place_saves_memory():
    model = model_of("a = Neg(x) b = com.acme.Op(a) c = com.acme.Op(b) y = Abs(c)")
    arenas = [
        tinsmith.compile(model, shapes={"x": (16, 4)}, custom_ops={"Op": text}).info()[
            "arena_bytes"
        ]
        for text in ("input0", "in-place")
    ]
    assert arenas == [512, 256]


def test_a_class_is_made_and_closed_for_each_node():
    events = []

    class Shift:
        def __init__(self, by):
            self.by = by

        def __call__(self, x):
            return x + self.by

        def close(self):
            events.append(self.by)

    model = model_of("a = com.acme.Op<by = 1>(x) y = com.acme.Op<by = 20>(a)")
    assert_array_equal(run(model, "input0", Shift), [X + 21])
    assert sorted(events) == [1, 20]


@pytest.mark.parametrize(
    ("declaration", "function", "message"),
    [
        ("float[3", abs, "node 'Op:y'.*cannot read 'float.3'"),
        ("input1", abs, "names input1, but it has 1 inputs"),
        ("float32[input0.2]", abs, "names axis 2"),
        ("float32[other]", abs, "'other' is no extent of an input"),
        ("input0; input0", abs, "has 1 outputs, but its declaration has 2"),
        ("input0", np.transpose, r"is float32 \[4, 3\], but was declared as float32 \[3, 4\]"),
        ("input0", lambda x: 1 / 0, "'com.acme.Op' in node 'Op:y' failed: division by zero"),
        ("input0", lambda x: None, "returned None"),
        (abs, abs, "functions go to `Session`"),
    ],
)
def test_mistakes_are_named(declaration, function, message):
    with pytest.raises(tinsmith.Error, match=message):
        run(model_of("y = com.acme.Op(x)"), declaration, function)


def test_the_command_declares_and_a_session_needs_the_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of("y = com.acme.Op(x)"), "m.onnx")
    succeed("compile m.onnx --custom-op com.acme.Op=input0")
    with pytest.raises(tinsmith.Error, match="has no function"):
        tinsmith.Session("m.tin")
    [y] = tinsmith.Session("m.tin", custom_ops={"com.acme.Op": np.sin}).run(None, {"x": X})
    assert_allclose(y, np.sin(X))
