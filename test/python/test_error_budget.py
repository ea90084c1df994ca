"""The error budget: what is judged, what is raised to meet it, and that the file keeps it."""

import json

import numpy as np
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from onnx import numpy_helper
from quantization_models import Network, chain, convolutional, distance, images, quantized
from small_models import model_of
from test_npu import content, run_on_reals

RNG = np.random.default_rng(0)
BUDGET = 0.1


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def with_weights(text, **weights):
    model = model_of(text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()
    )
    return model


def compiled_results(module, target, samples):
    artifact = tinsmith.compile(module, target, run_vela=False)
    return np.stack([run_on_reals(artifact, sample)[0] for sample in samples])


def exact_results(model, samples):
    return np.stack([in_onnxruntime(model, sample)[0] for sample in samples])


def raised(found):
    return {layer.name: layer.precision for layer in found.layers if layer.reason}


def detector(ending="y = Identity(both)", shape="1, 12, 8, 8"):
    """Boxes in pixels, and then scores, in one output."""
    return with_weights(
        f"""g (float[1, 8, 8, 8] x) => (float[{shape}] y) {{
          b = Conv(x, wb) unit = Sigmoid(b) boxes = Mul(unit, size)
          c = Conv(x, wc, bc) scores = Sigmoid(c)
          both = Concat<axis=1>(boxes, scores) {ending} }}""",
        wb=np.random.default_rng(1).standard_normal((4, 8, 1, 1), np.float32) * 0.4,
        wc=np.random.default_rng(2).standard_normal((8, 8, 1, 1), np.float32),
        bc=np.full(8, -3, np.float32),
        size=np.float32(640),
        flat=np.array([1, 12, 64]),
    )


PICTURES = [{"x": normal(1, 8, 8, 8)} for _ in range(8)]
ROWS_OF_BOXES = "rows = Reshape(both, flat) y = Transpose<perm=[0, 2, 1]>(rows)", "1, 64, 12"


@pytest.mark.parametrize(
    ("target", "precision"),
    [("tflite", "float"), ("tosa", "float"), ("ethos-u55-128", "int16")],
)
def test_scores_survive_beside_boxes(target, precision):
    module, found = quantized(detector(), PICTURES, target=target)
    ours, exact = compiled_results(module, target, PICTURES), exact_results(detector(), PICTURES)
    boxes, scores = found.parts
    assert scores.part == "Sigmoid:scores" and scores.changed == 0
    assert boxes.error == pytest.approx(distance(ours[:, :, :4], exact[:, :, :4]), rel=0.2)
    assert scores.error == pytest.approx(distance(ours[:, :, 4:], exact[:, :, 4:]), rel=0.2)
    assert np.abs(ours - exact)[:, :, 4:].max() < 0.1
    assert raised(found) == {"output y": precision}


def test_parts_are_followed_through_reshapes_and_transposes():
    _, found = quantized(detector(*ROWS_OF_BOXES), PICTURES, target="tflite", max_error=np.inf)
    boxes, scores = found.parts
    assert boxes.error < 0.02 and scores.error > 0.9 and scores.changed > 0.8
    assert "in the part of 'y' from 'Sigmoid:scores'" in str(found)


@pytest.mark.parametrize("ending", [(), ROWS_OF_BOXES])
def test_verify_judges_each_part(ending):
    def verify(**options):
        how = dict(quantize="int8", samples=PICTURES, quantize_options=options)
        return tinsmith.verify(detector(*ending), "tflite", **how)

    assert verify()
    found = verify(max_error=np.inf)
    assert not found and found.outputs[0].remark == "in the part from 'Sigmoid:scores'"
    assert found.cause.kind == "quantization"


