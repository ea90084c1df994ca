"""Loading, reading, changing and cutting modules."""

import copy
import gc

import numpy as np
import onnx
import pytest
import tinsmith
from numpy.testing import assert_array_equal
from small_models import TOTAL, B, W, X, Y, dense_layer, dynamic_axes, model_of, unsupported
from tinsmith import Builder, ErasedError, Error


@pytest.fixture
def module():
    return tinsmith.load(dense_layer())


def only(module, name):
    [op] = module.walk(name)
    return op


def test_loads_a_path_bytes_or_a_proto(tmp_path):
    model, path = dense_layer(), tmp_path / "m.onnx"
    onnx.save(model, path)
    for source in (model, model.SerializeToString(), path, str(path)):
        assert_array_equal(tinsmith.load(source).interpret({"x": X})[0], Y)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing.onnx", {}, "missing.onnx"),
        (b"not a model", {}, "ONNX"),
        (42, {}, "a path, bytes or a ModelProto, not int"),
        (unsupported(), {}, "(?s)Twist.*Shout|Shout.*Twist"),
        (dense_layer(), {"shapes": {"z": (1, 3)}}, "'z'"),
        (dense_layer(), {"shapes": {"x": (1, 4)}}, "'x'"),
        (dense_layer(), {"shapes": {"x": (-1, 3)}}, "a tuple of sizes"),
        (dense_layer(), {"shapes": {"x": "1,3"}}, "a tuple of sizes"),
        (dense_layer(), {"outputs": ["nowhere"]}, "'nowhere'"),
    ],
)
def test_refuses_bad_models_and_options(source, options, message):
    with pytest.raises(Error, match=message):
        tinsmith.load(source, **options)


def test_shapes_stay_symbolic_unless_fixed(module):
    assert module.inputs["x"].shape == ("batch", 3)
    assert list(module.outputs) == ["y", "total"]
    assert tinsmith.load(dense_layer(), shapes={"x": (5, 3)}).outputs["y"].shape == (5, 2)


def test_names_the_inputs_that_decide_axes():
    with pytest.raises(tinsmith.ConstantsNeededError) as caught:
        tinsmith.load(dynamic_axes())
    assert caught.value.inputs == ["axes"]
    module = tinsmith.load(dynamic_axes(), constants={"axes": np.array([1])})
    assert list(module.inputs) == ["x"]
    assert module.outputs["y"].shape == (6, 1)


def test_resumable_text_parses_to_the_same_module():
    module = tinsmith.Module()
    weight = np.random.default_rng(0).standard_normal((3, 500), np.float32)
    x = module.add_input("x", ("batch", 3))
    module.add_output("y", Builder(module, node="fc").op("tin.matmul", x, weight))
    again = tinsmith.parse(module.to_text(resumable=True))
    assert str(again) == str(module)
    assert only(again, "tin.matmul").nodes == ["fc"]
    assert_array_equal(only(again, "tin.constant").result.constant, weight)
    assert len(str(module)) < 1000
    with pytest.raises(Error, match="resumable"):
        tinsmith.parse(str(module))


def test_a_parse_error_has_its_place():
    with pytest.raises(Error, match=r"graph.mlir:2:3: .*tin.nothing"):
        tinsmith.parse("func.func @main() {\n  tin.nothing\n}", "graph.mlir")


def test_ops_and_values_link_up(module):
    matmul = only(module, "tin.matmul")
    x, weight = matmul.operands
    assert matmul.nodes == ["product"]
    assert (x, x.op, x.constant, x.dtype) == (module.inputs["x"], None, None, np.float32)
    assert matmul.result == module.tensor("p") != x
    assert matmul.result.op is matmul
    assert [op.name for op in module.outputs["y"].users] == ["tin.reduce", "func.return"]
    assert [op.name for op in module.walk("tin.relu", "tin.add")] == ["tin.add", "tin.relu"]
    weight.constant[:] = 0
    assert_array_equal(weight.constant, W)
    with pytest.raises(Error, match="no op named 'Conv'"):
        module.walk("Conv")


def test_attributes_are_read_and_set(module):
    reduce = only(module, "tin.reduce")
    assert reduce.attributes == {"kind": "sum", "axes": (1,)}
    reduce.set_attribute("kind", "max")
    only(module, "tin.matmul").operands[1].op.set_attribute("value", 2 * W)
    expected = np.maximum(X @ (2 * W) + B, 0).max(axis=1, keepdims=True)
    assert_array_equal(module.interpret({"x": X})[1], expected)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("axis", 1, "no attribute 'axis'; it has axes, kind"),
        ("axes", None, "'tin.reduce' needs its attribute 'axes'"),
        ("kind", "median", "cannot be 'median'"),
        ("axes", 1.5, "cannot be 1.5; it takes: i64 dense array"),
        ("axes", ["batch"], "cannot be"),
    ],
)
def test_a_wrong_attribute_is_refused(module, name, value, message):
    with pytest.raises(Error, match=message):
        only(module, "tin.reduce").set_attribute(name, value)
    module.verify()


