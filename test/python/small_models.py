"""Models that the tests of the package and its commands share."""

import numpy as np
import onnx.parser

HEADER = '<ir_version: 10, opset_import: ["": 20, "com.example": 1]>'


def model_of(graph):
    return onnx.parser.parse_model(HEADER + graph)


def dense_layer():
    """`y = relu(x @ w + b)` and `total`, the sum of each row, for any batch."""
    model = model_of("""
        layer (float[batch, 3] x) => (float[batch, 2] y, float[batch, 1] total)
        <float[3, 2] w = {1, -2, 3, 4, -5, 6}, float[2] b = {0.5, -1}, int64[1] axes = {1}> {
            [product] p = MatMul(x, w)
            [bias] s = Add(p, b)
            [activation] y = Relu(s)
            [sum] total = ReduceSum(y, axes)
        }""")
    onnx.helper.set_model_props(model, {"licence": "[bold]MIT"})
    return model


W = np.array([[1, -2], [3, 4], [-5, 6]], np.float32)
B = np.array([0.5, -1], np.float32)
X = np.array([[1, 2, 3], [-1, 0, 0.5], [4, 1, -2], [0, 0, 0]], np.float32)
Y = np.maximum(X @ W + B, 0)
TOTAL = Y.sum(axis=1, keepdims=True)


def unsupported():
    return model_of("""
        two (float[2] x) => (float[2] y) <float[2] a> {
            r = Relu(x)
            [first] a = com.example.Twist(r)
            [second] y = com.example.Shout(a)
        }""")


def dynamic_axes():
    return model_of("g (float[6] x, int64[1] axes) => (float[a, b] y) { y = Unsqueeze(x, axes) }")
