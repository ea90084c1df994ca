"""What `tinsmith bench` measures."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict

import tinsmith
from tinsmith import _samples
from tinsmith._arrays import Array, from_stored
from tinsmith.cli.cut_flags import Cut
from tinsmith.compiler.specialization import Specialization
from tinsmith.data.decoder_lengths import Step
from tinsmith.data.files import is_onnx
from tinsmith.graph.module import Module, Shapes
from tinsmith.info import KernelProfile, KernelTime, TensorInfo
from tinsmith.runtime.artifact import Artifact
from tinsmith.runtime.session import ArtifactSession

SECONDS = 1.0
FEWEST_RUNS = 5
# A decoder is timed on one token.
DECODING_STEP = Step(past=31, fresh=1)

Opener = Callable[[Artifact | Path], ArtifactSession]


class Benchmark(TypedDict):
    inputs: list[TensorInfo]
    threads: int
    device: NotRequired[str]
    compile_ms: NotRequired[float]
    setup_ms: float
    first_run_ms: float
    runs: int
    median_ms: float
    min_ms: float
    max_ms: float
    kernels: NotRequired[list[KernelTime]]


def measure(
    model: Path | Module,
    given: Mapping[str, Array],
    shapes: Shapes,
    open_session: Opener,
    runs: int | None,
    profile: bool,
    target: str = "cpu",
    cut: Cut | None = None,
) -> Benchmark:
    start = time.perf_counter()
    if isinstance(model, Path) and is_onnx(model):
        known, model = Specialization(shapes).load_for(model, given, **(cut or Cut()))
        given = known.remaining(given)
    if isinstance(model, Module):
        # A shape may be that of an input which was cut off.
        shapes = {name: shape for name, shape in shapes.items() if name in model.inputs}
    runnable = tinsmith.compile(model, target) if isinstance(model, Module) else model
    ready = time.perf_counter()
    session = open_session(runnable)
    opened = time.perf_counter()
    info = session.info()
    given = from_stored(given, {x["name"]: x["dtype"] for x in info["inputs"]})
    hints = _samples.Hints.of(info, model._graph if isinstance(model, Module) else None)
    del model
    feeds = _samples.complete(info["inputs"], given, shapes, replace(hints, step=DECODING_STEP))

    [first] = _time(lambda: session.run(None, feeds), 1)
    run = _later_run(session, feeds)
    times = _time(run, runs)
    result = Benchmark(
        inputs=[
            TensorInfo(name=name, dtype=array.dtype.name, shape=list(array.shape))
            for name, array in feeds.items()
        ],
        threads=session.threads,
        setup_ms=1e3 * (opened - ready),
        first_run_ms=first,
        runs=len(times),
        median_ms=statistics.median(times),
        min_ms=min(times),
        max_ms=max(times),
    )
    if info["device"]:
        result["device"] = info["device"]["name"]
    if isinstance(runnable, Artifact):
        result["compile_ms"] = 1e3 * (ready - start)
    if profile:
        with session.profile() as kernels:
            _time(run, len(times))
        result["kernels"] = _per_run(kernels, len(times))
    return result


def _later_run(session: ArtifactSession, feeds: Mapping[str, Array]) -> Callable[[], object]:
    """A KV cache is cut back, since feeding it again would time a copy."""
    states = session.info()["states"]
    lengths = {
        feeds[x["input"]].shape[axis] for x in states if (axis := x["length_axis"]) is not None
    }
    if len(lengths) != 1:
        return lambda: session.run(None, feeds)
    [length] = lengths
    kept = {x["input"] for x in states}
    others = {name: array for name, array in feeds.items() if name not in kept}

    def run() -> object:
        session.truncate_state(length)
        return session.run(None, others)

    return run


def _time(run: Callable[[], object], count: int | None) -> list[float]:
    """The milliseconds of `count` runs, or of as many as fill the time."""
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while len(times) < (count or FEWEST_RUNS) or (not count and time.perf_counter() < deadline):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def _per_run(kernels: Sequence[KernelProfile], runs: int) -> list[KernelTime]:
    total = sum(kernel["seconds"] for kernel in kernels)
    return [
        KernelTime(
            name=kernel["name"],
            device=kernel["device"],
            nodes=kernel["nodes"],
            ms=1e3 * kernel["seconds"] / runs,
            share=kernel["seconds"] / total if total else 0,
            gflops=kernel["operations"] / kernel["seconds"] / 1e9 if kernel["seconds"] else 0,
        )
        for kernel in kernels
    ]
