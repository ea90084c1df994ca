"""What `Module.quantize` makes of a model, against ONNX Runtime and NumPy."""

import json
from collections import Counter

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from quantization_models import (
    chain,
    convolutional,
    distance,
    exported,
    images,
    initializers,
    quantized,
    run,
    sentences,
    transformer,
)
from small_models import model_of

RNG = np.random.default_rng(0)
WEIGHT, BIAS = RNG.standard_normal((16, 8)), RNG.standard_normal(8)
ROWS = RNG.standard_normal((500, 16), np.float32)
PLAIN = dict(equalize=False, correct_bias=False)


@pytest.mark.parametrize(
    ("make", "data", "scheme", "options", "bound"),
    [
        (convolutional, images, "int8", {}, 0.02),
        (convolutional, images, "int8", dict(every_op=True, signed_activations=True), 0.03),
        (convolutional, images, "int8", dict(per_tensor=True, unsigned_weights=True), 0.03),
        (convolutional, images, "int8-dynamic", {}, 0.02),
        (convolutional, images, "int4-weights", dict(block_size=16), 0.2),
        (transformer, sentences, "int8", {}, 0.02),
        (transformer, sentences, "int8-dynamic", dict(per_tensor=True), 0.03),
        (transformer, sentences, "int8-static", {}, 0.03),
        (transformer, sentences, "int8-weights", {}, 0.01),
        (transformer, sentences, "int4-weights", dict(unsigned_weights=True), 0.1),
    ],
)
def test_a_scheme_is_close_to_float_and_means_the_same_in_onnx(make, data, scheme, options, bound):
    model, samples = make(), data(8)
    module, found = quantized(model, samples, scheme, **options)
    written = exported(module)
    artifact = tinsmith.compile(module)

    def outputs(engine):
        return np.concatenate([engine(sample)[0].ravel() for sample in samples])

    exact = outputs(lambda sample: in_onnxruntime(model, sample))
    ours = outputs(lambda sample: tinsmith.Session(artifact, 1).run(None, sample))
    assert 1e-4 < distance(ours, exact) < bound
    assert found.error == pytest.approx(distance(ours, exact), rel=0.01)
    # A value on the edge between two levels may round either way.
    assert distance(outputs(lambda sample: in_onnxruntime(written, sample)), ours) < found.error / 3

    back = tinsmith.compile(written)
    assert distance(outputs(lambda one: tinsmith.Session(back, 1).run(None, one)), ours) < bound / 5
    for compiled in (artifact, back):
        kernels = [one for one in compiled.info()["kernels"] if one["name"].startswith("int8_")]
        in_integers = {node for kernel in kernels for node in kernel["nodes"]}
        layers = {one.name for one in found.layers if one.precision in ("static", "dynamic")}
        assert layers <= in_integers


def test_static_layers_have_bytes_for_each_channel_and_an_int32_bias():
    module, _ = quantized(chain((WEIGHT, BIAS)), [ROWS], method="minmax", **PLAIN)
    model = exported(module)
    values = initializers(model)
    [[_, scale, zero]] = (n.input for n in model.graph.node if n.op_type == "QuantizeLinear")
    step = (ROWS.max() - ROWS.min()) / 255
    assert_allclose(values[scale], step, rtol=1e-6)
    assert_array_equal(values[zero], np.rint(-ROWS.min() / step).astype(np.uint8), strict=True)
    stored = {
        values[node.input[0]].dtype.name: [values[name] for name in node.input[:2]]
        for node in model.graph.node
        if node.input[0] in values
    }
    steps = np.abs(WEIGHT).max(0) / 127
    assert_allclose(stored["int8"][1], steps, rtol=1e-6)
    assert_array_equal(stored["int8"][0], np.rint(WEIGHT / steps))
    assert_allclose(stored["int32"][1], step * steps, rtol=1e-6)
    assert_allclose(stored["int32"][0], BIAS / (step * steps), atol=0.51)


