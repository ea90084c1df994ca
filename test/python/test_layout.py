"""The layout passes keep the results of random graphs."""

import numpy as np
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from layout_graphs import RandomGraph

PIPELINES = [
    "remove-reshapes",
    "lower-reorg{fold-only},lower-tile{fold-only},remove-reshapes,fold-constants",
    "lower-reorg,lower-tile,channels-last,remove-reshapes",
    "simplify,decompose,layout",
]


def assert_same(results, expected, message):
    for result, want in zip(results, expected, strict=True):
        tolerance = 1e-5 * np.abs(want).max(initial=1)
        np.testing.assert_allclose(result, want, 1e-4, tolerance, err_msg=message, strict=True)


@pytest.mark.parametrize("seed", range(200))
def test_passes_keep_results(seed):
    graph = RandomGraph(seed)
    model = graph.model()
    feeds = graph.feeds(n=1 + seed % 3)
    expected = in_onnxruntime(model, feeds)
    original = tinsmith.load(model)
    assert_same(original.interpret(feeds), expected, "before any pass")
    for pipeline in PIPELINES:
        module = original.clone()
        module.run_passes(pipeline)
        assert_same(module.interpret(feeds), expected, pipeline)


@pytest.mark.parametrize("seed", range(200, 220))
def test_compiled_graphs_keep_results(seed):
    graph = RandomGraph(seed)
    model = graph.model()
    session = tinsmith.Session(tinsmith.compile(model))
    for n in (1, 3):
        feeds = graph.feeds(n)
        assert_same(session.run(None, feeds), in_onnxruntime(model, feeds), f"n = {n}")
