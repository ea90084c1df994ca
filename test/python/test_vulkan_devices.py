"""Models keep to the limits of small GPUs, and their loops, sorts and caches stay on the device."""

import language_models
import ml_dtypes
import numpy as np
import pytest
import tinsmith
from cache_models import APPENDING, Oracle, grouped, merged, parse
from kernel_models import Graph, in_onnxruntime, session_for
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from test_block_matmul import assert_is_product, layer, model_of, rounded
from test_caches import (
    GROUPED_RUNS,
    SCATTERED,
    assert_all_close,
    check_grouped,
    empty_pair,
    grouped_feeds,
    normal,
)
from test_cases import Case
from test_top_k import first_indices, rows_of
from test_vulkan import features_of
from test_vulkan_drivers import CASES, compiled_case
from twisted_vulkan import run_sessions, run_twisted
from vulkan_setup import run_on_newer_lavapipe

pytestmark = pytest.mark.usefixtures("lavapipe")
OTHER_WIDTHS = {"int8", "int16", "int64", "float16", "float64", "storage8", "storage16"}


def run_in_words(graph, *outputs):
    session = session_for(graph.model(*outputs), "vulkan")
    assert not features_of(session.info()) & OTHER_WIDTHS
    return session.run(None, graph.feeds)


def any_integers(graph, dtype, count):
    """Of every size, and the ends of the range."""
    limits = np.iinfo(dtype)
    values = graph.rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
    values >>= graph.rng.integers(0, limits.bits, count).astype(dtype)
    values[graph.rng.integers(0, count, 40)] = np.array([limits.min, limits.max, 0, 1] * 10, dtype)
    return values


def test_the_cases_pass_under_all_twists_at_once():
    results = run_twisted("rtz,ftz,rcp,turns,raspberry", [compiled_case(path) for path in CASES])
    for path, (outputs, _) in zip(CASES, results, strict=True):
        Case(path).check(lambda _, outputs=outputs: outputs)


@pytest.mark.rotate("count")
@pytest.mark.parametrize("count", [1000, 1001])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i8", "u8"])
def test_integers_of_any_width_are_computed_in_words(dtype, count):
    graph = Graph(0)
    x, y = (any_integers(graph, np.dtype(dtype), count) for _ in range(2))
    divisor = np.where((y == 0) | (y == -1), 3, y).astype(dtype)
    a, b, c = map(graph.input, (x, y, divisor))
    exact = [int(p) for p in x], [int(q) for q in divisor]
    quotient = [
        abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1) for p, q in zip(*exact, strict=True)
    ]
    expected = {
        graph.op("Add", a, b): x + y,
        graph.op("Sub", a, b): x - y,
        graph.op("Mul", a, b): x * y,
        graph.op("Div", a, c): np.array(quotient, dtype),
        graph.op("Mod", a, c): x % divisor,
        graph.op("Max", a, b): np.maximum(x, y),
        graph.op("Abs", a): np.abs(x),
        graph.op("BitwiseXor", a, b): x ^ y,
        graph.op("LessOrEqual", a, b): x <= y,
        graph.op("Cast", a, to=TensorProto.FLOAT): x.astype("f4"),
        graph.op("Cast", a, to=TensorProto.INT8): x.astype("i1"),
        graph.op("Cast", a, to=TensorProto.INT64): x.astype("i8"),
    }
    floats = x.astype("f4") * np.float32(0.7)
    number = graph.inputs[0].type.tensor_type.elem_type
    expected[graph.op("Cast", graph.input(floats), to=number)] = floats.astype(dtype)
    if dtype[0] == "u":
        by = y % (8 * x.itemsize)
        expected[graph.op("BitShift", a, graph.input(by), direction="LEFT")] = x << by
        expected[graph.op("BitShift", a, graph.input(by), direction="RIGHT")] = x >> by
    for result, want in zip(run_in_words(graph, *expected), expected.values(), strict=True):
        assert_array_equal(result, want, strict=True)


@pytest.mark.parametrize(
    ("number", "dtype"),
    [(TensorProto.FLOAT16, np.float16), (TensorProto.BFLOAT16, ml_dtypes.bfloat16)],
)
def test_floats_of_16_bits_are_moved_in_words(number, dtype):
    graph = Graph(0)
    x = np.append(
        graph.normal(994), np.float32([np.nan, np.inf, -0.0, 0, 1 + 2**-8, 1 + 2**-11, 3])
    )
    half = graph.op("Cast", graph.input(x), to=number)
    outputs = [half, graph.op("Mul", half, half), graph.op("Cast", half, to=TensorProto.BOOL)]
    expected = x.astype(dtype), x.astype(dtype) * x.astype(dtype), x != 0
    for result, want in zip(run_in_words(graph, *outputs), expected, strict=True):
        assert_array_equal(result.astype("f4"), want.astype("f4"))


