"""Every tiling that a shader offers gives the right result, and tuning chooses among them."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
import tinsmith
from forked_commands import run_tinsmith
from kernel_models import Graph, in_onnxruntime
from onnx.reference import ReferenceEvaluator
from test_block_matmul import assert_is_product, model_of, rounded
from test_block_matmul import layer as block_layer
from test_lowerings import CONVERT_OPT
from twisted_vulkan import run_sessions
from vulkan_setup import MATRIX_SHAPE, needs_newer_lavapipe, run_on_newer_lavapipe

from bench.accuracy import relative_error

pytestmark = pytest.mark.usefixtures("lavapipe")
HEADING = "tinsmith-choices 1\n"
# Tuning with so short a budget times nothing, but writes its file.
NO_TIME = 1e-9


def run_here(artifact, feeds, **options):
    session = tinsmith.Session(artifact, **options)
    return session.run(None, feeds), session.info()


def with_each_choice(artifact, feeds, folder, run=run_here):
    """Yields the outputs with the first choice of every shader, the second, and so on."""
    run(artifact, feeds, pipeline_cache=folder, tune_seconds=NO_TIME)
    (file,) = folder.glob("*.choices")
    counts = {shader: int(x) for shader, x in re.findall(r"(\d+) \?/(\d+)", file.read_text())}
    assert max(counts.values()) > 1
    for choice in range(max(counts.values())):
        lines = [f"{shader} {choice % count}/{count}\n" for shader, count in counts.items()]
        file.write_text(HEADING + "".join(lines))
        yield run(artifact, feeds, pipeline_cache=folder)[0]


def convolution(graph, image, weight, free=(), **attributes):
    x = graph.input(graph.normal(*image), free)
    weights, bias = graph.constant(graph.normal(*weight)), graph.constant(graph.normal(weight[0]))
    return graph.op("Relu", graph.op("Conv", x, weights, bias, **attributes))


def matmul(graph, left, right, free=(), is_constant=True):
    x = graph.input(graph.normal(*left), free)
    return graph.op(
        "MatMul", x, (graph.constant if is_constant else graph.input)(graph.normal(*right))
    )


def transposed(graph):
    keys = graph.op("Transpose", graph.input(graph.normal(3, 45, 38)), perm=[0, 2, 1])
    return graph.op("MatMul", graph.input(graph.normal(3, 29, 38)), keys)


def gathered(graph):
    order = graph.input(graph.rng.integers(0, 50, 37))
    rows = graph.op("Gather", graph.input(graph.normal(50, 96)), order)
    return graph.op("MatMul", rows, graph.constant(graph.normal(96, 40)))


def joined(graph):
    """Its left operand is read through branches, and with a scale that is broadcast."""
    parts = [graph.input(graph.normal(1, 24, height, 14)) for height in (5, 8)]
    x = graph.op("Mul", graph.op("Concat", *parts, axis=2), graph.input(graph.normal(1, 24, 1, 1)))
    x = graph.op("Pad", x, graph.constant([0, 0, 1, 2, 0, 0, 2, 1]), mode="reflect")
    return graph.op("Conv", x, graph.constant(graph.normal(20, 24, 2, 3)), pads=[1, 1, 0, 1])


def reduced(graph, kind, shape, axes, free=()):
    return graph.op(kind, graph.input(graph.normal(*shape), free), graph.constant(axes))


def normalized(graph):
    x = graph.input(graph.normal(5, 37, 1100), [1])
    return graph.op("LayerNormalization", x, *(graph.constant(graph.normal(1100)) for _ in "sb"))


def attended(graph, queries, keys, depth, free=(2,), **attributes):
    q = graph.input(graph.normal(2, 4, queries, depth), free if queries > 1 else ())
    k, v = (graph.input(graph.normal(2, 2, keys, depth), free) for _ in "kv")
    return graph.op("Attention", q, k, v, **attributes)


LAYERS = {
    "elementwise": lambda x: x.op("Neg", x.input(x.normal(301, 203), [1])),
    "softmax": lambda x: x.op("Softmax", x.input(x.normal(90, 777), [1])),
    "layer norm": normalized,
    "row sums": lambda x: reduced(x, "ReduceSum", (4, 50, 3001), [2], [1]),
    "column maxima": lambda x: reduced(x, "ReduceMax", (2, 700, 92), [1]),
    "argmax": lambda x: x.op("ArgMax", x.input(x.normal(9, 5000)), axis=1),
    "attention": lambda x: attended(x, 45, 77, 24),
    "causal attention": lambda x: attended(x, 70, 70, 128, is_causal=True),
    "long cache": lambda x: attended(x, 1, 1300, 40),
    "short cache": lambda x: attended(x, 3, 50, 64),
    "fixed cache": lambda x: attended(x, 1, 2100, 128, free=()),
    "joined": joined,
    "ragged": lambda x: matmul(x, (77, 131), (131, 53)),
    "deep": lambda x: matmul(x, (20, 6000), (6000, 36)),
    "one row": lambda x: matmul(x, (1, 1500), (1500, 200)),
    "dynamic": lambda x: matmul(x, (3, 41, 70), (3, 70, 50), free=[0, 1], is_constant=False),
    "transposed": transposed,
    "gathered": gathered,
    "padded": lambda x: convolution(x, (2, 6, 19, 17), (22, 6, 3, 5), pads=[1, 2, 0, 2]),
    "strided": lambda x: convolution(
        x, (1, 64, 13, 13), (40, 64, 3, 3), pads=[1] * 4, strides=[2, 2]
    ),
    "long": lambda x: convolution(x, (1, 8, 90), (12, 8, 37), pads=[18, 18]),
    "deep batch": lambda x: convolution(x, (3, 512, 7, 7), (32, 512, 1, 1), [0]),
    "dynamic winograd": lambda x: convolution(
        x, (2, 32, 23, 30), (48, 32, 3, 3), [0, 2, 3], pads=[1] * 4
    ),
    "grouped": lambda x: convolution(
        x, (1, 32, 15, 14), (24, 16, 3, 3), [2, 3], group=2, pads=[1] * 4
    ),
    "winograd": lambda x: convolution(x, (2, 64, 27, 25), (68, 64, 3, 3), pads=[1, 0, 1, 1]),
    "depthwise": lambda x: convolution(x, (1, 70, 40, 37), (70, 1, 3, 3), group=70, pads=[1] * 4),
    "dilated depthwise": lambda x: convolution(
        x, (1, 64, 40, 45), (64, 1, 3, 3), [3], group=64, dilations=[2, 2], strides=[1, 2]
    ),
}


def layer(name):
    graph = Graph(0)
    return graph.model(LAYERS[name](graph), opset=23), graph.feeds


@pytest.mark.sample(4)
@pytest.mark.parametrize("name", LAYERS)
def test_every_tiling_of_floats(name, tmp_path):
    model, feeds = layer(name)
    (expected,) = in_onnxruntime(model, feeds)
    artifact = tinsmith.compile(model, "vulkan", portable=False)
    for (result,) in with_each_choice(artifact, feeds, tmp_path):
        np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.sample(1)
@pytest.mark.parametrize("name", ["ragged", "padded", "gathered", "winograd", "depthwise"])
def test_every_tiling_of_halves(name, tmp_path):
    model, feeds = layer(name)
    (expected,) = in_onnxruntime(model, feeds)
    artifact = tinsmith.compile(model, "vulkan", precision="f16", portable=False)
    for (result,) in with_each_choice(artifact, feeds, tmp_path):
        assert relative_error(result, expected) < 1e-3


@needs_newer_lavapipe
@pytest.mark.sample(1)
@pytest.mark.parametrize("name", ["ragged", "deep", "dynamic", "transposed", "strided"])
def test_every_tiling_of_matrices(name, tmp_path):
    model, feeds = layer(name)
    (expected,) = in_onnxruntime(model, feeds)
    options = dict(precision="f16", cooperative_matrices=[MATRIX_SHAPE], portable=False)
    artifact = tinsmith.compile(model, "vulkan", **options)
    assert f"cooperative_matrix:{MATRIX_SHAPE}" in artifact.info()["variants"][0]["device_features"]
    for (result,) in with_each_choice(artifact, feeds, tmp_path, run_on_newer_lavapipe):
        assert relative_error(result, expected) < 1e-3


@needs_newer_lavapipe
@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("image", "channels", "free"), [((1, 8, 7, 7), 296, []), ((3, 8, 13, 11), 72, [0])]
)
def test_matrices_that_are_loaded_from_the_image(image, channels, free, tmp_path):
    """The last of them overlaps the one before, and the sum's last round is short."""
    graph = Graph(0)
    x = convolution(graph, image, (channels, 8, 1, 1), free)
    y = graph.op("Conv", x, graph.constant(graph.normal(44, channels, 1, 1)))
    model = graph.model(graph.op("Add", y, graph.input(graph.normal(1, 44, *image[2:]))))
    options = dict(precision="f16", cooperative_matrices=[MATRIX_SHAPE], portable=False)
    code = tinsmith.compile(model, "vulkan", **options)
    (expected,) = in_onnxruntime(model, graph.feeds)
    for (result,) in with_each_choice(code, graph.feeds, tmp_path, run_on_newer_lavapipe):
        assert relative_error(result, expected) < 1e-3


