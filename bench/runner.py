"""Takes one model through the benchmark: compile, check, time, measure."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tinsmith
from tinsmith import _samples as inputs

from bench import accuracy, cache, cost, floor, liveness, rivals, timing
from bench.errors import BenchError
from bench.models import Model
from bench.peers import Runner, load_oracle
from bench.results import TINSMITH, Check, Footprint, Result, Timing


@dataclass(frozen=True)
class Settings:
    threads: Sequence[int]
    rounds: int
    block_seconds: float
    cpu: str
    peers: Sequence[str]
    footprint: bool
    export_python: Path | None


def benchmark(model: Model, settings: Settings) -> Result:
    """A model that fails keeps what was found until then; a wrong one is not timed."""
    result = Result(model.name)
    try:
        path = cache.model_path(model, settings.export_python)
        artifact = tinsmith.compile(path, cpu=settings.cpu)
        signature = artifact.info()["inputs"]
        sessions = {threads: tinsmith.Session(artifact, threads) for threads in settings.threads}
        runners: dict[int, Runner] = {k: partial(x.run, None) for k, x in sessions.items()}
        result.checks = _check(model, path, signature, runners)
        require_passed(result.checks)
        feed = model.feed(signature, model.timed_at)
        peers = usable_peers(result, settings.peers, path, feed, accuracy.ERROR_BOUND)
        for threads, session in sessions.items():
            engines = {name: rivals.LOADERS[name](path, threads, feed) for name in peers}
            calls = {
                k: partial(x, feed) for k, x in ({TINSMITH: runners[threads]} | engines).items()
            }
            times = timing.time_alternately(calls, settings.rounds, settings.block_seconds)
            least = floor.milliseconds(session, feed, path.stat().st_size, settings.cpu)
            result.timings.append(Timing(threads, times, floor_milliseconds=least))
        if settings.footprint:
            result.footprint = _footprint(path, artifact, feed, settings.cpu)
    except (BenchError, tinsmith.Error) as error:
        result.failure = str(error)
    return result


def _check(
    model: Model, path: Path, signature: inputs.Signature, runners: dict[int, Runner]
) -> list[Check]:
    oracle = load_oracle(path)
    checks = []
    for sizes in model.cases(signature):
        feed = model.feed(signature, sizes)
        expected = model.arrange(oracle(feed))
        for threads, runner in runners.items():
            error = accuracy.worst_error(model.arrange(runner(feed)), expected)
            checks.append(Check(dict(sizes), threads, error))
    return checks


def require_passed(checks: Sequence[Check]) -> None:
    worst = max(checks, key=lambda check: check.error / check.bound)
    if not worst.passed:
        where = ", ".join(f"{k}={v}" for k, v in {**worst.sizes, "threads": worst.threads}.items())
        raise BenchError(
            f"the relative error is {worst.error:.1e} at {where}; the bound is {worst.bound:.1e}"
        )


def usable_peers(
    result: Result, peers: Sequence[str], path: Path, feed: inputs.Feed, bound: float
) -> list[str]:
    """Those that get the model right. The result notes why the others are left out."""
    expected = load_oracle(path)(feed)
    for name in peers:
        if fault := rivals.fault(name, path, feed, expected, bound):
            result.left_out[name] = fault
    if set(peers) <= result.left_out.keys():
        raise BenchError(f"no peer can be timed: {result.left_out}")
    return [name for name in peers if name not in result.left_out]


def _footprint(path: Path, artifact: tinsmith.Artifact, feed: inputs.Feed, cpu: str) -> Footprint:
    command = [sys.executable, "-m", "tinsmith", "compile"]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "model.tin"
        compile_cost = cost.measure([*command, path, "--cpu", cpu, "-o", output])
    info = sized = artifact.info()
    if inputs.choose_sizes(info["inputs"], {}):
        # A symbolic artifact sizes its arena per call, so take the plan for the timed shapes.
        shapes = {name: value.shape for name, value in feed.items()}
        sized = tinsmith.compile(path, cpu=cpu, shapes=shapes).info()
    return Footprint(
        compile=compile_cost,
        kernels=len(info["kernels"]),
        copies=sum(kernel["name"] == "copy" for kernel in info["kernels"]),
        arena_bytes=sized["arena_bytes"],
        fused_live_bytes=sized["peak_live_bytes"],
        onnx_live_bytes=liveness.peak_live_bytes(path, feed),
    )
