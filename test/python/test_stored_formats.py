"""What users stored with an earlier release still opens. See docs/contributing.md."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from quantization_models import Network, distance, quantized
from small_models import TOTAL, X, Y, dense_layer, model_of
from tinsmith import _core

from examples.digits import drawings

# Each was made from `dense_layer`, unless it is named after another model below. The tuning file is
# the demo model's.
FORMATS = Path(__file__).parents[1] / "formats"


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(FORMATS.glob(pattern)), ids=lambda x: x.name)


def version_of(path):
    return int(re.search(r"-v(\d+)", path.name)[1])


@stored("*.tin")
def test_an_artifact_runs(path, lavapipe):
    info = tinsmith.Artifact(path).info()
    assert (info["format_version"], info["metadata"]) == (
        version_of(path),
        {"licence": "[bold]MIT"},
    )
    assert info["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 3]}]
    assert "product" in info["kernels"][0]["nodes"]
    y, total = tinsmith.Session(path).run(None, {"x": X})
    assert_array_equal(y, Y, strict=True)
    assert_array_equal(total, TOTAL, strict=True)


@stored("states/*.tin")
def test_an_artifact_with_states_runs(path):
    """Each was made from `cache_models.STORED`, with the states `past_*=present_*`."""
    session = tinsmith.Session(path)
    for at, value in enumerate([1, 2, 3]):
        if at == 2:
            session.truncate_state(1)
        feeds = {"x": np.full((2, 1), value, np.float32), "at": np.int64([at, 0])}
        history, slots = session.run(["present_history", "present_slots"], feeds)
    assert_array_equal(history, [[1, 3], [1, 3]])
    assert_array_equal(slots, [[1, 2, 3], [3, 0, 0]])


def filters():
    """Its weights are packed differently for each processor, and transformed for Winograd."""
    g = Network(0)
    weight = np.sin(np.arange(16 * 16 * 9, dtype=np.float32)).reshape(16, 16, 3, 3)
    x = g.input(g.normal(1, 16, 24, 24))
    return g.model(g.op("Conv", x, g.constant(weight), pads=[1] * 4)), g.feeds


@stored("recipes/*.tin")
def test_an_artifact_with_recipes_runs(path):
    """Each was made from `filters`, with `cpu="all"`."""
    (model, feeds), artifact = filters(), tinsmith.Artifact(path)
    assert all(x["weight_bytes"] > x["stored_weight_bytes"] for x in artifact.info()["variants"])
    [y] = tinsmith.Session(artifact).run(None, feeds)
    assert_allclose(y, in_onnxruntime(model, feeds)[0], atol=1e-4)


@stored("ranges-*.json")
def test_a_range_table_stands_in_for_calibration(path):
    module = tinsmith.load(dense_layer())
    [layer] = module.quantize(scheme="int8-static", ranges=path).layers
    assert (layer.precision, layer.range) == ("static", (X.min(), X.max()))
    assert_allclose(module.interpret({"x": X})[0], Y, atol=0.02 * np.abs(Y).max())


def upsampler():
    """Its table was stored when the scale and the epsilon were folded, and it had three layers."""
    g = Network(6)
    sizes = np.float32([1, 1, 20, 1]).reshape(4, 1, 1)
    x = g.named("scale", g.op("Div", g.input(g.normal(1, 4, 6, 6)), g.constant(np.float32(32768))))
    x = g.named(
        "first", g.op("Conv", x, g.constant(g.normal(4, 4, 1, 1) / sizes), g.weight(4, summed=9))
    )
    x = g.op("Abs", g.op("Add", x, g.constant(np.float32(1e-9))))
    x = g.named("up", g.op("ConvTranspose", x, g.weight(4, 4, 3, 3, summed=9), strides=[2, 2]))
    samples = [{"x0": g.normal(1, 4, 6, 6) * sizes * 32768} for _ in range(8)]
    return g.model(g.conv("last", g.op("Relu", x), 4, 4)), samples


@pytest.mark.parametrize(("target", "error_then"), [("cpu", 0.0171), ("tflite", 0.138)])
def test_a_range_table_fits_a_graph_that_is_now_simplified_less(target, error_then):
    model, samples = upsampler()
    module, found = quantized(model, ranges=FORMATS / f"upsampler-{target}-v1.json", target=target)
    assert {layer.precision for layer in found.layers} == {"static"}
    ours = np.stack([module.interpret(sample)[0] for sample in samples])
    exact = np.stack([in_onnxruntime(model, sample)[0] for sample in samples])
    assert distance(ours, exact) < 1.2 * error_then


def segmenter():
    """Its tables name tensors inside the expansions of composites."""
    g = Network(7)

    def enlarged(name, x, mode):
        scales = g.constant(np.float32([1, 1, 2, 2]))
        return g.named(name, g.op("Resize", x, "", scales, mode=mode))

    def parameters(count):
        return [g.constant(1 + g.normal(4) / 8) for _ in range(count)]

    x = g.conv("first", g.input(g.normal(1, 4, 3, 3)), 4, 4)
    x = g.named("instances", g.op("InstanceNormalization", x, *parameters(2)))
    x = g.named("up", g.op("ConvTranspose", x, g.weight(4, 4, 3, 3, summed=9), strides=[2, 2]))
    x = g.op("Relu", g.named("batches", g.op("BatchNormalization", x, *parameters(4))))
    x = g.conv("middle", enlarged("nearest", x, "nearest"), 4, 4)
    x = g.conv("last", enlarged("linear", x, "linear"), 4, 4)
    x = g.named("groups", g.op("GroupNormalization", x, *parameters(2), num_groups=2))
    samples = [{"x0": g.normal(1, 4, 3, 3)} for _ in range(8)]
    return g.model(x), samples


@pytest.mark.parametrize("target", ["cpu", "tflite"])
@pytest.mark.parametrize("passes", ["", "simplify"])
def test_a_range_table_reaches_inside_composites(target, passes):
    model, samples = segmenter()
    path = FORMATS / f"segmenter-{target}-v1.json"
    module = tinsmith.load(model)
    module.run_passes(passes)
    found = module.quantize(ranges=path, target=target)
    assert [layer.precision for layer in found.layers] == ["static"] * 7
    assert json.loads(found.ranges)["ranges"] == json.loads(path.read_text())["ranges"]
    ours = np.stack([module.interpret(sample)[0] for sample in samples])
    exact = np.stack([in_onnxruntime(model, sample)[0] for sample in samples])
    assert distance(ours, exact) < 0.05


def listener():
    """When its table was stored, the tensors inside its two composites had other numbers."""
    g = Network(8)
    x = g.dense("first", g.input(g.normal(5, 1, 8)), 8, 8)
    angles = g.normal(5, 1, 2)
    tables = g.constant(np.cos(angles)), g.constant(np.sin(angles))
    x = g.named("turn", g.op("RotaryEmbedding", x, *tables, num_heads=2))
    weights = [g.weight(2, 32, 8, summed=8) for _ in range(2)]
    how = {"hidden_size": 8, "direction": "bidirectional"}
    x = g.named("memory", g.op("LSTM", x, *weights, g.weight(2, 64, summed=8), **how))
    return g.model(g.dense("last", x, 8, 4), opset=23), [
        {"x0": g.normal(5, 1, 8)} for _ in range(8)
    ]


def test_a_range_table_fits_tensors_that_are_numbered_anew():
    model, samples = listener()
    path = FORMATS / "listener-tflite-v1.json"
    module, found = quantized(model, ranges=path, target="tflite")
    before, now = (json.loads(text)["ranges"] for text in (path.read_text(), found.ranges))
    assert set(before) != set(now)
    assert sorted(map(str, before.values())) == sorted(map(str, now.values()))
    ours = np.stack([module.interpret(sample)[0] for sample in samples])
    exact = np.stack([in_onnxruntime(model, sample)[0] for sample in samples])
    assert distance(ours, exact) < 0.05


@pytest.mark.parametrize("target", ["cpu", "tflite"])
def test_a_range_table_fits_a_transform_that_was_one_matmul(target):
    model = model_of("g (float[1, 256, 1] x) => (float[1, 129, 2] y) { y = DFT<onesided = 1>(x) }")
    module, _ = quantized(model, ranges=FORMATS / f"spectrum-{target}-v1.json", target=target)
    sample = {"x": np.random.default_rng(0).random((1, 256, 1), np.float32)}
    assert distance(module.interpret(sample)[0], in_onnxruntime(model, sample)[0]) < 0.05


def spectrogram():
    model = model_of(
        """g (float[1, 768, 1] x) => (float[1, 5, 129, 2] y)
          <int64 size = {256}, int64 hop = {128}> {
          window = HannWindow(size)  y = STFT(x, hop, window) }"""
    )
    return model, [{"x": x} for x in np.random.default_rng(0).standard_normal((8, 1, 768, 1), "f4")]


def test_a_range_table_with_factors_for_such_a_transform_is_read():
    model, samples = spectrogram()
    path = FORMATS / "spectrogram-cpu-v1.json"
    assert json.loads(path.read_text())["factors"]
    module, _ = quantized(model, ranges=path)
    assert distance(module.interpret(samples[0])[0], in_onnxruntime(model, samples[0])[0]) < 0.05


@stored("tuning-*.json")
def test_a_tuning_file_is_read(path):
    assert _core.read_tuning_file(bytes(path))
    assert tinsmith.verify(drawings.MODEL, tuning_file=path)


def test_each_current_version_has_a_file():
    ranges = tinsmith.load(dense_layer()).quantize([{"x": X}], "int8-static").ranges
    names = [
        f"cpu-v{tinsmith.compile(dense_layer()).info()['format_version']}.tin",
        f"ranges-v{json.loads(ranges)['version']}.json",
        f"tuning-v{_core.TUNING_FILE_VERSION}.json",
    ]
    assert [name for name in names if not (FORMATS / name).exists()] == []
