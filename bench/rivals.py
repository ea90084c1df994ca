"""The peers that a model is timed beside, each at its fastest settings in the same precision."""

import importlib
import importlib.metadata
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from tinsmith._arrays import Array
from tinsmith._samples import Feed

from bench import accuracy, cache
from bench.errors import BenchError
from bench.peers import ONNX_RUNTIME, Runner


def _imported(name: str) -> Any:
    if (folder := str(cache.peer_packages())) not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(name)


def _load_openvino(path: Path, threads: int, feed: Feed) -> Runner:
    """It gets the timed shapes as fixed ones, with which it is fastest."""
    core = _imported("openvino").Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        # Otherwise it takes bf16 where the processor has that.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda x: request.infer(x, share_inputs=True, share_outputs=True).to_tuple()


def _load_ncnn(path: Path, threads: int, feed: Feed) -> Runner:
    """Its graphs are converted for one item of a batch."""
    ncnn = _imported("ncnn")
    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    graph, weights = map(str, cache.converted_for_ncnn(path, feed))
    if net.load_param(graph) or net.load_model(weights):
        raise BenchError("it cannot load what pnnx wrote")
    names = net.output_names()

    def run(feed: Feed) -> Sequence[Array]:
        arrays = [x[0].astype(np.int32) if x.dtype.kind == "i" else x[0] for x in feed.values()]
        with net.create_extractor() as extractor:
            for number, array in enumerate(arrays):
                extractor.input(f"in{number}", ncnn.Mat(array))
            return [np.array(extractor.extract(name)[1])[None] for name in names]

    return run


LOADERS: dict[str, Callable[[Path, int, Feed], Runner]] = {
    ONNX_RUNTIME.name: lambda path, threads, _: ONNX_RUNTIME.load(path, threads),
    "OpenVINO": _load_openvino,
    "ncnn": _load_ncnn,
}


def version(name: str) -> str:
    if name == ONNX_RUNTIME.name:
        return ONNX_RUNTIME.version
    [found] = importlib.metadata.distributions(name=name, path=[str(cache.peer_packages())])
    return found.version


def _error(name: str, path: Path, feed: Feed, expected: Sequence[Array]) -> float:
    return accuracy.worst_error(LOADERS[name](path, 1, feed)(feed), expected)


def fault(name: str, path: Path, feed: Feed, expected: Sequence[Array], bound: float) -> str | None:
    """Why a peer cannot be timed on a model. It is tried in another process, since it may crash."""
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            error = pool.submit(_error, name, path, feed, expected).result()
    except BrokenExecutor:
        return "it crashes"
    except Exception as failure:  # Each peer has its own.
        return str(failure).strip().rpartition("\n")[2]
    return None if error <= bound else f"its error is {error:.1e}"
