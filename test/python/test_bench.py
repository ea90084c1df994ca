"""The benchmark harness's own logic; none of it needs the compiler."""

import itertools
import json
import math
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from rich.console import Console
from tinsmith import _samples as inputs

from bench import cache, cost, report, timing
from bench.accuracy import relative_error, worst_error
from bench.errors import BenchError
from bench.liveness import peak_live_bytes
from bench.models import MODELS, parse_models
from bench.results import FASTEST, TINSMITH, Check, Result, Timing


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([3.0, 4.5], [3.0, 4.0], 0.1),
        ([3.0, 4.5, np.nan, -np.inf], [3.0, 4.0, np.nan, -np.inf], 0.1),
        ([np.nan, 4.0], [3.0, 4.0], math.inf),
        ([3.0, 4.0], [np.nan, 4.0], math.inf),
        ([np.inf], [-np.inf], math.inf),
        ([[3.0, 4.0]], [3.0, 4.0], math.inf),
        ([3, 4], [3.0, 4.0], math.inf),
        ([1_000_001], [1_000_000], math.inf),
        ([1.0], [0.0], math.inf),
        ([0.0], [0.0], 0),
        ([], [], 0),
        (3.0, 2.0, 0.5),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(np.array(actual), np.array(expected)) == pytest.approx(error)


def test_every_output_counts():
    one = np.ones(2)
    assert worst_error([one, 1.5 * one], [one, one]) == pytest.approx(0.5)
    assert worst_error([one], [one, one]) == math.inf


