"""Branches, loops, sequences and sizes that depend on data, on every way to run a model."""

import numpy as np
import onnx
import pytest
import tinsmith
from onnx_engines import assert_same, compiled, in_onnxruntime, interpreted, named, on_vulkan
from round_trips import exported, operators, parse_model
from tinsmith import Error

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


BRANCHES_OF_TWO_SIZES = """
    g (float[n, 4] x, bool c) => (float[m, 4] y) {
        r = Relu(x)
        t = If(c) <
            then_branch = a () => (float[] p) { p = Concat<axis = 0>(r, x) },
            else_branch = b () => (float[] q) { q = MatMul(r, w) }>
        y = Softmax(t)
    }"""
GROWS_UNTIL_LARGE = """
    g (float[n] x, int64 most) => (float[m] y, float[k] sums) <bool go = {1}, float top = {40}> {
        y, sums = Loop(most, go, x)
        <body = b (int64 i, bool c, float[] v) => (bool d, float[] u, float s) {
            a = Abs(v)
            u = Concat<axis = 0>(a, x)
            s = ReduceSum<keepdims = 0>(a)
            d = Less(s, top)
        }>
    }"""
SWAPS_IN_NESTED_LOOPS = """
    g (float[2, 4] x, int64 count) => (float[2, 4] y, float[2, 4] z) <bool go = {1}> {
        h = Neg(x)
        y, z = Loop(count, go, x, h) <body = outer (int64 i, bool c, float[] a, float[] b)
            => (bool c, float[] b, float[] e) {
            e = Loop(i, go, a) <body = inner (int64 j, bool d, float[] v) => (bool d, float[] u) {
                p = MatMul(v, w)
                u = Tanh(p)
            }>
        }>
    }"""
COLLECTS_A_SEQUENCE = """
    g (float[n, 4] x, int64 count) => (float[m, 4] y, seq(float[]) all)
    <bool go = {1}, int64[1] zero = {0}> {
        first = SequenceConstruct(x)
        all = Loop(count, go, first)
        <body = b (int64 i, bool c, seq(float[]) s) => (bool c, seq(float[]) t) {
            end = Unsqueeze(i, zero)
            part = Slice(x, zero, end)
            t = SequenceInsert(s, part)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    }"""
SQUEEZES_IF_IT_CAN = """
    g (float[n, m] x) => (float[1] y) <int64[1] one = {1}> {
        last = Shape<start = 1>(x)
        c = Equal(last, one)
        t = If(c) <
            then_branch = a () => (float[] p) { p = Squeeze(x, one) },
            else_branch = b () => (float[] q) { q = Identity(x) }>
        s = Softmax(t)
        top = ReduceMax<keepdims = 0>(s)
        y = Reshape(top, one)
    }"""
FILTERS_ROWS = """
    g (float[n, 4] x, float least) => (float[m, 4] y) <int64 zero = {0}> {
        p = MatMul(x, w)
        score = Gather<axis = 1>(p, zero)
        keep = Greater(score, least)
        rows = Compress<axis = 0>(p, keep)
        q = MatMul(rows, w)
        y = Softmax(q)
    }"""
# As detectors do for each class.
JOINS_MANY_SELECTIONS = (
    "g (float[n, 12] x) => (float[m] y) {"
    + "".join(
        f"""k{i} = Constant<value_int = {i}>() v{i} = Gather<axis = 1>(x, k{i})
        f{i} = Floor(v{i}) b{i} = Cast<to = 9>(f{i}) p{i} = Compress(v{i}, b{i})
        """
        for i in range(12)
    )
    + f"all = Concat<axis = 0>({', '.join(f'p{i}' for i in range(12))}) y = Exp(all) }}"
)
CASES = {
    "branches": (BRANCHES_OF_TWO_SIZES, [(floats(n, 4), np.array(n < 4)) for n in (3, 5, 0)]),
    "while": (GROWS_UNTIL_LARGE, [(floats(3), np.array(most)) for most in (2, 1000, 1)]),
    "nested": (SWAPS_IN_NESTED_LOOPS, [(floats(2, 4), np.array(count)) for count in (4, 0, 3)]),
    "sequence": (COLLECTS_A_SEQUENCE, [(floats(3, 4), np.array(count)) for count in (0, 5)]),
    "ranks": (SQUEEZES_IF_IT_CAN, [(floats(3, 1),), (floats(3, 2),)]),
    "filter": (FILTERS_ROWS, [(floats(40, 4), np.array(x, "f4")) for x in (0, 99, -99)]),
    "selections": (JOINS_MANY_SELECTIONS, [(floats(n, 12),) for n in (1, 30)]),
}


