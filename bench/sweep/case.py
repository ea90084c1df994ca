"""A model of one node, with seeded inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from tinsmith._arrays import Array

MICROSOFT = "com.microsoft"
_RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    feed: dict[str, Array]
    # Where ONNX Runtime's results are too rough to check against.
    expected: list[Array] | None = None


@dataclass(frozen=True)
class Weight:
    """An operand that is a constant of the model. So is a list or a number."""

    value: Array


def floats(*shape: int) -> Array:
    return _RANDOM.standard_normal(shape, np.float32)


def between(low: float, high: float, *shape: int) -> Array:
    return _RANDOM.uniform(low, high, shape).astype(np.float32)


def below(limit: int, *shape: int, dtype: str = "int64") -> Array:
    return _RANDOM.integers(0, limit, shape).astype(dtype)


def weight(*shape: int) -> Weight:
    return Weight(floats(*shape) / np.float32(np.sqrt(shape[-1])))


def node(operator: str, *operands: Any, outputs: int = 1, opset: int = 21, **how: Any) -> Case:
    """Arrays become inputs, and None leaves an operand out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    feed = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, np.ndarray)}
    weights = [
        numpy_helper.from_array(_constant(x), name)
        for name, x in zip(names, operands, strict=True)
        if name and name not in feed
    ]
    domain, _, name = operator.rpartition(".")
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **how)],
        "sweep",
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for key, x in feed.items()
        ],
        [onnx.ValueInfoProto(name=result) for result in results],
        weights,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return Case(helper.make_model(graph, opset_imports=opsets, ir_version=10), feed)


def graph(text: str, **feed: Array) -> Case:
    """For the operators that cannot stand alone, in ONNX's text format."""
    return Case(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text), feed)


def _constant(operand: Any) -> Array:
    if isinstance(operand, Weight):
        return operand.value
    array = np.asarray(operand)
    return array.astype(np.float32) if array.dtype == np.float64 else array
