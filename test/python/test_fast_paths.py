"""Winograd, attention, chains and lower precisions: each is taken where it should be, and right."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import (
    EMULATED,
    X86,
    Graph,
    in_onnxruntime,
    on_targets,
    session_for,
    skip_unless_it_runs,
)

from bench.emulation import EmulatedSession, cross_compile

SEEDS = range(6)
on_each_target = on_targets([*X86, *EMULATED])
# On x86, f16 is only how the weights are stored. Cooper Lake is the first with bf16.
LOWER_PRECISIONS = [
    pytest.param(precision, cpu, marks=skip_unless_it_runs(cpu, precision))
    for precision, cpu in [("f16", "x86-64-v3"), ("f16", "x86-64-v4"), ("bf16", "cooperlake")]
] + [("bf16", "neoverse-n2")]


def names(artifact):
    return " | ".join(kernel["name"] for kernel in artifact.info()["kernels"])


def check(target, graph, output, expected_in_name, tolerance=2e-6):
    model = graph.model(output)
    (want,) = in_onnxruntime(model, graph.feeds)
    session = session_for(model, target)
    assert expected_in_name in names(session)
    # The second run finds the first one's rows in the scratch memory. Under QEMU, each run is a
    # process of its own.
    if target not in EMULATED:
        session.run(None, {name: x[..., ::-1].copy() for name, x in graph.feeds.items()})
    (result,) = session.run(None, graph.feeds)
    largest = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(result, want, 1e-5, tolerance * largest)


def convolve(graph, x, inputs, outputs, side, group=1, **attributes):
    weight = graph.normal(outputs, inputs // group, side, side)
    weight /= np.float32(np.sqrt(weight[0].size))
    operands = x, graph.constant(weight), graph.constant(graph.normal(outputs))
    return graph.op("Conv", *operands, group=group, **{"pads": [side // 2] * 4} | attributes)


def inverted_residual(graph, x, channels, side=3, stride=1):
    wide = 6 * channels
    y = graph.op("Relu", convolve(graph, x, channels, wide, 1))
    y = graph.op("Relu", convolve(graph, y, wide, wide, side, wide, strides=[stride] * 2))
    y = convolve(graph, y, wide, channels, 1)
    return graph.op("Add", y, x) if stride == 1 else y


def attention(graph, queries, keys, mask=None, free=()):
    query = graph.input(graph.normal(2, 3, queries, 32) / np.float32(5), free)
    key = graph.op("Transpose", graph.input(graph.normal(2, 3, keys, 32), free), perm=[0, 1, 3, 2])
    scores = graph.op("MatMul", query, key)
    if mask is not None:
        scores = graph.op(
            "Add", scores, graph.input(mask.astype(np.float32), [0, 1] if free else [])
        )
    value = graph.input(graph.normal(2, 3, keys, 40), free)
    return graph.op("MatMul", graph.op("Softmax", scores), value)


@on_each_target
@pytest.mark.parametrize("seed", range(10))
def test_winograd(seed, target):
    graph = Graph(seed)
    inputs, outputs = (graph.pick([48, 58, 64, 70, 130]) for _ in range(2))
    x = graph.normal(graph.pick([1, 2]), inputs, *graph.extents(2, 11, 30))
    x = graph.input(x, graph.some_axes([0, 2, 3]))
    y = convolve(graph, x, inputs, outputs, 3, pads=graph.extents(4, 0, 2))
    check(target, graph, graph.op("Add", graph.op("Relu", y), y), "(winograd)", tolerance=2e-5)


def test_winograd_on_a_free_image_of_any_size():
    graph = Graph(0)
    model = graph.model(
        convolve(graph, graph.input(graph.normal(2, 64, 9, 8), [0, 2, 3]), 64, 64, 3)
    )
    session = session_for(model, "native")
    assert "(winograd)" in names(session)
    for shape in (1, 64, 1, 1), (3, 64, 2, 37), (0, 64, 5, 5), (1, 64, 50, 3):
        feeds = {"x0": graph.normal(*shape)}
        (want,) = in_onnxruntime(model, feeds)
        np.testing.assert_allclose(session.run(None, feeds)[0], want, atol=1e-4, strict=True)


@on_each_target
@pytest.mark.parametrize("seed", SEEDS)
def test_inverted_residual(seed, target):
    graph = Graph(seed)
    channels = graph.pick([12, 16, 21])
    x = graph.normal(graph.pick([1, 2]), channels, *graph.extents(2, 45, 60))
    x = graph.input(x, graph.some_axes([0, 2, 3]))
    y = inverted_residual(graph, x, channels, graph.pick([3, 5]), graph.pick([1, 2]))
    check(target, graph, y, " > ")


@on_each_target
@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_stem_and_pool(pool, ceil_mode, target):
    graph = Graph(ceil_mode)
    y = convolve(graph, graph.input(graph.normal(2, 3, 123, 120)), 3, 40, 3, strides=[2, 2])
    window = dict(kernel_shape=[3, 3], strides=[2, 2], pads=[1, 0, 0, 1], ceil_mode=ceil_mode)
    y = graph.op(pool, graph.op("Relu", y), **window)
    check(target, graph, convolve(graph, y, 40, 5, 3, strides=[2, 2]), " > ")


def test_a_chain_of_bytes_gives_the_same_bytes():
    graph = Graph(0)
    module = tinsmith.load(
        graph.model(inverted_residual(graph, graph.input(graph.normal(1, 16, 80, 81)), 16))
    )
    module.quantize([graph.feeds])
    chained, apart = tinsmith.compile(module), tinsmith.compile(module, disable=["chains"])
    assert " > " in names(chained)
    results = [
        tinsmith.Session(artifact, 3).run(None, graph.feeds) for artifact in (chained, apart)
    ]
    np.testing.assert_array_equal(*results)


@on_each_target
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 300), (5, 64), (197, 197), (70, 1100)])
@pytest.mark.parametrize("free", [(), (0, 2)])
def test_attention(queries, keys, free, target):
    graph = Graph(queries)
    causal = np.triu(np.full((queries, keys), -np.inf), 1 + keys - queries)
    check(target, graph, attention(graph, queries, keys, causal[:, ::-1], free), "attention")


def test_attention_keeps_nans_to_their_rows():
    graph = Graph(0)
    mask = np.zeros((9, 150))
    mask[2], mask[4, 140], mask[6, 3] = -np.inf, np.nan, np.inf
    model = graph.model(attention(graph, 9, 150, mask))
    (result,) = tinsmith.Session(tinsmith.compile(model)).run(None, graph.feeds)
    assert np.isnan(result[:, :, [2, 4, 6]]).all()
    assert np.isfinite(np.delete(result, [2, 4, 6], 2)).all()


@on_each_target
def test_a_long_sum_in_parts(target):
    graph = Graph(0)
    x, weight = graph.normal(50, 6144) / np.float32(80), graph.constant(graph.normal(6144, 130))
    check(
        target, graph, graph.op("Relu", graph.op("MatMul", graph.input(x), weight)), "matmul", 1e-5
    )


def mixed_model():
    graph = Graph(0)
    y = inverted_residual(graph, graph.input(graph.normal(1, 16, 48, 48)), 16)
    y = graph.op("Relu", convolve(graph, convolve(graph, y, 16, 64, 1), 64, 64, 3))
    y = graph.op("Concat", y, convolve(graph, y, 64, 8, 1), axis=1)
    y = graph.op(
        "Abs", graph.op("Sin", graph.op("Concat", *[graph.op("GlobalAveragePool", y)] * 2, axis=0))
    )
    return graph, graph.model(y, attention(graph, 9, 20))


@pytest.mark.parametrize(
    "name", ["attention", "chains", "concats", "elementwise", "epilogues", "winograd"]
)
def test_each_switch_changes_the_kernels_and_not_the_results(name):
    graph, model = mixed_model()
    artifact = tinsmith.compile(model, disable=[name])
    assert names(artifact) != names(tinsmith.compile(model))
    results = tinsmith.Session(artifact).run(None, graph.feeds)
    for result, want in zip(results, in_onnxruntime(model, graph.feeds), strict=True):
        np.testing.assert_allclose(result, want, atol=1e-5)


def test_an_unknown_switch_lists_the_real_ones():
    with pytest.raises(tinsmith.Error, match=r"cannot disable 'fusion'.*chains"):
        tinsmith.compile(mixed_model()[1], disable=["fusion"])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("precision", "cpu"), LOWER_PRECISIONS)
def test_lower_precisions_round_only_the_operands(precision, cpu, seed):
    """So operands that need no rounding give f32's results."""
    graph = Graph(seed)
    narrow = np.float16 if precision == "f16" else ml_dtypes.bfloat16

    def rounded(*shape):
        return graph.normal(*shape).astype(narrow).astype(np.float32)

    if seed % 2:
        shape, weight, attributes = graph.convolution_shapes("direct")
        x = graph.input(rounded(*shape), graph.some_axes([0, 2]))
        y = graph.op("Conv", x, graph.constant(rounded(*weight)), **attributes)
    else:
        shape, weight = graph.matmul_shapes()
        y = graph.op("MatMul", graph.input(rounded(*shape)), graph.constant(rounded(*weight[-2:])))
    model = graph.model(y)
    if cpu in EMULATED:
        session = EmulatedSession(cross_compile(model, cpu, precision=precision), cpu)
    else:
        session = tinsmith.Session(tinsmith.compile(model, cpu=cpu, precision=precision), 3)
    (want,) = in_onnxruntime(model, graph.feeds)
    (result,) = session.run(None, graph.feeds)
    np.testing.assert_allclose(result, want, atol=3e-6 * np.abs(want).max(), strict=True)


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_lower_precisions_halve_the_weights(precision):
    graph = Graph(0)
    x, weight = graph.input(graph.normal(20, 512)), graph.constant(graph.normal(512, 512))
    artifact = tinsmith.compile(
        graph.model(graph.op("MatMul", x, weight)), cpu="znver4", precision=precision
    )
    assert artifact.info()["variants"][0]["weight_bytes"] == 2 * 512 * 512