@pytest.mark.parametrize("target", ["interpreter", "cpu", "vulkan"])
@pytest.mark.parametrize("name", CASES)
def test_one_session_matches_onnxruntime_on_each_path(name, target, lavapipe):
    text, cases = CASES[name]
    model = parse_model(text, w=(4, 4))
    module = tinsmith.load(model)
    session = target != "interpreter" and tinsmith.Session(tinsmith.compile(module, target), 2)
    for inputs in cases:
        feeds = named(model, inputs)
        got = session.run(None, feeds) if session else module.interpret(feeds)
        assert_same(got, in_onnxruntime(model, inputs), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_text_of_a_module_resumes_and_optimize_passes_it_through(name):
    text, [inputs, *_] = CASES[name]
    model = parse_model(text, w=(4, 4))
    expected = in_onnxruntime(model, inputs)
    again = tinsmith.parse(tinsmith.load(model).to_text(resumable=True))
    assert_same(again.interpret(named(model, inputs)), expected, atol=1e-5)
    optimized = onnx.load_from_string(tinsmith.optimize(model).to_onnx())
    assert_same(in_onnxruntime(optimized, inputs), expected, atol=1e-5)


FAULTS = [
    ("Reshape(x, a)", ints(4, 2), "as many elements"),
    ("Reshape(x, a)", ints(-1, -1), "at most one -1"),
    ("Expand(x, a)", ints(2, 2), "must broadcast"),
    ("Expand(x, a)", ints(2**31 - 1, 2**31 - 1, 1, 1), "more than"),
    ("Tile(x, a)", ints(1, -1), "is -1"),
    ("ConstantOfShape(a)", ints(2**40, 1), "must be from 0"),
    ("Pad(x, a)", ints(0, -2, 0, -2), "Pad"),
    ("ScatterElements(x, a, x)", ints([0, 1, 2], [0, 0, 0]), "out of range"),
    ("ScatterND(x, a, x)", ints([0], [-3]), "out of range"),
    ("GatherND(x, a)", ints([0, 3]), "out of range"),
]


@pytest.mark.parametrize("engine", [interpreted, compiled, on_vulkan])
@pytest.mark.parametrize(("call", "operand", "message"), FAULTS)
def test_impossible_operands_are_errors(call, operand, message, engine, lavapipe):
    shape = ", ".join(map(str, operand.shape))
    model = parse_model(
        f"g (float[2, 3] x, int64[{shape}] a) => (float[] y) {{ [bad] y = {call} }}"
    )
    with pytest.raises(Error, match="bad") as caught:
        engine(model, [floats(2, 3), operand])
    assert engine is interpreted or message in str(caught.value)


def test_a_branch_for_other_shapes_fails_only_when_it_is_taken():
    model = parse_model(BRANCHES_OF_TWO_SIZES, w=(5, 4))
    session = tinsmith.Session(tinsmith.compile(model))
    assert session.run(None, {"x": floats(1, 4), "c": np.array(True)})[0].shape == (2, 4)
    with pytest.raises(Error, match="the else branch cannot run"):
        session.run(None, {"x": floats(1, 4), "c": np.array(False)})


def test_a_session_describes_and_checks_containers():
    model = parse_model("""
        g (seq(float[]) s, optional(float[2]) o) => (int64 n, bool has) {
            n = SequenceLength(s)
            has = OptionalHasElement(o)
        }""")
    session = tinsmith.Session(tinsmith.compile(model))
    types = [x.type for x in session.get_inputs()]
    assert types == ["seq(tensor(float))", "optional(tensor(float))"]
    assert session.run(None, {"s": [floats(2), floats(1, 3)]}) == [2, False]
    assert session.run(["has"], {"s": [], "o": floats(2)}) == [True]
    with pytest.raises(Error, match="is a sequence"):
        session.run(None, {"s": floats(2)})


def test_random_numbers_have_their_distribution_and_repeat_with_a_seed():
    model = parse_model("""
        g (float[n] p) => (float[n] u, float[n] g, float[n] b) {
            u = RandomUniformLike<low = 1.0, high = 3.0, seed = 1.0>(p)
            g = RandomNormalLike<mean = 5.0, scale = 2.0, seed = 1.0>(p)
            b = Bernoulli<seed = 2.0>(p)
        }""")
    artifact, feeds = tinsmith.compile(model), {"p": np.full(40_000, 0.25, "f4")}
    session = tinsmith.Session(artifact)
    uniform, normal, flips = first = session.run(None, feeds)
    moments = [uniform.mean(), uniform.var(), normal.mean(), normal.std(), flips.mean()]
    np.testing.assert_allclose(moments, [2, 1 / 3, 5, 2, 0.25], rtol=0.03)
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.02
    assert not np.array_equal(session.run(None, feeds)[0], uniform)
    assert_same(tinsmith.Session(artifact).run(None, feeds), first, rtol=0, atol=0)


def test_floats_within_range_are_cast_to_nibbles():
    model = parse_model(
        "g (float[n] x) => (float[n] y) { t = Cast<to = 22>(x) y = Cast<to = 1>(t) }", 21
    )
    x = np.arange(-8.5, 8, 0.5, "f4")
    assert_same(compiled(model, [x]), [np.trunc(x)])


DETECTOR = """
    g (float[1, 8, 16, 16] x) => (float[m, 8] y, float[1, 1, 8] last)
    <int64[3] rows = {256, 1, 8}, int64[2] flat = {256, 8}, int64 zero = {0}, float least = {0}> {
        [features] c = Conv<pads = [1, 1, 1, 1]>(x, k)
        t = Transpose<perm = [0, 2, 3, 1]>(c)
        steps = Reshape(t, rows)
        [memory] all, last = RNN<hidden_size = 8, activations = ["Softsign"]>(steps, w, r)
        table = Reshape(t, flat)
        score = Gather<axis = 1>(table, zero)
        keep = Greater(score, least)
        [select] chosen = Compress<axis = 0>(table, keep)
        y = Sigmoid(chosen)
    }"""


@pytest.fixture
def detector():
    return parse_model(DETECTOR, k=(8, 8, 3, 3), w=(1, 8, 8), r=(1, 8, 8))


def test_an_npu_takes_what_lies_around_loops_and_selections(detector):
    x = floats(1, 8, 16, 16)
    session = tinsmith.Session(tinsmith.compile(detector, "tflite,cpu"))
    assert_same(session.run(None, {"x": x}), in_onnxruntime(detector, [x]), atol=1e-4)
    kernels = session.info()["kernels"]
    assert [k["device"] for k in kernels if "features" in k["nodes"]] == ["tflite"]
    findings = tinsmith.check_support(detector, "tflite,cpu")["findings"]
    assert {"memory", "select"} <= {node for finding in findings for node in finding["nodes"]}
    whole = tinsmith.Session(tinsmith.compile(detector, "tflite"))
    assert_same(whole.run(None, {"x": x}), in_onnxruntime(detector, [x]), atol=1e-4)


@pytest.mark.parametrize("target", ["cpu", "tflite,cpu"])
def test_layers_around_loops_and_selections_are_quantized(detector, target):
    x = floats(1, 8, 16, 16)
    module = tinsmith.load(detector)
    module.quantize([{"x": x}], target=target)
    assert any(module.walk("tin.quantize"))
    rows, last = tinsmith.Session(tinsmith.compile(module, target)).run(None, {"x": x})
    expected = in_onnxruntime(detector, [x])
    assert abs(len(rows) - len(expected[0])) < 8
    assert_same([last], expected[1:], atol=0.05)


def test_a_module_is_for_compiling_or_for_writing_back(detector):
    assert operators(exported(tinsmith.load(detector, keep_unknown_ops=True)))["RNN"] == 1
    module = tinsmith.load(detector, keep_unknown_ops=True, exportable=False)
    assert not any(module.walk("tin.opaque"))
    assert tinsmith.check_support(detector, "cpu")["findings"] == []
