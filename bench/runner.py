"""Takes one model through the benchmark: compile, check, time, measure."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tinsmith
from tinsmith import _samples as inputs

from bench import accuracy, cache, cost, liveness, timing
from bench.errors import BenchError
from bench.models import Model
from bench.peers import PEERS, Runner, load_oracle
from bench.results import TINSMITH, Check, Footprint, Result, Timing


@dataclass(frozen=True)
class Settings:
    threads: Sequence[int]
    rounds: int
    block_seconds: float
    cpu: str
    footprint: bool
    export_python: Path | None


def benchmark(model: Model, settings: Settings) -> Result:
    """A model that fails keeps what was found until then; a wrong one is not timed."""
    result = Result(model.name)
    try:
        path = cache.model_path(model, settings.export_python)
        artifact = tinsmith.compile(path, cpu=settings.cpu)
        signature = artifact.info()["inputs"]
        runners: dict[int, Runner] = {
            threads: partial(tinsmith.Session(artifact, threads=threads).run, None)
            for threads in settings.threads
        }
        result.checks = _check(model, path, signature, runners)
        require_passed(result.checks)
        feed = inputs.generate(signature, model.timed_at)
        for threads, runner in runners.items():
            result.timings.append(_time(path, runner, feed, threads, settings))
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
    for sizes in model.cases(inputs.choose_sizes(signature, model.timed_at)):
        feed = inputs.generate(signature, sizes)
        expected = oracle(feed)
        for threads, runner in runners.items():
            checks.append(Check(dict(sizes), threads, accuracy.worst_error(runner(feed), expected)))
    return checks


def require_passed(checks: Sequence[Check]) -> None:
    worst = max(checks, key=lambda check: check.error / check.bound)
    if not worst.passed:
        where = ", ".join(f"{k}={v}" for k, v in {**worst.sizes, "threads": worst.threads}.items())
        raise BenchError(
            f"the relative error is {worst.error:.1e} at {where}; the bound is {worst.bound:.1e}"
        )


def _time(path: Path, ours: Runner, feed: inputs.Feed, threads: int, settings: Settings) -> Timing:
    runners = {TINSMITH: ours} | {peer.name: peer.load(path, threads) for peer in PEERS}
    calls = {name: partial(runner, feed) for name, runner in runners.items()}
    return Timing(threads, timing.time_alternately(calls, settings.rounds, settings.block_seconds))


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
