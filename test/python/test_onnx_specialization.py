"""Names as hints, inputs with defaults, and ranks and axes that only a run knows.

An artifact that stands alone, a session and the optimized file are each compared with ONNX Runtime.
"""

import numpy as np
import onnx
import onnxruntime
import pytest
import tinsmith
from onnx_engines import assert_same
from test_commands import succeed, tinsmith_command

rng = np.random.default_rng(0)


def r(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def parse(graph, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {graph}')


def peer(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def each(name, *arrays, **others):
    return [{name: x} | others for x in arrays]


#: One artifact takes all of the feeds.
GENERAL = {
    "one name for unrelated axes": (
        "(float[n] a, float[n] b) => (y, z) { y = Neg(a) z = Relu(b) }",
        each("a", r(2), r(5), b=r(5)),
    ),
    "one name for axes that broadcast": (
        "(float[n, n] a, float[n, n] b) => (y) { y = Add(a, b) }",
        each("b", r(3, 2), r(1, 2), r(3, 1), a=r(3, 2)),
    ),
    "one name for joined axes": (
        "(float[n, 2] a, float[n, 2] b) => (y) { y = Concat<axis = 0>(a, b) }",
        each("a", r(0, 2), r(3, 2), b=r(1, 2)),
    ),
    "an empty cache in the branch that is not taken": (
        """(float[b, n, 4] x, float[b, n, 4] past, bool[1] reuse) => (y) {
            y = If(reuse) <then_branch = t () => (float[] k) { k = Add(past, x) },
                           else_branch = e () => (float[] l) { l = Neg(x) }> }""",
        [
            dict(x=r(1, 5, 4), past=r(1, 0, 4), reuse=np.array([False])),
            dict(x=r(1, 5, 4), past=r(1, 5, 4), reuse=np.array([True])),
        ],
    ),
    "a squeeze without axes": (
        "(float[a, b, 2] x) => (y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> "
        "{ s = Squeeze(x) y = MatMul(s, w) }",
        each("x", r(1, 1, 2), r(1, 3, 2), r(2, 1, 2), r(2, 3, 2)),
    ),
    "a slice from minus zero": (
        """(float[n] x) => (y) <int64[1] two = {2}, int64[1] end = {9223372036854775807}> {
            n = Shape(x) half = Div(n, two) minus = Neg(half) y = Slice(x, minus, end) }""",
        each("x", r(5), r(2), r(1)),
    ),
    "an If between ranks": (
        """(float[2, 3] x, bool flat) => (y) {
            s = If(flat) <then_branch = t () => (float[] k) { k = ReduceSum<keepdims = 0>(x) },
                          else_branch = e () => (float[] l) { l = Identity(x) }>
            y = Exp(s) }""",
        each("flat", np.array(True), np.array(False), x=r(2, 3)),
    ),
    "the axes of a reduction": (
        "(float[2, 3, 4] x, int64[k] axes) => (y) { y = ReduceSum<keepdims = 0>(x, axes) }",
        each("axes", ints(1), ints(-1, 0), ints(), x=r(2, 3, 4)),
    ),
    "the axes of an unsqueeze": (
        "(float[6] x, int64[2] axes) => (y) { y = Unsqueeze(x, axes) }",
        each("axes", ints(0, 1), ints(2, 0), ints(-1, -2), x=r(6)),
    ),
    "the axis of a running sum": (
        "(float[2, 3] x, int64 axis) => (y) { y = CumSum(x, axis) }",
        each("axis", np.array(0), np.array(-1), x=r(2, 3)),
    ),
    "the axes of a slice and a pad": (
        "(float[4, 5] x, int64[1] axes) => (y) <int64[1] s = {1}, int64[1] e = {3}, "
        'int64[2] p = {2, 1}> { c = Slice(x, s, e, axes) y = Pad(c, p, "", axes) }',
        each("axes", ints(0), ints(-1), x=r(4, 5)),
    ),
    "a shape of any length": (
        "(float[12] x, int64[k] shape) => (y) { y = Reshape(x, shape) }",
        each("shape", ints(12), ints(3, -1), ints(2, 2, 3), x=r(12)),
    ),
    "an input of unstated rank": (
        "(float[] x) => (y) { s = Softmax(x) y = Neg(s) }",
        each("x", r(3), r(2, 3), r(2, 1, 2, 3)),
    ),
    "a loop that changes a rank": (
        """(float x, int64 count) => (y) <float[2, 1] c = {1, 2}> {
            y = Loop(count, "", x) <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {
                on = Identity(go) w = Add(v, c) }> }""",
        each("count", np.array(0), np.array(3), x=r()),
    ),
    "a filter that is an input": (
        "(float[1, 2, h, w] x, float[3, 2, a, b] f) => (y) { y = Conv<strides = [2, 1]>(x, f) }",
        each("f", r(3, 2, 2, 3), r(3, 2, 1, 1), x=r(1, 2, 6, 5)),
    ),
    "an output of a norm that nothing reads": (
        "(float[2, 4] x) => (y) <float[4] g = {1, 2, 3, 4}> "
        "{ y, mean, deviation = LayerNormalization(x, g) }",
        each("x", r(2, 4)),
    ),
    "a dropout of nothing in training": (
        "(float[3] x) => (y) <float none = {0}, bool on = {1}> { y, kept = Dropout(x, none, on) }",
        each("x", r(3)),
    ),
    "a domain without its import": (
        "(float[3] x) => (y) { y = com.microsoft.Gelu(x) }",
        each("x", r(3)),
    ),
}
#: A session compiles these again for some of the feeds.
SPECIAL = {
    "an input with a default": (
        "(float[2] x, float gain = {2.0}) => (y) { y = Mul(x, gain) }",
        [dict(x=r(2)), dict(x=r(2), gain=np.array(3, "f4")), dict(x=r(2))],
    ),
    "a default that is a shape": (
        "(float[6] x, int64[2] shape = {2, 3}) => (y) { y = Reshape(x, shape) }",
        [dict(x=r(6)), dict(x=r(6), shape=ints(6, 1)), dict(x=r(6), shape=ints(1, -1))],
    ),
    "two inputs of unstated rank": (
        "(float[] a, float[] b) => (y) { y = MatMul(a, b) }",
        [dict(a=r(3), b=r(3, 2)), dict(a=r(2, 4, 3), b=r(3)), dict(a=r(5), b=r(5, 1))],
    ),
    "names that a convolution relies on": (
        "(float[n, 1, s, s] x, float[n, 1, s, s] b) => (y) <float[1, 1, 1, 1] w = {2}> "
        "{ c = Conv(x, w) y = Add(c, b) }",
        each("b", r(2, 1, 3, 3), r(1, 1, 3, 1), x=r(2, 1, 3, 3)),
    ),
}


def check(session, model, calls):
    for feeds in calls:
        expected = peer(model.SerializeToString()).run(None, feeds)
        assert_same(session.run(None, feeds), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", GENERAL)
def test_one_artifact_takes_every_call(name, tmp_path):
    model, calls = parse(GENERAL[name][0]), GENERAL[name][1]
    tinsmith.compile(model).save(tmp_path / "m.tin")
    check(tinsmith.Session(tmp_path / "m.tin"), model, calls)


@pytest.mark.usefixtures("lavapipe")
@pytest.mark.sample(4)
@pytest.mark.parametrize("name", GENERAL)
def test_so_does_one_for_vulkan(name):
    model, calls = parse(GENERAL[name][0]), GENERAL[name][1]
    check(tinsmith.Session(tinsmith.compile(model, "vulkan")), model, calls)


@pytest.mark.parametrize("name", SPECIAL)
def test_a_session_compiles_for_the_calls_that_it_meets(name):
    model, calls = parse(SPECIAL[name][0]), SPECIAL[name][1]
    check(tinsmith.InferenceSession(model), model, calls)


@pytest.mark.parametrize("name", [x for x in GENERAL | SPECIAL if "default" not in x])
def test_the_optimized_model_takes_every_call(name):
    graph, calls = (GENERAL | SPECIAL)[name]
    check(peer(tinsmith.optimize(parse(graph)).to_onnx()), parse(graph), calls)


def test_an_optimized_model_is_fed_a_default_whose_shape_is_given():
    graph, calls = SPECIAL["an input with a default"]
    content = tinsmith.optimize(parse(graph), shapes={"gain": ()}).to_onnx()
    check(peer(content), parse(graph), calls[1:2])


def test_axes_that_an_operator_needs_equal_are_checked():
    model = parse("(float[2, k] a, float[k, 3] b) => (y) { [product] y = MatMul(a, b) }")
    for session in tinsmith.Session(tinsmith.compile(model)), tinsmith.InferenceSession(model):
        with pytest.raises(tinsmith.Error, match=r"\b4\b.*\b5\b|\b5\b.*\b4\b"):
            session.run(None, dict(a=r(2, 4), b=r(5, 3)))


def test_a_bad_axis_is_an_error_of_the_run():
    session = tinsmith.Session(tinsmith.compile(parse(GENERAL["the axes of a reduction"][0])))
    with pytest.raises(tinsmith.Error, match=r"ReduceSum.*must exist at rank 3"):
        session.run(None, dict(x=r(2, 3, 4), axes=ints(3)))


def test_an_artifact_says_what_it_must_be_told():
    with pytest.raises(tinsmith.InputsNeededError, match="--shape") as caught:
        tinsmith.compile(parse(SPECIAL["two inputs of unstated rank"][0]))
    assert caught.value.ranks == ["a", "b"]


def test_the_commands_replace_a_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(SPECIAL["an input with a default"][0]), "m.onnx")
    np.save("x.npy", np.ones(2, "f4"))
    np.save("gain.npy", np.float32(3))
    succeed("compile m.onnx --constant gain=gain.npy -o pinned.tin")
    succeed("compile m.onnx --shape gain= --shape x=? -o fed.tin")
    both = "--input x=x.npy --input gain=gain.npy"
    for line in ["pinned.tin --input x=x.npy", f"fed.tin {both}", f"m.onnx {both}"]:
        succeed(f"run {line} -o y.npz")
        assert np.load("y.npz")["y"].tolist() == [3, 3]
    assert "no input named 'gain'" in tinsmith_command(f"run pinned.tin {both}").stderr


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("Affine<alpha = 2.0, beta = 0.5>", (3,)),
        ("Crop<border = [1, 0, 2, 1]>", (1, 2, 4, 5)),
        ("ImageScaler<scale = 0.5, bias = [1.0, 2.0]>", (1, 2, 2, 2)),
        ("MeanVarianceNormalization<across_channels = 1>", (2, 2, 3, 3)),
        ("ParametricSoftplus<alpha = 2.0, beta = 0.5>", (3,)),
        ("Scale<scale = 3.0>", (3,)),
        ("ScaledTanh<alpha = 2.0, beta = 0.5>", (3,)),
        ("ThresholdedRelu<alpha = 0.1>", (5,)),
    ],
)
def test_the_operators_that_onnx_has_dropped(node, shape):
    model = parse(f"(float{list(shape)} x) => (y) {{ y = {node}(x) }}", opset=8)
    check(tinsmith.Session(tinsmith.compile(model)), model, [{"x": r(*shape)}])


def test_the_nearest_pixel_is_aligned_with_the_results_corner():
    model = parse("""(float[2, 4] x) => (y) <float[2] scales = {0.6, 0.6}> {
        y = Resize<coordinate_transformation_mode = "align_corners",
                   nearest_mode = "floor">(x, "", scales) }""")
    check(tinsmith.Session(tinsmith.compile(model)), model, [{"x": r(2, 4)}])


def test_a_sum_of_f16_that_is_cast_to_f32_is_not_rounded():
    model = parse("(float16[9] a, float16[9] b) => (y) { s = Add(a, b) y = Cast<to = 1>(s) }")
    a, b = r(2, 9).astype(np.float16)
    [y] = tinsmith.Session(tinsmith.compile(model)).run(None, dict(a=a, b=b))
    assert y.tolist() == (a.astype("f4") + b).tolist()