def test_the_default_follows_the_graph():
    assert quantized(convolutional(), images(2))[1].scheme == "int8-static"
    assert quantized(transformer())[1].scheme == "int8-dynamic"
    with pytest.raises(tinsmith.Error, match="needs samples; pass --calibration"):
        quantized(convolutional())


def test_a_scale_for_each_tensor_is_written_as_dynamic_quantize_linear():
    module, _ = quantized(transformer(), per_tensor=True)
    nodes = Counter(node.op_type for node in exported(module).graph.node)
    assert (nodes["DynamicQuantizeLinear"], nodes["QuantizeLinear"], nodes["ReduceMax"]) == (
        4,
        0,
        0,
    )


def test_a_dynamic_row_does_not_depend_on_the_others():
    module, _ = quantized(chain((WEIGHT, BIAS)))
    rows = ROWS[:3] * np.float32([[1], [1e4], [0]])
    result = run(module, {"x0": rows})
    for row, actual in zip(rows, result, strict=True):
        assert distance(actual, row @ WEIGHT + BIAS) < 0.02


def test_int4_is_written_as_nibbles_in_blocks():
    weight = np.random.default_rng(1).standard_normal((81, 7))
    module, _ = quantized(chain((weight, np.zeros(7))), None, "int4-weights")
    model = exported(module)
    [node] = (node for node in model.graph.node if node.op_type == "DequantizeLinear")
    assert model.opset_import[0].version == 21
    assert {one.name: one.i for one in node.attribute} == {"axis": 0, "block_size": 32}
    [tensor] = (one for one in model.graph.initializer if one.name == node.input[0])
    assert (tensor.data_type, len(tensor.raw_data)) == (TensorProto.INT4, 284)
    levels, scales = (initializers(model)[name] for name in node.input[:2])
    restored = levels.astype(np.float32) * scales.repeat(32, 0)[:81]
    assert distance(restored, weight) < 0.1
    assert_allclose(run(model, {"x0": np.eye(81, dtype=np.float32)}), restored, atol=1e-6)


def test_int4_leaves_the_head_in_bytes():
    rng = np.random.default_rng(1)
    layers = [(rng.standard_normal((64, n)), np.zeros(n)) for n in (64, 64, 100)]
    model = exported(quantized(chain(*layers), None, "int4-weights")[0])
    types = {one.name: one.data_type for one in model.graph.initializer}
    stored = [types[n.input[0]] for n in model.graph.node if n.op_type == "DequantizeLinear"]
    assert stored == [TensorProto.INT4, TensorProto.INT4, TensorProto.INT8]


def range_of(rows, **options):
    _, found = quantized(chain((WEIGHT, BIAS)), np.split(np.float32(rows), 4), **PLAIN, **options)
    return found.layers[0].range


def rounding_error(values, low, high):
    step = (high - low) / 255
    return np.mean((np.rint(values.clip(low, high) / step) * step - values) ** 2)


def test_each_method_finds_its_range():
    # Later samples are wider, so the histogram has to grow.
    rows = (
        np.random.default_rng(1).laplace(size=(40_000, 16)) * np.linspace(0.1, 1, 40_000)[:, None]
    )
    assert_allclose(range_of(rows, method="minmax"), [rows.min(), rows.max()], rtol=1e-6)
    found = range_of(rows, method="percentile", percentile=99.9)
    assert_allclose(found, np.percentile(rows, [0.1, 99.9]), atol=0.01)

    shares = np.linspace(0.5, 1, 11)
    best = min(rounding_error(rows, a * rows.min(), b * rows.max()) for a in shares for b in shares)
    assert best < 0.95 * rounding_error(rows, rows.min(), rows.max())
    assert rounding_error(rows, *range_of(rows, method="mse")) < 1.01 * best

    rows[0, 0] = 100
    low, high = range_of(rows, method="entropy")
    assert low < np.percentile(rows, 0.1) and np.percentile(rows, 99.9) < high < 20
    flat = np.random.default_rng(1).uniform(-1, 3, (40_000, 16))
    assert_allclose(range_of(flat, method="entropy"), [-1, 3], atol=0.01)


