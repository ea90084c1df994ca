"""A quick run of bench.differential, and the graphs in which longer ones found a fault."""

import os
from contextlib import suppress

import numpy as np
import pytest
import tinsmith
from kernel_models import X86

from bench.differential import hazards, paths
from bench.differential.__main__ import main
from bench.differential.graph import Graph, Rejected
from bench.machine import LEVELS, TILES

# By path, how many graphs. Each path gets other ones.
COUNTS = {"cpu": 30, "x86-64-v2": 6, "x86-64-v3": 10, "x86-64-v4": 6, "generic": 6}
COUNTS |= {"cortex-a76": 4, "rv64gc": 2, "vulkan": 12, "onnx": 20, "tflite": 20}
COUNTS |= {"onnx-optimised": 10, "f16": 4, "neoverse-n2": 4}


@pytest.mark.parametrize("path", [*X86, *(path for path in COUNTS if path not in LEVELS)])
def test_random_graphs_match_the_oracles(path, lavapipe):
    """No graph may be refused. A few may match ONNX's evaluator instead of ONNX Runtime."""
    row = path.removesuffix(TILES)
    seeds = [1000 * list(COUNTS).index(row) + i for i in range(COUNTS[row])]
    verdicts = {seed: paths.judge(path, paths.graph_for(path, seed)) for seed in seeds}
    others = {seed: x for seed, x in verdicts.items() if x.kind != paths.MATCH}
    assert {x.kind for x in others.values()} <= {paths.ORACLES_DIFFER}, others
    assert len(others) <= len(seeds) // 10, others


def test_a_seed_gives_one_graph_and_a_graph_the_same_bytes(tmp_path):
    for seed in range(4):
        for name in ("first", "second"):
            tinsmith.compile(paths.graph_for("cpu", seed).model()).save(tmp_path / name)
        assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_wrong_results_and_crashes_are_counted(monkeypatch, capsys, tmp_path):
    def off_by_one(model):
        return lambda feed: [
            x + x.dtype.type(1) for x in paths.load_oracle(model.SerializeToString())(feed)
        ]

    monkeypatch.setitem(paths.PATHS, "cpu", off_by_one)
    monkeypatch.setitem(paths.PATHS, "onnx", lambda model: os._exit(1))
    assert main(["--paths", "cpu", "onnx", "--count", "1", "--keep", str(tmp_path)]) == 1
    printed = capsys.readouterr().out
    assert "cpu 0: mismatch" in printed and "onnx 0: crash" in printed
    assert (tmp_path / "cpu-0.onnx").exists()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_refusal_fails_the_run(monkeypatch, capsys):
    def refuse(model):
        raise tinsmith.Error("not today")

    monkeypatch.setitem(paths.PATHS, "cpu", refuse)
    assert main(["--count", "1"]) == 1
    assert "cpu 0: refused: not today" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("wrong", "kind"),
    [
        ([np.nan, np.inf, 1.00001e30, 1.00001, 2], paths.MATCH),
        ([np.nan, np.inf, 1e30, 1.01, 2], paths.MISMATCH),
        ([np.nan, np.inf, 1e30, 1, np.nan], paths.MISMATCH),
        ([np.nan, 3.4e38, 1e30, 1, 2], paths.MISMATCH),
        ([0, np.inf, 1e30, 1, 2], paths.MISMATCH),
    ],
)
def test_no_element_hides_another(wrong, kind, monkeypatch):
    graph = Graph(0)
    graph.is_wild = True
    graph.outputs = [graph.op("Abs", graph.given(np.float32([np.nan, np.inf, 1e30, 1, 2])))]
    monkeypatch.setitem(paths.PATHS, "cpu", lambda model: lambda feed: [np.float32(wrong)])
    assert paths.judge("cpu", graph).kind == kind


@pytest.mark.parametrize("step", dict.fromkeys(hazards.STEPS), ids=lambda step: step.__name__)
def test_each_hazard_is_drawn_and_survived(step):
    """A random graph may lack any one of them."""
    for seed in range(20):
        graph = Graph(seed)
        graph.is_wild = True
        with suppress(Rejected):
            graph.outputs = [step(graph, graph.given(graph.normal(1, 4, 6, 6)))]
            break
    assert graph.outputs
    assert [paths.judge(path, graph).kind for path in ("cpu", "onnx")] == [paths.MATCH] * 2
