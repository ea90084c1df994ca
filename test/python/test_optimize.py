"""`tinsmith optimize`: what it keeps of a model, what it carries along, and the files it writes."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tinsmith
from forked_commands import run_tinsmith
from onnx_engines import in_onnxruntime
from round_trips import assert_equivalent, operators, optimized, parse_model, random_inputs

LINEAR = """g (float[batch,64] x, float[batch,1] gate) => (float[batch,?] z, float[batch,cols] a) {
  [copy] same = Identity(x) [fc] a = MatMul(same, weight)
  [act] h = Relu(a) [gating] z = Mul(h, gate)
}"""
LOOP = """g (float[n] x, int64 count) => (float[n] y) <bool go = {1}> {
  copy = Identity(x) twice = Neg(copy) step = Neg(twice) bias = Neg(k)
  [loop] y = Loop(count, go, twice)
  <body = body (int64 i, bool c, float[n] sum) => (bool d, float[n] next) {
    d = Identity(c) more = Add(sum, step) flat = Unsqueeze<axes = [0]>(more)
    total = ReduceSum<axes = [0], keepdims = 0>(flat) next = Add(total, bias)
  }>
}"""
FUNCTIONS = """g (float[n] x) => (float[n] y) { a = Identity(x) y = local.Outer<slope = 0.3>(a) }
<domain: "local", opset_import: ["" : 17, "local" : 1]>
Outer <slope> (a) => (b) { t = local.Inner(a) b = LeakyRelu<alpha: float = @slope>(t) }
<domain: "local", opset_import: ["" : 17]> Inner (a) => (b) { t = Sin(a) b = Add(t, a) }
<domain: "local", opset_import: ["" : 17]> Unused (a) => (b) { b = Cos(a) }"""


def linear():
    return parse_model(LINEAR, weight=(64, 64))


def command(*arguments):
    return run_tinsmith("optimize", *arguments)


def shapes(values):
    return {
        value.name: [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]
        for value in values
    }


def test_keeps_the_signature_names_and_metadata():
    model = linear()
    model.doc_string, model.producer_name, model.model_version = "about", "someone", 3
    model.graph.input[0].doc_string = "features"
    onnx.helper.set_model_props(model, {"zebra": "1", "apple": "2"})
    result = optimized(model)
    assert result.graph.input == model.graph.input
    assert list(shapes(result.graph.output).items()) == [
        ("z", ["batch", 64]),
        ("a", ["batch", "cols"]),
    ]
    for field in ("doc_string", "producer_name", "model_version", "metadata_props", "ir_version"):
        assert getattr(result, field) == getattr(model, field)
    assert [(node.name, *node.input) for node in result.graph.node] == [
        ("fc", "x", "weight"),
        ("act", "a"),
        ("gating", "h", "gate"),
    ]


def test_fixed_shapes_reach_inputs_and_outputs():
    result = optimized(linear(), shapes={"x": (2, 64)})
    assert shapes(result.graph.input) == {"x": [2, 64], "gate": [2, 1]}
    assert shapes(result.graph.output) == {"z": [2, 64], "a": [2, 64]}


def test_an_unknown_operator_passes_through():
    model = parse_model(
        """g (float[n,4] x) => (float[n,4] y) <float[n,4] made> {
             a = Identity(x) [mine] made = acme.Magic<tag = "t", list = [1, 2]>(a, "", k)
             again = acme.Magic<tag = "t", list = [1, 2]>(a, "", k) b = Identity(made)
             y = Add(b, again)
           }""",
        domains=', "acme" : 3',
        k=(4,),
    )
    result = optimized(model, opset=19)
    node = result.graph.node[0]
    assert (node.name, node.domain, list(node.input)) == ("mine", "acme", ["x", "", "k"])
    assert node.attribute == model.graph.node[1].attribute
    assert operators(result) == {"Magic": 2, "Add": 1}
    assert {(entry.domain, entry.version) for entry in result.opset_import} == {
        ("", 19),
        ("acme", 3),
    }
    assert shapes(result.graph.value_info) == {"made": ["n", 4]}


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_a_loop_keeps_what_it_captures(opset):
    model = parse_model(LOOP, 11, k=(1,))
    result = optimized(model, opset=opset)
    assert operators(result) == {"Neg": 1, "Loop": 1}
    x = np.float32([1, 2, 3])
    inputs = [x, np.array(3)]
    np.testing.assert_allclose(in_onnxruntime(result, inputs), in_onnxruntime(model, inputs))


def test_sequences_and_strings_pass_through():
    model = parse_model(
        """g (float[n] x) => (float[n] y, string[n] text) <int64 first = {0}> {
             a = Identity(x) list = SequenceConstruct(a, a) y = SequenceAt(list, first)
             text = Cast<to = 8>(a)
           }"""
    )
    result = optimized(model)
    assert operators(result) == {"SequenceConstruct": 1, "SequenceAt": 1, "Cast": 1}
    y, text = in_onnxruntime(result, [np.float32([1, 2])])
    assert (y.tolist(), text.tolist()) == ([1, 2], ["1", "2"])


def test_random_nodes_are_not_merged():
    model = parse_model(
        """g (float[4] x) => (float[4] y) {
             a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b)
           }"""
    )
    assert operators(optimized(model))["RandomUniformLike"] == 2


def test_local_functions_stay_whole_at_their_opset():
    model = parse_model(FUNCTIONS, domains=', "local" : 1')
    result = optimized(model)
    assert list(result.functions) == list(model.functions)[:2]
    assert operators(result) == {"Outer": 1}
    assert_equivalent(result, model, n=5)
    inlined = optimized(model, opset=13)
    assert not inlined.functions
    assert_equivalent(inlined, model, n=5)


def test_a_function_that_cannot_be_imported_moves_to_the_opset():
    model = parse_model(
        """g (float[n] x) => (int64[1,?] y) { y = local.Find(x) }
           <domain: "local", opset_import: ["" : 11]> Find (a) => (b) { b = NonZero(a) }""",
        11,
        domains=', "local" : 1',
    )
    assert_equivalent(optimized(model, opset=17), model, n=5)


@pytest.mark.parametrize(
    ("node", "opset", "message"),
    [
        ("Round(x)", 10, "node 'it': Round needs opset 11, .* --opset 11"),
        ("Det(x)", 10, "node 'it': Det cannot be moved from opset 17 to opset 10; .* --opset 17"),
        ("Relu(x)", 6, "opset 6 cannot be written; choose one from 7 to"),
        ("Relu(x)", 99, "opset 99 cannot be written"),
    ],
)
def test_an_opset_that_cannot_hold_a_node(node, opset, message):
    model = parse_model(f"g (float[2,2] x) => (float[] y) {{ [it] y = {node} }}")
    with pytest.raises(tinsmith.Error, match=message):
        optimized(model, opset=opset)


def test_large_weights_go_to_a_second_file(tmp_path):
    model = parse_model(
        """g (float[n,64] x) => (float[n,33] y) {
             a = MatMul(x, u) b = Sin(a) c = Gemm(b, v, small) y = Relu(c)
           }""",
        u=(64, 17),
        v=(17, 33),
        small=(33,),
    )
    path = tmp_path / "m.onnx"
    module = tinsmith.optimize(model)
    assert module.save_onnx(path).data_file is None
    assert module.save_onnx(path, external_data_above=4000).data_file == tmp_path / "m.onnx.data"
    assert path.stat().st_size < 1000
    onnx.checker.check_model(path, full_check=True)
    (x,) = random_inputs(model, n=2)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    np.testing.assert_allclose(y, in_onnxruntime(model, [x])[0], 1e-5, 1e-5)

    refused = command(path, "-o", tmp_path / "m.onnx.data")
    assert (refused.returncode, "also an input" in refused.stderr) == (2, True)
    assert command(path, "-o", tmp_path / "whole.onnx").returncode == 0
    assert_equivalent(onnx.load(tmp_path / "whole.onnx", load_external_data=False), model, n=2)


def test_a_failure_leaves_the_old_files(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_text("old")
    (tmp_path / "m.onnx.data").mkdir()
    with pytest.raises(tinsmith.Error, match="cannot write"):
        tinsmith.optimize(linear()).save_onnx(path, external_data_above=0)
    assert path.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_the_command_prints_counts(tmp_path):
    onnx.save(linear(), tmp_path / "m.onnx")
    output = tmp_path / "small.onnx"
    done = command(tmp_path / "m.onnx", "-o", output, "--opset", 13, "--shape", "x=2,64")
    rows = [line.split() for line in done.stdout.splitlines()]
    for row in (["Identity", "1", "0"], ["nodes", "4", "3"], ["opset", "17", "13"]):
        assert row in rows
    assert_equivalent(onnx.load(output), linear(), batch=2)


def test_the_command_refuses_what_is_no_model(tmp_path):
    (tmp_path / "m.onnx").write_text("<html>")
    done = command(tmp_path / "m.onnx", "-o", tmp_path / "small.onnx")
    assert done.returncode == 1
    assert "m.onnx: not an ONNX model: it is an HTML page" in done.stderr
    assert not (tmp_path / "small.onnx").exists()
