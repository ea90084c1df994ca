"""The commands for NPUs, as a user runs them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from kernel_models import in_onnxruntime
from quantization_models import convolutional, distance
from test_commands import tinsmith_command
from test_npu import SAMPLES, with_a_gap

from tools.reference import LLVM

FIXED = "--shape x0=1,3,12,12"
QUANTIZED = f"{FIXED} --quantize int8 --calibration samples"


def succeed(line):
    result = tinsmith_command(line)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def in_a_folder_of_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(convolutional(), "cnn.onnx")
    onnx.save(with_a_gap(), "gap.onnx")
    Path("samples").mkdir()
    np.save("samples/all.npy", np.concatenate([sample["x0"] for sample in SAMPLES]))
    np.save("x.npy", SAMPLES[0]["x0"])


@pytest.mark.parametrize("target", ["tflite", "tosa"])
def test_compiles_inspects_and_runs(target):
    assert f"Wrote cnn.{target}" in succeed(f"compile cnn.onnx --target {target} {QUANTIZED}")
    assert "DEPTHWISE_CONV" in succeed(f"inspect cnn.{target}")
    succeed(f"run cnn.{target} --input x0=x.npy -o out.npz")
    [actual], [expected] = np.load("out.npz").values(), in_onnxruntime(convolutional(), SAMPLES[0])
    assert distance(actual, expected) < 0.03
    assert json.loads(succeed(f"bench cnn.{target} --runs 1 --json"))["inputs"][0]["name"] == "x0"


def test_a_c_array_holds_velas_file():
    report = succeed(f"compile cnn.onnx --target ethos-u55-128 {QUANTIZED} --c-array 1-net.c")
    assert all(word in report for word in ("0 on the CPU", "SRAM", "flash", "cycles", "zero point"))
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "1-net.c"\n'
        "int main(void) { fwrite(_1_net_data, 1, _1_net_data_size, stdout); }"
    )
    for language in ("c", "c++"):
        subprocess.run([LLVM / "bin" / "clang", "-Werror", "-x", language, "main.c"], check=True)
        assert subprocess.check_output("./a.out") == Path("cnn.tflite").read_bytes()


def test_nothing_falls_back_silently():
    assert "tosa has no float64" in succeed("inspect gap.onnx --target tosa")
    refused = tinsmith_command("compile gap.onnx --target tflite")
    assert (refused.returncode, Path("gap.tflite").exists()) == (1, False)
    assert "--target tflite,cpu" in refused.stderr
    assert "Kernels on the CPU" in succeed("compile gap.onnx --target tflite,cpu")
    assert "tflite has no float64" in succeed("inspect gap.tin")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("compile cnn.onnx --target tosa --quantize int8 --calibration samples", 1, "--shape x0="),
        (f"compile cnn.onnx --target ethos-u85-256 {FIXED}", 1, "--quantize int8"),
        ("compile cnn.onnx --c-array m.c", 2, "needs an NPU target"),
        ("run gap.onnx --input x0=x.npy --delegate-option a=b", 2, "needs --delegate"),
    ],
)
def test_a_mistake_gets_one_message(line, status, message):
    result = tinsmith_command(line)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert "Calibrating" not in result.stderr
