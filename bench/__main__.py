"""Checks Tinsmith's results on the benchmark set, and times it beside its peers."""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import tinsmith
from rich.console import Console

from bench import chart, int8, report, rivals
from bench.models import MODELS, parse_models
from bench.peers import ONNX_RUNTIME
from bench.results import OUR_FLOAT, TINSMITH, Result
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


def peer_names(text: str) -> list[str]:
    """ONNX Runtime always takes part."""
    known = {name.lower().replace(" ", ""): name for name in rivals.LOADERS}
    if unknown := set(text.split(",")) - known.keys():
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
    return list(dict.fromkeys([ONNX_RUNTIME.name, *(known[name] for name in text.split(","))]))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        type=parse_models,
        default=list(MODELS.values()),
        metavar="A,B",
        help="ONNX files, the sets 'first', 'second' and 'third', or their models (default: first)",
    )
    add("--threads", type=counts, default="1,2", metavar="N,M", help="default: %(default)s")
    add(
        "--peers", type=peer_names, default="onnxruntime,openvino,ncnn", help="default: %(default)s"
    )
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the speeds")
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
        help="export with this Python, which has PyTorch and the libraries of the models",
    )
    return parser


def _print(results: Sequence[Result], settings: Settings, in_int8: bool, as_json: bool) -> None:
    peers = [name for name in settings.peers if name in int8.PEERS or not in_int8]
    precision = "int8" if in_int8 else "f32"
    setup = {
        "Processor": report.describe_processor(),
        TINSMITH: f"{tinsmith.__version__}, --cpu {settings.cpu}",
        **{name: rivals.version(name) for name in peers},
        "Timing": f"{precision}, {settings.rounds} rounds of {settings.block_seconds} s",
    }
    peers += [OUR_FLOAT] * in_int8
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
    for result in results:
        for peer, fault in result.left_out.items():
            console.print(f"{result.model} is not timed in {peer}: {fault}")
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
        peers=args.peers,
        footprint=not args.no_footprint,
        export_python=args.export_python,
    )
    results = []
    for number, model in enumerate(args.models, 1):
        print(f"[{number}/{len(args.models)}] {model.name}", file=sys.stderr)
        results.append((int8.benchmark if args.int8 else benchmark)(model, settings))
    _print(results, settings, args.int8, args.json)
    if args.chart and any(result.timings for result in results):
        args.chart.write_text(chart.draw(results, settings.peers))
    failed = [result for result in results if result.failure is not None]
    for result in failed:
        print(f"error: {result.model}: {result.failure}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
