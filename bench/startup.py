"""Measures what an application pays besides a run: the first result, memory, and larger batches."""

import argparse
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import tinsmith
from tinsmith.cli import reports

from bench import cache, timing
from bench.errors import BenchError
from bench.models import MODELS, Model, at_batch, parse_models
from bench.peers import ONNX_RUNTIME
from bench.report import MEBIBYTE
from bench.results import TINSMITH, Timing

BATCH, ROUNDS, TRIES = 16, 3, 3


def _status_bytes(field: str) -> int:
    [kibibytes] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def _first_result(path: Path) -> None:
    """In a fresh process. Its libraries and its inputs are loaded already, and do not count."""
    feed = pickle.load(sys.stdin.buffer)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    resident, start = _status_bytes("VmRSS"), time.perf_counter()
    if path.suffix == ".tin":
        tinsmith.Session(path, 1).run(None, feed)
    else:
        ONNX_RUNTIME.load(path, 1)(feed)
    print(1e3 * (time.perf_counter() - start), (_status_bytes("VmHWM") - resident) / MEBIBYTE)


def _measure(path: Path, feed: bytes) -> list[float]:
    command = [sys.executable, "-m", "bench.startup", "--first-result", str(path)]
    root = Path(__file__).parents[1]
    tries = [subprocess.check_output(command, input=feed, cwd=root).split() for _ in range(TRIES)]
    return [min(map(float, figures)) for figures in zip(*tries, strict=True)]


def _per_item(model: Model, single: tinsmith.Artifact) -> float:
    """The time of an item in a batch, as a multiple of its time alone."""
    batched = at_batch(model, BATCH)
    artifact = single if batched == model else tinsmith.compile(cache.model_path(batched))
    signature = artifact.info()["inputs"]
    feed = batched.feed(signature, {**model.timed_at, str(signature[0]["shape"][0]): BATCH})
    one = {name: array[:1] for name, array in feed.items()}
    calls = {
        TINSMITH: partial(tinsmith.Session(single, 1).run, None, one),
        "batch": partial(tinsmith.Session(artifact, 1).run, None, feed),
    }
    return Timing(1, timing.time_alternately(calls, ROUNDS, 0.1)).ratio("batch") / BATCH


def _rows(models: Sequence[Model], batches: bool) -> Iterator[list[str]]:
    for model in models:
        path = cache.model_path(model)
        artifact = tinsmith.compile(path)
        feed = pickle.dumps(model.feed(artifact.info()["inputs"], model.timed_at))
        with tempfile.TemporaryDirectory() as scratch:
            tinsmith.compile(path, cpu="all").save(usual := Path(scratch, "usual.tin"))
            size = usual.stat().st_size / path.stat().st_size
            tinsmith.compile(path, disable=["winograd"]).save(direct := Path(scratch, "direct.tin"))
            ours, lean, theirs = (_measure(file, feed) for file in (usual, direct, path))
        figures = [ours[0], theirs[0], ours[1], lean[1], theirs[1]]
        per_item = f"{_per_item(model, artifact):.2f}" if batches else ""
        yield [model.name, f"{size:.2f}", *(f"{x:.1f}" for x in figures), per_item]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__)
    add = parser.add_argument
    add("--models", type=parse_models, default=list(MODELS.values()), metavar="A,B")
    add("--no-batch", action="store_true", help=f"leave out the batch of {BATCH}")
    add("--first-result", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args(argv)
    if args.first_result:
        _first_result(args.first_result)
        return 0
    columns = [
        ">file / ONNX",
        ">first result ms",
        ">peer",
        ">MiB",
        ">without Winograd",
        ">peer",
        f">item of {BATCH}",
    ]
    try:
        reports.show_table(["model", *columns], list(_rows(args.models, not args.no_batch)))
    except (BenchError, tinsmith.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