def test_a_target_that_cannot_meet_the_budget_gets_nothing():
    module = tinsmith.load(detector())
    before = module.to_text(resumable=True)
    message = r"from 'Sigmoid:scores'.*no wider type.\n.*'output y'.*\n.*int8,cpu .* --max-error \d"
    with pytest.raises(tinsmith.Error, match=message):
        module.quantize(PICTURES, target="verisilicon-int8")
    assert module.to_text(resumable=True) == before
    module.quantize(PICTURES, target="verisilicon-int8,cpu")
    ours = compiled_results(module, "verisilicon-int8,cpu", PICTURES)
    assert np.abs(ours - exact_results(detector(), PICTURES))[:, :, 4:].max() < 0.1


def uneven_channels():
    """A GELU keeps them from being equalised for an NPU."""
    rng, size = np.random.default_rng(3), np.logspace(0, 2.5, 16)[:, None, None, None]
    return with_weights(
        """g (float[1, 8, 8, 8] x) => (float[1, 8, 6, 6] y) {
          p = Conv(x, a) q = Gelu(p) r = Conv<group=16>(q, d) s = Relu(r)
          t = Conv(s, o) u = Relu(t) y = Conv(u, last) }""",
        a=np.float32(rng.standard_normal((16, 8, 1, 1)) * size),
        d=np.float32(rng.standard_normal((16, 1, 3, 3)) / size),
        o=rng.standard_normal((8, 16, 1, 1), np.float32),
        last=rng.standard_normal((8, 8, 1, 1), np.float32),
    )


@pytest.mark.parametrize(("target", "precision"), [("tflite", "float"), ("ethos-u85-256", "int16")])
def test_only_the_fragile_layers_are_raised(target, precision, tmp_path):
    module, found = quantized(uneven_channels(), PICTURES, target=target)
    assert raised(found) == {"Conv:p": precision, "Conv:r": precision}
    assert f"{precision:<9}Conv:p (to meet" in str(found)
    ours = compiled_results(module, target, PICTURES)
    real = distance(ours, exact_results(uneven_channels(), PICTURES))
    assert real < BUDGET and found.error == pytest.approx(real, rel=0.2)
    # Its ends are still bytes.
    ports = dict(input_type="int8", output_type="int8")
    artifact = tinsmith.compile(module, target, **ports)

    found.save_ranges(path := tmp_path / "ranges.json")
    assert list(json.loads(path.read_text())["raised"]) == ["Conv:p", "Conv:r"]
    again, _ = quantized(uneven_channels(), ranges=path, target=target)
    assert content(tinsmith.compile(again, target, **ports)) == content(artifact)


@pytest.mark.parametrize("target", ["cpu", "tflite", "ethos-u55-128", "verisilicon-int8"])
def test_a_model_that_quantizes_well_stays_whole(target):
    module = tinsmith.load(convolutional(), shapes={"x0": (1, 3, 12, 12)})
    assert raised(module.quantize(images(8), target=target)) == {}


def test_the_stated_error_counts_what_only_the_npu_rounds():
    """It holds the constant in bytes, which lose the small elements. The graph has it in floats."""
    constant = np.full((1, 4, 8, 8), 0.4, np.float32)
    constant[0, 1, 2, 3] = 300
    model = with_weights(
        """g (float[1, 8, 8, 8] x) => (float[1, 4, 8, 8] y) {
          c = Conv(x, w) m = Mul(c, k) y = Tanh(m) }""",
        w=normal(4, 8, 1, 1),
        k=constant,
    )
    target = "verisilicon-int8"
    module, found = quantized(model, PICTURES, target=target, max_error=np.inf)
    real = distance(compiled_results(module, target, PICTURES), exact_results(model, PICTURES))
    assert real > 0.5 and found.error == pytest.approx(real, rel=0.05)


def offset_classifier():
    """One channel dwarfs the others, and an offset hides that from the logits' L2 error."""
    rng = np.random.default_rng(4)
    weight, rows = rng.standard_normal((64, 100)), rng.standard_normal((256, 64), np.float32)
    rows[:, 0], weight[0] = 200, 0
    return chain((weight, np.full(100, 100))), rows


