"""Each layer, in each NPU's file, against ONNX Runtime: floats to 1e-4, integers to one unit."""

import math
from functools import partial

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import Graph
from npu_models import FLOAT_LAYERS, LAYERS, Layer, run_file, run_in_session
from onnx_engines import in_onnxruntime
from test_cases import PATHS, Case
from test_npu_limits import Op, in_every_kernel, operators_of
from tinsmith.npu import vela

# The target, the type of its activations, and whether weights have a scale for each channel.
PROFILES = {
    "int8": ("tflite", "int8", True),
    "uint8": ("tflite", "uint8", False),
    "int16": ("tflite", "int16", True),
    "tosa": ("tosa", "int8", True),
    "tosa-uint8": ("tosa", "uint8", False),
    "verisilicon-int8": ("verisilicon-int8", "int8", False),
    "verisilicon-uint8": ("verisilicon-uint8", "uint8", False),
    "u55": ("ethos-u55-128", "int8", True),
    "u85": ("ethos-u85-256", "int8", True),
}
# The units to which these agree in int16, where they interpolate in a table. The taps of the
# resizes are weights, which have eight bits.
COARSE_IN_INT16 = {
    **dict.fromkeys(["softmax-channels", "tanh", "exp", "log", "rsqrt"], 16),
    **dict.fromkeys(["resize-corners", "resize-cubic"], 256),
}


def assert_within(units, actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype("i8") - expected).max() <= units


@pytest.fixture
def before_vela(monkeypatch):
    """An Ethos-U target gives the file that Vela would get, since nothing can run Vela's own."""
    report = {"cpu_operators": [], "sram_bytes": 0}
    monkeypatch.setattr(vela, "run", lambda program, *_: (program, report))


@pytest.mark.parametrize("target", ["tflite", "tosa"])
@pytest.mark.parametrize("name", LAYERS | FLOAT_LAYERS)
def test_floats(name, target):
    layer = (LAYERS | FLOAT_LAYERS)[name]
    model, inputs = layer.model(), layer.inputs()
    [actual] = run_file(tinsmith.compile(model, target), inputs)
    [expected] = in_onnxruntime(model, inputs)
    narrows = target == "tosa" and expected.dtype == np.int64
    assert (actual.dtype, actual.shape) == ("int32" if narrows else expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)


@pytest.mark.parametrize(("groups", "outputs"), [(1, 5), (2, 4), (6, 6), (6, 12)])
def test_a_float_convolution_may_have_weights_that_are_inputs(groups, outputs):
    g = Graph(0)
    shapes = [(2, 6, 7, 8), (outputs, 6 // groups, 3, 2), (outputs,)]
    operands = [g.input(g.normal(*shape)) for shape in shapes]
    model = g.model(g.op("Conv", *operands, group=groups, strides=[2, 1], pads=[2, 0, 1, 1]))
    assert tinsmith.verify(model, "tflite", inputs=g.feeds)
    with pytest.raises(tinsmith.Error, match="computed at run time"):
        tinsmith.compile(model, "tosa")


@pytest.mark.parametrize("strides", ["1,1", "2,3"])
@pytest.mark.parametrize("pads", ["0,0,0,0", "1,0,2,1"])
def test_a_1x1_depthwise_convolution_may_have_a_computed_bias(strides, pads):
    attributes = f"group=4, strides=[{strides}], pads=[{pads}]"
    layer = Layer(f"y = Conv<{attributes}>(x, w[4,1,1,1], z)", (2, 4, 9, 10), (4,))
    artifact = tinsmith.compile(layer.model(), "tflite")
    assert Op.MUL in [code for code, _, _ in operators_of(artifact)]
    [expected] = in_onnxruntime(layer.model(), layer.inputs())
    for actual in in_every_kernel(artifact, layer.inputs()):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6)


def test_a_finding_names_the_type_that_the_target_would_compute_in():
    model, _ = Layer("y = MatMul(x, z)", (2, 3, 4), (2, 4, 5)).quantized("int8")
    assert not tinsmith.check_support(model, "verisilicon-int8")["findings"]
    [finding] = tinsmith.check_support(model, "verisilicon-uint8")["findings"]
    assert "has no matmul of uint8" in finding["reason"]


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", LAYERS)
def test_integers(name, profile, before_vela):
    target, dtype, by_channel = PROFILES[profile]
    model, inputs = LAYERS[name].quantized(dtype, by_channel)
    findings = tinsmith.check_support(model, target)["findings"]
    assert bool(findings) == (profile in LAYERS[name].lacking.split()), findings
    if findings and target != "tflite":
        with pytest.raises(tinsmith.Error, match=f"cannot run all(.|\n)*--target {target},cpu"):
            tinsmith.compile(model, target)
        return
    artifact = tinsmith.compile(model, target)
    assert artifact.info()["npu"]["leftovers"] == findings
    [actual], [expected] = run_file(artifact, inputs), in_onnxruntime(model, inputs)
    assert actual.dtype == expected.dtype or expected.dtype == np.int64
    unit = COARSE_IN_INT16.get(name, 1) if dtype == "int16" else 1
    assert_within(0 if expected.dtype == np.int64 else unit, actual, expected)


@pytest.mark.rotate("target")
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u85-256"])
def test_vela_places_all_that_the_table_promises(target, dtype):
    """In one model, since Vela takes long to start."""
    models = {name: layer.quantized(dtype)[0] for name, layer in LAYERS.items()}
    parts = [
        onnx.compose.add_prefix(model, f"{name}/")
        for name, model in models.items()
        if not tinsmith.check_support(model, target)["findings"]
    ]
    for part in parts[1:]:
        parts[0].graph.MergeFrom(part.graph)
    [report] = tinsmith.compile(parts[0], target).info()["vela"]
    assert report["cpu_operators"] == []
    assert report["npu_operators"] > len(parts) / 2 > 30


@pytest.mark.parametrize("target", ["tflite", "tosa"])
@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_cases(path, target):
    case = Case(path)
    graph = case.model.graph
    if any(node.op_type == "Mod" for node in graph.node):
        case.check(partial(run_in_session, tinsmith.compile(case.model, f"{target},cpu")))
        return
    artifact = tinsmith.compile(case.model, target)
    # What the file holds in place of the types that the target lacks.
    held = {"float16": "float32"} | ({"int64": "int32"} if target == "tosa" else {})
    inputs, outputs = (
        [x.astype(held.get(x.dtype.name, x.dtype)) for x in map(case.array, ports)]
        for ports in (graph.input, graph.output)
    )
    for actual, expected in zip(run_file(artifact, inputs), outputs, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 0.03, 1, 1e30])
def test_erf_keeps_its_digits_at_every_scale(scale):
    graph = Graph(0)
    feeds = {"x0": np.float32(scale) * graph.normal(200)}
    model = graph.model(graph.op("Erf", graph.input(feeds["x0"])))
    [actual] = tinsmith.Session(tinsmith.compile(model, "tflite")).run(None, feeds)
    np.testing.assert_allclose(actual, list(map(math.erf, feeds["x0"])), rtol=1e-5)
