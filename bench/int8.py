"""Takes one model through the benchmark in int8: quantize, compile, check, time."""

import contextlib
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tinsmith
from tinsmith import _samples as inputs

from bench import accuracy, cache, quantizers, timing
from bench.errors import BenchError
from bench.models import Model
from bench.peers import ONNX_RUNTIME, Runner, load_oracle
from bench.results import TINSMITH, Check, Result, Timing
from bench.runner import Settings, require_passed

OUR_FLOAT = f"{TINSMITH} f32"
PEER_NAMES = (ONNX_RUNTIME.name, OUR_FLOAT)
# Two engines round differently, so each strays from the float model in a way of its own. Ours may
# stray this many times as far as the oracle does on the same quantized graph.
ERROR_RATIO = 1.5
# The rounds, and their length in seconds, that find the peer's fastest form of a model.
TRIAL = (3, 0.05)


def benchmark(model: Model, settings: Settings) -> Result:
    """Both sides calibrate on the timed input: ranges do not bear on speed."""
    result = Result(model.name)
    try:
        path = cache.model_path(model, settings.export_python)
        module = tinsmith.load(path)
        in_float = tinsmith.compile(module, cpu=settings.cpu)
        signature = in_float.info()["inputs"]
        feed = inputs.generate(signature, model.timed_at)
        _quantize(module, feed, quantizers.cached(path, "ranges.json"))
        artifact = tinsmith.compile(module, cpu=settings.cpu)

        expected = load_oracle(path)(feed)
        bound = ERROR_RATIO * accuracy.worst_error(load_oracle(module.to_onnx())(feed), expected)
        sizes = inputs.choose_sizes(signature, model.timed_at)
        candidates = quantizers.candidates_for_speed(path, lambda: [feed])
        for threads in settings.threads:
            ours = partial(tinsmith.Session(artifact, threads).run, None, feed)
            error = accuracy.worst_error(ours(), expected)
            result.checks.append(Check(sizes, threads, error, max(bound, accuracy.ERROR_BOUND)))
            require_passed(result.checks)
            form, peer = _fastest(candidates, feed, threads)
            calls: dict[str, Callable[[], object]] = {
                TINSMITH: ours,
                ONNX_RUNTIME.name: partial(peer, feed),
                OUR_FLOAT: partial(tinsmith.Session(in_float, threads).run, None, feed),
            }
            times = timing.time_alternately(calls, settings.rounds, settings.block_seconds)
            result.timings.append(Timing(threads, times, form))
    except (BenchError, tinsmith.Error) as error:
        result.failure = str(error)
    return result


def _quantize(module: tinsmith.Module, feed: inputs.Feed, table: Path) -> None:
    # The cache has no table at first, and later perhaps one that another version made.
    with contextlib.suppress(tinsmith.Error):
        module.quantize(ranges=table, progress=False)
        return
    module.quantize([feed], progress=False).save_ranges(table)


def _fastest(candidates: dict[str, Path], feed: inputs.Feed, threads: int) -> tuple[str, Runner]:
    runners = {form: ONNX_RUNTIME.load(path, threads) for form, path in candidates.items()}
    times = timing.time_alternately({k: partial(run, feed) for k, run in runners.items()}, *TRIAL)
    form = min(times, key=lambda name: statistics.median(times[name]))
    return form, runners[form]
