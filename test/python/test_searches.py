"""Suppression, n-grams and sampling, at the sizes where their searches take several steps."""

import numpy as np
import pytest
import tinsmith
from kernel_models import Graph, in_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal


def test_suppression_over_many_blocks():
    graph = Graph(0)
    operands = [
        graph.input(graph.normal(2, 7, 4), [1]),
        graph.input(graph.normal(2, 3, 7), [2]),
        *(graph.input(np.zeros(1, dtype)) for dtype in ("int64", "f", "f")),
    ]
    model = graph.model(graph.op("NonMaxSuppression", *operands))
    session = tinsmith.Session(tinsmith.compile(model), 2)
    for count in (0, 1, 64, 65, 700):
        corners = graph.rng.uniform(0, 30, (2, count, 2))
        scattered = np.dstack([corners, corners + graph.rng.uniform(-9, 9, corners.shape)])
        # Each box clashes only with its neighbours, so each decision waits for the last.
        chain = np.tile(np.arange(count)[:, None] * [0, 1, 0, 1] + [0, 0, 1, 3], (2, 1, 1))
        tied = graph.normal(2, 3, count).round(1)
        for boxes, scores in ((scattered, tied), (chain, tied * 0 + 2)):
            for most, overlap, least in ((5, 0, -9), (70, 0.1, -9), (2**40, 0.3, 0), (9, 0.5, 9)):
                arrays = (
                    np.float32(boxes),
                    scores,
                    np.array([most]),
                    *np.float32([[overlap], [least]]),
                )
                feeds = dict(zip(operands, arrays, strict=True))
                want = in_onnxruntime(model, feeds)[0]
                assert_array_equal(session.run(None, feeds)[0], want, strict=True)


@pytest.mark.parametrize("spread", [1, 2**50 + 1])
def test_n_grams_of_a_large_pool(spread):
    graph = Graph(0)
    grams = [np.unique(graph.rng.integers(-20, 20, (300, size)), axis=0) for size in (1, 2, 3)]
    y = graph.op(
        "TfIdfVectorizer",
        graph.input(graph.rng.integers(-24, 24, (3, 500)) * spread, [1]),
        mode="TF",
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=int(spread == 1),
        ngram_counts=np.cumsum([0, grams[0].size, grams[1].size]),
        ngram_indexes=graph.rng.permutation(sum(map(len, grams))),
        pool_int64s=np.concatenate([gram.ravel() for gram in grams]) * spread,
    )
    model = graph.model(y)
    [result] = tinsmith.Session(tinsmith.compile(model), 2).run(None, graph.feeds)
    assert_array_equal(result, in_onnxruntime(model, graph.feeds)[0], strict=True)


def test_samples_have_the_odds_of_their_classes():
    graph, samples = Graph(0), 20_000
    y = graph.op("Multinomial", graph.input(graph.normal(2, 5), [1]), sample_size=samples, seed=1.0)
    session = tinsmith.Session(tinsmith.compile(graph.model(y)), 2)
    for classes in (1, 2, 3, 37):
        logits = graph.normal(2, classes)
        logits[0, 1::2] = logits[1, :-1:2] = -np.inf
        odds = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        counts = [
            np.bincount(row, minlength=classes) for row in session.run(None, {"x0": logits})[0]
        ]
        assert_array_equal(np.array(counts) > 0, odds > 0)
        assert_allclose(np.array(counts) / samples, odds, atol=0.015)
