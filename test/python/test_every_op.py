"""With `every_op`, no node of the written ONNX reads a float that was not dequantized."""

import numpy as np
import onnx
import pytest
import tinsmith
from npu_models import Layer
from onnx_engines import in_onnxruntime
from quantization_models import distance

MIDDLES = {
    "prelu": "b = PRelu(a, c[4,1,1])",
    "layer-norm": "b = LayerNormalization(a, c[10], c[10])",
    "gelu": "b = Gelu(a)",
    "attention": "t = Transpose<perm=[0,1,3,2]>(a) s = MatMul(a, t) e = Mul(s, s[0.02]) "
    "p = Softmax(e) b = MatMul(p, a)",
}


@pytest.mark.parametrize("name", MIDDLES)
def test_no_float_is_left(name):
    layer = Layer(f"a = Conv(x, w[4,4,1,1]) {MIDDLES[name]} y = Conv(b, w[4,4,1,1])")
    module, inputs = tinsmith.load(layer.model()), layer.inputs()
    module.quantize([{"x": inputs[0]}], "int8-static", every_op=True, max_error=np.inf)
    written = onnx.shape_inference.infer_shapes(onnx.load_from_string(module.to_onnx()))
    graph = written.graph
    floats = {x.name for x in graph.value_info if x.type.tensor_type.elem_type == 1}
    floats |= {x.name for x in graph.initializer if x.data_type == 1}
    floats -= {x.output[0] for x in graph.node if x.op_type == "DequantizeLinear"}
    readers = [x.op_type for x in graph.node if floats & set(x.input)]
    assert set(readers) == {"QuantizeLinear", "DequantizeLinear"}
    assert distance(*(in_onnxruntime(x, inputs)[0] for x in (written, layer.model()))) < 0.1
