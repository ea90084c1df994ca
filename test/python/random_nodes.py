"""Models of one node with seeded attributes, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_engines import assert_same, in_onnxruntime, with_free_extents


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def ints(self, low, high, count):
        return [self.int(low, high) for _ in range(count)]

    def one_of(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def axes(self, rank):
        """Some axes in any order, some counted from the end."""
        chosen = self.random.permutation(rank)[: self.int(1, rank)]
        return [int(axis) - rank * self.int(0, 1) for axis in chosen]

    def floats(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def bytes(self, *shape):
        return self.random.integers(0, 256, shape).astype(np.uint8)


def node(op_type, opset, x, *constants, outputs=1, domain="", **attributes):
    """A model of one node, and its input. A constant that is None is left out."""
    names = ["" if c is None else f"c{i}" for i, c in enumerate(constants)]
    weights = [
        numpy_helper.from_array(np.asarray(c), name)
        for name, c in zip(names, constants, strict=True)
        if name
    ]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", *names], results, domain=domain, **attributes)],
        op_type,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [onnx.ValueInfoProto(name=name) for name in results],
        weights,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), x


def fed(model):
    """A copy whose weights are inputs, and their values."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for weight in copy.graph.initializer:
        copy.graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    del copy.graph.initializer[:]
    return copy, [numpy_helper.to_array(weight) for weight in model.graph.initializer]


def compare(family, engine, trials, feeds_weights=False, first_seed=0):
    for seed in range(first_seed, first_seed + trials):
        model, x = family(Draw(seed))
        expected = in_onnxruntime(model, [x])
        variants = [(model, []), (with_free_extents(model), [])] + [fed(model)] * feeds_weights
        for variant, others in variants:
            try:
                assert_same(engine(variant, [x, *others]), expected, rtol=1e-4, atol=1e-5)
            except Exception as error:
                error.add_note(
                    f"seed {seed}, shape {x.shape}: {onnx.printer.to_text(variant)[:900]}"
                )
                raise