@pytest.mark.parametrize("twist", ["molten", "queues"])
def test_a_portability_subset_is_enabled_and_a_compute_queue_preferred(twist):
    artifact = tinsmith.compile(parse("g (float[9] x) => (float[9] y) { y = Neg(x) }"), "vulkan")
    [([y], _)] = run_twisted(twist, [(artifact, {"x": normal(9)})])
    assert_array_equal(y, -normal(9))


def test_fusion_keeps_to_eight_buffers():
    graph = Graph(0)
    terms = [graph.input(graph.normal(5, 8)) for _ in range(20)]
    product = graph.op("MatMul", graph.op("Sum", *terms[:9]), graph.constant(graph.normal(8, 8)))
    for term in terms[9:]:
        product = graph.op("Add", graph.op("Tanh", product), term)
    joined = graph.op("Relu", graph.op("Concat", *terms, axis=1))
    model = graph.model(product, joined)
    [(results, _)] = run_twisted("raspberry", [(tinsmith.compile(model, "vulkan"), graph.feeds)])
    assert_all_close(results, in_onnxruntime(model, graph.feeds))


def test_a_kernel_in_f64_alone_leaves_a_device_without_that_type():
    model = parse("""g (float[4, 64] x, double[4] d) => (float[4, 64] y, double[4] e) {
        y = Softmax(x)
        [wide] e = Mul(d, d)
    }""")
    artifact = tinsmith.compile(model, "vulkan", precision="f16")
    feeds = {"x": normal(4, 64), "d": normal(4).astype("f8") / 3}
    session = tinsmith.Session(artifact, disabled_features=["float64"])
    assert "subgroups" in features_of(session.info())
    assert [x["nodes"] for x in session.info()["kernels"] if x["device"] == "cpu"] == [["wide"]]
    assert_all_close(session.run(None, feeds), in_onnxruntime(model, feeds))


@pytest.mark.parametrize(("bits", "zero_points"), [(4, False), (4, True), (8, True)])
def test_block_weights_give_the_same_bits_with_dot_products(bits, zero_points):
    graph = Graph(bits)
    x = graph.input(graph.normal(3, 608), free=[0])
    y, weights = layer(graph, x, 608, 77, bits, zero_points=zero_points, bf16=bits == 4)
    artifact = tinsmith.compile(model_of(graph, y), "vulkan")
    rows = graph.normal(3 if zero_points else 45, 608)
    (result,), info = run_on_newer_lavapipe(artifact, {x: rows})
    assert "integer_dot_product" in features_of(info)
    assert_is_product(result, rounded(rows, 32), weights)


@pytest.mark.parametrize("kind", ["none", "add", "max"])
@pytest.mark.parametrize(("rows", "columns", "count"), [(3000, 1, 700), (9, 131, 300), (70, 5, 0)])
def test_updates_of_a_scatter_take_effect_in_order(kind, rows, columns, count):
    graph = Graph(rows)
    x, updates = graph.normal(rows, columns), graph.normal(count, columns)
    at = graph.rng.integers(0, rows, (count, 1))
    inputs = graph.input(x), graph.input(at, [0]), graph.input(updates, [0])
    model = graph.model(graph.op("ScatterND", *inputs, reduction=kind))
    (result,) = session_for(model, "vulkan").run(None, graph.feeds)
    combine = {"none": lambda _, new: new, "add": np.add, "max": np.maximum}[kind]
    for [row], update in zip(at, updates, strict=True):
        x[row] = combine(x[row], update)
    assert_array_equal(result, x)


@pytest.mark.parametrize("last", [0, 1])
def test_a_workgroup_finds_the_place_of_a_long_rows_largest(last):
    graph = Graph(0)
    x = graph.rng.integers(0, 300, (4, 5000)).astype("f4")
    x[1], x[2, [7, 4000]] = -np.inf, np.nan
    y = graph.op("ArgMax", graph.input(x), axis=1, keepdims=0, select_last_index=last)
    (result,) = run_in_words(graph, y)
    assert_array_equal(result, 4999 - x[:, ::-1].argmax(1) if last else x.argmax(1))


def test_loops_that_the_driver_cuts_short_are_an_error():
    model = parse("g (float[n] x) => (float[n] y) <int64 axis = {0}> { [all] y = CumSum(x, axis) }")
    session = session_for(model, "vulkan")
    assert session.run(None, {"x": np.ones(60_000, "f4")})[0][-1] == 60_000
    try:
        assert session.run(None, {"x": np.ones(200_000, "f4")})[0][-1] == 200_000
    except tinsmith.Error as error:
        assert "ended a long loop in node 'all'" in str(error)


