"""Measures how the cost of compiling grows with a model's nodes, and with its weights."""

import argparse
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from tinsmith._arrays import Array
from tinsmith.cli import reports

from bench import cost
from bench.report import MEBIBYTE

FACTOR, MOST_GROWTH = 10, 12
NODES, WEIGHT_LAYERS, WEIGHT_WIDTH = 500, 12, 1024


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def op(self, kind: str, *operands: str | Array, **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self._constant(x) for x in operands]
        self.nodes.append(helper.make_node(kind, inputs, [f"t{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def _constant(self, array: Array) -> str:
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def model(self, shape: Sequence[int], output: str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        y = helper.make_empty_tensor_value_info(output)
        graph = helper.make_graph(self.nodes, "g", [x], [y], self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def of_nodes(count: int) -> onnx.ModelProto:
    """Mixed ops with skip connections. The shapes vary, so few kernels are equal."""
    b, rng = _Builder(), random.Random(0)
    x, channels, side = "x", 8, 16
    earlier: dict[tuple[int, int], list[str]] = {}
    while len(b.nodes) < count:
        match rng.randrange(8):
            case 0 | 1 | 2:
                size, before, channels = rng.choice([1, 3]), channels, rng.randint(4, 40)
                weight = b.normal(channels, before, size, size)
                x = b.op("Conv", x, weight, b.normal(channels), pads=[size // 2] * 4)
                x = b.op(rng.choice(["Relu", "Sigmoid", "HardSwish"]), x)
            case 3:
                x = b.op("Conv", x, b.normal(channels, 1, 3, 3), pads=[1] * 4, group=channels)
            case 4 if side > 6:
                x, side = b.op("MaxPool", x, kernel_shape=[3, 3]), side - 2
            case 4:
                x, side = b.op("Resize", x, "", np.array([1, 1, 3, 3], np.float32)), 3 * side
            case 5:
                x = b.op("Transpose", b.op("Reshape", x, np.array([channels, -1])))
                x = b.op("Softmax", b.op("MatMul", x, b.normal(channels, channels)))
                x = b.op("Reshape", b.op("Transpose", x), np.array([1, -1, side, side]))
            case 6 if channels < 40:
                x, channels = b.op("Concat", x, b.op("Tanh", x), axis=1), 2 * channels
        if alike := earlier.setdefault((channels, side), []):
            x = b.op(rng.choice(["Add", "Mul"]), x, rng.choice(alike))
        alike.append(x)
    return b.model([1, 8, 16, 16], x)


def of_weights(factor: int) -> onnx.ModelProto:
    b, x = _Builder(), "x"
    for _ in range(WEIGHT_LAYERS // 2):
        x = b.op("Relu", b.op("MatMul", x, b.normal(WEIGHT_WIDTH, factor * WEIGHT_WIDTH)))
        x = b.op("Gemm", x, b.normal(WEIGHT_WIDTH, factor * WEIGHT_WIDTH), transB=1)
    return b.model([8, WEIGHT_WIDTH], x)


def _cost(model: onnx.ModelProto) -> cost.Cost:
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, path := Path(scratch, "model.onnx"))
        output = path.with_suffix(".tin")
        return cost.measure([sys.executable, "-m", "tinsmith", "compile", path, "-o", output])


def main(argv: Sequence[str] | None = None) -> int:
    argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__).parse_args(argv)
    rows, worst = [], 0.0
    for what, make, unit in (("nodes", of_nodes, NODES), ("weights", of_weights, 1)):
        small, large = _cost(make(unit)), _cost(make(FACTOR * unit))
        seconds = small.seconds, large.seconds, large.seconds / small.seconds
        sizes = [x.peak_rss_bytes / MEBIBYTE for x in (small, large)]
        worst = max(worst, seconds[2], sizes[1] / sizes[0])
        rows.append([what, *(f"{x:.1f}" for x in (*seconds, *sizes, sizes[1] / sizes[0]))])
    reports.show_table(["", ">s", f">x{FACTOR}", ">ratio", ">MiB", f">x{FACTOR}", ">ratio"], rows)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
