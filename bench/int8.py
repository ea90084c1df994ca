"""Takes one model through the benchmark in int8: quantize, compile, check, time."""

import contextlib
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import tinsmith
from tinsmith import _samples as inputs
from tinsmith._arrays import Array

from bench import accuracy, cache, quantizers, rivals, timing
from bench.errors import BenchError
from bench.models import Model
from bench.peers import ONNX_RUNTIME, Runner, load_oracle
from bench.results import OUR_FLOAT, TINSMITH, Check, Result, Timing
from bench.runner import Settings, require_passed

# ncnn's Python package has no quantizer.
PEERS = (ONNX_RUNTIME.name, "OpenVINO")
# Two engines round differently, so each strays from the float model in a way of its own. Ours may
# stray this many times as far as the oracle does on the same quantized graph.
ERROR_RATIO = 1.5
# The rounds, and their length in seconds, that find the peer's fastest form of a model.
TRIAL = (3, 0.05)
# A peer only has to show that it computes the model.
PEER_ERROR_RATIO = 3

# Quantized files, by the way that they were made.
Forms = dict[str, Path]


def benchmark(model: Model, settings: Settings) -> Result:
    """Both sides calibrate on the timed input, and quantize every layer."""
    result = Result(model.name)
    try:
        path = cache.model_path(model, settings.export_python)
        module = tinsmith.load(path)
        in_float = tinsmith.compile(module, cpu=settings.cpu)
        signature = in_float.info()["inputs"]
        feed = model.feed(signature, model.timed_at)
        _quantize(module, feed, quantizers.cached(path, "ranges.json"))
        artifact = tinsmith.compile(module, cpu=settings.cpu)

        expected = load_oracle(path)(feed)
        bound = ERROR_RATIO * accuracy.worst_error(load_oracle(module.to_onnx())(feed), expected)
        sizes = inputs.choose_sizes(signature, model.timed_at)
        candidates = quantizers.candidates_for_speed(path, lambda: [feed])
        if "OpenVINO" in settings.peers:
            candidates["Tinsmith's QDQ"] = quantizers.cached(path, "ours.onnx")
            module.save_onnx(candidates["Tinsmith's QDQ"])
        usable = _usable_forms(result, settings, candidates, feed, expected)
        for threads in settings.threads:
            ours = partial(tinsmith.Session(artifact, threads).run, None, feed)
            error = accuracy.worst_error(ours(), expected)
            result.checks.append(Check(sizes, threads, error, max(bound, accuracy.ERROR_BOUND)))
            require_passed(result.checks)
            calls: dict[str, Callable[[], object]] = {
                TINSMITH: ours,
                OUR_FLOAT: partial(tinsmith.Session(in_float, threads).run, None, feed),
            }
            forms = []
            for name, files in usable.items():
                form, peer = _fastest(name, files, feed, threads)
                calls[name] = partial(peer, feed)
                forms.append(form)
            times = timing.time_alternately(calls, settings.rounds, settings.block_seconds)
            result.timings.append(Timing(threads, times, "; ".join(forms)))
    except (BenchError, tinsmith.Error) as error:
        result.failure = str(error)
    return result


def _quantize(module: tinsmith.Module, feed: inputs.Feed, table: Path) -> None:
    # The cache has no table at first, and later perhaps one that another version made.
    with contextlib.suppress(tinsmith.Error):
        module.quantize(ranges=table, progress=False)
        return
    module.quantize([feed], max_error=math.inf, progress=False).save_ranges(table)


def _usable_forms(
    result: Result, settings: Settings, forms: Forms, feed: inputs.Feed, expected: Sequence[Array]
) -> dict[str, Forms]:
    """For each peer, those on which it strays about as far as the oracle does."""
    usable: dict[str, Forms] = {}
    for form, path in forms.items():
        bound = PEER_ERROR_RATIO * accuracy.worst_error(load_oracle(path)(feed), expected)
        for name in filter(PEERS.__contains__, settings.peers):
            if fault := rivals.fault(name, path, feed, expected, bound):
                result.left_out[f"{name} on {form}"] = fault
            else:
                usable.setdefault(name, {})[form] = path
    if not usable:
        raise BenchError(f"no peer can be timed: {result.left_out}")
    return usable


def _fastest(peer: str, forms: Forms, feed: inputs.Feed, threads: int) -> tuple[str, Runner]:
    runners = {form: rivals.LOADERS[peer](path, threads, feed) for form, path in forms.items()}
    times = timing.time_alternately({k: partial(run, feed) for k, run in runners.items()}, *TRIAL)
    form = min(times, key=lambda name: statistics.median(times[name]))
    return form, runners[form]
