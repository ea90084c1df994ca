"""Infinity, NaN, exact quotients, tiny weights and int64 in the files of NPUs."""

import numpy as np
import pytest
import tinsmith
from npu_models import Layer, resize, run_file
from numpy.testing import assert_allclose, assert_array_equal
from onnx_engines import in_onnxruntime
from quantization_models import convolutional
from small_models import model_of
from test_npu_limits import change, in_every_kernel

LOWEST = np.finfo("f4").min
EXTREMES = np.float32([0, 1, -2, 0.25, np.inf, -np.inf, LOWEST, -LOWEST, 3e38, 1e20, np.nan])


def assert_same_in_litert(layer, inputs):
    [expected] = in_onnxruntime(layer.model(), inputs)
    for actual in in_every_kernel(tinsmith.compile(layer.model(), "tflite"), inputs):
        assert_allclose(actual, expected, 1e-5, 1e-6)


@pytest.mark.parametrize("test", ["IsInf", "IsNaN", "IsInf<detect_negative=0>"])
@pytest.mark.parametrize(
    "nodes",
    [
        "a = Add(x, z)",
        "a = Sub(x, z)",
        "a = Mul(x, z)",
        "b = Add(x, z) a = Mul(b, s[0.001])",
        "b = Mul(x, z) a = Sub(b, b)",
        "b = Add(x, z) a = Relu(b)",
    ],
)
def test_a_test_for_infinity_sees_it(nodes, test):
    layer = Layer(f"{nodes} y = {test}(a)", (len(EXTREMES), 1), EXTREMES.shape)
    assert_same_in_litert(layer, [EXTREMES[:, None], EXTREMES])


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Conv(x, w[3,4,1,1])",
        "a = MatMul(x, w[10,3])",
        "a = MaxPool<kernel_shape=[2,2]>(x)",
        "a = AveragePool<kernel_shape=[6,6]>(x)",
        "b = Neg(x) a = ReduceMax(b, i[3])",
    ],
)
def test_a_test_for_infinity_sees_it_after_a_reduction(nodes):
    layer = Layer(f"{nodes} y = IsInf(a)")
    [x] = layer.inputs()
    x[0, 1, 0, 0] = np.inf
    x[0, 2, 8] = np.inf if "Reduce" in nodes else 0
    assert_same_in_litert(layer, [x])


@pytest.mark.parametrize(
    "nodes",
    [
        "q = Div(z, x) t = IsInf(q) y = Where(t, s[0], q)",
        "y = Div(z, x)",
        "a = Div(z, x) y = Pow(a, s[3])",
        "a = Log(x) b = Mul(a, s[10]) y = Add(b, z)",
        "t = Less(x, z) m = Where(t, s[-inf], s[0]) y = Add(m, z)",
    ],
)
def test_an_infinity_that_the_model_makes_reaches_the_output(nodes):
    assert_same_in_litert(
        Layer(nodes, (4,), (4,)), [np.float32([0, 1, 2, 0]), np.float32([1, 1, 3, -1])]
    )


def test_a_mask_of_the_lowest_float_stays_finite():
    layer = Layer("a = Add(x, z) p = Softmax(a) t = IsNaN(p) y = Where(t, s[0], p)", (3, 4), (3, 4))
    mask = np.float32([[0, -np.inf, 0, LOWEST], [-np.inf] * 4, [LOWEST] * 4])
    assert_same_in_litert(layer, [layer.inputs()[0], mask])


def test_an_ordinary_model_pays_nothing_for_infinity():
    norm = Layer("a = LayerNormalization(x, c[10], c[10]) y = Add(a, x)").model()
    for model, shapes in [(norm, None), (convolutional(), {"x0": (1, 3, 12, 12)})]:
        operators = tinsmith.compile(model, "tflite", shapes=shapes).info()["npu"]["operators"]
        assert not {"PRELU", "SELECT_V2"} & set(operators)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Exp(x)",
        "y = Max(x, z)",
        "y = Min(z, x)",
        "y = Max(x, c[10])",
        "y = ReduceMax(x, i[2])",
        "y = ReduceMin(x, i[2])",
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        "y = AveragePool<kernel_shape=[6,6]>(x)",
    ],
)
def test_a_nan_is_kept(nodes):
    layer = Layer(nodes, z=(10,))
    x, z = layer.inputs()
    x[0, 1, 0, 0] = np.nan
    assert_same_in_litert(layer, [x, z])