def test_a_variant_without_bf16_computes_in_f32():
    graph = Graph(0)
    x, weight = graph.normal(20, 64), graph.normal(64, 64)
    model = graph.model(graph.op("MatMul", graph.input(x), graph.constant(weight)))
    artifact = tinsmith.compile(model, cpu="znver4,x86-64-v2", precision="bf16")
    sizes = {variant["cpu"]: variant["weight_bytes"] for variant in artifact.info()["variants"]}
    assert sizes == {"znver4": weight.nbytes // 2, "x86-64-v2": weight.nbytes}


def test_weights_beyond_f16_stay_f32():
    graph = Graph(0)
    weight = graph.normal(64, 64) * np.float32(1e6)
    model = graph.model(
        graph.op("MatMul", graph.input(np.eye(64, dtype="f4")), graph.constant(weight))
    )
    (result,) = tinsmith.Session(tinsmith.compile(model, precision="f16")).run(None, graph.feeds)
    np.testing.assert_array_equal(result, weight)


def test_bf16_needs_a_processor_with_it():
    with pytest.raises(tinsmith.Error, match="bf16"):
        tinsmith.compile(mixed_model()[1], cpu="x86-64-v3", precision="bf16")


def test_tuning_keeps_choices_that_a_later_compile_takes(tmp_path, monkeypatch):
    monkeypatch.setattr(tinsmith.compiler.tuning, "SECONDS", 0)
    graph, path = Graph(0), tmp_path / "tuning.json"
    model = graph.model(convolve(graph, graph.input(graph.normal(1, 64, 20, 20)), 64, 64, 3))
    tuned = tinsmith.compile(model, tune=True, tuning_file=path)
    tuned.save(tmp_path / "tuned.tin")
    tinsmith.compile(model, tuning_file=path).save(tmp_path / "again.tin")
    assert (tmp_path / "tuned.tin").read_bytes() == (tmp_path / "again.tin").read_bytes()
    (result,) = tinsmith.Session(tuned).run(None, graph.feeds)
    np.testing.assert_allclose(result, in_onnxruntime(model, graph.feeds)[0], atol=1e-4)

    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"choices": dict.fromkeys(content["choices"], "direct")}))
    assert "winograd" not in names(tinsmith.compile(model, tuning_file=path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[1, 2", "not a file that --tune wrote"),
        ('{"format": "tinsmith tuning", "version": 2}', "version 2"),
    ],
)
def test_a_foreign_tuning_file_is_refused_and_kept(tmp_path, content, message):
    (path := tmp_path / "tuning.json").write_text(content)
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.compile(mixed_model()[1], tune=True, tuning_file=path)
    assert path.read_text() == content


ENDINGS = {
    "classifier": (
        True,
        lambda g, y: g.op(
            "Softmax",
            g.op("MatMul", g.op("Flatten", g.op("GlobalMaxPool", y)), g.constant(g.normal(40, 7))),
        ),
    ),
    "merged rows": (True, lambda g, y: g.op("Reshape", g.op("Abs", y), g.constant([-1, 4]))),
    "products of items": (True, lambda g, y: g.op("MatMul", y, g.op("Cos", y))),
    "softmax across": (False, lambda g, y: g.op("Softmax", y, axis=0)),
    "mean across": (False, lambda g, y: g.op("Sub", y, g.op("ReduceMean", y, g.constant([0])))),
    "reversed": (False, lambda g, y: g.op("Slice", y, *map(g.constant, ([-1], [-99], [0], [-1])))),
    "stacked": (False, lambda g, y: g.op("Concat", y, y, axis=0)),
    "shifted": (False, lambda g, y: g.op("Pad", y, g.constant([1, 0, 0, 0, -1, 0, 0, 0]))),
    "transposed": (False, lambda g, y: g.op("Transpose", y, perm=[2, 1, 0, 3])),
    "shared input": (False, lambda g, y: g.op("Add", y, g.input(g.normal(1, 40, 1, 1)))),
}


@pytest.mark.parametrize("free", [(), (0,), (0, 2, 3)])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_batch_runs_by_items_unless_they_meet(ending, free):
    graph, (is_split, end) = Graph(0), ENDINGS[ending]
    y = convolve(graph, graph.input(graph.normal(4, 3, 64, 64), free), 3, 40, 3)
    model = graph.model(end(graph, y))
    session = tinsmith.Session(tinsmith.compile(model))
    with session.profile() as kernels:
        [result] = session.run(None, graph.feeds)
    assert kernels[0]["calls"] == (4 if is_split else 1)
    np.testing.assert_allclose(
        result, in_onnxruntime(model, graph.feeds)[0], 1e-4, 1e-4, strict=True
    )
    whole = tinsmith.compile(model, disable=["items"]).info()
    assert [session.info()[x] for x in ("inputs", "outputs")] == [whole["inputs"], whole["outputs"]]
    if free and is_split:
        assert session.run(None, {"x0": graph.feeds["x0"][:0]})[0].size == 0


@on_each_target
@pytest.mark.parametrize("scheme", ["int4-weights", "int8-weights"])
@pytest.mark.parametrize(("depth", "columns"), [(96, 50), (64, 64), (70, 203), (33, 144)])
def test_quantized_weights_for_one_row_and_for_many(scheme, depth, columns, target):
    graph = Graph(0)
    x, weight = graph.normal(30, depth), graph.constant(graph.normal(depth, columns))
    module = tinsmith.load(graph.model(graph.op("MatMul", graph.input(x, [0]), weight)))
    module.quantize(scheme=scheme)
    model = onnx.load_from_string(module.to_onnx())
    session = session_for(model, target)
    for rows in (1, 2, 3, 30):
        feeds = {"x0": x[:rows]}
        np.testing.assert_allclose(
            session.run(None, feeds), in_onnxruntime(model, feeds), atol=3e-5
        )
