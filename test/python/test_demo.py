"""The demo and the benchmark command, end to end on the digits model."""

import json

import pytest
import tinsmith

from bench.__main__ import main as bench_main
from examples import demo
from examples.digits import drawings

QUICK_BENCH = ["--models", str(drawings.MODEL), "--rounds", "1", "--seconds", "0", "--json"]
QUICK_BENCH += ["--peers", "onnxruntime"]


@pytest.fixture(autouse=True)
def output_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "OUTPUT_FOLDER", tmp_path)


@pytest.fixture
def wrong_results(monkeypatch):
    run = tinsmith.Session.run
    monkeypatch.setattr(tinsmith.Session, "run", lambda *args: [1.001 * y for y in run(*args)])


def test_demo_recognises_the_digits(tmp_path, capsys):
    assert demo.main([]) == 0
    assert "0 1 2 3 4 5 6 7 8 9" in capsys.readouterr().out
    assert (tmp_path / "digits.tin").is_file()


def test_demo_refuses_a_file_that_is_not_onnx(tmp_path, capsys):
    path = tmp_path / "[red]notes.onnx"
    path.write_text("not a model")
    assert demo.main([str(path)]) == 1
    assert path.name in capsys.readouterr().err
    assert not list(tmp_path.glob("*.tin"))


def test_demo_fails_on_a_mismatch(wrong_results, capsys):
    assert demo.main([]) == 1
    assert "differ from ONNX Runtime's by 1.0e-03" in capsys.readouterr().err


def test_bench_checks_times_and_measures(capsys):
    assert bench_main(QUICK_BENCH) == 0
    (model,) = json.loads(capsys.readouterr().out)["models"]
    checked = {(check["sizes"]["batch"], check["threads"]) for check in model["checks"]}
    assert checked == {(1, 1), (1, 2), (2, 1), (2, 2)}
    assert [timing["threads"] for timing in model["timings"]] == [1, 2]
    # A batch norm's input and output, at 32 channels of 8x8 floats.
    assert model["footprint"]["onnx_live_bytes"] == 2 * 32 * 64 * 4
    assert model["footprint"]["arena_bytes"] > 0


def test_bench_does_not_time_a_wrong_model(wrong_results, capsys):
    assert bench_main(QUICK_BENCH) == 1
    output = capsys.readouterr()
    assert json.loads(output.out)["models"][0]["timings"] == []
    assert "digits: the relative error is 1.0e-03" in output.err
