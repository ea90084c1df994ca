"""Resizes in the files of NPUs, as one op and as models spell them out."""

import numpy as np
import onnx
import pytest
import tinsmith
from npu_models import Layer, resize, run_file
from numpy.testing import assert_allclose, assert_array_equal
from onnx_engines import in_onnxruntime
from quantization_models import distance
from test_npu_limits import Op, in_every_kernel, operators_of

CONV = "a = Conv(x, w[4,4,1,1])"
LAST = "y = Conv(b, w[3,4,1,1])"
CROP = 'mode="linear", coordinate_transformation_mode="tf_crop_and_resize"'
# The nodes from `a` to `b`, and the operator that they become in int8.
UPSAMPLERS = {
    "nearest": ("b = Resize(a, , f[1,1,2,2])", Op.RESIZE_NEAREST_NEIGHBOR),
    "linear": ('b = Resize<mode="linear">(a, , f[1,1,2,2])', Op.RESIZE_BILINEAR),
    "cubic": ('b = Resize<mode="cubic">(a, , f[1,1,1,2])', Op.FULLY_CONNECTED),
    "crop": (
        f"b = Resize<{CROP}>(a, f[0,0,0,0.2,1,1,1,0.9], , i[1,4,9,13])",
        Op.FULLY_CONNECTED,
    ),
    "expanded": (
        "r = Reshape(a, i[1,4,9,1,10,1]) e = Expand(r, i[1,4,9,2,10,2]) "
        "b = Reshape(e, i[1,4,18,20])",
        Op.RESIZE_NEAREST_NEIGHBOR,
    ),
}


def codes_of(artifact):
    return [code for code, _, _ in operators_of(artifact)]


@pytest.mark.parametrize("name", UPSAMPLERS)
def test_a_quantized_upsampling_is_one_operator(name):
    nodes, code = UPSAMPLERS[name]
    layer = Layer(f"{CONV} {nodes} {LAST}")
    [x], module = layer.inputs(), tinsmith.load(layer.model())
    module.quantize([{"x": x}], target="tflite", max_error=np.inf)
    assert bool(list(module.walk("tin.resize"))) == (name in ("nearest", "linear", "cubic"))
    [expected] = in_onnxruntime(layer.model(), [x])
    # The exported model has lost the record of its quantization.
    for model in (module, onnx.load_from_string(module.to_onnx())):
        artifact = tinsmith.compile(model, "tflite")
        codes = codes_of(artifact)
        assert codes.count(code) == 1
        assert not {Op.GATHER, Op.MUL, Op.ADD, Op.TILE} & set(codes)
        assert distance(run_file(artifact, [x])[0], expected) < 0.03


@pytest.mark.parametrize("target", ["tflite", "tosa"])
@pytest.mark.parametrize("grid", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_float_taps(mode, grid, target):
    layer = resize(mode, grid, "3,0.7")
    [expected] = in_onnxruntime(layer.model(), layer.inputs())
    [actual] = run_file(tinsmith.compile(layer.model(), target), layer.inputs())
    assert_allclose(actual, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_nan_reaches_only_the_pixels_that_have_a_share_of_it(mode):
    layer = resize(mode, "half_pixel", "1,3", x=(1, 1, 2, 40))
    x = np.resize(np.float32([np.nan, 1, 2, 3]), layer.x)
    for actual in in_every_kernel(tinsmith.compile(layer.model(), "tflite"), [x]):
        assert_array_equal(np.isnan(actual[..., 1::3]), np.isnan(x))


@pytest.mark.parametrize("factors", ["2,2", "3,1.5"])
def test_an_infinity_that_is_tested_for_outlasts_an_interpolation(factors):
    resized = f'b = Resize<mode="linear">(a, , f[1,1,{factors}])'
    layer = Layer(f"p = Relu(x) a = Log(p) {resized} c = IsInf(b) y = Cast<to=1>(c)")
    [x] = layer.inputs()
    # A pixel is infinite where one that is not positive has a share of it.
    [share] = in_onnxruntime(resize("linear", "half_pixel", factors).model(), [np.float32(x <= 0)])
    for actual in in_every_kernel(tinsmith.compile(layer.model(), "tflite"), [x]):
        assert_array_equal(actual, share > 1e-4)
