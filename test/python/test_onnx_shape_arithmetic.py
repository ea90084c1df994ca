"""Random programs that compute with their input's shape, imported once and run at many sizes."""

import itertools
import random
import re

import numpy as np
import onnx.parser
import pytest
import tinsmith
from onnx_engines import assert_same, in_onnxruntime

SIZES = [(1, 1), (1, 4), (2, 7), (5, 1), (6, 6), (9, 3)]
# The limits that the manual names: an `x[-0:]`, and expressions that have grown too long.
LIMITS = re.compile("a slice from the end must not be empty|fix the inputs' shapes with --shape")


class Program:
    """Every tensor is a matrix, and every number a vector of one integer."""

    def __init__(self, seed):
        self.random, self.lines, self.counter = random.Random(seed), [], itertools.count()
        self.tensors = ["x"]

    def emit(self, op, *inputs):
        name = f"t{next(self.counter)}"
        self.lines.append(f"{name} = {op}({', '.join(inputs)})")
        return name

    def ints(self, *values):
        return self.emit(f"Constant<value_ints = {list(values)}>")

    def join(self, *numbers):
        return self.emit("Concat<axis = 0>", *numbers)

    def number(self, depth=2):
        pick = self.random.choice
        if depth == 0 or self.random.random() < 0.3:
            shape = self.emit("Shape", pick(self.tensors))
            extent = self.emit("Gather", shape, self.ints(pick([0, -1])))
            return pick([extent, extent, self.ints(self.random.randint(-3, 4))])
        a, b, divisor = self.number(depth - 1), self.number(depth - 1), pick([2, 3, 4])
        match pick(["plain", "plain", "divide", "choose", "float"]):
            case "plain":
                return self.emit(pick(["Add", "Sub", "Mul", "Min", "Max"]), a, b)
            case "divide":
                return self.emit(pick(["Div", "Mod", "Mod<fmod = 1>"]), a, self.ints(divisor))
            case "choose":
                return self.emit("Where", self.emit(pick(["Less", "Equal"]), a, b), self.ints(1), a)
        real, by = (self.emit("Cast<to = 1>", x) for x in (a, self.ints(divisor)))
        rounded = self.emit(pick(["Floor", "Ceil", "Identity"]), self.emit("Div", real, by))
        return self.emit("Cast<to = 7>", rounded)

    def count(self):
        return self.emit("Min", self.emit("Abs", self.number()), self.ints(5))

    def tensor(self):
        pick, zero = self.random.choice, self.ints(0)
        x, axis = self.tensors[-1], pick([0, 1])
        match pick(["slice", "slice", "pad", "tile", "concat", "reshape", "range", "add"]):
            case "slice":
                step = self.ints(pick([1, 1, 2, -1]))
                return self.emit("Slice", x, self.number(), self.number(), self.ints(axis), step)
            case "pad":
                return self.emit("Pad", x, self.join(self.count(), zero, zero, self.count()))
            case "tile":
                return self.emit("Tile", x, self.join(self.count(), self.ints(2)))
            case "concat":
                return self.emit(f"Concat<axis = {axis}>", x, pick(self.tensors))
            case "reshape":
                return self.emit("Reshape", x, self.join(self.ints(-1), self.ints(pick([1, 2]))))
            case "add":
                return self.emit("Add", self.emit("Transpose", x), pick(self.tensors))
        start, end = (self.emit("Squeeze", self.number(), zero) for _ in range(2))
        step = self.emit(f"Constant<value_int = {pick([1, 2, -1])}>")
        row = self.emit("Cast<to = 1>", self.emit("Range", start, end, step))
        return self.emit("Unsqueeze", row, zero)

    def model(self):
        for _ in range(3):
            self.tensors.append(self.tensor())
        outputs = [f"float[] {name}" for name in self.tensors[1:]] + [f"int64[] {self.number(3)}"]
        return onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["" : 21]>'
            f"g (float[h, w] x) => ({', '.join(outputs)}) {{ {' '.join(self.lines)} }}"
        )


def compare(model):
    """The number of sizes at which both ran."""
    module, compared = None, 0
    for size in SIZES:
        x = np.arange(1, np.prod(size) + 1, dtype=np.float32).reshape(size)
        try:
            expected = in_onnxruntime(model, [x])
        except Exception:  # The program is wrong at this size.
            continue
        try:
            module = module or tinsmith.load(model)
            assert_same(module.interpret({"x": x}), expected)
            compared += 1
        except Exception as error:
            # ONNX Runtime joins empty tensors whatever their other extents are.
            is_lenient = "(Concat)" in str(error) and any(y.size == 0 for y in expected)
            if not is_lenient and not LIMITS.search(str(error)):
                error.add_note(f"at size {size}: {onnx.printer.to_text(model)}")
                raise
    return compared


@pytest.mark.parametrize("first_seed", range(0, 100, 25))
def test_matches_onnxruntime_at_every_size(first_seed):
    counts = [compare(Program(first_seed + i).model()) for i in range(25)]
    assert sum(counts) > 50
