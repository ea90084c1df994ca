"""A pattern that supplies an operator which the importer lacks.

With `keep_unknown_ops`, such a node arrives as a `tin.opaque`. Here it is Snake,
`x + sin(alpha * x)^2 / alpha`, an activation of speech models.
"""

import numpy as np
import onnx.parser
import tinsmith
from tinsmith import Builder, Op, Value


@tinsmith.pattern("tin.opaque")
def expand_snake(op: Op, builder: Builder) -> Value | None:
    if (op.attributes["domain"], op.attributes["op_type"]) != ("com.example", "Snake"):
        return None
    node = onnx.NodeProto.FromString(op.attributes["node"])
    alpha = onnx.helper.get_node_attr_value(node, "alpha")
    [x] = op.operands
    sine = builder.op("tin.sin", builder.op("tin.mul", x, alpha))
    square = builder.op("tin.mul", sine, sine)
    return builder.op("tin.add", x, builder.op("tin.div", square, alpha))


def make_model() -> onnx.ModelProto:
    return onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "com.example": 1]>
        activation (float[length] x) => (float[length] y) {
            y = com.example.Snake<alpha = 2.0>(x)
        }""")


def main() -> None:
    artifact = tinsmith.compile(make_model(), keep_unknown_ops=True, passes=expand_snake)
    [y] = tinsmith.Session(artifact).run(None, {"x": np.linspace(-1, 1, 5, dtype=np.float32)})
    print(y)


if __name__ == "__main__":
    main()