@pytest.mark.parametrize(
    ("between", "options"), [("Relu", {}), ("Relu", dict(per_tensor=True)), ("HardSwish", {})]
)
def test_equalisation_rescues_channels_of_different_sizes(between, options):
    sizes = np.geomspace(1, 50, 8)
    second = np.random.default_rng(1).standard_normal((8, 8)) / sizes[:, None]
    model = chain((WEIGHT * sizes, BIAS * sizes), (second, BIAS), between=between)
    plain = quantized(model, [ROWS], equalize=False, max_error=np.inf, **options)[1]
    module, found = quantized(model, [ROWS], **options)
    assert found.error < plain.error / 3
    assert distance(run(module, {"x0": ROWS}), in_onnxruntime(model, {"x0": ROWS})[0]) < 0.02


def test_equalisation_leaves_room_for_channels_that_the_samples_never_wake():
    rng = np.random.default_rng(2)
    rows = np.float32(0.05 * rng.random((440, 64)) + (rng.random((440, 64)) < 0.015))
    model = chain((np.eye(64), np.zeros(64)), (rng.standard_normal((64, 8)), np.zeros(8)))
    module, _ = quantized(model, [row[None] for row in rows[:40]], exclude="fc0")
    unseen = {"x0": rows[40:]}
    assert distance(run(module, unseen), in_onnxruntime(model, unseen)[0]) < 0.02


@pytest.mark.parametrize(("make", "data"), [(convolutional, images), (transformer, sentences)])
def test_equalisation_alone_changes_no_result(make, data):
    model, [sample] = make(), data(1)
    module, found = quantized(model, data(1, seed=1), "int8-static", exclude="*")
    assert found.equalized > 0
    assert distance(run(module, sample), in_onnxruntime(model, sample)[0]) < 1e-5


@pytest.mark.parametrize("scheme", ["int8-static", "int4-weights"])
def test_bias_correction_removes_the_mean_error(scheme):
    rows = 0.2 * ROWS + 3

    def shift(**options):
        module, _ = quantized(chain((WEIGHT, BIAS)), [rows], scheme, block_size=8, **options)
        return np.linalg.norm((run(module, {"x0": rows}) - rows @ WEIGHT - BIAS).mean(0))

    assert shift(equalize=False) < shift(**PLAIN) / 5


def fragile_chain():
    """Layers 1 and 4 read a channel that dwarfs the others, and ignore it."""
    weights = np.linalg.qr(np.random.default_rng(1).standard_normal((6, 16, 16)))[0]
    layers = [(weight, np.full(16, 0.5)) for weight in weights]
    for number, size in [(1, 150), (4, 300)]:
        layers[number - 1][1][0] = size
        layers[number][0][0] = 0
    return chain(*layers)


def test_a_bound_keeps_just_the_fragile_layers_in_float():
    model, samples = fragile_chain(), np.split(ROWS, 50)
    module, found = quantized(model, samples, max_error=0.02, equalize=False)
    assert [layer.name for layer in found.layers if layer.precision == "float"] == ["fc1", "fc4"]
    assert distance(run(module, {"x0": ROWS}), in_onnxruntime(model, {"x0": ROWS})[0]) <= 0.02
    assert "fc4 (to meet the bound" in str(found)
    _, found = quantized(model, samples, max_error=10, equalize=False)
    assert {layer.precision for layer in found.layers} == {"static"}


def test_a_bound_that_no_layer_meets_leaves_all_in_float():
    _, found = quantized(convolutional(), images(2), max_error=1e-5, every_op=True)
    assert {layer.precision for layer in found.layers} == {"float"}


def test_a_layers_own_error_is_that_of_its_result():
    rows = ROWS[:100]
    module, found = quantized(chain((WEIGHT, BIAS)), [rows], measure_layers=True)
    error = distance(run(module, {"x0": rows}), rows @ WEIGHT + BIAS)
    assert found.layers[0].error == pytest.approx(error, rel=0.01)