@pytest.mark.sample(1)
@pytest.mark.parametrize(("bits", "rows"), [(4, 5), (8, 45), (4, 45)])
def test_every_tiling_of_block_weights(bits, rows, tmp_path):
    graph = Graph(0)
    x = graph.input(graph.normal(rows, 608), free=[0])
    y, weights = block_layer(graph, x, 608, 300, bits)
    artifact = tinsmith.compile(model_of(graph, y), "vulkan", portable=False)
    (first,), _ = run_here(artifact, {x: graph.feeds[x][:1]})
    for (result,) in with_each_choice(artifact, graph.feeds, tmp_path):
        assert_is_product(result, rounded(graph.feeds[x], 32), weights)
        if rows <= 8:
            np.testing.assert_array_equal(result[:1], first)


def test_a_fixed_tiling_of_block_weights(tmp_path):
    graph = Graph(0)
    x = graph.input(graph.normal(21, 608))
    y, weights = block_layer(graph, x, 608, 77, 4)
    onnx.save(model_of(graph, y), tmp_path / "m.onnx")
    options = ["--target=vulkan", "--portable=false", "--stop-after=select-lowering"]
    text = subprocess.check_output([CONVERT_OPT, tmp_path / "m.onnx", *options], text=True)
    fixed = text.replace('"sdot">', '"fma", tile = [3, 5], workgroup = [2, 7, 3]>')
    assert fixed != text
    artifact = tinsmith.compile(tinsmith.parse(fixed), "vulkan", portable=False)
    (result,), _ = run_here(artifact, graph.feeds)
    assert_is_product(result, rounded(graph.feeds[x], 32), weights)


