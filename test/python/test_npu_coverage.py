"""The ops that no NPU is made for, in LiteRT and in TFLite Micro, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
import tinsmith
from npu_models import Layer, content, run_file
from numpy.testing import assert_allclose, assert_array_equal
from onnx_engines import in_onnxruntime
from small_models import model_of
from test_npu_runtimes import needs_htp
from tinsmith.drivers import LiteRT, Qnn, TfliteMicro

RUNTIMES = {"tflite": LiteRT(), "tflite-micro": TfliteMicro()}
WHOLE = "a = Mul(x, s[20]) n = Cast<to=6>(a) b = Mul(z, s[3]) d = Cast<to=6>(b)"
INDICES = "e = Abs(z) f = Min(e, s[2.5]) k = Cast<to=7>(f)"
BODY = """g (int64 i, bool c, float[2, 3] h) => (bool go, float[2, 3] next, float[2, 3] seen) {
    go = Identity(c) u = Mul(h, x) next = Tanh(u) seen = Neg(h) }"""
SEQUENCE, VOLUME = (5, 2, 3), (1, 2, 4, 5, 6)
LAYERS = {
    "top-k": Layer("y, k = TopK(x, i[3])", (4, 9)),
    "least-k": Layer("a = Floor(x) v, y = TopK<axis=0, largest=0>(a, i[3])", (7, 2)),
    "remainder": Layer("y = Mod<fmod=1>(x, z)", z=(10,)),
    "modulo": Layer(
        f"{WHOLE} o = Abs(d) p = Cast<to=6>(s[1]) q = Add(o, p) y = Mod(n, q)", z=(10,)
    ),
    "gather-elements": Layer(f"{INDICES} y = GatherElements<axis=1>(x, k)", (4, 3), (4, 5)),
    "scatter-sum": Layer(
        f'{INDICES} y = ScatterElements<axis=1, reduction="add">(x, k, z)', (4, 3), (4, 5)
    ),
    "scatter-last": Layer(f"{INDICES} y = ScatterElements<axis=1>(x, k, z)", (4, 3), (4, 5)),
    "conv-3d": Layer(
        "y = Conv<pads=[1,1,0,1,1,0], strides=[2,1,2]>(x, w[3,2,3,3,2], c[3])", VOLUME
    ),
    "max-pool-3d": Layer("y = MaxPool<kernel_shape=[2,3,2], strides=[2,1,2]>(x)", VOLUME),
    "average-pool-3d": Layer("y = AveragePool<kernel_shape=[2,2,3]>(x)", VOLUME),
    "integer-matmul": Layer(
        "a = QuantizeLinear(x, s[0.03]) b = QuantizeLinear(z, s[0.03]) y = MatMulInteger(a, b)",
        (3, 300),
        (300, 4),
    ),
    "resize-one-pixel": Layer('y = Resize<mode="linear">(x, , , i[1,4,5,7])', (1, 4, 1, 1)),
    "lstm": Layer(
        'y = LSTM<hidden_size=4, direction="bidirectional">(x, w[2,16,3], w[2,16,4], c[2,32])',
        SEQUENCE,
    ),
    "gru": Layer("v, y = GRU<hidden_size=4>(x, w[1,12,3], w[1,12,4], c[1,24])", SEQUENCE),
    "loop": Layer(f"n = Squeeze(i[4]) last, y = Loop<body = {BODY}>(n, , z)", (2, 3), (2, 3)),
    "branch": Layer(
        "t = ReduceSum<keepdims=0>(x) k = Less(t, s[0]) y = If(k) <"
        "then_branch = g () => (float[3] a) { a = Exp(x) },"
        "else_branch = g () => (float[3] b) { b = Neg(x) }>",
        (3,),
    ),
    "arcs": Layer("t = Tanh(x) a = Asin(t) b = Acos(t) d = Atan(x) y = Sum(a, b, b, d)"),
    "hyperbolas": Layer("a = Sinh(x) b = Cosh(x) d = Asinh(x) y = Concat<axis=0>(a, b, d)"),
    "exact-doubles": Layer("a = Cast<to=11>(x) b = Floor(a) d = Max(a, b) y = Cast<to=1>(d)"),
}


def run(model, target, inputs, **options):
    drivers = {"tflite": RUNTIMES[target]}
    session = tinsmith.Session(tinsmith.compile(model, target, **options), drivers=drivers)
    return session.run(None, dict(zip((x.name for x in model.graph.input), inputs, strict=True)))


@pytest.mark.parametrize("target", RUNTIMES)
@pytest.mark.parametrize("name", LAYERS)
def test_each(name, target):
    model, inputs = LAYERS[name].model(), LAYERS[name].inputs()
    [actual], [expected] = run(model, target, inputs), in_onnxruntime(model, inputs)
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, 1e-4, 1e-5)


def test_doubles_are_narrowed_only_when_that_is_asked_for():
    model, x = model_of("g (double[3] x) => (double[3] y) { y = Exp(x) }"), np.float32([0, 1, -2])
    with pytest.raises(tinsmith.Error, match="--narrow-float64"):
        tinsmith.compile(model, "tflite")
    assert_allclose(run(model, "tflite", [x], narrow_float64=True)[0], np.exp(x), 1e-6)


def test_doubles_at_the_ports_stay():
    model = model_of(
        "g (double[3] x) => (double[3] y) { a = Cast<to=1>(x) b = Neg(a) y = Cast<to=11>(b) }"
    )
    [y] = run(model, "tflite", [np.array([0.1, np.nan, 1e300])])
    assert_array_equal(y, -np.float64(np.float32([0.1, np.nan, np.inf])), strict=True)


def candidates(seed, classes):
    """Crowded boxes, of which some have no area and some have their corners swapped."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 12, (1, 40, 2))
    boxes = np.concatenate([corners, corners + rng.integers(-1, 7, (1, 40, 2))], 2)
    scores = rng.permutation(classes * 40).reshape(1, classes, 40) / (classes * 40)
    return [np.float32(boxes), np.float32(scores)]


