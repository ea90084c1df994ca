"""Seeded random ONNX graphs that are rich in ops which move data."""

import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# Stands for the named dimension in a shape. No fixed extent grows to a multiple of this prime.
N = 10007
MOST_ELEMENTS = 2000


def is_fixed(extent):
    return extent == 0 or extent % N != 0


def concrete(extent, n):
    return extent if is_fixed(extent) else n * concrete(extent // N, n)


def prime_factors(extent):
    if extent == 0:
        return [0]
    factors = []
    for prime in [N, *range(2, concrete(extent, 1) + 1)]:
        while extent % prime == 0:
            factors.append(prime)
            extent //= prime
    return factors


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def empty(self):
        return 0 in self.shape

    def resized(self, axis, extent):
        return (*self.shape[:axis], extent, *self.shape[axis + 1 :])


class RandomGraph:
    """Each `add_` method extends the graph from a tensor, or returns None if it does not apply."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.values = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.tensors = [], [], [], []
        shape = [self.random.choice([1, 2, 2, 3, 4, 4, 6]) for _ in range(self.pick(2, 3, 4, 4, 4))]
        for extent, chance in [(N, 0.35), (0, 0.07)]:
            if self.random.random() < chance:
                shape[self.pick(0, 0, len(shape) - 1)] = extent
        self.tensors.append(self.input(shape))
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        steps += [self.add_transpose, self.add_reshape, self.add_binary, self.add_conv] * 2
        count = self.random.randint(4, 14)
        while len(self.tensors) < count:
            source = self.pick(*self.tensors, *[self.tensors[-1]] * 2 * len(self.tensors))
            result = self.pick(*steps)(source)
            if result and math.prod(concrete(e, 3) or 1 for e in result.shape) <= MOST_ELEMENTS:
                self.tensors.append(result)

    def model(self):
        """The last tensor and a few others are outputs, and so is each that nothing reads."""
        nodes = self.nodes_for({tensor.name for tensor in self.tensors})
        read = {name for node in nodes for name in node.input}
        outputs = [t for t in self.tensors[1:] if t.name not in read or self.random.random() < 0.1]

        def describe(tensor, shape):
            return helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, shape)

        graph = helper.make_graph(
            nodes,
            "random",
            [describe(t, ["n" if e == N else e for e in t.shape]) for t in self.inputs],
            [describe(t, [None] * t.rank) for t in outputs],
            [constant for constant in self.constants if constant.name in read],
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

    def nodes_for(self, needed):
        nodes = []
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1]

    def feeds(self, n):
        return {t.name: self.array([concrete(e, n) for e in t.shape]) for t in self.inputs}

    def pick(self, *choices):
        return self.random.choice(choices)

    def array(self, shape):
        # Quarters keep most sums exact, whatever their order.
        return np.asarray(self.values.integers(-4, 5, shape) / 4, np.float32)

    def input(self, shape):
        self.inputs.append(Tensor(f"x{len(self.inputs)}", tuple(shape)))
        return self.inputs[-1]

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return Tensor(self.constants[-1].name, array.shape)

    def integers(self, values):
        return self.constant(np.array(values, np.int64))

    def node(self, op, operands, shape, **attributes):
        name = f"t{len(self.nodes)}"
        names = [operand.name for operand in operands]
        self.nodes.append(helper.make_node(op, names, [name], f"{op}_{name}", **attributes))
        return Tensor(name, tuple(shape))

    def extent(self, extent):
        if is_fixed(extent):
            return self.integers([extent])
        axis = self.inputs[0].shape.index(N)
        n = self.node("Shape", self.inputs[:1], [1], start=axis, end=axis + 1)
        return self.node("Mul", [n, self.extent(extent // N)], [1])

    def reshape(self, x, shape):
        extents = self.node("Concat", [self.extent(e) for e in shape], [len(shape)], axis=0)
        return self.node("Reshape", [x, extents], shape, allowzero=1)

    def transpose(self, x, order):
        return self.node("Transpose", [x], [x.shape[axis] for axis in order], perm=order)

    def slice(self, x, axis, start, count, step):
        end = start + count * step
        bounds = [[start], [end if end >= 0 else -(2**31)], [axis], [step]]
        return self.node("Slice", [x, *map(self.integers, bounds)], x.resized(axis, count))

    def fixed_axis(self, x):
        axis = self.random.randrange(x.rank)
        return axis if x.shape[axis] and is_fixed(x.shape[axis]) else None

    def partner(self, x):
        """A tensor of the graph with this shape, perhaps after a view."""
        others = [t for t in self.tensors if math.prod(t.shape) == math.prod(x.shape)]
        other = self.pick(x, *others, *others)
        if other.shape == x.shape:
            return other
        if sorted(other.shape) != sorted(x.shape):
            return self.reshape(other, x.shape)
        axes = sorted(range(x.rank), key=other.shape.__getitem__)
        return self.transpose(other, np.array(axes)[np.argsort(np.argsort(x.shape))].tolist())

    def add_transpose(self, x):
        return self.transpose(x, self.random.sample(range(x.rank), x.rank))

    def add_reshape(self, x):
        factors = [factor for extent in x.shape for factor in prime_factors(extent)]
        if self.random.random() < 0.2:
            self.random.shuffle(factors)
        shape = [1] * self.pick(1, 2, 3, 4, 4, 4, 5)
        for factor, axis in zip(
            factors, sorted(self.random.choices(range(len(shape)), k=len(factors))), strict=True
        ):
            shape[axis] *= factor
        return self.reshape(x, shape)

    def add_unary(self, x):
        return self.node(self.pick("Relu", "Neg", "Abs"), [x], x.shape)

    def add_binary(self, x):
        small = [self.pick(1, e) if is_fixed(e) else 1 for e in x.shape][self.pick(0, 0, 1) :]
        kind = self.random.randrange(4)
        if kind < 2:
            other = self.partner(x)
        else:
            other = self.input(small) if kind == 2 else self.constant(self.array(small))
        return self.node(self.pick("Add", "Sub", "Max"), self.random.sample([x, other], 2), x.shape)

    def add_reduction(self, x):
        if x.empty:
            return None
        axes = self.random.sample(range(x.rank), self.random.randint(1, min(2, x.rank)))
        shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
        reduced = self.node(self.pick("ReduceMax", "ReduceMean"), [x], shape, axes=axes)
        return self.pick(reduced, self.node("Sub", [x, reduced], x.shape))

    def add_along_axis(self, x):
        axis = self.random.randrange(x.rank)
        softmax = self.node("Softmax", [x], x.shape, axis=axis)
        running = self.node("CumSum", [x, self.integers(axis)], x.shape, reverse=self.pick(0, 1))
        return None if x.empty else self.pick(softmax, running)

    def add_batch_norm(self, x):
        if x.empty or x.rank < 2 or not is_fixed(x.shape[1]):
            return None
        parameters = [self.constant(self.array(x.shape[1]) + 2) for _ in range(4)]
        return self.node("BatchNormalization", [x, *parameters], x.shape)

    def add_concat(self, x):
        axis = self.random.randrange(x.rank)
        return self.node(
            "Concat", [x, self.partner(x)], x.resized(axis, 2 * x.shape[axis]), axis=axis
        )

    def add_slice(self, x):
        if (axis := self.fixed_axis(x)) is None:
            return None
        start, step = self.random.randrange(x.shape[axis]), self.pick(1, 1, 2, -1)
        most = len(range(start, x.shape[axis] if step > 0 else -1, step))
        return self.slice(x, axis, start, self.pick(most, self.random.randint(1, most)), step)

    def add_pad(self, x):
        if x.empty or (axis := self.fixed_axis(x)) is None:
            return None
        pads = [0] * 2 * x.rank
        pads[axis], pads[axis + x.rank] = self.pick(0, 1, 2), 1
        shape = x.resized(axis, x.shape[axis] + sum(pads))
        return self.node("Pad", [x, self.integers(pads)], shape, mode=self.pick("constant", "edge"))

    def add_gather(self, x):
        if (axis := self.fixed_axis(x)) is None:
            return None
        indices = self.random.choices(range(x.shape[axis]), k=self.random.randint(1, 5))
        shape = x.resized(axis, len(indices))
        return self.node("Gather", [x, self.integers(indices)], shape, axis=axis)

    def add_tile(self, x):
        repeats = [self.pick(1, 1, 2, 3) for _ in x.shape]
        return self.node(
            "Tile", [x, self.integers(repeats)], map(int, np.multiply(x.shape, repeats))
        )

    def add_matmul(self, x):
        if x.rank > 2 and self.pick(True, False):
            x = self.reshape(x, [x.shape[0], math.prod(x.shape[1:])])
        if x.empty or not is_fixed(x.shape[-1]):
            return None
        matrix = self.constant(self.array([x.shape[-1], self.pick(1, 4, 6, 12)]))
        return self.node("MatMul", [x, matrix], [*x.shape[:-1], matrix.shape[1]])

    def is_image(self, x):
        return 3 <= x.rank <= 5 and not x.empty and is_fixed(x.shape[1])

    def add_conv(self, x, outputs=None):
        if not self.is_image(x):
            return None
        groups = self.pick(1, 1, *[g for g in (2, 3, x.shape[1]) if x.shape[1] % g == 0])
        axes = []
        for extent in x.shape[2:]:
            kernel, dilation = self.pick(1, 2, 3), self.pick(1, 1, 1, 2)
            stride = self.pick(1, 1, 2) if is_fixed(extent) else 1
            padding = (kernel - 1) * dilation
            low = self.random.randint(0, padding)
            axes.append((kernel, stride, dilation, low, padding - low, -(-extent // stride)))
        kernel, strides, dilations, low, high, extents = zip(*axes, strict=True)
        outputs = groups * (outputs or self.pick(1, 2, 3))
        weight = self.constant(self.array([outputs, x.shape[1] // groups, *kernel]))
        operands = [x, weight, self.constant(self.array(outputs))][: self.pick(2, 3)]
        window = {"strides": strides, "dilations": dilations, "pads": low + high, "group": groups}
        return self.node("Conv", operands, [x.shape[0], outputs, *extents], **window)

    def add_pool(self, x):
        if not self.is_image(x):
            return None
        window = {"kernel_shape": [3] * (x.rank - 2), "pads": [1] * 2 * (x.rank - 2)}
        return self.node(self.pick("MaxPool", "AveragePool"), [x], x.shape, **window)

    def add_space_to_depth(self, x):
        block = self.pick(2, 2, 3)
        if x.rank != 4 or x.empty:
            return None
        for axis in (2, 3):
            if x.shape[axis] % block:
                parts = [self.partner(x) for _ in range(block)]
                x = self.node("Concat", parts, x.resized(axis, block * x.shape[axis]), axis=axis)
        n, c, h, w = *x.shape[:2], x.shape[2] // block, x.shape[3] // block
        shape = [n, c * block**2, h, w]
        order = self.pick([0, 1, 3, 5, 2, 4], [0, 3, 5, 1, 2, 4], [0, 5, 3, 1, 2, 4])
        forms = [
            self.node("SpaceToDepth", [x], shape, blocksize=block),
            self.reshape(self.transpose(self.reshape(x, [n, c, h, block, w, block]), order), shape),
        ]
        if is_fixed(h) and is_fixed(w):
            phases = self.pick(range(block**2), self.random.sample(range(block**2), block**2))
            rows = [self.slice(x, 2, y, h, block) for y in range(block)]
            parts = [self.slice(rows[p // block], 3, p % block, w, block) for p in phases]
            forms.append(self.node("Concat", parts, shape, axis=1))
        deep = self.pick(*forms)
        return self.pick(deep, self.add_conv(deep), self.add_conv(deep))

    def add_depth_to_space(self, x):
        x = self.pick(x, self.add_conv(x, outputs=8) or x)
        x = self.pick(x, self.add_binary(x))
        if x.rank != 4 or x.empty or x.shape[1] % 4:
            return None
        n, c, h, w = x.shape
        shape = [n, c // 4, 2 * h, 2 * w]
        pixels = self.transpose(self.reshape(x, [n, c // 4, 2, 2, h, w]), [0, 1, 4, 2, 5, 3])
        whole = self.node("DepthToSpace", [x], shape, blocksize=2, mode=self.pick("DCR", "CRD"))
        return self.pick(whole, self.reshape(pixels, shape))
