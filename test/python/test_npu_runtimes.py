"""Each layer in TFLite Micro and on Qualcomm's HTP back end, against ONNX Runtime."""

from importlib.util import find_spec

import numpy as np
import pytest
import tinsmith
from npu_models import FLOAT_LAYERS, LAYERS, content
from onnx_engines import in_onnxruntime
from test_npu_layers import COARSE_IN_INT16, assert_within
from tinsmith.drivers import Qnn, TfliteMicro

# A Snapdragon 8 Gen 3. The chip that is emulated by default runs only some formulas in floats.
WITH_FLOATS = {"soc_model": "57"}
needs_htp = pytest.mark.skipif(
    not find_spec("onnxruntime_qnn"), reason="./dev test --all installs onnxruntime-qnn"
)


def in_micro(artifact, inputs):
    """In an arena of the stated size."""
    return TfliteMicro()(content(artifact))(list(inputs))


@pytest.mark.parametrize("name", LAYERS | FLOAT_LAYERS)
def test_floats_in_micro(name):
    layer = (LAYERS | FLOAT_LAYERS)[name]
    model, inputs = layer.model(), layer.inputs()
    [actual] = in_micro(tinsmith.compile(model, "tflite-micro"), inputs)
    np.testing.assert_allclose(actual, in_onnxruntime(model, inputs)[0], 1e-4, 1e-5)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("name", LAYERS)
def test_integers_in_micro(name, dtype):
    model, inputs = LAYERS[name].quantized(dtype, by_channel=dtype != "uint8")
    [actual] = in_micro(tinsmith.compile(model, "tflite-micro"), inputs)
    # It resizes int16 only by matmuls, whose weights have eight bits.
    coarse = COARSE_IN_INT16 | dict.fromkeys(["resize-linear", "resize-asymmetric"], 256)
    units = coarse.get(name, 1) if dtype == "int16" else 1
    assert_within(units, actual, in_onnxruntime(model, inputs)[0])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_file_for_qnn_means_what_the_model_does(name, dtype):
    model, inputs = LAYERS[name].quantized(dtype)
    [actual] = Qnn()(content(tinsmith.compile(model, "qnn")))(inputs)
    units = COARSE_IN_INT16.get(name, 1) if dtype == "int16" else 1
    assert_within(units, actual, in_onnxruntime(model, inputs)[0])


@needs_htp
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("name", [name for name in LAYERS | FLOAT_LAYERS if name != "constant"])
def test_the_htp_takes_each_layer(name, dtype):
    model, inputs = (LAYERS | FLOAT_LAYERS)[name].quantized(dtype)
    options = WITH_FLOATS if name in ("softplus", "erf", "rounding") else {}
    [actual] = Qnn(htp=True, options=options)(content(tinsmith.compile(model, "qnn")))(inputs)
    # It requantizes with short multipliers, and narrows a matmul's second operand to 8 bits.
    assert_within(512 if dtype == "int16" else 4, actual, in_onnxruntime(model, inputs)[0])