@pytest.mark.sample(1)
@pytest.mark.parametrize("seen", [1, 128, 256, 700])
def test_a_query_s_bits_do_not_depend_on_the_keys_after_it(seen, tmp_path):
    graph = Graph(0)
    q = graph.input(graph.normal(1, 2, 1, 32))
    k, v = (graph.input(graph.normal(1, 2, 1500, 32), [2]) for _ in "kv")
    y = graph.op("Attention", q, k, v, "", "", "", graph.input(np.int64([seen])))
    artifact = tinsmith.compile(graph.model(y, opset=24), "vulkan", portable=False)
    short = graph.feeds | {x: graph.feeds[x][:, :, :seen].copy() for x in (k, v)}

    def run_both(artifact, feeds, **options):
        session = tinsmith.Session(artifact, **options)
        return [session.run(None, x)[0] for x in (feeds, short)], None

    for among_more, alone in with_each_choice(artifact, graph.feeds, tmp_path, run_both):
        np.testing.assert_array_equal(among_more, alone)


def test_chunks_of_keys_keep_nan_and_may_be_wholly_hidden(tmp_path):
    graph = Graph(0)
    q, k, v = (graph.normal(1, 3, count, 16) for count in (1, 1400, 1400))
    k[0, 1, 1000, 3], v[0, 2, 1399, 5] = np.nan, np.inf
    mask = np.where(np.arange(1400) < 900, -np.inf, 0).astype(np.float32).reshape(1, 1, 1, -1)
    model = graph.model(graph.op("Attention", *map(graph.input, (q, k, v, mask))), opset=23)
    weights = np.exp(q @ k.mT / 4 + mask)
    expected = weights / weights.sum(-1, keepdims=True) @ v
    artifact = tinsmith.compile(model, "vulkan", portable=False)
    for (result,) in with_each_choice(artifact, graph.feeds, tmp_path):
        np.testing.assert_allclose(result, expected, atol=1e-5)


