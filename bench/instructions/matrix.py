"""Counts the instructions of large GEMMs on matrix units, and on RISC-V's longer vectors."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tinsmith
from onnx import helper, numpy_helper
from tinsmith._samples import Feed
from tinsmith.cli.reports import show_table

from bench.emulation import (
    AMX,
    AMX_EMULATOR,
    BUILD,
    MATRIX_PROCESSORS,
    PROCESSORS,
    SME,
    has_amx,
    why_it_cannot_be_emulated,
)
from bench.errors import BenchError
from bench.instructions.counting import count_instructions, recent_qemu

# The operator, its input and its weights.
LAYERS = {
    "matmul 256 x 512 x 256": ("MatMul", (256, 512), (512, 256)),
    "3x3 of 14 x 14 x 128 to 128": ("Conv", (1, 128, 14, 14), (128, 128, 3, 3)),
}
# The processor, the one that it is compared with, and the numbers.
PAIRS = [
    (SME, "neoverse-n2", "f32"),
    (SME, "neoverse-n2", "int8"),
    (AMX, "cooperlake", "bf16"),
    (AMX, "icelake-server", "int8"),
    *(
        (cpu, "rv64gcv", kind)
        for cpu in ["spacemit-x60", "sifive-x280"]
        for kind in ["f32", "int8"]
    ),
]


def _layer(name: str, is_int8: bool) -> tuple[onnx.ModelProto, Feed]:
    """With its channels last, and in int8 from bytes to bytes, as inside a network."""
    operator, shape, weight_shape = LAYERS[name]
    rng = np.random.default_rng(0)
    x = np.moveaxis(rng.integers(0, 256, shape), 1, -1).astype("u1" if is_int8 else "f4", "C")
    constants = {
        "w": rng.integers(-127, 128, weight_shape).astype("i1" if is_int8 else "f4"),
        "scale": np.array(0.01, "f4"),
        "zero": np.array(3, "u1"),
    }
    nodes: list[onnx.NodeProto] = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"t{len(nodes)}"], None, **attributes))
        return f"t{len(nodes) - 1}"

    y, w = "x", "w"
    if is_int8:
        y, w = node("DequantizeLinear", y, "scale", "zero"), node("DequantizeLinear", w, "scale")
    if operator == "Conv":
        y = node(operator, node("Transpose", y, perm=[0, 3, 1, 2]), w, pads=[1] * 4)
        y = node("Transpose", y, perm=[0, 2, 3, 1])
    else:
        y = node(operator, y, w)
    if is_int8:
        y = node("QuantizeLinear", y, "scale", "zero")
    inputs = [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "g", inputs, [helper.make_empty_tensor_value_info(y)], weights)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    return onnx.shape_inference.infer_shapes(model), {"x": x}


def count_steps(artifact: tinsmith.Artifact, feed: Feed) -> int:
    """Of a session's second run on this machine, on one thread, by single-stepping."""
    with tempfile.TemporaryDirectory() as folder:
        artifact.save(model := Path(folder, "model.tin"))
        command: list[Path | str] = [BUILD / "bin/tin-run", model, "--threads=1", "--repeat=1"]
        for number, (name, array) in enumerate(feed.items()):
            np.save(path := Path(folder, f"{number}.npy"), array)
            command += ["--input", f"{name}={path}"]

        def counts(first_reading: int) -> list[int]:
            settings = AMX_EMULATOR | {"AMX_COUNT_FROM": str(first_reading)}
            if has_amx():
                del settings["TINSMITH_ASSUME_FEATURES"]
            done = subprocess.run(
                command, env=os.environ | settings, capture_output=True, text=True, check=True
            )
            return [int(x) for x in re.findall(r"^instructions: (\d+)$", done.stderr, re.M)]

        # The last two readings of the clock are those that time that run.
        *_, before, after = counts(len(counts(0)) - 1)
    return after - before


def count_layer(name: str, cpu: str, machine: str, kind: str, qemu: Path | str) -> int:
    """Of the code for `cpu`, on the emulated processor `machine`. `qemu` is one with SME2."""
    model, feed = _layer(name, kind == "int8")
    architecture, processor = (PROCESSORS | MATRIX_PROCESSORS)[machine]
    precision = "bf16" if kind == "bf16" else "f32"
    triple = f"{architecture}-linux-gnu"
    artifact = tinsmith.compile(model, triple=triple, cpu=cpu, precision=precision)
    if machine == AMX:
        return count_steps(artifact, feed)
    emulator = qemu if machine == SME else f"qemu-{architecture}"
    return count_instructions(artifact, feed, emulator, processor, architecture)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.instructions.matrix", description=__doc__)
    parser.add_argument("--qemu", type=Path, help="one with SME2; by default conda-forge's")
    arguments = parser.parse_args()
    rows = []
    try:
        qemu = arguments.qemu or recent_qemu()
        for cpu, other, kind in PAIRS:
            if cpu == AMX and (reason := why_it_cannot_be_emulated(cpu, "bf16")):
                print(f"AMX is left out: {reason}", file=sys.stderr)
                continue
            for name in LAYERS:
                ours, theirs = (count_layer(name, x, cpu, kind, qemu) for x in (cpu, other))
                counts = [f"{ours:,}", other, f"{theirs:,}", f"{ours / theirs:.2f}"]
                rows.append([cpu, kind, name, *counts])
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    headings = ["--cpu", "numbers", "layer", ">instructions", "beside", ">instructions", ">share"]
    show_table(headings, rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
