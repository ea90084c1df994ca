"""Any lowering that the verifier accepts computes the right result."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import Graph, in_onnxruntime
from numpy.testing import assert_allclose

CONVERT_OPT = Path(sys.executable).with_name("convert-opt")
LOWERING = re.compile(r"#tin\.lowering<(.*?)>")
FIELD = re.compile(r'(\w+) = (\[.*?\]|"[^"]*"|\w+)')
# Vulkan's lowerings leave these to the device.
SHADER_SIZES = {
    "= attention>": "tile = [16, 32]",
    "= decode_attention>": "workgroup = [64]",
    "= normalization>": "workgroup = [32]",
    "= reduction>": "workgroup = [1, 32]",
    "= window>": "tile = [4]",
    '"fma">': "tile = [4, 4, 8], workgroup = [8, 8, 1]",
}
TRIES, ACCEPTED = 400, 3
pytestmark = pytest.mark.usefixtures("lavapipe")


def convolution(graph):
    x, weight, attributes = graph.convolution_shapes(graph.pick(["plain", "pointwise", "grouped"]))
    x = graph.input(graph.normal(*x), graph.some_axes([0, len(x) - 1]))
    return graph.op("Conv", x, graph.constant(graph.normal(*weight)), **attributes)


def winograd(graph):
    x, weight = graph.normal(1, 24, *graph.extents(2, 9, 20)), graph.normal(40, 24, 3, 3)
    return graph.op("Conv", graph.input(x), graph.constant(weight), pads=[1] * 4)


def depthwise(graph):
    x, weight, attributes = graph.convolution_shapes("depthwise")
    x = graph.input(graph.normal(*x), graph.some_axes([len(x) - 1]))
    return graph.op("Conv", x, graph.constant(graph.normal(*weight)), **attributes)


def matmul(graph):
    x, weight = graph.matmul_shapes()
    x = graph.input(graph.normal(*x), graph.some_axes([len(x) - 2]))
    return graph.op("MatMul", x, graph.operand(graph.normal(*weight), 0.4))


def integer_matmul(graph):
    x, weight = (
        graph.rng.integers(256, size=size, dtype=np.uint8) for size in graph.matmul_shapes()
    )
    zero_points = [graph.constant(np.uint8(graph.pick([0, 7, 128]))) for _ in range(2)]
    return graph.op("MatMulInteger", graph.input(x), graph.operand(weight), *zero_points)


def attention(graph):
    queries, keys = graph.extents(2, 1, 70)
    q, k, v = (graph.input(graph.normal(2, size, 24), [1]) for size in (queries, keys, keys))
    scores = graph.op("MatMul", q, graph.op("Transpose", k, perm=[0, 2, 1]))
    return graph.op("MatMul", graph.op("Softmax", scores), v)


def reduction(graph):
    x = graph.input(graph.normal(*graph.extents(3, 6, 40)), graph.some_axes([1, 2]))
    axes = graph.constant(np.array(graph.pick([[1, 2], [0, 2], [0, 1], [0, 1, 2]])))
    return graph.op(graph.pick(["ReduceMean", "ReduceMax"]), x, axes)


def normalization(graph):
    return graph.op("Softmax", graph.input(graph.normal(3, *graph.extents(2, 5, 90)), [2]))


def movement(graph):
    x = graph.input(graph.normal(graph.pick([2, 3, 9]), *graph.extents(2, 1, 30)))
    return graph.op("Relu", graph.op("Transpose", x, perm=graph.rng.permutation(3).tolist()))


def edited(graph, fields):
    """Changes one or two fields, or adds or removes one."""
    fields = dict(fields)
    numbers = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64]
    for name in graph.rng.choice([*fields, "k_blocks", "prefetch_result"], graph.pick([1, 2])):
        if name in ("tile", "workgroup", "axes"):
            values = fields[name][1:-1].split(", ")
            values[graph.rng.integers(len(values))] = str(graph.pick(numbers) - (name == "axes"))
            fields[name] = f"[{', '.join(values)}]"
        elif name == "packing" and graph.chance(0.5):
            fields.pop(name, None)
        else:
            choices = {
                "method": ["gemm", "gemv", "generic", "interleave"],
                "instruction": ['"pmaddwd"', '"pmaddwd.paired"', '"mul.i16"', '"mul.i8"'],
                "packing": ["run_time", "f32", "int8"],
            }.get(name, ["true", "false"] if name.startswith("prefetch") else numbers)
            fields[name] = graph.pick(choices)
    return fields


@pytest.mark.sample(2, per="layer")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    "layer",
    [
        convolution,
        winograd,
        depthwise,
        matmul,
        integer_matmul,
        attention,
        reduction,
        normalization,
        movement,
    ],
)
def test_an_edited_lowering_is_refused_or_right(layer, target, seed, tmp_path):
    graph = Graph(seed)
    model = graph.model(layer(graph))
    [want] = in_onnxruntime(model, graph.feeds)
    onnx.save(model, tmp_path / "m.onnx")
    command = [CONVERT_OPT, tmp_path / "m.onnx", f"--target={target}", "--portable=false"]
    text = subprocess.check_output([*command, "--stop-after=select-lowering"], text=True)
    for end, sizes in SHADER_SIZES.items() if target == "vulkan" else []:
        text = text.replace(end, f"{end[:-1]}, {sizes}>")
    places = [found for found in LOWERING.finditer(text) if "," in found[1]]
    if not places:
        pytest.skip("the layer's method has no fields")

    accepted = set()
    for _ in range(TRIES):
        place = graph.pick(places)
        fields = edited(graph, FIELD.findall(place[1]))
        lowering = ", ".join(f"{name} = {value}" for name, value in fields.items())
        if lowering == place[1] or lowering in accepted:
            continue
        try:
            module = tinsmith.parse(text[: place.start(1)] + lowering + text[place.end(1) :])
            artifact = tinsmith.compile(module, target, portable=False)
        except tinsmith.Error as error:
            assert re.search("cannot take|cannot compute|expects", str(error)), lowering
            continue
        [result] = tinsmith.Session(artifact, threads=3).run(None, graph.feeds)
        tolerance = 1e-4 * np.abs(want).max() * (want.dtype.kind == "f")
        assert_allclose(result, want, rtol=0, atol=tolerance, err_msg=lowering)
        accepted.add(lowering)
        if len(accepted) == ACCEPTED:
            break
    assert accepted
