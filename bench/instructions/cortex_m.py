"""Counts the instructions of MLPerf Tiny's networks on Cortex-M cores, under QEMU."""

import argparse
import math
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tinsmith
from tinsmith._arrays import Array
from tinsmith.cli import reports

from bench.accuracy import relative_error
from bench.errors import report_failures
from bench.instructions.counting import build_plugin
from bench.layers import Network, Tensor
from examples.firmware import __main__ as firmware

CPUS = ("cortex-m4", "cortex-m55")
COLUMNS = ("model", "core", ">instructions", ">of CMSIS-NN's", ">workspace", ">flash", ">error")
MOST_OF_PEER = 0.85
# Against the same quantized model in the interpreter, which rounds a few ties the other way.
MOST_ERROR = 0.02


def _separable(n: Network, x: Tensor, channels: int, stride: int) -> Tensor:
    x = n.op("Relu", n.conv(x, x.channels, 3, stride, groups=x.channels))
    return n.op("Relu", n.conv(x, channels, 1))


def _classes(n: Network, x: Tensor, count: int) -> Tensor:
    return n.linear(n.reshape(n.global_pool(x), 1, -1), count)


def ds_cnn(n: Network) -> Tensor:
    first = n.input("x", 1, 1, 49, 10), n.random(64, 1, 10, 4, spread=0.16), n.random(64)
    x = n.op("Relu", n.op("Conv", *first, shape=(1, 64, 25, 5), strides=[2, 2], pads=[4, 1, 5, 1]))
    for _ in range(4):
        x = _separable(n, x, 64, 1)
    return _classes(n, x, 12)


def mobilenet_v1(n: Network) -> Tensor:
    """At a quarter of its width."""
    x = n.op("Relu", n.conv(n.input("x", 1, 3, 96, 96), 8, 3, 2))
    x = _separable(n, x, 16, 1)
    for channels, blocks in ((32, 2), (64, 2), (128, 6), (256, 2)):
        for block in range(blocks):
            x = _separable(n, x, channels, 1 if block else 2)
    return _classes(n, x, 2)


class Case(NamedTuple):
    build: Callable[[Network], Tensor]
    #: For each of `CPUS`: CMSIS-NN's instructions for the convolutions alone, with clang -O3.
    peer: tuple[float, float]
    most_workspace: int


CASES = (Case(ds_cnn, (8.6e6, 1.71e6), 18_000), Case(mobilenet_v1, (27.2e6, 6.1e6), 40_000))


def quantized(build: Callable[[Network], Tensor]) -> tuple[tinsmith.Module, Array]:
    """With the default options. The array is an input for it."""
    network = Network()
    module = tinsmith.load(network.finish(build(network)))
    shape = tuple(map(int, module.inputs["x"].shape))
    samples = np.random.default_rng(0).standard_normal((16, *shape), np.float32)
    module.quantize([{"x": x} for x in samples])
    return module, samples[0]


def run(library: tinsmith.Artifact, cpu: str, x: Array) -> tuple[Array, int]:
    """The result, and the instructions of one run: what a second one adds to the firmware's."""
    with tempfile.TemporaryDirectory() as name:
        folder, counts = Path(name), []
        library.save(folder / "model.o")
        x.tofile(folder / "pictures.bin")
        plugin = build_plugin("qemu-system-arm", folder)
        size = math.prod(map(int, library.info()["outputs"][0]["shape"]))
        for runs in (1, 2):
            main = Path(__file__).with_name("cortex_m.c")
            options = [f"-DRUNS={runs}", f"-DRESULTS={size}"]
            image = firmware.link([main, "model.o", *options], cpu, folder)
            output = firmware.emulate(image, cpu, "-plugin", plugin)
            counts.append(int(re.findall(r"instructions: (\d+)", output)[0]))
    words = [int(word, 16) for word in output.splitlines()[0].split()]
    return np.array(words, np.uint32).view(np.float32), counts[1] - counts[0]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench.instructions.cortex_m", description=__doc__
    )
    parser.parse_args(argv)
    rows, failures = [], []
    for case in CASES:
        module, x = quantized(case.build)
        [expected] = module.interpret({"x": x})
        for cpu, peer in zip(CPUS, case.peer, strict=True):
            triple = firmware.BOARDS[cpu].triple
            library = tinsmith.compile(module, triple=triple, cpu=cpu, emit="static", name="model")
            result, count = run(library, cpu, x)
            name, info = case.build.__name__, library.info()
            error = relative_error(result, expected.ravel())
            sizes = info["workspace_bytes"], info["flash_bytes"]
            cells = [f"{count:,}", f"{count / peer:.2f}", *(f"{size:,}" for size in sizes)]
            rows.append([name, cpu, *cells, f"{error:.4f}"])
            if count > MOST_OF_PEER * peer or sizes[0] > case.most_workspace or error > MOST_ERROR:
                failures.append(f"{name} misses a bar on the {cpu}")
    reports.show_table(COLUMNS, rows)
    return report_failures(failures)


if __name__ == "__main__":
    sys.exit(main())