@pytest.mark.parametrize("attributes", ["pads=[1,0,2,1]", "strides=[2,3], dilations=[1,2]"])
@pytest.mark.parametrize("kernel", ["1,1", "1,2", "7,1", "2,3", "4,4", "3,5"])
def test_a_nan_stays_in_its_depthwise_window(kernel, attributes):
    layer = Layer(f"y = Conv<group=4, {attributes}>(x, w[4,1,{kernel}], c[4])")
    [x] = layer.inputs()
    x.flat[[0, 44, 135, 359]] = np.nan
    assert_same_in_litert(layer, [x])


def test_an_epsilon_outlasts_a_sum_that_cancels():
    layer = Layer("a = MatMul(x, w[2,1]) b = Add(a, s[1e-12]) y = Log(b)", (5, 2))
    model = layer.model()
    change(model, "w0", lambda _: [[1], [-1]])
    for actual in in_every_kernel(tinsmith.compile(model, "tflite"), [np.ones((5, 2), "f4")]):
        assert_allclose(actual, np.log(1e-12), 1e-6)


def test_an_outlier_does_not_reach_a_resized_pixel_that_has_no_share_of_it():
    layer = resize("linear", "half_pixel", "1,3", x=(1, 1, 2, 40))
    x = np.resize(np.float32([1e8, 1]), layer.x)
    for actual in in_every_kernel(tinsmith.compile(layer.model(), "tflite"), [x]):
        assert_array_equal(actual[..., 1::3], x)


def test_a_huge_angle_has_a_sine():
    artifact = tinsmith.compile(Layer("y = Sin(x)", (100,)).model(), "tflite")
    for actual in in_every_kernel(artifact, [np.geomspace(1e8, 3e38, 100, dtype="f4")]):
        assert abs(actual).max() <= 1


@pytest.mark.parametrize("target", ["tflite", "tosa"])
@pytest.mark.parametrize("code", [10, 16])
def test_a_cast_to_16_bits_and_back_rounds(code, target):
    bits = np.random.default_rng(0).integers(0, 2**32, 4000, "u4") & ~np.uint32([0, 0xFFF] * 2000)
    x = np.concatenate([bits.view("f4"), EXTREMES, np.float32([65519, 65520, 2049, 2051, 257])])
    x[abs(x) < np.finfo("f4").tiny] = 0
    layer = Layer(f"a = Cast<to={code}>(x) y = Cast<to=1>(a)", x.shape)
    artifact = tinsmith.compile(layer.model(), target)
    for actual in (in_every_kernel if target == "tflite" else run_file)(artifact, [x]):
        assert_array_equal(actual, in_onnxruntime(layer.model(), [x])[0])


def test_a_nan_stays_in_its_group_of_channels():
    layer = Layer("y = Conv<group=2>(x, w[6,2,3,3])")
    [x] = layer.inputs()
    x[0, 0, 4, 4] = np.nan
    [actual] = run_file(tinsmith.compile(layer.model(), "tosa"), [x])
    assert_allclose(actual, in_onnxruntime(layer.model(), [x])[0], 1e-4, 1e-5)


@pytest.mark.parametrize("target", ["tflite", "tosa"])
@pytest.mark.parametrize(
    ("nodes", "power", "factor"),
    [
        ("a = Div(x, s[41])", 1, 41),
        ("a = Div(x, z)", 2, 1),
        ("a = Sqrt(x)", 2, 1),
        ("a = ReduceMean(x, i[3])", 1, 1),
        ("a = AveragePool<kernel_shape=[1,41], pads=[0,1,0,0]>(x)", 1, 1),
    ],
)
def test_a_whole_quotient_is_exact(nodes, power, factor, target):
    whole = np.arange(1, 301, dtype="f4").reshape(1, 1, -1, 1) * np.ones(41, "f4")
    layer = Layer(f"{nodes} f = Floor(a) g = Ceil(a) y = Add(f, g)", whole.shape, whole.shape)
    artifact = tinsmith.compile(layer.model(), target)
    run = in_every_kernel if target == "tflite" else run_file
    for actual in run(artifact, [factor * whole**power, whole]):
        assert_array_equal(actual, 2 * whole[..., : actual.shape[3]])


@pytest.mark.parametrize("target", ["tflite", "tosa"])
def test_softplus_keeps_its_digits_near_zero(target):
    x = np.linspace(-40, 5, 200, dtype="f4")
    [actual] = run_file(tinsmith.compile(Layer("y = Softplus(x)", x.shape).model(), target), [x])
    assert_allclose(actual, np.logaddexp(0, x.astype("f8")), 5e-5)