def suppression(classes, centred=0):
    return model_of(f"""g (float[1, 40, 4] boxes, float[1, {classes}, 40] scores) => (int64[n, 3] y)
        <int64[1] most = {{6}}, float[1] overlap = {{0.3}}, float[1] least = {{0.8125}}> {{
        y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap, least)
        }}""")


def filtered(ending, outputs):
    """As PyTorch exports `nms(boxes[found], scores[found])[:5]`."""
    return model_of(f"""g (float[1, 40, 4] boxes, float[1, 1, 40] scores) => ({outputs})
        <int64[1] all = {{9223372036854775807}}, float[1] overlap = {{0.3}}, float least = {{0.7}},
         int64[1] zero = {{0}}, int64[1] five = {{5}}, int64[1] flat = {{-1}}, int64 two = {{2}},
         int64[2] both = {{0, 1}}> {{
        every = Reshape(scores, flat) isFound = Greater(every, least)
        places = NonZero(isFound) rows = Transpose(places)
        rectangles = Squeeze(boxes, zero) some = GatherND(rectangles, rows)
        best = GatherND(every, rows) a = Unsqueeze(some, zero) b = Unsqueeze(best, both)
        triples = NonMaxSuppression(a, b, all, overlap) column = Gather<axis=1>(triples, two)
        kept = Slice(column, zero, five) {ending} }}""")


DETECTORS = {
    "one-class": (suppression(1), 1),
    "three-classes": (suppression(3), 3),
    "centred": (suppression(2, centred=1), 2),
    "filtered": (
        filtered("y = Gather(some, kept) s = Gather(best, kept)", "float[n, 4] y, float[n] s"),
        1,
    ),
    # These numbers count only the boxes that passed the filter.
    "filtered-indices": (filtered("y = Identity(kept)", "int64[n] y"), 1),
}


