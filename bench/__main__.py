"""Checks Tinsmith's results on the benchmark set, and times it beside its peers."""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import tinsmith
from rich.console import Console

from bench import int8, report
from bench.models import MODELS, parse_models
from bench.peers import PEERS
from bench.results import TINSMITH, Result
from bench.runner import Settings, benchmark


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted(set(map(count, text.split(","))))


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        type=parse_models,
        default=list(MODELS.values()),
        metavar="A,B",
        help=f"ONNX files, or names from the set (default: {', '.join(MODELS)})",
    )
    add("--threads", type=counts, default="1,2", metavar="N,M", help="default: %(default)s")
    add("--rounds", type=count, default=7, help="blocks per engine (default: %(default)s)")
    add("--seconds", type=seconds, default=0.25, help="a block's length (default: %(default)s)")
    add("--cpu", default="native", help="the CPU that Tinsmith compiles for (default: native)")
    add("--int8", action="store_true", help="quantize, and time beside the peer's int8 and our f32")
    add("--json", action="store_true", help="print JSON instead of tables")
    add("--no-footprint", action="store_true", help="leave out compile cost and memory")
    add(
        "--export-python",
        type=Path,
        metavar="PYTHON",
        help="export with this Python, which has torch, torchvision, timm, transformers and onnx",
    )
    return parser


def _print(results: Sequence[Result], settings: Settings, in_int8: bool, as_json: bool) -> None:
    peers = int8.PEER_NAMES if in_int8 else [peer.name for peer in PEERS]
    precision = "int8" if in_int8 else "f32"
    setup = {
        "Processor": report.describe_processor(),
        TINSMITH: f"{tinsmith.__version__}, --cpu {settings.cpu}",
        **{peer.name: peer.version for peer in PEERS},
        "Timing": f"{precision}, {settings.rounds} rounds of {settings.block_seconds} s",
    }
    if as_json:
        print(report.to_json(results, peers, setup))
        return
    # Wide enough that no figure is ever cut short.
    console = Console(width=200, markup=False, emoji=False, highlight=False)
    for key, value in setup.items():
        console.print(f"{key}: {value}")
    for threads in settings.threads:
        console.print(f"\nThreads: {threads} (a ratio above 1 means that Tinsmith is faster)\n")
        console.print(report.speed_table(results, peers, threads))
    if any(result.footprint for result in results):
        console.print("\nCompile cost and memory (MiB)\n")
        console.print(report.footprint_table(results))


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    settings = Settings(
        threads=args.threads,
        rounds=args.rounds,
        block_seconds=args.seconds,
        cpu=args.cpu,
        footprint=not args.no_footprint,
        export_python=args.export_python,
    )
    results = []
    for number, model in enumerate(args.models, 1):
        print(f"[{number}/{len(args.models)}] {model.name}", file=sys.stderr)
        results.append((int8.benchmark if args.int8 else benchmark)(model, settings))
    _print(results, settings, args.int8, args.json)
    failed = [result for result in results if result.failure is not None]
    for result in failed:
        print(f"error: {result.model}: {result.failure}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