@pytest.mark.parametrize(
    ("node", "shape", "want"),
    [
        ("AveragePool<kernel_shape = [299, 299]>(x)", (1, 1, 300, 300), 1),
        ("Softmax(x)", (1, 1, 1, 1 << 23), 2.0**-23),
        ("Conv(x, x)", (1, 1, 600, 600), 360_000),
    ],
)
def test_any_long_loop_is_right_or_an_error(node, shape, want):
    model = parse(f"g (float{list(shape)} x) => (float[a, b, c, d] y) {{ [long] y = {node} }}")
    session = tinsmith.Session(tinsmith.compile(model, "vulkan", portable=False))
    try:
        assert_allclose(session.run(None, {"x": np.ones(shape, np.float32)})[0], want, 1e-4)
    except tinsmith.Error as error:
        assert "ended a long loop in node 'long'" in str(error)


def test_exponentials_and_logarithms_of_f64():
    graph = Graph(0)
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1.7e308, 709.7, 709.8]
    sizes = np.exp(graph.rng.uniform(-700, 700, 2000))
    x = np.concatenate([special, sizes, np.linspace(-708, 709, 2001), 1 + np.arange(-9, 9) * 1e-15])
    source = graph.input(x)
    model = graph.model(graph.op("Exp", source), graph.op("Log", source))
    with np.errstate(all="ignore"):
        expected = np.exp(x), np.log(x)
    assert_allclose(session_for(model, "vulkan").run(None, graph.feeds), expected, 1e-15)


def test_a_softmax_of_f64():
    graph = Graph(0)
    x = graph.normal(3, 70).astype("f8")
    model = graph.model(graph.op("Softmax", graph.input(x)), graph.op("LogSoftmax", "x0"))
    shares = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert_allclose(
        session_for(model, "vulkan").run(None, graph.feeds), [shares, np.log(shares)], 1e-13
    )


@pytest.mark.parametrize(("length", "count"), [(150_001, 64), (9000, 1), (3000, 3000)])
def test_the_first_of_long_rows_are_found_in_steps(length, count):
    x = rows_of(length, "f4")[[0, 3, 5, 6]]
    model = parse(f"""g (float[rows, {length}] x) => (float[rows, m] y, int64[rows, m] i)
        <int64[1] k = {{{count}}}> {{ y, i = TopK(x, k) }}""")
    indices = session_for(model, "vulkan").run(None, {"x": x})[1]
    assert_array_equal(indices, first_indices(x, count, largest=True))


def test_a_mask_that_is_always_false_keeps_nan():
    graph = Graph(0)
    x = graph.input(np.float32([np.nan, np.inf, -2, 3]))
    y = graph.op("Mul", x, graph.op("Cast", graph.op("Greater", x, x), to=TensorProto.FLOAT))
    assert_array_equal(run_in_words(graph, y)[0], [np.nan, np.nan, 0, 0])


def test_the_rounds_of_a_loop_are_not_waited_for():
    model = parse(
        "g (float[t, 1, 16] x) => (float[t, 1, 1, 16] y) { y = RNN<hidden_size = 16>(x, w, r) }",
        w=(1, 16, 16),
        r=(1, 16, 16),
    )
    for weight in model.graph.initializer:
        weight.raw_data = (normal(16, 16) / 8).tobytes()
    feeds = [{"x": normal(steps, 1, 16)} for steps in (50, 50, 5)]
    [(runs, info)] = run_sessions("discrete", [(tinsmith.compile(model, "vulkan"), feeds)])
    assert {kernel["device"] for kernel in info["kernels"]} == {"vulkan"}
    assert runs[1].submissions == runs[2].submissions <= 2
    for run, feed in zip(runs, feeds, strict=True):
        assert_all_close(run.outputs, in_onnxruntime(model, feed))


def test_a_token_is_one_submission_and_copies_only_its_own_rows():
    model = APPENDING["Attention"]()
    feeds = [{"x": normal(1, count, 32, seed=i)} for i, count in enumerate([300, 1, 1, 1])]
    artifact = tinsmith.compile(model, "vulkan", states="auto")
    [(runs, _)] = run_sessions("discrete", [(artifact, feeds)], state_capacity=512)
    oracle = Oracle(model, **empty_pair(1))
    for run, feed in zip(runs, feeds, strict=True):
        assert_allclose(run.outputs[0], oracle.run(feed)[0], 1e-5, 1e-5)
    # The input, the output, a key and a value.
    assert [(run.submissions, run.copied_bytes) for run in runs[1:]] == [(1, 4 * 4 * 32)] * 3


