"""Checks a model's code for a Cortex-A76 under QEMU, and has llvm-mca estimate its inner loops."""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tinsmith
from tinsmith.cli import reports

from bench import accuracy, cache
from bench.emulation import BUILD, EmulatedSession
from bench.models import parse_models
from bench.peers import load_oracle

TRIPLE, CPU = "aarch64-linux-gnu", "cortex-a76"
MCA = Path(os.environ.get("TINSMITH_LLVM_PREFIX", "/usr/lib/llvm-22"), "bin", "llvm-mca")
# LLVM models the A76 as an older core. The N1 has the A76's pipelines, and a model of its own.
MODELS = (CPU, "neoverse-n1")
ITERATIONS, FEWEST_PRODUCTS = 100, 32


def _inner_loops(model: Path, precision: str) -> Iterator[str]:
    options = ["--emit=assembly", f"--triple={TRIPLE}", f"--cpu={CPU}", f"--precision={precision}"]
    assembly = subprocess.check_output([BUILD / "bin/convert-opt", model, *options], text=True)
    for label, body in re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)+)", assembly, re.M):
        if end := re.search(rf"^\t(b\.\w+|cbnz)\t.*{label}\n", body, re.M):
            yield body[: end.start()]


def _products_a_cycle(loops: Counter[str], cpu: str) -> list[float]:
    """Of each loop that is a register tile. The processor can do two."""
    rates = []
    for loop, count in loops.items():
        if (products := len(re.findall(r"^\t(fmla|sdot)\t", loop, re.M))) >= FEWEST_PRODUCTS:
            command = [str(MCA), f"-mtriple={TRIPLE}", f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
            report = subprocess.check_output(command, input=loop, text=True)
            [cycles] = re.findall(r"Total Cycles: +(\d+)", report)
            rates += [products * ITERATIONS / int(cycles)] * count
    return rates


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.aarch64", description=__doc__)
    parser.add_argument("--model", type=parse_models, default="resnet18")
    [model] = parser.parse_args(argv).model
    path = cache.model_path(model)
    module = tinsmith.load(path)
    feed = model.feed(tinsmith.compile(module).info()["inputs"], model.timed_at)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for scheme in ("f32", "f16", "int8"):
            if scheme == "int8":
                module.quantize([feed], max_error=math.inf)
                module.save_onnx(path := Path(scratch, "int8.onnx"))
            precision = "f16" if scheme == "f16" else "f32"
            artifact = tinsmith.compile(path, triple=TRIPLE, cpu=CPU, precision=precision)
            result = EmulatedSession(artifact, CPU).run(None, feed)[0]
            here = tinsmith.Session(tinsmith.compile(path)).run(None, feed)
            errors = [
                accuracy.relative_error(result, x[0]) for x in (load_oracle(path)(feed), here)
            ]
            loops = Counter(_inner_loops(path, precision))
            rates = [_products_a_cycle(loops, cpu) for cpu in MODELS]
            spans = [f"{np.median(x):.2f} ({min(x):.2f} to {max(x):.2f})" for x in rates]
            rows.append([scheme, *(f"{x:.1e}" for x in errors), len(rates[0]), *spans])
    reports.show_table(["", ">error", ">to this machine", ">loops", *MODELS], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
