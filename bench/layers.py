"""Builds networks with seeded weights in ONNX, in the operators that PyTorch exports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tinsmith._arrays import Array

OPSET = 17
IR_VERSION = 8


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]

    @property
    def channels(self) -> int:
        return self.shape[1]


class Network:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="network")
        self._rng = np.random.default_rng(0)

    def input(self, name: str, *shape: int) -> Tensor:
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return Tensor(name, shape)

    def finish(self, output: Tensor) -> onnx.ModelProto:
        described = helper.make_tensor_value_info(output.name, TensorProto.FLOAT, output.shape)
        self._graph.output.append(described)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=IR_VERSION)

    def constant(self, array: Array) -> Tensor:
        name = f"w{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return Tensor(name, array.shape)

    def floats(self, values: Any) -> Tensor:
        return self.constant(np.array(values, np.float32))

    def random(self, *shape: int, spread: float = 0.1, mean: float = 0) -> Tensor:
        return self.floats(self._rng.normal(mean, spread, shape))

    def op(
        self, operator: str, *inputs: Tensor, shape: Sequence[int] = (), **attributes: Any
    ) -> Tensor:
        """The result has `shape`, or else that of the first input."""
        name = f"{operator.lower()}{len(self._graph.node)}"
        names = [x.name for x in inputs]
        self._graph.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return Tensor(name, tuple(shape) or inputs[0].shape)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        known = -math.prod(shape)
        full = [math.prod(x.shape) // known if size < 0 else size for size in shape]
        return self.op("Reshape", x, self.constant(np.array(full, np.int64)), shape=full)

    def transpose(self, x: Tensor, *order: int) -> Tensor:
        return self.op("Transpose", x, perm=order, shape=[x.shape[axis] for axis in order])

    def concat(self, x: Tensor, y: Tensor) -> Tensor:
        shape = (x.shape[0], x.channels + y.channels, *x.shape[2:])
        return self.op("Concat", x, y, axis=1, shape=shape)

    def conv(
        self,
        x: Tensor,
        channels: int,
        size: int,
        stride: int = 1,
        *,
        groups: int = 1,
        dilation: int = 1,
        padded: bool = True,
    ) -> Tensor:
        batch, _, *sides = x.shape
        rank, depth, reach = len(sides), x.channels // groups, dilation * (size - 1) + 1
        pad = reach // 2 if padded else 0
        return self.op(
            "Conv",
            x,
            self.random(channels, depth, *[size] * rank, spread=(depth * size**rank) ** -0.5),
            self.random(channels),
            shape=(batch, channels, *((side + 2 * pad - reach) // stride + 1 for side in sides)),
            kernel_shape=[size] * rank,
            strides=[stride] * rank,
            dilations=[dilation] * rank,
            pads=[pad] * 2 * rank,
            group=groups,
        )

    def conv_transpose(self, x: Tensor, channels: int, size: int, stride: int) -> Tensor:
        batch, _, *sides = x.shape
        rank = len(sides)
        depth = x.channels * (size // stride) ** rank
        return self.op(
            "ConvTranspose",
            x,
            self.random(x.channels, channels, *[size] * rank, spread=depth**-0.5),
            self.random(channels),
            shape=(batch, channels, *(side * stride for side in sides)),
            kernel_shape=[size] * rank,
            strides=[stride] * rank,
            pads=[(size - stride) // 2] * 2 * rank,
        )

    def linear(self, x: Tensor, features: int) -> Tensor:
        weight = self.random(x.shape[-1], features, spread=x.shape[-1] ** -0.5)
        product = self.op("MatMul", x, weight, shape=(*x.shape[:-1], features))
        return self.op("Add", product, self.random(features))

    def global_pool(self, x: Tensor) -> Tensor:
        return self.op("GlobalAveragePool", x, shape=(*x.shape[:2], *(1 for _ in x.shape[2:])))

    def upsample(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        inputs = x, Tensor("", ()), self.floats([1, 1, 2, 2])
        how = dict(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        return self.op("Resize", *inputs, shape=(batch, channels, 2 * height, 2 * width), **how)

    def instance_norm(self, x: Tensor) -> Tensor:
        scale, bias = self.random(x.channels, mean=1), self.random(x.channels)
        return self.op("InstanceNormalization", x, scale, bias)

    def group_norm(self, x: Tensor, groups: int) -> Tensor:
        rows = self.reshape(x, x.shape[0], groups, -1)
        ones, zeros = self.floats([1] * groups), self.floats([0] * groups)
        y = self.reshape(self.op("InstanceNormalization", rows, ones, zeros), *x.shape)
        shape = (x.channels, *(1 for _ in x.shape[2:]))
        return self.op("Add", self.op("Mul", y, self.random(*shape, mean=1)), self.random(*shape))

    def layer_norm(self, x: Tensor) -> Tensor:
        scale, bias = self.random(x.shape[-1], mean=1), self.random(x.shape[-1])
        return self.op("LayerNormalization", x, scale, bias)

    def silu(self, x: Tensor) -> Tensor:
        return self.op("Mul", x, self.op("Sigmoid", x))

    def gelu(self, x: Tensor) -> Tensor:
        erf = self.op("Erf", self.op("Div", x, self.floats(math.sqrt(2))))
        doubled = self.op("Mul", x, self.op("Add", erf, self.floats(1)))
        return self.op("Mul", doubled, self.floats(0.5))

    def attention(self, x: Tensor, heads: int) -> Tensor:
        batch, length, features = x.shape

        def project(*order: int) -> Tensor:
            split = self.reshape(self.linear(x, features), batch, length, heads, -1)
            return self.transpose(split, *order)

        query, key, value = project(0, 2, 1, 3), project(0, 2, 3, 1), project(0, 2, 1, 3)
        scores = self.op("MatMul", query, key, shape=(batch, heads, length, length))
        scores = self.op("Mul", scores, self.floats((features // heads) ** -0.5))
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), value, shape=value.shape)
        return self.linear(self.reshape(self.transpose(mixed, 0, 2, 1, 3), *x.shape), features)

    def recurrent(self, operator: str, x: Tensor, units: int, directions: int) -> Tensor:
        """`x` and the result are `[steps, batch, features]`."""
        steps, batch, features = x.shape
        rows = units * {"LSTM": 4, "GRU": 3}[operator]
        outputs = self.op(
            operator,
            x,
            self.random(directions, rows, features, spread=features**-0.5),
            self.random(directions, rows, units, spread=units**-0.5),
            self.random(directions, 2 * rows),
            shape=(steps, directions, batch, units),
            hidden_size=units,
            direction="bidirectional" if directions == 2 else "forward",
            linear_before_reset=1 if operator == "GRU" else None,
        )
        return self.reshape(self.transpose(outputs, 0, 2, 1, 3), steps, batch, -1)
