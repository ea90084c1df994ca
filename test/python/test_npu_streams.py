"""States in the files for NPUs, their calibration, and the refusal that comes before it."""

import numpy as np
import pytest
import tinsmith
from ai_edge_litert.interpreter import Interpreter
from kernel_models import in_onnxruntime
from npu_models import Layer, content
from quantization_models import Network, distance
from test_npu import SAMPLES, SHAPES, with_a_gap
from tinsmith.drivers import Qnn, TfliteMicro

STATES = {"x1": "memory"}
DRIVERS = {"tflite": TfliteMicro(), "qnn": Qnn()}


def accumulator():
    """Its state settles at ten times the size that one step gives it."""
    g = Network(2)
    x, state = g.input(g.normal(1, 8)), g.input(g.normal(1, 8))
    fresh = g.op("Relu", g.dense("in", x, 8, 8))
    memory = g.op("Add", g.op("Mul", state, g.constant(np.float32(0.9))), fresh)
    model = g.model(g.dense("out", memory, 8, 4), g.op("Identity", memory))
    model.graph.output[1].name = model.graph.node[-1].output[0] = "memory"
    return model


def frames(seed, count=60):
    return [
        {"x0": x} for x in np.random.default_rng(seed).standard_normal((count, 1, 8), np.float32)
    ]


def in_float(model, feeds):
    state = np.zeros((1, 8), np.float32)
    for feed in feeds:
        y, state = in_onnxruntime(model, feed | {"x1": state})
        yield y


@pytest.mark.parametrize("target", ["tflite-micro", "qnn"])
def test_a_stream_is_calibrated_on_its_own_states(target):
    module = tinsmith.load(model := accumulator())
    module.quantize(frames(0, 2000), target=target, states=STATES, max_error=np.inf)
    artifact = tinsmith.compile(module, target, states=STATES)
    session = tinsmith.Session(artifact, drivers=DRIVERS)
    ours = np.stack([session.run(None, feed)[0] for feed in frames(1)])
    assert distance(ours, np.stack(list(in_float(model, frames(1))))) < 0.05
    session.reset_state()
    np.testing.assert_array_equal(session.run(None, frames(1)[0])[0], ours[0])


def test_a_state_has_one_scale_in_and_out():
    module = tinsmith.load(accumulator())
    samples = [feed | {"x1": np.full((1, 8), 0.5, "f4")} for feed in frames(0)]
    module.quantize(samples, target="ethos-u55-128")
    artifact = tinsmith.compile(module, "ethos-u55-128", states=STATES, run_vela=False)
    file = Interpreter(model_content=content(artifact))
    enters, leaves = file.get_input_details()[1], file.get_output_details()[1]
    assert enters["dtype"] == np.int8 and enters["quantization"] == leaves["quantization"]
    assert [x["input"] for x in artifact.info()["states"]] == ["x1"]


def test_a_refusal_comes_before_any_sample_is_read():
    def samples():
        pytest.fail("a sample was read")
        yield from SAMPLES

    module = tinsmith.load(with_a_gap(), shapes=SHAPES)
    with pytest.raises(tinsmith.Error, match=r"rem 'gap'(.|\n)*--target ethos-u55-128,cpu"):
        module.quantize(samples(), target="ethos-u55-128", check_support=True)


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u85-256,tflite"])
def test_a_norm_is_computed_in_int16(target):
    """A few tokens are far larger than the rest, whose squares eight bits would round to zero."""
    layer = Layer("a = MatMul(x, w[32,32]) y = LayerNormalization(a, c[32], c[32])", (16, 32))
    sizes = np.float32([6] + [1] * 15)[:, None]
    rng = np.random.default_rng(0)
    samples = [{"x": x * sizes} for x in rng.standard_normal((8, 16, 32), np.float32)]
    module = tinsmith.load(layer.model())
    found = module.quantize(samples, target=target, max_error=np.inf)
    assert found.error < 0.07
    assert not tinsmith.check_support(module, target)["findings"]


def test_the_stated_arena_is_enough_and_not_much_more():
    module = tinsmith.load(Layer("a = Conv(x, w[16,4,3,3]) y = Relu(a)", (1, 4, 40, 40)).model())
    module.quantize([{"x": np.ones((1, 4, 40, 40), "f4")}], target="tflite-micro")
    artifact = tinsmith.compile(module, "tflite-micro")
    size = artifact.info()["npu"]["tensor_arena_bytes"]
    TfliteMicro(size)(content(artifact))
    with pytest.raises(RuntimeError):
        TfliteMicro(size * 97 // 100)(content(artifact))
