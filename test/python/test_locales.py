"""Names in any script, under a locale that cannot spell them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from small_models import W, X

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["输入", "权重"], ["输出"], "乘法")],
        "图",
        [helper.make_tensor_value_info("输入", 1, ["批", 3])],
        [helper.make_tensor_value_info("输出", 1, ["批", 2])],
        [onnx.numpy_helper.from_array(W, "权重")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, "m.onnx", save_as_external_data=True, location="权重.bin", size_threshold=0)
    np.save("数据.npy", X)


def succeed(line, environment):
    command = [sys.executable, "-m", "tinsmith", *line.split()]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


def test_commands_take_and_print_any_name():
    assert "模型" in succeed("compile m.onnx --shape 输入=4,3 -o 模型.tin", ASCII)
    assert "输出" in succeed("run 模型.tin --input 输入=数据.npy -o 结果.npz", ASCII)
    assert_array_equal(np.load("结果.npz")["输出"], X @ W)
    succeed("optimize m.onnx -o 简.onnx", ASCII)
    succeed("verify m.onnx --input 输入=数据.npy --report 报告.html", ASCII)
    assert "乘法" in Path("报告.html").read_text("utf-8")


def test_what_the_output_cannot_encode_is_escaped():
    assert r"\u8f93\u5165" in succeed("inspect m.onnx", {"PYTHONIOENCODING": "latin-1"})


def test_a_name_in_another_encoding_is_refused():
    command = [sys.executable, "-m", "tinsmith", "inspect", "m.onnx", "--shape"]
    done = subprocess.run([*command, "输入=1,3".encode("gbk")], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "is not UTF-8" in done.stderr) == (1, 1, True)


def test_the_package_finds_external_data():
    script = "import tinsmith; tinsmith.verify('m.onnx').save_report('r.html')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | ASCII, check=True)
    assert "乘法" in Path("r.html").read_text("utf-8")
