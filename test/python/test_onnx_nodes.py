"""ONNX's own node tests, as they are, with free extents, and at the operators' older opsets."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import onnx
import onnx.backend.test
import pytest
import tinsmith
from onnx_engines import (
    assert_same,
    compiled,
    in_onnxruntime,
    interpreted,
    on_vulkan,
    with_free_extents,
)

CASES = Path(onnx.backend.test.__file__).parent / "data" / "node"
MANUAL = Path(__file__).parents[2] / "docs" / "operators.md"
OPERATORS = set(re.findall(r"^\| ([A-Z]\w+) \|", MANUAL.read_text(), re.MULTILINE))
OLDEST_OPSET = 7

# What the manual names as a limit. Any other refusal fails a test.
LIMITS = re.compile(
    r"element type \w+,? (which )?is not supported|is not a tensor|training mode"
    r"|\(MaxPool\): output 1|\(ScatterND\): the reduction|\(BitCast\): floats"
)
NEEDS_FIXED_SHAPES = re.compile("--shape|fixed extents")
# It counts OneHot's indices from the end before opset 11, and aligns corners with rounded lengths.
ONNXRUNTIME_DEPARTS = re.compile(r"onehot_negative_indices|downsample_scales_\w+_align_corners")


def operators_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def supported_cases():
    """By operator. Those that spell out a function's body are listed as its expansion."""
    groups = defaultdict(list)
    for folder in sorted(CASES.iterdir()):
        model = onnx.load(folder / "model.onnx")
        if set(operators_in(model.graph)) <= OPERATORS:
            nodes = model.graph.node
            groups["expanded" if "_expanded" in folder.name else nodes[-1].op_type].append(folder)
    return groups


GROUPS = supported_cases()


@cache
def read_case(folder):
    def tensors(kind, values):
        files = (folder / "test_data_set_0" / f"{kind}_{i}.pb" for i in range(len(values)))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    model = onnx.load(folder / "model.onnx")
    if not all(value.type.HasField("tensor_type") for value in model.graph.input):
        return model, [None] * len(model.graph.input), []
    return model, tensors("input", model.graph.input), tensors("output", model.graph.output)


def check(name, engine, model, inputs, outputs, limits=(LIMITS,)):
    """Whether it ran."""
    try:
        assert_same(engine(model, inputs), outputs)
    except (tinsmith.Error, AssertionError) as error:
        if isinstance(error, tinsmith.Error) and any(x.search(str(error)) for x in limits):
            return False
        error.add_note(f"in {name}")
        raise
    return True


@pytest.mark.parametrize("group", GROUPS)
def test_interpreted(group):
    ran = [check(folder.name, interpreted, *read_case(folder)) for folder in GROUPS[group]]
    assert any(ran)


@pytest.mark.parametrize("group", GROUPS)
def test_interpreted_with_free_extents(group):
    for folder in GROUPS[group]:
        model, inputs, outputs = read_case(folder)
        free = with_free_extents(model)
        check(folder.name, interpreted, free, inputs, outputs, (LIMITS, NEEDS_FIXED_SHAPES))


@cache
def opsets_by_operator():
    opsets = defaultdict(set)
    for schema in onnx.defs.get_all_schemas_with_history():
        opsets[schema.name].add(max(schema.since_version, OLDEST_OPSET))
    return opsets


def older_versions(model):
    """The model at each earlier opset that has another definition, which its node also fits."""
    for opset in opsets_by_operator()[model.graph.node[-1].op_type]:
        if opset < model.opset_import[0].version:
            older = onnx.helper.make_model(
                model.graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=8
            )
            try:
                onnx.checker.check_model(older, full_check=True)
            except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
                continue
            yield opset, older


@pytest.mark.parametrize("group", sorted(GROUPS.keys() - {"expanded"}))
def test_older_opsets_match_onnxruntime(group):
    for folder in GROUPS[group]:
        if ONNXRUNTIME_DEPARTS.search(folder.name):
            continue
        model, inputs, _ = read_case(folder)
        for opset, older in older_versions(model):
            try:
                outputs = in_onnxruntime(older, inputs)
            except Exception:  # It has no kernel for this version or type.
                continue
            check(f"{folder.name} at opset {opset}", interpreted, older, inputs, outputs)


@pytest.mark.parametrize("group", sorted(GROUPS.keys() - {"expanded"}))
def test_compiled(group):
    for folder in GROUPS[group]:
        check(folder.name, compiled, *read_case(folder))


@pytest.mark.parametrize("group", sorted(GROUPS.keys() - {"expanded"}))
def test_on_vulkan(group, lavapipe):
    for folder in GROUPS[group]:
        check(folder.name, on_vulkan, *read_case(folder))
