"""Int8 networks on Cortex-M cores under QEMU, against ONNX Runtime."""

import subprocess

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from quantization_models import distance
from small_models import model_of

from bench.instructions import cortex_m
from examples.firmware.__main__ import BOARDS


def odd_sizes(n):
    """No extent is a multiple of a step, a tile or a strip."""
    x = n.op("Relu", n.conv(n.input("x", 1, 3, 47, 53), 13, 3))
    x = n.op("Relu", n.conv(n.conv(x, 13, 5, 2, groups=13), 21, 1))
    x = n.op("Add", x, n.conv(x, 21, 3, dilation=2))
    x = n.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], shape=(1, 21, 11, 13))
    return n.linear(n.reshape(n.conv(x, 7, 3, 2, padded=False), 1, -1), 11)


def compiled(module, cpu, **options):
    triple = BOARDS[cpu].triple
    return tinsmith.compile(module, triple=triple, cpu=cpu, emit="static", name="model", **options)


@pytest.mark.rotate("cpu")
@pytest.mark.parametrize("cpu", BOARDS)
@pytest.mark.parametrize("build", [odd_sizes, cortex_m.ds_cnn])
def test_a_network_matches(build, cpu):
    module, x = cortex_m.quantized(build)
    actual, _ = cortex_m.run(compiled(module, cpu), cpu, x)
    [expected] = in_onnxruntime(onnx.load_from_string(module.to_onnx()), {"x": x})
    assert distance(actual, expected.ravel()) < 0.01


def test_strips_shrink_the_workspace_and_change_no_result():
    module, x = cortex_m.quantized(odd_sizes)
    ours, whole = (compiled(module, "cortex-m4", disable=names) for names in ([], ["strips"]))
    assert ours.info()["workspace_bytes"] < 0.8 * whole.info()["workspace_bytes"]
    np.testing.assert_array_equal(*(cortex_m.run(one, "cortex-m4", x)[0] for one in (ours, whole)))


def test_a_loop_runs_in_the_standalone_function():
    def keywords(n):
        return n.linear(n.recurrent("LSTM", n.input("x", 12, 1, 10), 16, directions=2), 3)

    network = cortex_m.Network()
    model = network.finish(keywords(network))
    x = np.random.default_rng(0).standard_normal((12, 1, 10), np.float32)
    actual, _ = cortex_m.run(compiled(model, "cortex-m4"), "cortex-m4", x)
    np.testing.assert_allclose(actual, in_onnxruntime(model, {"x": x})[0].ravel(), atol=1e-5)


STEPS = """
#include "model.h"
static uint64_t workspace[(MODEL_WORKSPACE_BYTES + 7) / 8], state[MODEL_STATE_BYTES / 8];
int main(void) {
  float x = 1, y = 0;
  for (int i = 0; i < 3; ++i)
    if (model_step(&x, &y, state, workspace) != 0)
      return 255;
  return (int)y;
}
"""


def test_the_step_function_keeps_the_states(tmp_path):
    model = model_of("""g (float[1] x, float[1] h) => (float[1] y, float[1] next)
        { twice = Add(h, h) next = Add(twice, x) y = Mul(next, next) }""")
    library = tinsmith.compile(model, emit="static", name="model", states={"h": "next"})
    library.save(tmp_path / "model.o")
    (tmp_path / "main.c").write_text(STEPS)
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "model.o"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], check=False).returncode == 7 * 7
