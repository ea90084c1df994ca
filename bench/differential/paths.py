"""The ways from a model to its results, and the verdict on one graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
import tinsmith
from tinsmith import _reference
from tinsmith._arrays import Array
from tinsmith._difference import ROUNDING, compare

from bench.differential.graph import Graph
from bench.differential.steps import random_graph
from bench.emulation import PROCESSORS, EmulatedSession, cross_compile
from bench.errors import BenchError
from bench.peers import Runner, load_oracle

MATCH, REFUSED, ORACLES_DIFFER, MISMATCH = "match", "refused", "oracles differ", "mismatch"


def _compiled(model: onnx.ModelProto, target: str = "cpu", **options: bool | str) -> Runner:
    artifact = tinsmith.compile(model, target, **options)  # type: ignore[arg-type]
    return lambda feed: tinsmith.Session(artifact, threads=2).run(None, feed)


def _at_level(level: str, model: onnx.ModelProto) -> Runner:
    """A level that this machine lacks lends its tiles to the machine's instructions."""
    artifact = tinsmith.compile(model, cpu=level)
    if not any(variant["selected"] for variant in artifact.info()["variants"]):
        return _compiled(model, tiles_for=level)
    return partial(tinsmith.Session(artifact, threads=2).run, None)


def _emulated(cpu: str, model: onnx.ModelProto) -> Runner:
    return partial(EmulatedSession(cross_compile(model, cpu), cpu).run, None)


def _exported(model: onnx.ModelProto) -> Runner:
    exported = tinsmith.optimize(model).to_onnx()
    return lambda feed: load_oracle(exported)(feed)


PATHS: dict[str, Callable[[onnx.ModelProto], Runner]] = {
    "cpu": _compiled,
    **{f"x86-64-v{level}": partial(_at_level, f"x86-64-v{level}") for level in (2, 3, 4)},
    "generic": partial(_compiled, tuned=False),
    **{cpu: partial(_emulated, cpu) for cpu in PROCESSORS},
    "vulkan": partial(_compiled, target="vulkan", portable=False),
    "onnx": _exported,
    "tflite": partial(_compiled, target="tflite"),
}


class Verdict(NamedTuple):
    kind: str
    detail: str = ""


def graph_for(path: str, seed: int) -> Graph:
    return random_graph(seed, is_static=path == "tflite")


def _complaint(graph: Graph, results: Sequence[Array], expected: Sequence[Array]) -> str:
    for output, actual, wanted in zip(graph.outputs, results, expected, strict=True):
        found = compare(output.name, actual, wanted, ROUNDING)
        if output.name in graph.loose and not found.remark:
            if np.abs(actual.astype(int) - wanted).max(initial=0) <= 1:
                continue
        elif found.matches:
            continue
        return f"{output.name}: {found.remark or f'the error is {found.error:.1e}'}"
    return ""


def judge(path: str, graph: Graph) -> Verdict:
    """Where ONNX Runtime disagrees, ONNX's reference evaluator is asked too."""
    model = graph.model()
    try:
        run = PATHS[path](model)
    except tinsmith.Error as error:
        return Verdict(REFUSED, str(error))
    verdict = Verdict(MATCH)
    for feed, expected in graph.runs():
        try:
            results = run(feed)
        except (tinsmith.Error, BenchError) as error:
            return Verdict(MISMATCH, f"the run failed: {error}")
        if complaint := _complaint(graph, results, expected):
            opinions = _reference.second_opinions(model, feed)
            if all(_complaint(graph, results, opinion) for opinion in opinions):
                return Verdict(MISMATCH, complaint)
            verdict = Verdict(ORACLES_DIFFER, complaint)
    return verdict