def test_an_unknown_node_keeps_its_bytes():
    module = tinsmith.load(unsupported(), keep_unknown_ops=True)
    nodes = [onnx.NodeProto.FromString(op.attributes["node"]) for op in module.walk("tin.opaque")]
    assert [node.op_type for node in nodes] == ["Twist", "Shout"]
    with pytest.raises(Error, match=r"(?s)'first'.*com.example.Twist.*'second'.*com.example.Shout"):
        tinsmith.compile(module)


def test_replacing_an_op_erases_it(module):
    relu = only(module, "tin.relu")
    result = relu.result
    relu.replace(Builder(module, before=relu).op("tin.abs", *relu.operands))
    assert_array_equal(module.interpret({"x": X})[0], abs(X @ W + B))
    assert only(module, "tin.abs").nodes == ["activation"]
    assert relu.erased
    assert (repr(relu), repr(result)) == ("<erased op>", "<erased value>")
    for use in (
        lambda: relu.name,
        lambda: relu.operands,
        lambda: relu.attributes,
        relu.erase,
        lambda: result.shape,
        lambda: result.users,
        lambda: Builder(module).op("tin.neg", result),
        lambda: Builder(module, after=relu).constant(1),
        lambda: module.add_output("z", result),
    ):
        with pytest.raises(ErasedError):
            use()


def test_replace_uses_spares_the_replacement(module):
    product = module.tensor("p")
    product.replace_uses(Builder(module, after=product.op).op("tin.neg", product))
    assert_array_equal(module.interpret({"x": X})[0], np.maximum(B - X @ W, 0))


def test_edits_that_would_leave_dangling_uses_are_refused(module):
    relu = only(module, "tin.relu")
    with pytest.raises(Error, match="still uses"):
        relu.erase()
    with pytest.raises(Error, match="ends its block"):
        only(module, "func.return").erase()
    with pytest.raises(Error, match="computed from the op itself"):
        relu.replace(module.outputs["total"])
    with pytest.raises(Error, match="another module"):
        relu.replace(module.clone().tensor("s"))
    assert_array_equal(module.interpret({"x": X})[0], Y)


def test_a_handle_keeps_its_module_alive():
    weight = only(tinsmith.load(dense_layer()), "tin.matmul").operands[1]
    gc.collect()
    assert_array_equal(weight.constant, W)


@pytest.mark.parametrize("kind", [tinsmith.Op, tinsmith.Value])
def test_handles_only_come_from_modules(kind):
    with pytest.raises(TypeError):
        kind.__new__(kind)


def test_a_copy_changes_alone(module):
    other = copy.deepcopy(module)
    only(other, "tin.reduce").set_attribute("kind", "min")
    assert_array_equal(module.interpret({"x": X})[1], TOTAL)


def test_cuts_at_named_tensors(module):
    middle = module.cut(inputs=["p"], outputs=["s"])
    assert (list(middle.inputs), list(middle.outputs)) == (["p"], ["s"])
    assert_array_equal(middle.interpret({"p": Y})[0], Y + B)
    assert_array_equal(module.cut(outputs="p").interpret({"x": X})[0], X @ W)
    assert list(module.cut(inputs=["s"]).outputs) == ["y", "total"]
    assert_array_equal(module.interpret({"x": X})[0], Y)
    with pytest.raises(Error, match="no tensor named 'q'"):
        module.cut(outputs=["q"])


def test_a_cut_keeps_the_inputs_that_it_still_needs():
    model = model_of("g (float[2] a, float[2] b) => (float[2] y) { n = Neg(a)  y = Sub(n, b) }")
    part = tinsmith.load(model).cut(inputs=["n"])
    assert list(part.inputs) == ["n", "b"]
    assert part.interpret({"n": [5, 6], "b": [1, 3]})[0].tolist() == [4, 3]


def test_a_cut_drops_unsupported_nodes():
    module = tinsmith.load(unsupported(), outputs=["r"])
    assert module.interpret({"x": [-1, 2]})[0].tolist() == [0, 2]


def test_external_data_may_lie_beyond_four_gigabytes(tmp_path):
    model, offset = dense_layer(), 5 * 2**30
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = weight.EXTERNAL
    for key, value in {"location": "data", "offset": offset, "length": W.nbytes}.items():
        weight.external_data.add(key=key, value=str(value))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "data").open("wb") as file:
        file.seek(offset)
        file.write(W.tobytes())
    assert_array_equal(tinsmith.load(tmp_path / "model.onnx").interpret({"x": X})[0], Y)