def test_other_sizes_take_other_tilings_whatever_ran_before():
    graph = Graph(0)
    x = graph.input(graph.normal(1, 32, 12, 12), [0, 2, 3])
    y = graph.op("Conv", x, graph.constant(graph.normal(32, 32, 3, 3)), pads=[1] * 4)
    model = graph.model(y)
    artifact = tinsmith.compile(model, "vulkan", portable=False)
    feeds = [{x: graph.normal(*shape)} for shape in [(1, 32, 1, 2), (2, 32, 60, 61)]]
    feeds.append(feeds[0])
    [(runs, _), ([alone], _)] = run_sessions(
        "discrete", [(artifact, feeds), (artifact, feeds[1:2])]
    )
    for run, feed in zip(runs, feeds, strict=True):
        assert relative_error(run.outputs[0], in_onnxruntime(model, feed)[0]) < 1e-5
    np.testing.assert_array_equal(runs[1].outputs[0], alone.outputs[0])
    assert runs[0].shaders > 0 and runs[2].shaders == 0


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("kind", "left", "right", "attributes"),
    [
        ("MatMulInteger", (21, 5001), (5001, 30), {}),
        ("ConvInteger", (1, 22, 15, 13), (37, 22, 3, 3), {"pads": [1] * 4}),
    ],
)
def test_every_tiling_of_integers_is_exact(kind, left, right, attributes, tmp_path):
    graph = Graph(0)
    x, weight = (graph.rng.integers(0, 256, shape, np.uint8) for shape in (left, right))
    zeros = graph.constant(np.uint8(3)), graph.constant(np.uint8(200))
    model = graph.model(
        graph.op(kind, graph.input(x), graph.constant(weight), *zeros, **attributes)
    )
    (expected,) = in_onnxruntime(model, graph.feeds)
    for (result,) in with_each_choice(tinsmith.compile(model, "vulkan"), graph.feeds, tmp_path):
        np.testing.assert_array_equal(result, expected)


def test_winograd_keeps_nan_infinity_outliers_and_zeros_in_their_windows(tmp_path):
    graph = Graph(0)
    x, weight = graph.normal(1, 64, 28, 28), graph.normal(64, 64, 3, 3)
    x[0, 5, 3, 4], x[0, 9, 10, 11], x[0, 2, 20, 5], x[0, 7, 15, 22] = np.nan, np.inf, -np.inf, 1e30
    x[:, :, 22:, 12:20] = 0
    weight[::2, 7, 1, 1] = 0
    model = graph.model(graph.op("Conv", graph.input(x), graph.constant(weight), pads=[1] * 4))
    artifact = tinsmith.compile(model, "vulkan", portable=False)
    direct = tinsmith.compile(model, "vulkan", portable=False, disable=["winograd"])
    (expected,) = in_onnxruntime(model, graph.feeds)
    (result,), _ = run_here(artifact, graph.feeds)
    assert not np.array_equal(result, run_here(direct, graph.feeds)[0][0], equal_nan=True)
    np.testing.assert_allclose(result, expected, rtol=1e-3, atol=2e-4)
    assert not result[:, :, 23:, 13:19].any()


def test_winograd_keeps_the_digits_of_an_outlier_s_small_product():
    graph = Graph(0)
    x, weight = graph.normal(1, 64, 28, 28), graph.normal(64, 64, 3, 3)
    x[0, 7, 2::5, 2::5] = 1e8
    weight[:, 7, 1, 1] = np.geomspace(1e-6, 1e-2, 64)
    model = graph.model(graph.op("Conv", graph.input(x), graph.constant(weight), pads=[1] * 4))
    (result,), _ = run_here(tinsmith.compile(model, "vulkan", portable=False), graph.feeds)
    (expected,) = ReferenceEvaluator(model).run(None, graph.feeds)
    np.testing.assert_allclose(result[..., 2::5, 2::5], expected[..., 2::5, 2::5], 3e-5, 1e-3)


