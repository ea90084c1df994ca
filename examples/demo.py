"""Converts an ONNX model, runs it, and compares its results and speed with ONNX Runtime's."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import tinsmith
from rich.console import Console
from tinsmith import _samples as inputs

from bench import accuracy, peers, timing
from bench.errors import BenchError
from bench.results import TINSMITH, Timing
from examples.digits import drawings

OUTPUT_FOLDER = Path(__file__).parent.parent / "build" / "demo"
# Batch-1 inference gains little from more, and both engines get the same number.
MAX_THREADS = 4

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def show(label: str, text: str) -> None:
    console.print(f"{label:<14}", style="bold", end="")
    console.print(text)


def convert(model: Path, output: Path) -> inputs.Signature:
    start = time.perf_counter()
    with Console(stderr=True).status("Compiling"):
        artifact = tinsmith.compile(model)
    seconds = time.perf_counter() - start
    output.parent.mkdir(parents=True, exist_ok=True)
    artifact.save(output)
    info = artifact.info()
    size = f"{output.stat().st_size / 1024:,.0f} KiB"
    show("Model", str(model))
    show("Artifact", str(output))
    show("Compiled", f"in {seconds:.1f} s: {size}, {len(info['kernels'])} kernels")
    signature: inputs.Signature = info["inputs"]
    return signature


def check(model: Path, ours: peers.Runner, feed: inputs.Feed) -> None:
    expected = peers.load_oracle(model)(feed)
    error = accuracy.worst_error(ours(feed), expected)
    summary = f"{error:.1e} (relative L2; the bound is {accuracy.ERROR_BOUND:.0e})"
    if error > accuracy.ERROR_BOUND:
        raise BenchError(f"{model}: the results differ from ONNX Runtime's by {summary}")
    show("Error", summary)


def compare_speed(model: Path, ours: peers.Runner, feed: inputs.Feed, threads: int) -> None:
    peer = peers.ONNX_RUNTIME
    calls = {TINSMITH: partial(ours, feed), peer.name: partial(peer.load(model, threads), feed)}
    times = Timing(threads, timing.time_alternately(calls, rounds=5, block_seconds=0.15))
    show("Threads", str(threads))
    for name in calls:
        show(name, f"{times.median(name):.3f} ms")
    show("Speed", f"{times.ratio(peer.name):.2f} times {peer.name}'s")


def read_digits(ours: peers.Runner) -> None:
    (probabilities,) = ours({"image": drawings.images()})
    console.print(f"\n{drawings.SHEET}\n")
    show("Read as", " ".join(str(digit) for digit in probabilities.argmax(axis=1)))


def demonstrate(model: Path, output: Path) -> None:
    signature = convert(model, output)
    threads = min(len(os.sched_getaffinity(0)), MAX_THREADS)
    ours = partial(tinsmith.Session(output, threads=threads).run, None)
    feed = inputs.generate(signature, {})
    for name, value in feed.items():
        show("Input", f"{name}: {value.dtype} {list(value.shape)}")
    check(model, ours, feed)
    compare_speed(model, ours, feed, threads)
    if model == drawings.MODEL:
        read_digits(ours)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        default=drawings.MODEL,
        metavar="MODEL.onnx",
        help="default: a small classifier of handwritten digits",
    )
    model = parser.parse_args(argv).model
    try:
        demonstrate(model, OUTPUT_FOLDER / f"{model.stem}.tin")
    except (tinsmith.Error, BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
