"""Dynamic dimensions as TFLite's shape signatures, against ONNX Runtime at several sizes."""

import numpy as np
import pytest
import tinsmith
from ai_edge_litert.interpreter import Interpreter
from npu_models import FLOAT_LAYERS, LAYERS, Layer, content
from onnx_engines import in_onnxruntime
from quantization_models import distance

SIZES = (1, 2, 13, 40, 67)
EXTRA = {
    "class-token": Layer(
        "n = Shape<end=1>(x) s = Concat<axis=0>(n, i[1,6]) t = Expand(c[1,1,6], s) "
        "y = Concat<axis=1>(t, x)",
        (2, 5, 6),
    ),
    "lstm": Layer(
        "t = Transpose<perm=[1,0,2]>(x) y = LSTM<hidden_size=4>(t, w[1,16,3], w[1,16,4])", (2, 5, 3)
    ),
}
POSITIONS = "n = Shape<start=1, end=2>(x) p = Slice(c[1,100,8], i[0], n, i[1]) a = Add(x, p)"
ATTENTION = Layer(
    f"{POSITIONS} q = MatMul(a, w[8,8]) h = Reshape(q, i[0,0,2,4]) "
    "r = Transpose<perm=[0,2,1,3]>(h) k = Transpose<perm=[0,2,3,1]>(h) s = MatMul(r, k) "
    "e = Softmax(s) m = MatMul(e, r) t = Transpose<perm=[0,2,1,3]>(m) u = Reshape(t, i[0,0,8]) "
    "y = LayerNormalization(u, c[8], c[8])",
    (2, 5, 8),
)


def dynamic(layer, **names):
    """`names` has the axes of `x` that are dynamic."""
    model = layer.model()
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    for name, axis in names.items():
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    return model


def assert_matches(model, session, feeds):
    [actual], [expected] = session.run(None, feeds), in_onnxruntime(model, list(feeds.values()))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-4)


# These fix their batch, or pad, repeat or transpose it so that the ops depend on its size.
FIXED = {"reshape", "expand", "concat", "scalars", "overwritten"}


@pytest.mark.parametrize("name", [x for x in LAYERS | FLOAT_LAYERS | EXTRA if x not in FIXED])
def test_a_batch_stays_dynamic(name):
    layer = (LAYERS | FLOAT_LAYERS | EXTRA)[name]
    model = dynamic(layer, batch=0)
    if layer.z and layer.x[0] != 1 and len(layer.z) == len(layer.x):
        model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "batch"
    session = tinsmith.Session(tinsmith.compile(model, "tflite"))
    for size in SIZES[:3] if np.prod(layer.x) > 2000 else SIZES:
        feeds = dict(zip("xz", layer.inputs(), strict=False))
        for value in model.graph.input:
            if value.type.tensor_type.shape.dim[0].dim_param:
                x = layer.random(value.name, (size, *feeds[value.name].shape[1:]))
                feeds[value.name] = abs(x) + np.float32(0.5) if layer.positive else x
        assert_matches(model, session, feeds)


def test_a_batch_and_a_length(tmp_path):
    model = dynamic(ATTENTION, batch=0, length=1)
    tinsmith.compile(model, "tflite").save(path := tmp_path / "m.tflite")
    artifact = tinsmith.Artifact(path)
    assert artifact.info()["outputs"][0]["shape"] == ["batch", "length", 8]
    [port] = Interpreter(model_content=content(artifact)).get_input_details()
    assert (port["shape"].tolist(), port["shape_signature"].tolist()) == ([1, 1, 8], [-1, -1, 8])
    session = tinsmith.Session(artifact)
    for shape in ((1, 1, 8), (3, 100, 8), (70, 2, 8), (1, 59, 8)):
        assert_matches(model, session, {"x": ATTENTION.random("x", shape)})
    with pytest.raises(tinsmith.Error):
        session.run(None, {"x": ATTENTION.random("x", (1, 101, 8))})


def test_a_quantized_model_keeps_its_batch():
    layer = Layer("a = Conv(x, w[6,4,3,3], c[6]) b = HardSwish(a) y = GlobalAveragePool(b)")
    module = tinsmith.load(model := dynamic(layer, batch=0))
    x = layer.random("x", (21, *layer.x[1:]))
    module.quantize([{"x": x}], target="tflite")
    [actual] = tinsmith.Session(tinsmith.compile(module, "tflite")).run(None, {"x": x})
    assert distance(actual, in_onnxruntime(model, [x])[0]) < 0.03


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w[6,4,3,3])",
        "y = Slice(x, i[1], i[-1], i[2])",
        "y = Slice(x, i[0], i[200], i[2])",
        "y = Slice(x, i[-1], i[-9999], i[2], i[-2])",
        "n = Shape<start=2, end=3>(x) f = Cast<to=1>(n) y = Mul(x, f)",
        "n = Shape(x) h = Gather(n, two) r = Range(zero, h, one) f = Cast<to=1>(r) y = Sin(f)",
    ],
)
def test_what_depends_on_a_size_is_refused_with_advice_that_works(nodes):
    scalars = " ".join(
        f"{name} = Constant<value_int={i}>()" for i, name in enumerate(["zero", "one", "two"])
    )
    model = dynamic(Layer(f"{scalars} {nodes}"), batch=0, height=2)
    with pytest.raises(tinsmith.Error, match="--shape x=batch,4,height,10 "):
        tinsmith.compile(model, "tflite")
    session = tinsmith.Session(tinsmith.compile(model, "tflite", shapes={"x": (2, 4, 9, 10)}))
    assert_matches(model, session, {"x": Layer("").random("x", (2, 4, 9, 10))})
