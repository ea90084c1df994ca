"""Patterns and passes that are written in Python, and the worked examples."""

import numpy as np
import pytest
import tinsmith
from numpy.testing import assert_allclose, assert_array_equal
from small_models import B, W, X, Y, dense_layer, model_of
from tinsmith import Builder, Error

from bench.peers import load_oracle
from examples.digits import drawings
from examples.rewrites import custom_operator, merge_branches, normalize_input


@pytest.fixture
def module():
    return tinsmith.load(dense_layer())


def names(module):
    return [op.name for op in module.walk()]


@tinsmith.pattern("tin.relu")
def spell_out_relu(op, builder):
    [x] = op.operands
    doubled = builder.op("tin.add", builder.op("tin.abs", x), x)
    return builder.op("tin.add", *(builder.op("tin.mul", doubled, 0.25) for _ in range(2)))


def test_runs_among_the_built_in_passes(module):
    counts = []

    @tinsmith.module_pass
    def count_products(module):
        counts.append(names(module).count("tin.mul"))

    module.run_passes("count-products, spell-out-relu,count-products,cse,count-products")
    module.run_passes([count_products, "decompose{keep=softmax,tile},func.func(canonicalize)"])
    assert counts == [0, 2, 1, 1]
    assert_array_equal(module.interpret({"x": X})[0], Y)


def test_compile_runs_passes_on_a_copy(module):
    @tinsmith.pattern("tin.relu")
    def drop_relu(op, builder):
        return op.operands[0]

    session = tinsmith.Session(tinsmith.compile(module, passes=drop_relu))
    assert_array_equal(session.run(["y"], {"x": X})[0], X @ W + B)
    assert "tin.relu" in names(module)


def test_a_pattern_may_edit_in_place(module):
    @tinsmith.pattern("tin.reduce")
    def sum_to_max(op, builder):
        if op.attributes["kind"] != "sum":
            return None
        op.set_attribute("kind", "max")
        return True

    sum_to_max(module)
    assert_array_equal(module.interpret({"x": X})[1], Y.max(axis=1, keepdims=True))


def test_a_built_in_pass_invalidates_only_what_it_rewrites(module):
    [matmul] = module.walk("tin.matmul")
    dead = Builder(module).op("tin.neg", matmul.result)
    module.run_passes("cse")
    assert matmul.name == "tin.matmul"
    with pytest.raises(tinsmith.ErasedError):
        assert dead.shape


def test_invalid_ir_gets_the_verifiers_message_and_is_undone(module):
    @tinsmith.module_pass
    def break_shapes(module):
        next(module.walk("tin.reduce")).set_attribute("axes", [0])

    before, [relu] = str(module), module.walk("tin.relu")
    with pytest.raises(Error, match=r"'break-shapes' left invalid IR: .*'sum'.*'tin.reduce' op"):
        module.run_passes([spell_out_relu, "cse", break_shapes])
    assert str(module) == before
    assert relu.nodes == ["activation"]


def test_an_exception_comes_through_and_is_undone(module):
    @tinsmith.pattern("tin.relu")
    def give_up(op, builder):
        op.replace(op.operands[0])
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        module.run_passes(give_up)
    assert_array_equal(module.interpret({"x": X})[0], Y)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_pattern_that_matches_its_own_results_is_stopped(module, copies):
    @tinsmith.pattern("tin.relu")
    def again(op, builder):
        [value] = op.operands
        for _ in range(copies):
            value = builder.op("tin.relu", value)
        return value

    with pytest.raises(Error, match="'again' never ends"):
        module.run_passes(again)


def test_invalid_ir_is_not_run_or_compiled(module):
    [add] = module.walk("tin.add")
    add.set_operand(0, module.outputs["y"])
    for use in (module.verify, module.cut, lambda: module.interpret({"x": X})):
        with pytest.raises(Error, match="does not dominate"):
            use()
    with pytest.raises(Error, match="does not dominate"):
        tinsmith.compile(module)
    assert "tin.add" in str(module)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("cse,no-such-pass", "no pass named 'no-such-pass'"),
        ("lower-tile{colour=red}", "colour"),
        ("simplify{colour=red}", "the phase simplify has no options"),
        ("func.func(cse", "cannot read the pipeline"),
        ([len], "is not a pass"),
    ],
)
def test_a_wrong_pipeline_is_refused(module, pipeline, message):
    with pytest.raises(Error, match=message):
        module.run_passes(pipeline)


def test_a_built_in_name_is_not_taken_over():
    with pytest.raises(Error, match="'lower-tile' is a built-in pass"):

        @tinsmith.module_pass
        def lower_tile(module): ...


def test_remarks_are_returned():
    model = model_of("g (float[2, 3] x) => (float[3, 2] y) { [flip] y = Transpose(x) }")
    [remark] = tinsmith.load(model).run_passes("explain-reshapes")
    assert "'flip'" in remark


def test_example_merges_branches(capsys):
    model = merge_branches.make_model()
    feeds = {"x": np.random.default_rng(0).standard_normal((1, 8, 16, 16), np.float32)}
    artifact = tinsmith.compile(model, passes="merge-branches")
    [expected] = load_oracle(model.SerializeToString())(feeds)
    assert_allclose(tinsmith.Session(artifact).run(None, feeds)[0], expected, rtol=1e-5, atol=1e-4)
    merge_branches.main()
    assert capsys.readouterr().out.count("tin.conv") == 1


def test_example_leaves_a_branch_that_is_read_elsewhere():
    module = tinsmith.load(merge_branches.make_model(), outputs=["y", "narrow"])
    module.run_passes("merge-branches")
    assert names(module).count("tin.conv") == 2


def test_example_supplies_an_operator(capsys):
    custom_operator.main()
    x = np.linspace(-1, 1, 5)
    printed = np.array(capsys.readouterr().out.strip("[]\n").split(), float)
    assert_allclose(printed, x + np.sin(2 * x) ** 2 / 2, atol=1e-6)


def test_example_normalizes_the_input(capsys):
    module = tinsmith.load(drawings.MODEL)
    module.run_passes("normalize-input")
    [expected] = load_oracle(drawings.MODEL)({"image": drawings.images()})
    assert_allclose(module.interpret({"image": 255 * drawings.images()})[0], expected, atol=1e-6)
    normalize_input.main()
    assert capsys.readouterr().out == "0 1 2 3 4 5 6 7 8 9\n"