def test_excluded_layers_stay_in_float():
    module, found = quantized(convolutional(), images(2), exclude=["block/*", "head"])
    excluded = {"block/depthwise", "block/gate", "block/project", "head"}
    assert {layer.name for layer in found.layers if layer.precision == "float"} == excluded
    for op in module.walk("tin.conv", "tin.matmul"):
        assert (op.operands[1].op.name == "tin.constant") == (op.nodes[0] in excluded)


def test_a_saved_table_gives_the_same_model_and_can_be_edited(tmp_path):
    path = tmp_path / "ranges.json"
    module, found = quantized(convolutional(), images(4))
    found.save_ranges(path)
    assert quantized(convolutional(), ranges=path)[0].to_onnx() == module.to_onnx()

    table = json.loads(path.read_text())
    assert (table["format"], table["version"]) == ("tinsmith-ranges", 1)
    table["ranges"]["x0"] = {"min": -1, "max": 2}
    path.write_text(json.dumps(table, indent=1), "utf-8-sig", newline="\r\n")
    assert quantized(convolutional(), ranges=path)[1].layers[0].range == (-1, 2)
    table["ranges"]["x0"] = None
    path.write_text(json.dumps(table))
    assert quantized(convolutional(), ranges=path)[1].layers[0].precision == "float"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(version=2), "ranges.json: the table has version 2"),
        (dict(format="other"), "ranges.json: this is no range table"),
        (dict(range={}), 'no section "range"'),
        (dict(ranges={"x0": {"min": 2, "max": 1}}), "'x0' under \"ranges\" must be"),
        (dict(ranges={"x0": {"min": 0, "max": 1e99}}), "'x0' under \"ranges\" must be"),
        (dict(ranges={"x1": None}), "has the tensor 'x1', which the model lacks"),
        (dict(ranges={}), "lacks the tensor 'x0'"),
        (dict(factors={"x0": [1, 2]}), "no tensor 'x0' with 2 channels"),
        (dict(factors={"x0": [0] * 16}), "the factors of 'x0' must lie"),
        (dict(means={"fc0": [1]}), "no layer 'fc0' with 1 inputs"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(change, message, tmp_path):
    table = dict(format="tinsmith-ranges", version=1, ranges={"x0": {"min": 0, "max": 1}})
    (tmp_path / "ranges.json").write_text(json.dumps(table | change))
    with pytest.raises(tinsmith.Error, match=message):
        quantized(chain((WEIGHT, BIAS)), None, "int8-static", ranges=tmp_path / "ranges.json")


@pytest.mark.parametrize(
    ("value", "method", "options"),
    [
        (0, "entropy", {}),
        (0, "mse", dict(per_tensor=True, unsigned_weights=True)),
        (3, "percentile", {}),
        (-2, "entropy", {}),
        (1e-35, "minmax", {}),
        (1e30, "mse", {}),
    ],
)
def test_constant_and_zero_tensors_get_valid_scales(value, method, options):
    weight = WEIGHT * [0, 1e-30, 1e-9, 1, 1, 1, 1, 1]
    model = chain((weight, BIAS), (np.zeros((8, 8)), BIAS), (np.ones((8, 2)), [0, 0]))
    feeds = {"x0": np.full((2, 16), value, np.float32)}
    module, _ = quantized(model, [feeds], method=method, **options)
    written = exported(module)
    for node in written.graph.node:
        if node.op_type.endswith("uantizeLinear"):
            scale = initializers(written)[node.input[1]]
            assert np.isfinite(scale).all() and scale.min() >= np.finfo(np.float32).tiny
    assert_allclose(run(module, feeds), in_onnxruntime(model, feeds)[0], rtol=0.02)


def test_unknown_ops_stay_and_the_layers_behind_them_are_dynamic():
    model = chain((WEIGHT, BIAS), (np.eye(8), BIAS), between="Relu")
    [node] = (node for node in model.graph.node if node.op_type == "Relu")
    node.op_type, node.domain = "SampleOp", "com.microsoft"
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    module = tinsmith.load(model, keep_unknown_ops=True)
    found = module.quantize([ROWS])
    assert [layer.precision for layer in found.layers] == ["static", "dynamic"]
    assert found.error is None
    written = exported(module)
    [kept] = (one for one in written.graph.node if one.domain)
    assert (kept.name, kept.op_type, kept.attribute) == (node.name, node.op_type, node.attribute)
    actual, expected = (in_onnxruntime(one, {"x0": ROWS})[0] for one in (written, model))
    assert distance(actual, expected) < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(scheme="int3"), "unknown scheme 'int3'"),
        (dict(method="median"), "unknown calibration method"),
        (dict(percentile=0.99), "percentile must be above 50"),
        (dict(max_error=float("nan")), "must be positive"),
        (dict(max_error="small"), "max_error cannot be 'small'"),
        (dict(block_size=0), "block size"),
        (dict(exclude=["fc"]), "no layer to exclude is named 'fc'"),
        (dict(scheme="int8-weights", every_op=True), "only int8-static"),
        (dict(per_channel=True), "no option 'per_channel'"),
    ],
)
def test_a_refusal_leaves_the_module_as_it_was(options, message):
    module = tinsmith.load(chain((WEIGHT, BIAS)))
    before = module.to_text(resumable=True)
    with pytest.raises(tinsmith.Error, match=message):
        module.quantize([ROWS], **options)
    assert module.to_text(resumable=True) == before