@pytest.mark.parametrize("target", RUNTIMES)
@pytest.mark.parametrize("name", DETECTORS)
def test_a_detectors_tail(name, target):
    model, classes = DETECTORS[name]
    artifact = tinsmith.compile(model, target)
    assert artifact.info()["outputs"][-1]["name"] == "y_count"
    session = tinsmith.Session(artifact, drivers={"tflite": RUNTIMES[target]})
    nothing = [np.zeros_like(x) for x in candidates(0, classes)]
    for inputs in (*(candidates(seed, classes) for seed in range(6)), nothing):
        results = session.run(None, dict(zip(["boxes", "scores"], inputs, strict=True)))
        for actual, expected in zip(results, in_onnxruntime(model, inputs), strict=True):
            assert_array_equal(actual, expected)


def test_a_filter_before_a_suppression_moves_no_rows():
    operators = tinsmith.compile(DETECTORS["filtered"][0], "tflite").info()["npu"]["operators"]
    assert "NON_MAX_SUPPRESSION_V4" in operators and "CUMSUM" not in operators


def test_rows_past_the_count_are_filled():
    model, inputs = suppression(3), candidates(1, 3)
    [expected], (rows, [count]) = (
        in_onnxruntime(model, inputs),
        run_file(tinsmith.compile(model, "tflite"), inputs),
    )
    assert count == len(expected) < len(rows) == 18
    assert (rows[count:] == -1).all()


@needs_htp
@pytest.mark.parametrize("op", ["Div", "Mod", "Mod<fmod=1>"])
def test_the_htp_truncates_a_quotient(op):
    model = model_of(f"g (int32[8] x, int32[8] z) => (int32[8] y) {{ y = {op}(x, z) }}")
    inputs = [np.int32([7, -7, 7, -7, 8, 9999, 0, 5]), np.int32([4, 4, -4, -4, 4, 100, 3, 6])]
    [y] = Qnn(htp=True)(content(tinsmith.compile(model, "qnn")))(inputs)
    assert_array_equal(y, in_onnxruntime(model, inputs)[0])


@needs_htp
@pytest.mark.parametrize("name", ["one-class", "three-classes", "filtered"])
def test_a_detectors_tail_on_the_htp(name):
    model, classes = DETECTORS[name]
    module = tinsmith.load(model)
    samples = [dict(zip(module.inputs, candidates(x, classes), strict=True)) for x in range(4)]
    module.quantize(samples, target="qnn", max_error=np.inf)
    artifact = tinsmith.compile(module, "qnn")
    onnx.checker.check_model(content(artifact))
    ours, exact = (
        tinsmith.Session(artifact, drivers={"qnn": Qnn(htp=htp)}).run(None, samples[0])[0]
        for htp in (True, False)
    )
    assert len(exact) > 2
    assert_allclose(ours, exact, atol=0.1)


def test_a_sort_after_a_suppression_sees_every_box():
    """Only the first rows of the result are read, but any box may come first."""
    model = model_of("""g (float[1, 40, 4] boxes, float[1, 1, 40] scores) => (float[n] y)
        <int64[1] all = {40}, float[1] overlap = {0.3}, int64[1] flat = {-1}, int64 two = {2},
         int64[1] few = {3}> {
        triples = NonMaxSuppression(boxes, scores, all, overlap) kept = Gather<axis=1>(triples, two)
        every = Reshape(scores, flat) best = Gather(every, kept)
        y, places = TopK<largest=0>(best, few) }""")
    inputs = candidates(0, 1)
    assert_array_equal(run(model, "tflite", inputs)[0], in_onnxruntime(model, inputs)[0])


def test_many_classes_fit_a_microcontroller():
    model, inputs = suppression(800), candidates(0, 800)
    [actual], [expected] = run(model, "tflite-micro", inputs), in_onnxruntime(model, inputs)
    assert_array_equal(actual, expected)
