"""Compares seeded random graphs, on one path or several, with the oracles."""

import argparse
import multiprocessing
import os
import signal
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

import onnx
import tinsmith
from tinsmith.cli import reports
from tinsmith.data.files import save_arrays

from bench.differential import paths
from bench.differential.paths import MATCH, MISMATCH, ORACLES_DIFFER, PATHS, REFUSED, Verdict
from bench.machine import LEVELS, TILES, why_it_cannot_run

CRASH, NO_GRAPH = "crash", "oracle crashed"
KINDS = (MATCH, REFUSED, ORACLES_DIFFER, NO_GRAPH, MISMATCH, CRASH)
# Each path's generator leaves out what the path is known to refuse.
FAULTS = (REFUSED, MISMATCH, CRASH)
_MOST_SECONDS = 120
# A seed, and the paths that have not judged it yet.
Job = tuple[int, Sequence[str]]


def _work(seed: int, names: Sequence[str], keep: Path | None, pipe: Connection) -> None:
    """Sends each path's verdict as final, and before it what is to be said if the process dies."""
    for path in names:
        signal.alarm(_MOST_SECONDS)
        pipe.send((False, Verdict(NO_GRAPH)))
        graph = paths.graph_for(path, seed)
        pipe.send((False, Verdict(CRASH, f"it died, or took more than {_MOST_SECONDS} s")))
        verdict = paths.judge(path, graph)
        if keep and verdict.kind != MATCH:
            onnx.save(graph.model(), keep / f"{path}-{seed}.onnx")
            for size, feed in enumerate(graph.feeds()):
                save_arrays(keep / f"{path}-{seed}-{size}.npz", feed)
        pipe.send((True, verdict))


def _verdicts(
    jobs: Iterable[Job], workers: int, keep: Path | None
) -> Iterator[tuple[str, int, Verdict]]:
    """Each seed has a process of its own, so a crash is a verdict like any other."""
    context, waiting = multiprocessing.get_context("fork"), deque(jobs)
    running: dict[Connection, tuple[Job, Verdict]] = {}
    while waiting or running:
        while waiting and len(running) < workers:
            job = waiting.popleft()
            reader, writer = context.Pipe(duplex=False)
            context.Process(target=_work, args=(*job, keep, writer)).start()
            writer.close()
            running[reader] = job, Verdict(CRASH)
        for pipe in wait(list(running)):
            assert isinstance(pipe, Connection)
            (seed, names), verdict = running.pop(pipe)
            try:
                is_final, verdict = pipe.recv()
                running[pipe] = (seed, names[is_final:]), verdict
            except EOFError:
                is_final = bool(names)
                waiting.extendleft([(seed, names[1:])] if names[1:] else [])
            if is_final:
                yield names[0], seed, verdict


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.differential", description=__doc__)
    add = parser.add_argument
    add("--paths", nargs="+", choices=PATHS, default=["cpu"], metavar="PATH", help=", ".join(PATHS))
    add("--count", type=int, default=1000, help="graphs on each path")
    add("--first", type=int, default=0, help="the first seed")
    add("--jobs", type=int, default=os.cpu_count(), help="processes")
    add("--keep", type=Path, metavar="DIR", help="save the graphs that do not match, with inputs")
    args = parser.parse_args(argv)
    for path in args.paths:
        if path in LEVELS and (reason := why_it_cannot_run(path)):
            parser.error(f"{reason}; the path {path}{TILES} runs its tiles instead")
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    # So that no child has to set up ONNX's schemas.
    tinsmith.load(paths.graph_for("cpu", 0).model())

    counts = {path: Counter[str]() for path in args.paths}
    jobs = ((args.first + i, args.paths) for i in range(args.count))
    for path, seed, verdict in _verdicts(jobs, args.jobs, args.keep):
        counts[path][verdict.kind] += 1
        if verdict.kind != MATCH:
            print(f"{path} {seed}: {verdict.kind}: {' '.join(verdict.detail.split())}", flush=True)
    rows = [[path, *(found[kind] for kind in KINDS)] for path, found in counts.items()]
    reports.show_table(["path", *(f">{kind}" for kind in KINDS)], rows)
    return int(any(found[kind] for found in counts.values() for kind in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