@pytest.fixture(scope="module")
def grouped_artifact():
    return tinsmith.compile(grouped(), "vulkan", states="auto", portable=False)


@pytest.mark.rotate("capacity")
@pytest.mark.parametrize("case", GROUPED_RUNS)
@pytest.mark.parametrize("capacity", [0, 64])
def test_rows_that_move_in_a_cache_reach_the_device(grouped_artifact, case, capacity):
    session = tinsmith.Session(grouped_artifact, state_capacity=capacity)
    assert [state["axis"] for state in session.info()["states"]] == [2, 2]
    check_grouped(session, case)


@pytest.mark.parametrize("lengths", [[9], [9, 4, 7]])
def test_a_token_of_grouped_attention_is_one_submission(grouped_artifact, lengths):
    feeds = [grouped_feeds(9, lengths)]
    feeds += [grouped_feeds(1, [x + step for x in lengths], step) for step in range(1, 5)]
    [(runs, info)] = run_sessions("discrete", [(grouped_artifact, feeds)], state_capacity=64)
    oracle = Oracle(grouped(), **empty_pair(len(lengths)))
    expected = [oracle.run(feed)[0] for feed in feeds]
    for run, want in zip(runs[1:], expected[1:], strict=True):
        assert_allclose(run.outputs[0], want, 1e-5, 1e-5)
        assert run.submissions == 1 and run.copied_bytes < 2000 * len(lengths)
    assert {x["device"] for x in info["kernels"] if "attention" in x["name"]} == {"vulkan"}


def test_a_cache_of_a_fixed_size_stays_on_the_device():
    artifact = tinsmith.compile(
        parse(SCATTERED % (900, "linear"), opset=24), "vulkan", states="auto"
    )
    feeds = [
        {"x": normal(2, 3, 1, 4, seed=at), "at": np.int64([at, 899 - at]), "pick": np.int64([1])}
        for at in range(3)
    ]
    [(runs, _)] = run_sessions("discrete", [(artifact, feeds)])
    cache = np.zeros((1, 3, 900, 4), np.float32)
    for run, feed in zip(runs, feeds, strict=True):
        cache[:, :, feed["at"][1]] = -feed["x"][1, :, 0]
        assert_array_equal(run.outputs[0], cache)
    assert all(run.submissions == 1 and run.copied_bytes < cache.nbytes + 500 for run in runs[1:])


def test_a_cache_that_is_kept_is_sent_once():
    feeds = [
        {
            "x": normal(1, 2, 1, 16, seed=step),
            "encoded": normal(1, 2, 500 if step == 0 else 0, 16),
            "use_cache_branch": np.array([step > 0]),
        }
        for step in range(4)
    ]
    artifact = tinsmith.compile(merged("empty"), "vulkan", states="auto", portable=False)
    [(runs, _)] = run_sessions("discrete", [(artifact, feeds)], state_capacity=64)
    empty = dict.fromkeys(["past_self", "past_cross"], normal(1, 2, 0, 16))
    oracle = Oracle(merged("past_cross"), **empty)
    for run, feed in zip(runs, feeds, strict=True):
        assert_allclose(run.outputs[0], oracle.run(feed)[0], 1e-4, 1e-4)
    assert all(run.submissions == 1 and run.copied_bytes < 1000 for run in runs[2:])


def test_a_generator_takes_only_the_highest_logits_where_it_can(tmp_path, monkeypatch):
    monkeypatch.setenv("TINSMITH_CACHE", str(tmp_path / "cache"))
    folder = language_models.save(tmp_path, language_models.plain())
    ours, on_cpu = (tinsmith.Generator(folder, target=target) for target in ("vulkan", "cpu"))
    run, sizes = ours._decoder._session.run, []

    def spy(names, feeds):
        outputs = run(names, feeds)
        sizes.append(outputs[0].size)
        return outputs

    monkeypatch.setattr(ours._decoder._session, "run", spy)
    prompt = list(b"Hello, hello, hello" * 9)
    assert list(ours.tokens(prompt, max_tokens=9, ignore_eos=True)) == language_models.greedy(
        prompt, 9
    )
    for options, takes_all in [({}, False), ({"top_k": 5}, False), ({"top_p": 0.8}, True)]:
        sizes.clear()
        options |= dict(max_tokens=9, ignore_eos=True, seed=1)
        assert list(ours.tokens(prompt, **options)) == list(on_cpu.tokens(prompt, **options))
        assert any(sizes) == takes_all