@pytest.mark.parametrize("factor", [1e-7, 1e6])
def test_an_output_whose_weights_do_not_fit_f16_keeps_its_digits(factor):
    layer = Layer("y = Gemm<transB=1>(x, w[8,64])", (3, 64))
    model, inputs = layer.model(), layer.inputs()
    change(model, "w0", lambda w: w * np.where(np.arange(8) == 5, factor, 1)[:, None])
    [actual] = run_file(tinsmith.compile(model, "tflite", precision="f16"), inputs)
    assert_allclose(actual[:, 5], in_onnxruntime(model, inputs)[0][:, 5], 1e-2)


UNPROVED = {
    "product": "a = Cast<to=7>(x) b = Mul(a, k) y = Cast<to=1>(b)",
    "sum": "a = Cast<to=7>(x) b = ReduceSum(a) c = Cast<to=1>(b) y = Expand(c, four)",
    "float": "f = Cast<to=1>(x) g = Mul(f, f) a = Cast<to=7>(g) b = Add(a, k) y = Cast<to=1>(b)",
}
PROVED = {
    "flags": "t = Less(x, zero) a = Cast<to=7>(t) b = Mul(a, k) y = Cast<to=1>(b)",
    "clip": "a = Cast<to=7>(x) c = Clip(a, low, high) b = Mul(c, k) y = Cast<to=1>(b)",
    "index": "f = Cast<to=1>(x) a = ArgMax(f) b = Mul(a, k) c = Cast<to=1>(b) y = Expand(c, four)",
}


def with_int64(nodes):
    return model_of(f"""
        g (int32[4] x) => (float[4] y)
        <int64 k = {{1000000}}, int64 low = {{-9}}, int64 high = {{2000}}, int32 zero = {{0}},
         int64[1] four = {{4}}> {{ {nodes} }}""")


@pytest.mark.parametrize("target", ["tflite", "tosa", "tosa,cpu"])
@pytest.mark.parametrize("name", UNPROVED | PROVED)
def test_int64_is_narrowed_only_where_it_fits(name, target):
    model = with_int64((UNPROVED | PROVED)[name])
    feeds = {"x": np.int32([-1, 2000, 2**31 - 1, 86400])}
    if target == "tosa" and name in UNPROVED:
        with pytest.raises(tinsmith.Error, match=r"not known to fit in int32.*--narrow-int64"):
            tinsmith.compile(model, target)
        return
    [actual] = tinsmith.Session(tinsmith.compile(model, target)).run(None, feeds)
    assert_array_equal(actual, in_onnxruntime(model, [feeds["x"]])[0])


@pytest.mark.parametrize("target", ["tflite", "tosa"])
def test_int64_is_narrowed_on_request(target):
    model = model_of("g (int64[2] x) => (int64[2] y) { y = Add(x, x) }")
    [actual] = run_file(tinsmith.compile(model, target, narrow_int64=True), [np.int32([3, -4])])
    assert_array_equal(actual, np.int32([6, -8]), strict=True)
    with pytest.raises(tinsmith.Error, match="leave out --narrow-int64"):
        tinsmith.compile(model, f"{target},cpu", narrow_int64=True)


def test_int64_that_may_not_fit_is_left_to_the_interpreter():
    model, x = with_int64(UNPROVED["product"].replace("Cast<to=1>", "Identity")), np.int32([3] * 4)
    model.graph.output[0].type.tensor_type.elem_type = 7
    artifact = tinsmith.compile(model, "verisilicon-int8,tflite")
    assert any("--narrow-int64" in one["reason"] for one in artifact.info()["npu"]["leftovers"])
    assert_array_equal(run_file(artifact, [x * 10**6])[0], np.int64(x) * 10**12)


def test_an_int64_port_is_not_narrowed_unasked():
    model = model_of("g (int64[2] x) => (int64[2] y) { y = Identity(x) }")
    with pytest.raises(tinsmith.Error, match=r"the input 'x' is int64.*--narrow-int64"):
        tinsmith.compile(model, "tosa")


def test_tflite_keeps_every_bit_of_int64():
    model = model_of("""
        g (int64[3] x) => (int64[3] y)
        <int64 low = {-9007199254740993}, int64 high = {9223372036854775806}> {
            y = Clip(x, low, high)
        }""")
    [actual] = run_file(tinsmith.compile(model, "tflite"), [np.int64([-(2**62), 5, 2**63 - 1])])
    assert actual.tolist() == [-(2**53) - 1, 5, 2**63 - 2]