def test_changed_decisions_count_where_the_error_is_small():
    model, rows = offset_classifier()
    exact = exact_results(model, [{"x0": rows}])[0]
    module, found = quantized(model, [rows], equalize=False, max_error=np.inf)
    ours = compiled_results(module, "cpu", [{"x0": rows}])[0]
    changed = np.mean(ours.argmax(1) != exact.argmax(1))
    assert found.error < 0.02 and changed / 2 < found.parts[0].changed < changed

    module, found = quantized(model, [rows], equalize=False)
    assert raised(found) == {"fc0": "float"}
    verified = tinsmith.verify(model, inputs={"x0": rows}, quantize="int8-dynamic")
    assert not verified and "of its decisions change" in verified.outputs[0].remark


def test_a_rare_label_is_not_hidden_by_the_background():
    model = with_weights(
        "g (float[N, 64] x) => (bool[N, 8] y) { m = MatMul(x, w) y = Greater(m, limit) }",
        w=np.float32(np.arange(64) > 0)[:, None] * normal(64, 8),
        limit=np.float32(20),
    )
    rows = offset_classifier()[1]
    module, found = quantized(model, [rows], equalize=False, max_error=np.inf)
    ours, exact = (
        compiled_results(module, "cpu", [{"x": rows}]),
        exact_results(model, [{"x": rows}]),
    )
    assert np.mean(ours != exact) < 0.01 < BUDGET < found.error
    assert found.error == pytest.approx(np.sum(ours != exact) / np.sum(np.logical_or(ours, exact)))


@pytest.mark.parametrize(
    ("outputs", "ending"),
    [
        ("float[1, 64, 9] y, int64[1, 64, 9] i", "y, i = TopK(s, k)"),
        ("int64[?, 3] y", "b = MatMul(x, wb) y = NonMaxSuppression(b, s, k, half, half)"),
    ],
)
def test_what_is_sorted_is_judged_before_its_sort(outputs, ending):
    model = with_weights(
        f"g (float[1, 64, 16] x) => ({outputs}) {{ m = MatMul(x, w) s = Sigmoid(m) {ending} }}",
        w=normal(16, 64) / 4,
        wb=normal(16, 4),
        k=np.array([9]),
        half=np.float32([0.5]),
    )
    module = tinsmith.load(model, exportable=False)
    found = module.quantize([normal(1, 64, 16) for _ in range(4)])
    assert raised(found) == {} and 0 < found.error < 0.02


def test_both_models_draw_the_same_random_numbers():
    model = with_weights(
        """g (float[N, 16] x) => (float[N, 16] y) {
          m = MatMul(x, w) noise = RandomNormalLike(m) y = Add(m, noise) }""",
        w=normal(16, 16) / 4,
    )
    found = tinsmith.load(model, exportable=False).quantize([normal(64, 16)])
    assert raised(found) == {} and found.error < 0.02


def test_int4_is_raised_to_int8_first():
    g = Network(5)
    x = g.input(g.normal(1, 64), [0])
    for name in ("a", "b", "c"):
        x = g.op("Relu", g.dense(name, x, 64, 64))
    _, found = quantized(g.model(x), [normal(64, 64)], "int4-weights", max_error=0.04)
    assert set(raised(found).values()) == {"int8"} and found.error <= 0.04


def test_quantizing_again_for_an_npu_is_seen_and_needs_the_same_samples():
    samples = images(8)
    module, direct = (tinsmith.load(convolutional(), shapes={"x0": (1, 3, 12, 12)}) for _ in "ab")
    module.quantize(samples)
    stated = direct.quantize(samples, target="tflite").error
    with pytest.warns(UserWarning, match=rf"quantized again(.|\n)*{stated:.4f}") as seen:
        artifact = tinsmith.compile(module, "tflite")
    assert seen[0].filename == __file__
    assert content(artifact) == content(tinsmith.compile(direct, "tflite"))
    samples[3]["x0"] /= 255
    with pytest.raises(tinsmith.Error, match=r"samples have changed.*target='tflite'"):
        tinsmith.compile(module, "tflite")