def test_a_model_with_nothing_to_quantize_is_refused():
    with pytest.raises(tinsmith.Error, match="no convolution or matmul"):
        quantized(model_of("g (float[2] x) => (float[2] y) { y = Relu(x) }"))
    module, _ = quantized(chain((WEIGHT, BIAS)))
    with pytest.raises(tinsmith.Error, match="quantized already"):
        module.quantize()


def test_quantized_types_compile_and_round_half_to_even():
    module = tinsmith.parse("""
        !u = tensor<2x4x!quant.uniform<u8:f32, 0.5:200>>
        !c = tensor<2x4x!quant.uniform<i8<-127:127>:f32:0, {1.0, 2.0:3}>>
        func.func @main(%x: tensor<2x4xf32>) -> (!u, !c, tensor<2x4xf32>) {
          %u = quant.qcast %x : tensor<2x4xf32> to !u
          %y = quant.dcast %u : !u to tensor<2x4xf32>
          %c = quant.qcast %y : tensor<2x4xf32> to !c
          %d = quant.qcast %x : tensor<2x4xf32> to !c
          %z = quant.dcast %c : !c to tensor<2x4xf32>
          return %u, %d, %z : !u, !c, tensor<2x4xf32>
        }""")
    feeds = {"input0": np.float32([[0.25, 0.75, 2.5, -500], [1, 3, -5, 500]])}
    expected = [
        np.uint8([[200, 202, 205, 0], [202, 206, 190, 255]]),
        np.int8([[0, 1, 2, -127], [3, 5, 1, 127]]),
        np.float32([[0, 1, 2, -100], [0, 4, -4, 28]]),
    ]
    compiled = tinsmith.Session(tinsmith.compile(module)).run(None, feeds)
    for results in (compiled, module.interpret(feeds)):
        for actual, wanted in zip(results, expected, strict=True):
            assert_array_equal(actual, wanted, strict=True)


def test_raising_to_quantized_types_keeps_the_results():
    module, _ = quantized(convolutional(), images(2))
    [sample] = images(1, seed=1)
    raised = module.clone()
    raised.run_passes("raise-quant-types")
    assert list(raised.walk("tin.quantize", "tin.dequantize")) == []
    parsed = tinsmith.parse(raised.to_text(resumable=True))
    assert_array_equal(parsed.interpret(sample)[0], module.interpret(sample)[0])
