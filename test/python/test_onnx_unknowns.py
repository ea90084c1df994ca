"""What the importer does not know is an error, in ONNX's operators and in ONNX Runtime's."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import random_nodes
import test_onnx_microsoft
import tinsmith
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

HEADER = '<ir_version: 10, opset_import: ["": {}, "com.microsoft": 1, "local": 1]>'
OPERATORS = Path(__file__).parents[2] / "docs/operators.md"
CONTRIBUTED = re.findall(r"^\| com\.microsoft\.(\w+)", OPERATORS.read_text(), re.M)
SCHEMAS = {x.name: x for x in get_all_operator_schema() if x.domain == "com.microsoft"}


def refusal(model):
    with pytest.raises(tinsmith.Error) as caught:
        tinsmith.compile(model)
    return str(caught.value)


def parsed(text, opset=21):
    return onnx.parser.parse_model(HEADER.format(opset) + text)


@pytest.mark.parametrize("name", CONTRIBUTED)
def test_each_contributed_operator_refuses_a_new_attribute_and_a_new_input(name):
    x = np.zeros(1, np.float32)
    model, _ = random_nodes.node(name, 21, x, domain="com.microsoft", novelty=1)
    assert f"({name}): the attribute 'novelty' is not supported" in refusal(model)
    if name != "QLinearConcat":
        holes = [None] * 19
        model, _ = random_nodes.node(name, 21, x, *holes, x, domain="com.microsoft")
        assert f"({name}): input 20 ('c19') is not supported" in refusal(model)


@pytest.mark.parametrize("name", CONTRIBUTED)
def test_the_attributes_of_onnxruntimes_schemas_are_known(name):
    """A model that it has saved spells out their defaults."""
    model, _ = random_nodes.node(name, 21, np.zeros(1, np.float32), domain="com.microsoft")
    for attribute in SCHEMAS[name].attributes.values():
        default = onnx.AttributeProto.FromString(attribute._default_value)
        if not default.type:
            default = onnx.AttributeProto(type=int(attribute.type), f=1)
            default.s = b"Relu" if attribute.name == "activation" else b""
        default.name = attribute.name
        model.graph.node[0].attribute.append(default)
    model.graph.node[0].input[0] = ""
    assert not re.search("the attribute|is not supported, only", refusal(model))


@pytest.mark.parametrize(
    ("family", "attributes", "message"),
    [
        ("grouped_query", {"sliding_window_cache": 1}, "sliding_window_cache=1 is not supported"),
        ("grouped_query", {"k_quant_type": "PER_TENSOR"}, "k_quant_type=PER_TENSOR is not"),
        ("grouped_query", {"causal": 2}, "causal=2 is not supported, only 0 or 1"),
        ("grouped_query", {"local_window_size": 0}, "local_window_size is 0"),
        ("grouped_query", {"softcap": -1.0}, "softcap must not be negative"),
        ("grouped_query", {"scale": 2}, "'scale' must have the type FLOAT, but has INT"),
        ("attention", {"do_rotary": 1}, "do_rotary=1 is not supported"),
        ("multi_head", {"softcap": 2.0}, "the attribute 'softcap' is not supported"),
        ("rotary", {"scale": 0.5}, "scale=0.5 is not supported"),
        ("rotary", {"is_packed_batching": 1}, "is_packed_batching=1 is not supported"),
        ("activation", {"approximate": "tanh"}, "the attribute 'approximate' is not supported"),
    ],
)
def test_an_unknown_value_of_a_contributed_operator(family, attributes, message):
    model, _ = getattr(test_onnx_microsoft, family)(random_nodes.Draw(0))
    given = model.graph.node[0].attribute
    kept = [x for x in given if x.name not in attributes]
    del given[:]
    given.extend([*kept, *(helper.make_attribute(*item) for item in attributes.items())])
    assert message in refusal(model)


@pytest.mark.parametrize(
    ("opset", "node", "message"),
    [
        (21, "com.microsoft.Gelu(x, x)", "input 1 ('x') is not supported"),
        (21, "com.microsoft.BiasGelu(x)", "input 1 is missing"),
        (21, "com.microsoft.QuickGelu<alpha=1.0, alpha=2.0>(x)", "'alpha' is given twice"),
        (21, "com.microsoft.FusedMatMul<transBatchA=1>(m, m)", "must have rank 3 or more"),
        (21, "com.microsoft.MultiHeadAttention(x, x, x)", "'num_heads' is missing"),
        (21, "com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x, , , , , x)", "together"),
        (21, "com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, , x)", "together"),
        (13, "SimplifiedLayerNormalization(m, m, m)", "input 2 ('m') is not supported"),
        (10, "Upsample<align_corners=1>(m, m)", "the attribute 'align_corners' is not supported"),
        (11, 'Scatter<reduction="add">(m, i, m)', "the attribute 'reduction' is not supported"),
        (21, "ReduceSum<keepdims=2>(x)", "keepdims=2 is not supported"),
        (21, "Constant<value_int=1, value_float=2.0>()", "more than one value"),
        (21, 'NegativeLogLikelihoodLoss<reduction="max">(x, i)', "the reduction 'max'"),
        (21, 'SoftmaxCrossEntropyLoss<reduction="Mean">(x, i)', "the reduction 'Mean'"),
        (24, "Attention<qk_matmul_output_mode=4>(x, x, x)", "qk_matmul_output_mode=4"),
        (24, "Attention<q_num_heads=1, kv_num_heads=1>(x, x, x, , x)", "together"),
        (27, 'CausalConvWithState<activation="relu">(x, x)', "activation=relu"),
        (
            27,
            'LinearAttention<q_num_heads=1, kv_num_heads=1, update_rule="linear">(x, x, x, , x)',
            "do not fit the update_rule 'linear'",
        ),
        (
            21,
            "Scan<num_scan_inputs=1, scan_input_axes=[0, 1], body=b (a) => (c) { c = Neg(a) }>(x)",
            "scan_input_axes must have 1 values",
        ),
        (21, "local.Scaled<gian=2.0>(x)", "the function has no attribute 'gian'"),
    ],
)
def test_nothing_in_a_node_is_ignored(opset, node, message):
    more = ", state" if opset == 27 else ""
    model = parsed(
        f"g (float[2, 2, 2] x, float[2, 2] m, int64[2, 2] i) => (y) {{ y{more} = {node} }}"
        '<domain: "local"> Scaled <gain> (a) => (b) { b = Elu<alpha: float = @gain>(a) }',
        opset,
    )
    assert message in refusal(model)
