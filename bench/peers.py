"""ONNX Runtime, as a peer to be timed against and as the oracle to be checked against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnxruntime
from tinsmith._arrays import Array
from tinsmith._samples import Feed

from bench.errors import BenchError

# A loaded model: takes its inputs by name, gives all of its outputs in order.
Runner = Callable[[Feed], Sequence[Array]]


@dataclass(frozen=True)
class Peer:
    name: str
    version: str
    # Takes an ONNX file and a thread count; uses the peer's fastest f32 settings.
    load: Callable[[Path, int], Runner]


def load_oracle(model: Path | bytes) -> Runner:
    """ONNX Runtime with its optimiser off, since some of its rewrites change results."""
    return _load_onnxruntime(model, 1, optimise=False)


def _load_onnxruntime(model: Path | bytes, threads: int, *, optimise: bool) -> Runner:
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Its errors also arrive as exceptions.
    # ONNX Runtime's exceptions share no base class but Exception.
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise BenchError(f"ONNX Runtime cannot load the model: {error}") from error

    def run(feed: Feed) -> Sequence[Array]:
        try:
            outputs: Sequence[Array] = session.run(None, feed)
        except Exception as error:
            raise BenchError(f"ONNX Runtime rejects the generated inputs: {error}") from error
        return outputs

    return run


ONNX_RUNTIME = Peer(
    "ONNX Runtime", onnxruntime.__version__, partial(_load_onnxruntime, optimise=True)
)
