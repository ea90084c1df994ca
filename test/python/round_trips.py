"""What the tests of the ONNX exporter share."""

from collections import Counter

import numpy as np
import onnx
import onnx.parser
import tinsmith
from onnx_engines import assert_same, in_onnxruntime


def exported(module, opset=None):
    """The module as a model that has passed the full checker."""
    model = onnx.load_from_string(module.to_onnx(opset=opset))
    onnx.checker.check_model(model, full_check=True)
    return model


def optimized(model, **options):
    return exported(tinsmith.optimize(model, **options))


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


def parse_model(graph, opset=17, *, domains="", **weights):
    """A model from ONNX's text syntax. Each keyword gives the shape of a seeded weight."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}{domains}]> {graph}'
    )
    rng = np.random.default_rng(1)
    for name, shape in weights.items():
        values = rng.uniform(0.2, 1, shape).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def random_inputs(model, **sizes):
    rng = np.random.default_rng(0)
    inputs = []
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 4, shape)
        inputs.append(np.array(values, dtype))
    return inputs


def assert_equivalent(result, original, **sizes):
    inputs = random_inputs(original, **sizes)
    assert_same(in_onnxruntime(result, inputs), in_onnxruntime(original, inputs), atol=1e-5)
