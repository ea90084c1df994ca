"""The tinsmith command and convert-opt, as a user runs them."""

import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from forked_commands import run_tinsmith
from numpy.testing import assert_array_equal
from small_models import TOTAL, X, Y, dense_layer, model_of, unsupported

from examples.digits import drawings

CONVERT_OPT = Path(tinsmith.__file__).parents[2] / "bin" / "convert-opt"


def tinsmith_command(line):
    return run_tinsmith(*line.split())


def succeed(line):
    result = tinsmith_command(line)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    onnx.save(dense_layer(), folder / "layer.onnx")
    onnx.save(unsupported(), folder / "unsupported.onnx")
    tinsmith.compile(dense_layer()).save(folder / "m.tin")
    for name, array in {"x": X, "double": X.astype("f8"), "wide": X.T}.items():
        np.save(folder / f"{name}.npy", array)
    for name in ("notes.onnx", "notes.npy", "old.tin", "old.npz"):
        (folder / name).write_text("some notes")
    return folder


@pytest.fixture(autouse=True)
def in_a_copy_of_the_files(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))


def test_compiles_and_runs():
    assert "layer.tin" in succeed("compile layer.onnx --shape x=4,3")
    assert tinsmith.Artifact("layer.tin").info()["inputs"][0]["shape"] == [4, 3]
    assert "total" in succeed("run layer.tin --input x=x.npy -o old.npz --threads 2")
    outputs = np.load("old.npz")
    assert_array_equal(outputs["y"], Y, strict=True)
    assert_array_equal(outputs["total"], TOTAL, strict=True)


def test_any_name_is_kept_as_text():
    model = model_of('g (float[4, 3] "a=b") => (float[4, 3] "[/red]") { "[/red]" = Neg("a=b") }')
    onnx.save(model, "odd.onnx")
    assert "[/red]" in succeed("run odd.onnx --input a=b=x.npy -o out.npz")
    assert_array_equal(np.load("out.npz")["[/red]"], -X)


def test_bench_profiles_each_kernel():
    result = json.loads(succeed("bench m.tin --shape x=7,3 --runs 3 --threads 1 --profile --json"))
    assert (result["runs"], result["threads"], result["inputs"][0]["shape"]) == (3, 1, [7, 3])
    assert "product" in result["kernels"][0]["nodes"]
    assert result["kernels"][0]["gflops"] > 0
    assert sum(kernel["share"] for kernel in result["kernels"]) == pytest.approx(1)
    table = succeed("bench layer.onnx --input x=x.npy --runs 1 --profile")
    assert all(word in table for word in ("GFLOP/s", "product", "[4, 3]", "compile"))


def test_inspects_artifacts_and_models():
    assert json.loads(succeed("inspect m.tin --json")) == tinsmith.Artifact("m.tin").info()
    assert "licence: [bold]MIT" in succeed("inspect m.tin")
    assert json.loads(succeed("inspect layer.onnx --json"))["ops"]["tin.matmul"] == 1
    assert "com.example.Twist  first" in succeed("inspect unsupported.onnx")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("compile missing.onnx -o old.tin", 1, ["missing.onnx"]),
        ("compile notes.onnx -o old.tin", 1, ["notes.onnx", "ONNX"]),
        ("compile unsupported.onnx -o old.tin", 1, ["Twist", "first", "Shout", "second"]),
        ("compile layer.onnx --shape z=1,3", 1, ["'z'"]),
        ("compile layer.onnx -o nowhere/m.tin", 1, ["nowhere/m.tin"]),
        ("run old.tin --input x=x.npy", 1, ["old.tin"]),
        ("run m.tin -o old.npz", 1, ["'x' is missing"]),
        ("run m.tin --input z=x.npy -o old.npz", 1, ["'z'", "'x'"]),
        ("run m.tin --input x=double.npy -o old.npz", 1, ["'x'", "float64", "float32"]),
        ("run m.tin --input x=wide.npy -o old.npz", 1, ["'x'", "[3, 4]", "[batch, 3]"]),
        ("run m.tin --input x=notes.npy", 1, ["notes.npy"]),
        ("bench m.tin --shape x=1,4", 1, ["'x'", "[1, 4]"]),
        ("bench m.tin --shape x=99999999999999999999,3", 1, ["'x'"]),
        ("inspect x.npy", 1, ["x.npy"]),
        ("compile", 2, ["MODEL"]),
        ("compile layer.onnx --shape x=1,two", 2, ["x=1,two"]),
        ("compile layer.onnx -o layer.onnx", 2, ["also an input"]),
        ("run m.tin --input x=x.npy -o x.npy", 2, ["also an input"]),
        ("run m.tin --input x.npy", 2, ["NAME=FILE.npy"]),
        ("bench m.tin --threads 0", 2, ["--threads"]),
    ],
)
def test_a_failure_gives_one_message_and_changes_no_file(line, status, words):
    before = contents()
    result = tinsmith_command(line)
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.lower().count("error:") == 1
    assert "Traceback" not in result.stderr
    assert [word for word in words if word not in result.stderr] == []
    assert contents() == before


def test_the_output_does_not_replace_external_data():
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(onnx.load(drawings.MODEL), "split.onnx", **options)
    before = contents()
    assert tinsmith_command("compile split.onnx -o weights.bin").returncode == 2
    assert subprocess.run([CONVERT_OPT, "split.onnx", "-o", "weights.bin"]).returncode == 2
    assert contents() == before


@pytest.mark.parametrize(
    "line", ["compile layer.onnx -o old.tin", "run m.tin --input x=x.npy -o old.npz"]
)
def test_a_write_that_stops_halfway_leaves_the_old_file(line):
    before = contents()
    result = subprocess.run(
        [sys.executable, "-m", "tinsmith", *line.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert contents() == before
