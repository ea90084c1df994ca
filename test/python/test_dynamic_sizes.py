"""Typical sizes and bounds of dimensions, and the versions of kernels that sizes choose between."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from decoders import decoder
from kernel_models import Graph, in_onnxruntime
from numpy.testing import assert_allclose

CONVERT_OPT = Path(sys.executable).with_name("convert-opt")
pytestmark = pytest.mark.usefixtures("lavapipe")


def with_names(model, names):
    for value in [*model.graph.input, *model.graph.output, *model.graph.value_info]:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in names:
                dim.dim_param = names[dim.dim_param]
    return model


def convolutions():
    graph = Graph(0)
    x = graph.input(graph.normal(1, 16, 7, 9), [0, 2, 3])
    x = graph.op("Conv", x, graph.constant(graph.normal(32, 16, 3, 3)), pads=[1] * 4)
    x = graph.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    model = graph.model(graph.op("Softmax", graph.op("GlobalAveragePool", x), axis=1))
    return with_names(model, {"n1": "batch", "n7": "height", "n9": "width"})


def kernel_code(model, target, folder):
    """The entry functions are left out: they only compute sizes and launch."""
    onnx.save(model, folder / "m.onnx")
    command = [CONVERT_OPT, folder / "m.onnx", f"--target={target}", "--portable=false"]
    text = subprocess.check_output([*command, "--stop-after=lower"], text=True)
    return re.findall(r"^  module @.*?^  }", text, re.M | re.S), re.findall(
        "#tin.lowering<.*?>", text
    )


@pytest.mark.parametrize("target", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    ("make", "names"),
    [
        (convolutions, {"batch": "B", "height": "z", "width": "N"}),
        (decoder, {"batch": "zz", "length": "batch_len", "past": "A", "total": "n"}),
    ],
)
def test_renaming_dimensions_changes_no_kernel(make, names, target, tmp_path):
    code, lowerings = kernel_code(make(), target, tmp_path)
    assert code and lowerings
    assert kernel_code(with_names(make(), names), target, tmp_path) == (code, lowerings)


def test_a_typical_size_chooses_the_method_and_keeps_every_size():
    graph = Graph(0)
    x = graph.input(graph.normal(1, 256, 3, 5), [2, 3])
    model = graph.model(
        graph.op("Conv", x, graph.constant(graph.normal(256, 256, 3, 3)), pads=[1] * 4)
    )
    [want] = in_onnxruntime(model, graph.feeds)
    for side, is_winograd in [(1, False), (64, True)]:
        session = tinsmith.Session(tinsmith.compile(model, dims={"n3": side, "n5": side}))
        assert any("winograd" in x["name"] for x in session.info()["kernels"]) == is_winograd
        assert_allclose(session.run(None, graph.feeds)[0], want, atol=2e-3)


@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_a_bound_is_checked(target):
    artifact = tinsmith.compile(convolutions(), target, dims={"batch": (1, 2)})
    session = tinsmith.Session(artifact)
    assert session.run(None, {"x0": np.zeros((2, 16, 4, 4), np.float32)})[0].shape == (2, 32, 1, 1)
    with pytest.raises(
        tinsmith.Error, match="'batch' is 3, but the model was compiled for at most 2"
    ):
        session.run(None, {"x0": np.zeros((3, 16, 4, 4), np.float32)})


@pytest.mark.parametrize("size", [0, -1, "x", (4, 2), 2**31, (1, 2, 3)])
def test_a_wrong_size_is_refused(size):
    with pytest.raises(tinsmith.Error, match="--dim takes NAME=TYPICAL"):
        tinsmith.compile(convolutions(), dims={"batch": size})


@pytest.mark.parametrize("target", ["cpu", "vulkan"])
@pytest.mark.parametrize("weights", ["constant", "input", "int8-weights", "int8"])
def test_one_session_is_right_for_one_row_and_for_many(weights, target):
    graph = Graph(1)
    x, w = graph.input(graph.normal(5, 96), [0]), graph.normal(96, 200)
    w = graph.input(w) if weights == "input" else graph.constant(w)
    module = tinsmith.load(graph.model(graph.op("MatMul", x, w)))
    if weights.startswith("int8"):
        module.quantize([graph.feeds], weights, max_error=np.inf)
    session = tinsmith.Session(tinsmith.compile(module, target), threads=2)
    for rows in [1, 40, 2, 1, 0, 3]:
        feeds = graph.feeds | {x: graph.normal(rows, 96)}
        [result], [want] = session.run(None, feeds), module.interpret(feeds)
        # An int8 result may be one unit off.
        assert_allclose(result, want, atol=0.4 if weights == "int8" else 1e-4)
