"""Prints the instructions that Tinsmith, LiteRT and ONNX Runtime run for models on AArch64."""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tinsmith
from tinsmith._samples import Feed
from tinsmith.cli import reports

from bench import cache, quantizers
from bench.errors import BenchError
from bench.instructions.counting import count_instructions, recent_qemu
from bench.instructions.peers import count_peers
from bench.models import Model, parse_models

PEERS = {".tflite": "LiteRT", ".onnx": "ONNX Runtime"}


@dataclass(frozen=True)
class Case:
    name: str
    feed: Feed
    ours: Path
    # The forms in which the peers get the model. Each peer's leanest counts.
    forms: list[Path]


def _quantized(path: Path, feed: Feed) -> Path:
    if not (output := quantizers.cached(path, "all-layers.onnx")).exists():
        module = tinsmith.load(path)
        module.quantize([feed], max_error=math.inf, progress=False)
        module.save_onnx(output)
    return output


def _for_litert(path: Path, feed: Feed, scheme: str) -> Path:
    if not (output := quantizers.cached(path, f"{scheme}.tflite")).exists():
        module = tinsmith.load(path, shapes={name: x.shape for name, x in feed.items()})
        if scheme == "int8":
            module.quantize([feed], max_error=math.inf, progress=False, target="tflite")
        tinsmith.compile(module, "tflite").save(output)
    return output


def _case(model: Model, scheme: str) -> Case:
    path = cache.model_path(model)
    feed = model.feed(reports.summarize(tinsmith.load(path))["inputs"], model.timed_at)
    if scheme == "f32":
        return Case(model.name, feed, path, [path, _for_litert(path, feed, scheme)])
    ours = _quantized(path, feed)
    forms = [ours, _for_litert(path, feed, scheme)]
    if quantizers.is_transformer(path):
        forms.append(quantizers.dynamic(path, quantizers.cached(path, "dynamic.onnx")))
    return Case(model.name, feed, ours, forms)


def _compare(cases: Sequence[Case], qemu: Path, cpu: str) -> list[list[str]]:
    counts = iter(count_peers([(x, case.feed) for case in cases for x in case.forms], qemu, cpu))
    rows, ratios = [], []
    for case in cases:
        artifact = tinsmith.compile(case.ours, triple="aarch64-linux-gnu", cpu=cpu)
        ours = count_instructions(artifact, case.feed, qemu, cpu)
        by_form = {form: next(counts) for form in case.forms}
        peers = [min(n for form, n in by_form.items() if form.suffix == x) for x in PEERS]
        ratios.append(min(peers) / ours)
        rows.append([case.name, *(f"{n / 1e6:.1f}" for n in (ours, *peers)), f"{ratios[-1]:.2f}"])
    return [*rows, ["geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}"]]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.instructions", description=__doc__)
    models = "mobilenet-v2,resnet18,squeezenet1.1,minilm"
    parser.add_argument("--models", type=parse_models, default=models)
    parser.add_argument(
        "--cpus",
        nargs="+",
        default=["cortex-a76", "neoverse-n2"],
        help="names that both LLVM and QEMU know",
    )
    parser.add_argument("--schemes", nargs="+", choices=["f32", "int8"], default=["f32", "int8"])
    parser.add_argument("--qemu", type=Path, help="version 10 or later; by default conda-forge's")
    arguments = parser.parse_args(argv)
    try:
        qemu = arguments.qemu or recent_qemu()
        for scheme in arguments.schemes:
            cases = [_case(model, scheme) for model in arguments.models]
            for cpu in arguments.cpus:
                headings = [f"{cpu}, {scheme}", ">Tinsmith", *(f">{x}" for x in PEERS.values())]
                reports.show_table([*headings, ">ratio"], _compare(cases, qemu, cpu))
    except (BenchError, tinsmith.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print("Millions of instructions, and the leaner peer's over ours. They are not times.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
