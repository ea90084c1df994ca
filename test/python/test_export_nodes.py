"""ONNX's node tests, written back as ONNX and run in ONNX Runtime."""

import re
from functools import cache

import onnx
import onnx.reference
import pytest
import tinsmith
from onnx_engines import assert_same, in_onnxruntime, named, with_free_extents
from round_trips import exported, operators
from test_onnx_nodes import GROUPS, OPERATORS

# The manual's limits of an opset, and of the importer.
REFUSALS = re.compile(
    r"needs opset|cannot be moved|not supported|--shape|fixed extents|must be known"
)
# Their ops become a Conv of doubles, for which ONNX Runtime has no kernel.
INTEGER_CONVOLUTIONS = {"ConvInteger", "QLinearConv"}


def pinned(model, inputs):
    """The model with the inputs that decide shapes as weights, and its other inputs."""
    feeds = dict(zip((value.name for value in model.graph.input), inputs, strict=True))
    result = onnx.ModelProto()
    result.CopyFrom(model)
    while True:
        try:
            tinsmith.load(result)
        except tinsmith.ConstantsNeededError as error:
            for name in error.inputs:
                result.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
                result.graph.input.remove(next(x for x in result.graph.input if x.name == name))
            continue
        except tinsmith.Error:
            pass
        return result, list(feeds.values())


@cache
def cases(operator):
    """Those that pass the checker, and that ONNX Runtime gets right."""
    found = []
    for test in GROUPS[operator]:
        model, inputs, outputs = test.model, test.inputs, test.outputs
        try:
            onnx.checker.check_model(model, full_check=True)
            assert_same(in_onnxruntime(model, inputs), outputs)
        except Exception:
            continue
        found.append((test.name, *pinned(model, inputs), outputs))
    return found


def check(name, result, inputs, outputs):
    try:
        assert_same(in_onnxruntime(result, inputs), outputs, atol=1e-5)
    except Exception as error:
        error.add_note(f"in {name}:\n{onnx.printer.to_text(result)[:2000]}")
        raise


@pytest.mark.parametrize("operator", OPERATORS)
def test_no_node_becomes_several(operator):
    for name, fixed, inputs, outputs in cases(operator):
        for model in (fixed, with_free_extents(fixed)):
            result = exported(tinsmith.optimize(model))
            check(name, result, inputs, outputs)
            if model is fixed:
                # Outputs that turn out to be one tensor each need an Identity.
                nodes = [node for node in result.graph.node if node.op_type != "Identity"]
                assert len(nodes) <= len(model.graph.node), name


@pytest.mark.parametrize("operator", OPERATORS)
def test_other_opsets(operator):
    """Each case gets one opset, in turn. Without whole nodes, every expansion is exported."""
    opsets = [9, 11, 13, 18, 21]
    for index, (name, model, inputs, outputs) in enumerate(cases(operator)):
        opset = opsets[(index + len(operator)) % len(opsets)]
        if "allowzero" in name:
            opset = max(opset, 14)  # Before that, a computed extent of 0 cannot be written.
        for make in (
            lambda model=model, opset=opset: tinsmith.optimize(model, opset=opset),
            lambda model=model: tinsmith.load(with_free_extents(model)),
        ):
            try:
                result = exported(make(), opset)
            except tinsmith.Error as error:
                assert REFUSALS.search(str(error)), name
                continue
            if operator in INTEGER_CONVOLUTIONS and "Conv" in operators(result):
                got = onnx.reference.ReferenceEvaluator(result).run(None, named(result, inputs))
                assert_same(got, outputs)
                continue
            check(f"{name} at opset {opset}", result, inputs, outputs)
