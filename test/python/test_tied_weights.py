"""A table and the head that is its transpose are stored once; only used rows get their logits."""

import numpy as np
import pytest
import tinsmith
from kernel_models import EMULATED, X86, Graph, in_onnxruntime, on_targets, session_for
from numpy.testing import assert_allclose

TOKENS, WIDTH = 2085, 64


def language_model(graph, differs=False):
    table = graph.normal(TOKENS, WIDTH)
    head = table.T.copy()
    head[-1, -1] += differs
    ids = graph.input(np.array([[0, TOKENS - 1, -3, *graph.extents(14, 0, TOKENS - 1)]]), free=[1])
    rows = graph.op("Gather", graph.constant(table), ids)
    hidden = graph.op("MatMul", rows, graph.constant(graph.normal(WIDTH, WIDTH) / 8))
    return graph.model(graph.op("MatMul", graph.op("Tanh", hidden), graph.constant(head)), rows)


def assert_matches(session, oracle, feeds, tolerance=1e-5):
    for ours, theirs in zip(session.run(None, feeds), oracle(feeds), strict=True):
        assert ours.shape == theirs.shape
        assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


@on_targets([*X86, *EMULATED, "generic"])
def test_floats_are_stored_once(target):
    graph = Graph(0)
    model = language_model(graph)
    session = session_for(model, target)
    assert session.info()["file_bytes"] < 1.2 * 4 * TOKENS * WIDTH
    for count in (1, 17):
        feeds = {"x0": graph.feeds["x0"][:, :count]}
        assert_matches(session, lambda x: in_onnxruntime(model, x), feeds)


def test_weights_that_differ_in_one_element_are_not_tied():
    graph = Graph(0)
    model = language_model(graph, differs=True)
    session = session_for(model, "native")
    assert session.info()["file_bytes"] > 2 * 4 * TOKENS * WIDTH
    assert_matches(session, lambda x: in_onnxruntime(model, x), graph.feeds)


@pytest.mark.parametrize("scheme", ["int4", "int4-weights", "int8-weights"])
def test_quantized_weights_are_stored_once(scheme):
    graph = Graph(1)
    module = tinsmith.load(language_model(graph))
    module.quantize(None, scheme)
    session = tinsmith.Session(tinsmith.compile(module))
    assert session.info()["file_bytes"] < 1.6 * TOKENS * WIDTH
    logits, rows = session.run(None, graph.feeds)
    expected_logits, expected_rows = module.interpret(graph.feeds)
    assert_allclose(rows, expected_rows, rtol=1e-6)
    assert np.linalg.norm(logits - expected_logits) < 0.02 * np.linalg.norm(expected_logits)


def last_rows(graph, x):
    numbers = [graph.constant(np.array([value])) for value in (-2, 2**31, 1)]
    return graph.op("Slice", x, *numbers)


CHOICES = {
    "last": lambda graph, x: graph.op("Gather", x, graph.constant(np.array(-1)), axis=1),
    "given": lambda graph, x: graph.op("Gather", x, graph.input(np.array([[2], [-3]])), axis=1),
    "slice": last_rows,
}


@pytest.mark.usefixtures("lavapipe")
@on_targets(["native", "vulkan"])
@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("keeps_hidden", [False, True])
def test_rows_that_are_chosen_after_a_block(choice, keeps_hidden, target):
    graph = Graph(2)
    x = graph.input(graph.normal(2, 9, 24), free=[0, 1])
    inner = graph.op("Relu", graph.op("MatMul", x, graph.constant(graph.normal(24, 40))))
    hidden = graph.op("Add", x, graph.op("MatMul", inner, graph.constant(graph.normal(40, 24))))
    normed = graph.op("LayerNormalization", hidden, graph.constant(graph.normal(24)))
    logits = graph.op("MatMul", normed, graph.constant(graph.normal(24, 50)))
    logits = graph.op("Add", logits, graph.constant(graph.normal(50)))
    model = graph.model(CHOICES[choice](graph, logits), *[hidden][:keeps_hidden])
    assert_matches(session_for(model, target), lambda x: in_onnxruntime(model, x), graph.feeds)
    module = tinsmith.load(model)
    module.run_passes("simplify,legalize,layout")
    whole = [op for op in module.walk() if op.name == "tin.matmul" and op.result.shape[1] == "n9"]
    assert len(whole) == 2 * keeps_hidden
