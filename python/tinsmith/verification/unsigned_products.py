"""Makes the int8 matmuls and convolutions of an ONNX model uint8, which changes no result.

Without VNNI, ONNX Runtime sums pairs of int8 products in 16 bits, which saturate. For uint8 it
does not.
"""

from collections.abc import Iterator, Mapping
from itertools import count

import onnx
from onnx import TensorProto, helper

# By operator: the position of each operand of bytes with that of its zero point, and the position
# of the result's zero point.
_PRODUCTS: dict[str, tuple[tuple[tuple[int, int], ...], int | None]] = {
    "ConvInteger": (((0, 2), (1, 3)), None),
    "MatMulInteger": (((0, 2), (1, 3)), None),
    "QLinearConv": (((0, 2), (3, 5)), 7),
    "QLinearMatMul": (((0, 2), (3, 5)), 7),
    "DynamicQuantizeLSTM": (((1, 9), (2, 11)), None),
    "DynamicQuantizeMatMul": (((1, 3),), None),
    "MatMulIntegerToFloat": (((0, 4), (1, 5)), None),
    "QAttention": (((0, 6), (1, 7)), None),
    "QGemm": (((0, 2), (3, 5)), 8),
}


def has_products(graph: onnx.GraphProto) -> bool:
    return any(
        node.op_type in _PRODUCTS or any(map(has_products, _subgraphs(node))) for node in graph.node
    )


def with_unsigned_products(model: onnx.ModelProto) -> onnx.ModelProto:
    typed = onnx.shape_inference.infer_shapes(model)
    _rewrite(typed.graph, {}, (f"unsigned#{number}" for number in count()))
    return typed


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _rewrite(graph: onnx.GraphProto, outer: Mapping[str, int], names: Iterator[str]) -> None:
    described = [*graph.input, *graph.value_info, *graph.output]
    types = {**outer, **{x.name: x.type.tensor_type.elem_type for x in described}}
    types |= {weight.name: weight.data_type for weight in graph.initializer}
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, result: str = "", **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [result or next(names)], **attributes))  # type: ignore[arg-type]
        return str(nodes[-1].output[0])

    def number(value: int, element: int) -> str:
        return add("Constant", value=helper.make_tensor("", element, [], [value]))

    def shift(name: str, by: int, element: int, result: str = "") -> str:
        wide = add("Cast", name, to=TensorProto.INT32)
        return add(
            "Cast", add("Add", wide, number(by, TensorProto.INT32)), to=element, result=result
        )

    def is_signed(node: onnx.NodeProto, *positions: int) -> bool:
        given = [node.input[i] for i in positions if i < len(node.input)]
        return TensorProto.INT8 in map(types.get, given)

    def make_unsigned(node: onnx.NodeProto, position: int) -> None:
        node.input.extend([""] * (position + 1 - len(node.input)))
        name = node.input[position] or number(0, TensorProto.INT8)
        node.input[position] = shift(name, 128, TensorProto.UINT8)

    for node in graph.node:
        for subgraph in _subgraphs(node):
            _rewrite(subgraph, types, names)
        operands, result_zero = _PRODUCTS.get(node.op_type, ((), None))
        for position in [i for pair in operands if is_signed(node, *pair) for i in pair]:
            make_unsigned(node, position)
        if result_zero is None or not is_signed(node, result_zero):
            nodes.append(node)
            continue
        make_unsigned(node, result_zero)
        result, node.output[0] = node.output[0], next(names)
        nodes.append(node)
        shift(node.output[0], -128, TensorProto.INT8, result)
    rewritten = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(rewritten.node)