@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-6), ("f16", 1e-3)])
def test_projections_of_one_input_are_one_dispatch(precision, bound):
    graph = Graph(0)
    x, results = graph.input(graph.normal(2, 9, 16), [1]), []
    for columns, has_bias in [(8, True), (24, False), (16, True)]:
        y = graph.op("MatMul", x, graph.constant(graph.normal(16, columns)))
        y = graph.op("Add", graph.constant(graph.normal(columns)), y) if has_bias else y
        results.append(graph.op("Transpose", y, perm=[1, 0, 2]))
    model = graph.model(*results)
    actual, info = run_here(tinsmith.compile(model, "vulkan", precision=precision), graph.feeds)
    assert sum("matmul" in kernel["name"] for kernel in info["kernels"]) == 1
    for result, expected in zip(actual, in_onnxruntime(model, graph.feeds), strict=True):
        assert relative_error(result, expected) < bound


@needs_newer_lavapipe
@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("heads", "queries", "keys", "depth", "width", "kind"),
    [(2, 21, 75, 16, 24, "masked"), (4, 70, 70, 32, 32, "causal"), (2, 17, 40, 128, 128, "plain")],
)
def test_attention_with_matrices(heads, queries, keys, depth, width, kind, tmp_path):
    graph = Graph(0)

    def stored_in_halves(count, length, size):
        weights = graph.constant(graph.normal(8, size) / 3)
        return graph.op("MatMul", graph.input(graph.normal(2, count, length, 8), [2]), weights)

    shapes = (heads, queries, depth), (2, keys, depth), (2, keys, width)
    operands = [stored_in_halves(*shape) for shape in shapes]
    if kind == "masked":
        hidden = graph.rng.random((2, 1, queries, keys)) < 0.3
        operands.append(graph.input(np.where(hidden, -np.inf, 0).astype(np.float32), [2, 3]))
    model = graph.model(graph.op("Attention", *operands, is_causal=kind == "causal"), opset=23)
    options = dict(precision="f16", cooperative_matrices=[MATRIX_SHAPE], portable=False)
    artifact = tinsmith.compile(model, "vulkan", **options)
    (expected,) = ReferenceEvaluator(model).run(None, graph.feeds)
    for (result,) in with_each_choice(artifact, graph.feeds, tmp_path, run_on_newer_lavapipe):
        assert relative_error(result, expected) < 2e-3


def test_tuning_keeps_its_choices_for_later_processes(tmp_path):
    model, feeds = layer("depthwise")
    (expected,) = in_onnxruntime(model, feeds)
    artifact = tinsmith.compile(model, "vulkan", portable=False)
    (tuned,), _ = run_here(artifact, feeds, pipeline_cache=tmp_path, tune_seconds=600)
    assert relative_error(tuned, expected) < 1e-5
    (file,) = tmp_path.glob("*.choices")
    text = file.read_text()
    assert re.fullmatch(HEADING + r"(\d+ \d+/\d+\n)+", text)
    np.testing.assert_array_equal(run_here(artifact, feeds, pipeline_cache=tmp_path)[0][0], tuned)
    assert file.read_text() == text


@pytest.mark.parametrize(
    "text", ["", HEADING + "0 99/5\n7 0/5\n", HEADING + "0 1", "tinsmith-choices 2\n0 1/5\n"]
)
def test_choices_that_make_no_sense_are_ignored(text, tmp_path):
    model, feeds = layer("ragged")
    artifact = tinsmith.compile(model, "vulkan", portable=False)
    (expected,), _ = run_here(artifact, feeds, pipeline_cache=tmp_path, tune_seconds=NO_TIME)
    next(tmp_path.glob("*.choices")).write_text(text)
    (result,), _ = run_here(artifact, feeds, pipeline_cache=tmp_path)
    np.testing.assert_array_equal(result, expected)


def test_bench_tunes(tmp_path):
    tinsmith.compile(layer("ragged")[0], "vulkan", portable=False).save(tmp_path / "layer.tin")
    flags = ["--tune", "--tune-seconds=1", f"--pipeline-cache={tmp_path}", "--runs=1", "--json"]
    assert json.loads(run_tinsmith("bench", tmp_path / "layer.tin", *flags).stdout)["runs"] == 1
    assert next(tmp_path.glob("*.choices")).read_text().startswith(HEADING)


@pytest.mark.parametrize("seconds", [-1, float("nan"), "1", True])
def test_a_budget_must_be_a_number_of_seconds(seconds):
    artifact = tinsmith.compile(layer("ragged")[0], "vulkan", portable=False)
    with pytest.raises(tinsmith.Error, match="tune_seconds must be a number"):
        tinsmith.Session(artifact, tune_seconds=seconds)