def test_text_inputs_are_valid_and_padded():
    signature = [
        {"name": name, "dtype": "int64", "shape": ["n", "length"]}
        for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    feed = inputs.generate(signature, {"n": 3, "length": 7})
    assert {(value.shape, value.dtype.name) for value in feed.values()} == {((3, 7), "int64")}
    assert 0 < feed["input_ids"].min() < feed["input_ids"].max() < inputs.TOKEN_LIMIT
    assert feed["attention_mask"].tolist() == [[1] * 7, [1] * 5 + [0] * 2, [1] * 3 + [0] * 4]
    assert not feed["token_type_ids"].any()


def test_free_dimensions_get_usual_sizes():
    signature = [
        {"name": "image", "dtype": "uint8", "shape": ["n", 3, "h", "w"]},
        {"name": "features", "dtype": "float32", "shape": ["n", "steps", 5]},
        {"name": "scale", "dtype": "float32", "shape": []},
    ]
    feed = inputs.generate(signature, {"w": 8})
    assert [value.shape for value in feed.values()] == [(1, 3, 224, 8), (1, 128, 5), ()]


def test_peak_live_bytes(tmp_path):
    # The peak is at Concat: a and b, which outlives it, at 4n bytes each, and c at 8n.
    text = """<ir_version: 8, opset_import: ["" : 17]> g (float[n] x) => (float[n] y) {
        count = Constant <value_ints = [1000]> ()
        big = ConstantOfShape(count)
        a = Relu(x)
        b = Neg(a)
        c = Concat <axis = 0> (a, b)
        d = ReduceSum(c)
        e = ReduceSum(big)
        y = Sum(b, d, e)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert peak_live_bytes(tmp_path / "m.onnx", {"x": np.ones(10, np.float32)}) == 160


class Clock:
    """Stands in for the time module. A worker burns CPU until `spin_until`."""

    def __init__(self):
        self.now = self.spin_until = 0.0

    def perf_counter(self):
        return self.now

    def process_time(self):
        return min(self.now, self.spin_until)

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(timing, "time", Clock())
    return timing.time


def test_engines_alternate_and_never_meet_a_spinning_worker(clock):
    order = []
    occasional_stall = itertools.cycle([0.002] * 9 + [0.05])

    def spinner():
        order.append("spinner")
        clock.sleep(0.001)
        clock.spin_until = clock.now + 0.3

    def other():
        order.append("other")
        assert clock.now >= clock.spin_until
        clock.sleep(next(occasional_stall))

    times = timing.time_alternately({"spinner": spinner, "other": other}, 3, 0.1)
    assert times == {"spinner": pytest.approx([1] * 3), "other": pytest.approx([2] * 3)}
    assert [name for name, _ in itertools.groupby(order)] == ["spinner", "other"] * 2


def test_a_slowdown_between_two_blocks_does_not_move_the_ratio():
    assert Timing(1, {TINSMITH: [1, 1, 3], "peer": [2, 6, 6]}).ratio("peer") == 2


def test_the_fastest_peer_is_chosen_for_each_model():
    times = {TINSMITH: [2], f"{TINSMITH} f32": [1], "a": [6], "b": [3]}
    assert Timing(1, times).ratio(FASTEST) == 1.5


def test_endless_spinning_is_refused(clock):
    clock.spin_until = math.inf
    with pytest.raises(BenchError, match="keep spinning"):
        timing.wait_until_idle()


def test_peak_memory_is_the_commands_own():
    ballast = b"x" * (300 << 20)
    peak = cost.measure([sys.executable, "-c", "b'x' * (100 << 20)"]).peak_rss_bytes
    assert 100 << 20 < peak < len(ballast)


def test_a_failed_command_gives_its_message():
    with pytest.raises(BenchError, match="no such model"):
        cost.measure([sys.executable, "-c", "raise SystemExit('no such model')"])


def test_report_leaves_failures_out_of_the_mean():
    def timed(name, ours):
        return Result(name, [Check({}, 1, 1e-6)], [Timing(1, {TINSMITH: [ours], "peer": [8.0]})])

    wrong = Result("[/wrong]", [Check({}, 1, math.inf)], failure="differs")
    results = [timed("a", 1.0), timed("b", 16.0), wrong]
    document = json.loads(report.to_json(results, ["peer"], {}))
    assert document["geometric_means"] == {
        name: {"1": pytest.approx(2.0)} for name in ("peer", FASTEST)
    }
    assert document["models"][2]["checks"][0]["error"] is None

    console = Console(width=200, record=True)
    console.print(report.speed_table(results, ["peer"], 1))
    rows = [line.replace("|", " ").split() for line in console.export_text().splitlines()[2:]]
    assert rows == [
        ["a", "1.0e-06", "1.00", "8.00", "8.00", "8.00", "8.00-8.00"],
        ["b", "1.0e-06", "16.00", "8.00", "0.50", "0.50", "0.50-0.50"],
        ["[/wrong]", "inf", "failed"],
        ["geomean", "of", "2", "2.00", "2.00"],
    ]


@pytest.fixture
def exporter(tmp_path, monkeypatch):
    """An empty cache, and a stand-in for Python that writes the output file and then exits."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    python = tmp_path / "python"

    def exits_with(status):
        script = f'echo model > "${{!#}}"\necho out of memory >&2\nexit {status}\n'
        python.write_text(f"#!/bin/bash\n{script}")
        python.chmod(0o755)
        return python

    return SimpleNamespace(exits_with=exits_with, folder=tmp_path / "tinsmith" / "bench")


def test_a_model_is_exported_once(exporter):
    path = cache.model_path(MODELS["resnet18"], exporter.exits_with(0))
    assert list(exporter.folder.iterdir()) == [path] == [exporter.folder / "resnet18.onnx"]
    assert cache.model_path(MODELS["resnet18"], exporter.exits_with(1)) == path


def test_a_failed_export_leaves_nothing(exporter):
    with pytest.raises(BenchError, match="out of memory"):
        cache.model_path(MODELS["resnet18"], exporter.exits_with(1))
    assert not list(exporter.folder.iterdir())


def test_missing_micromamba_names_the_remedy(exporter, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BenchError, match="Install micromamba, or pass --export-python"):
        cache.model_path(MODELS["resnet18"])


@pytest.mark.parametrize("model", parse_models("third"), ids=lambda model: model.name)
def test_a_built_model_has_the_shapes_that_it_declares(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = cache.model_path(model)
    onnx.checker.check_model(path, full_check=True)
    path.unlink()
