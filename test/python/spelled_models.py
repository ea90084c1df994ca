"""Seeded models that spell layers out as exporters do, each time in another way."""

import math

import numpy as np
from kernel_models import Graph

SPECIAL = [0.0, -0.0, 1.0, -1.0, 3.0, -3.0, 1e-30, 40.0, -40.0, np.inf, -np.inf, np.nan]


class Spelling(Graph):
    """With `spoiled`, some constants are off and some inner values are outputs too."""

    def __init__(self, seed, spoiled):
        super().__init__(seed)
        self.spoiled = spoiled

    def build(self, family):
        result = getattr(self, family)()
        inner = [node.output[0] for node in self.nodes[:-1] if self.spoiled and self.chance(0.1)]
        return self.model(result, *(name for name in inner if name != result))

    def number(self, value):
        factor = self.pick([1.01, -1, 2]) if self.spoiled and self.chance(0.15) else 1
        return self.constant(np.float32(value * factor))

    def integers(self, values):
        return self.constant(np.array(values, np.int64))

    def with_specials(self, *shape):
        values = self.normal(*shape) * 3
        specials = self.rng.choice(np.array(SPECIAL, np.float32), shape)
        return np.where(self.rng.random(shape) < 0.4, specials, values)

    def either_way(self, kind, a, b):
        return self.op(kind, *self.pick([(a, b), (b, a)]))

    def add(self, a, b):
        return self.either_way("Add", a, b)

    def product(self, *factors):
        """Of tensors and numbers, in any order that starts with a tensor."""
        rest = [factors[i] for i in self.rng.permutation(len(factors))]
        result = rest.pop(next(i for i, factor in enumerate(rest) if isinstance(factor, str)))
        for factor in rest:
            if isinstance(factor, str):
                result = self.either_way("Mul", result, factor)
            elif self.chance(0.5):
                result = self.op("Div", result, self.number(1 / factor))
            else:
                result = self.either_way("Mul", result, self.number(factor))
        return result

    def power(self, x, exponent):
        if self.chance(0.5):
            return self.op("Pow", x, self.constant(np.float32(exponent)))
        return self.product(*[x] * exponent)

    def activation_input(self):
        return self.input(
            self.with_specials(self.pick([0 if self.spoiled else 1, 3, 3]), 16),
            self.some_axes([0, 1]),
        )

    def silu(self):
        x = self.activation_input()
        if self.chance(0.5):
            return self.product(x, self.op("Sigmoid", x))
        divisor = self.add(self.number(1), self.op("Exp", self.op("Neg", x)))
        if self.chance(0.5):
            return self.op("Div", x, divisor)
        return self.product(x, self.op("Reciprocal", divisor))

    def gelu(self):
        x = self.activation_input()
        if self.chance(0.5):
            # ONNX Runtime's erf of NaN is a number.
            self.feeds[x][np.isnan(self.feeds[x])] = 2
            gate = self.op("Erf", self.product(x, math.sqrt(0.5)))
        else:
            cubic = self.add(x, self.product(self.power(x, 3), 0.044715))
            gate = self.op("Tanh", self.product(cubic, math.sqrt(2 / math.pi)))
        return self.product(x, self.add(gate, self.number(1)), 0.5)

    def relu6_of_three_more(self, x):
        shifted = self.add(x, self.number(3))
        if self.chance(0.5):
            return self.op("Clip", shifted, self.number(0), self.number(6))
        return self.either_way("Min", self.op("Relu", shifted), self.number(6))

    def hard_sigmoid(self):
        return self.product(self.relu6_of_three_more(self.activation_input()), 1 / 6)

    def hard_swish(self):
        x = self.activation_input()
        return self.product(x, self.relu6_of_three_more(x), 1 / 6)

    def norm_input(self):
        """The input, the axes of its statistics, and a maker of parameters."""
        shape = self.extents(self.pick([2, 3, 4]), 3, 5)
        first = int(self.rng.integers(len(shape)))
        axes = list(range(first, len(shape)))
        if self.spoiled and self.chance(0.3):
            axes = [first - 1]

        def parameter():
            inner = shape[0 if self.spoiled and self.chance(0.3) else first :]
            padded = [1] * (len(shape) - len(inner)) + inner
            return self.operand(self.normal(*self.pick([inner, inner[-1:], padded])))

        x = self.input(self.normal(*shape) + 1, self.some_axes(range(first)))
        return x, self.integers(axes), parameter

    def deviation(self, x, axes):
        variance = self.op("ReduceMean", self.power(x, 2), axes)
        epsilon = self.constant(np.float32(self.pick([0, 1e-5, 0.5])))
        return self.op("Sqrt", self.add(variance, epsilon))

    def divide(self, x, divisor):
        if self.chance(0.4):
            return self.op("Div", x, divisor)
        return self.product(x, self.reciprocal(divisor))

    def reciprocal(self, x):
        return self.op("Reciprocal", x) if self.chance(0.5) else self.op("Div", self.number(1), x)

    def rms_norm(self):
        x, axes, parameter = self.norm_input()
        y = self.divide(x, self.deviation(x, axes))
        return self.product(y, parameter()) if self.chance(0.7) else y

    def layer_norm(self):
        x, axes, parameter = self.norm_input()
        mean = self.op("ReduceMean", x, axes)
        centred = self.op("Sub", x, mean)
        deviation = self.deviation(centred, axes)
        if self.chance(0.3):
            r = self.product(self.reciprocal(deviation), *[parameter()][: self.pick([0, 1])])
            moved = self.product(mean, r)
            if self.chance(0.3):
                return self.op("Sub", self.product(x, r), moved)
            return self.add(self.product(x, r), self.op("Sub", parameter(), moved))
        y = self.divide(centred, deviation)
        y = self.product(y, parameter()) if self.chance(0.7) else y
        return self.add(y, parameter()) if self.chance(0.7) else y

    def attention(self):
        free = self.some_axes([0, 1])
        x = self.input(self.normal(2, 5, 6), free)

        def heads(order):
            y = self.op("MatMul", x, self.constant(self.normal(6, 6)))
            y = self.add(y, self.constant(self.normal(6))) if self.chance(0.7) else y
            y = self.op("Reshape", y, self.integers([0, 0, 2, 3]))
            return self.op("Transpose", y, perm=order)

        def scaled(y):
            return self.product(y, 0.4) if self.chance(0.5) else y

        scores = scaled(self.op("MatMul", scaled(heads([0, 2, 1, 3])), scaled(heads([0, 2, 3, 1]))))
        if self.chance(0.7):
            hidden = self.rng.random((2, 1, 1, 5)) < self.pick([0, 0.3, 0.9])
            mask = np.where(hidden, -np.inf, 0).astype(np.float32)
            mask = self.input(mask, [3 * axis for axis in free]) if free else self.operand(mask)
            scores = self.add(scores, mask)
        weights = self.op("Softmax", scores, axis=-2 if self.spoiled and self.chance(0.2) else -1)
        if self.chance(0.5):
            weights = self.op("Where", self.op("IsNaN", weights), self.number(0), weights)
        return self.op("MatMul", weights, heads([0, 2, 1, 3]))

    def affine(self, x, shape, axis, kinds):
        """Scales or shifts along an axis."""
        if self.spoiled and self.chance(0.3):
            axis = int(self.rng.integers(len(shape)))
        kind = self.pick(kinds)
        if kind == "BatchNormalization" and axis == 1:
            vectors = [self.normal(shape[1]) for _ in range(3)] + [self.normal(shape[1]) ** 2 + 1]
            return self.op(kind, x, *map(self.constant, vectors))
        column = self.pick([[], [shape[axis]] + [1] * (len(shape) - axis - 1)])
        constant = self.constant(np.asarray(self.rng.choice([-3, -0.7, 0.3, 2], column), "f"))
        if kind == "Div":
            return self.op(kind, x, constant)
        return self.either_way(kind if kind in ("Sub", "Add") else "Mul", x, constant)

    def between_scales(self, shape, axis, layer):
        x = self.input(self.normal(*shape))
        if self.chance(0.4):
            x = self.affine(x, shape, axis, ["Mul", "Div", *["Add"] * self.spoiled])
        y, shape = layer(x)
        for _ in range(self.pick([1, 2, 3])):
            if self.chance(0.3):
                order = self.rng.permutation(len(shape)).tolist()
                y = self.op("Transpose", y, perm=order)
                shape, axis = [shape[i] for i in order], order.index(axis)
            if self.chance(0.3):
                shape = [*shape[: axis + 1], math.prod(shape[axis + 1 :])]
                y = self.op("Reshape", y, self.integers(shape))
            y = self.affine(y, shape, axis, ["Mul", "Div", "Add", "Sub", "BatchNormalization"])
        return y

    def conv(self):
        groups = self.pick([1, 2, 4])
        weight = self.constant(self.normal(4, 4 // groups, 3, 3))
        bias = [self.constant(self.normal(4))][: self.pick([0, 1])]

        def layer(x):
            return self.op("Conv", x, weight, *bias, group=groups, pads=[1] * 4), [2, 4, 4, 4]

        return self.between_scales([2, 4, 4, 4], 1, layer)

    def matmul(self):
        shape = [4] * self.pick([2, 3])
        weight = self.constant(self.normal(*self.pick([shape, [4, 4]])))
        return self.between_scales(
            shape, len(shape) - 1, lambda x: (self.op("MatMul", x, weight), shape)
        )

    def padded_window(self):
        x = self.input(self.normal(1, 2, 6, 7) - 1, self.some_axes([2, 3]))
        kind = self.pick(["Conv", "MaxPool", "AveragePool"])
        low, high = self.extents(2, 0, 1 + 2 * self.spoiled), self.extents(2, 0, 1)
        fill, mode, window = 0, "constant", dict(kernel_shape=[3, 3], strides=self.extents(2, 1, 2))
        if kind == "MaxPool" and self.chance(0.5):
            fill = -np.inf if max(low) < 2 else -1e30
        elif kind == "MaxPool" and not (self.spoiled and self.chance(0.3)):
            x = self.op("Relu", x)
        if self.spoiled:
            fill, mode = self.pick([fill, fill, 1]), self.pick([mode, mode, mode, "edge"])
            window["pads"] = self.extents(4, 0, 1)
            if kind != "Conv":
                window["ceil_mode"] = int(window["pads"][2:] == [0, 0] and self.chance(0.5))
        pads = self.integers([0, 0, *low, 0, 0, *high])
        x = self.op("Pad", x, pads, self.constant(np.float32(fill)), mode=mode)
        weight = [self.constant(self.normal(3, 2, 3, 3))] if kind == "Conv" else []
        return self.op(kind, x, *weight, **window)

    def float_algebra(self):
        y = self.activation_input()
        for _ in range(self.pick([2, 3, 4])):
            kind = self.pick(["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Relu", "Abs"])
            if kind in ("Relu", "Abs"):
                y = self.op(kind, y)
            elif kind == "Pow":
                y = self.op(kind, y, self.constant(np.float32(self.pick([1, 2, 3]))))
            else:
                number = self.number(self.pick([0, 1, 1, -1, 0.25, 3, 7, np.inf]))
                y = self.op(kind, y, number) if kind == "Div" else self.either_way(kind, y, number)
        return y

    def integer_algebra(self):
        """Small values would hide wrapping."""
        y = self.input(
            self.rng.integers(-(2**31), 2**31, 16).astype(np.int32) >> self.pick([0, 22])
        )
        for _ in range(self.pick([1, 2, 3])):
            for _ in range(self.pick([0, 1, 2, 3])):
                y = self.op("Cast", y, to=self.pick([2, 3, 4, 5, 6, 7, 9, 12, 13]))
            y = self.op("Cast", y, to=6)
            for kind in [self.pick(["Add", "Mul", "Div", "Min", "Max"])] * 2:
                number = self.pick([1, 3, -7, 100_000] + [0] * (kind != "Div"))
                y = self.op(kind, y, self.constant(np.int32(number)))
        return y

    def movement(self):
        parts = [self.input(self.normal(2, self.pick([0, 2, 3]))) for _ in range(3)]
        parts.append(self.input(self.normal(2, 4), self.some_axes([1])))
        extent = sum(self.feeds[name].shape[1] for name in parts)
        inner = self.op("Concat", *parts[1:3], axis=1)
        y = self.op("Concat", parts[0], inner, parts[3], axis=1)
        first, step = int(self.rng.integers(-extent, extent)), self.pick([-2, -1, 0, 1, 1, 2])
        indices = [first + i * step for i in range(self.pick([1, 2, 4]))]
        indices = [index for index in indices if -extent <= index < extent]
        return self.op("Gather", y, self.integers(self.pick([first, indices, [indices]])), axis=1)
