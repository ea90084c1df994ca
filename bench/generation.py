"""Generates text with DistilGPT2 and a cache in place, beside ONNX Runtime with its own."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tinsmith
from tinsmith.cli import reports

from bench import cache, timing
from bench.errors import BenchError
from bench.models import parse_models
from bench.peers import ONNX_RUNTIME
from bench.results import TINSMITH, Timing
from examples.generate import compile_decoder, greedy, step_inputs

# "The quick brown fox jumps over the"
PROMPT = [464, 2068, 7586, 21831, 18045, 625, 262]
ROUNDS = 3


def _peer(
    path: Path, threads: int, artifact: tinsmith.Artifact, count: int
) -> Callable[[], list[int]]:
    run, info = ONNX_RUNTIME.load(path, threads), artifact.info()
    names = [state["input"] for state in info["states"]]
    _, heads, _, width = info["inputs"][-1]["shape"]

    def generate() -> list[int]:
        past = [np.zeros((1, int(heads), 0, int(width)), np.float32)] * len(names)
        tokens: list[int] = []
        while len(tokens) < count:
            feed = step_inputs(tokens[-1:] or PROMPT, past[0].shape[2])
            logits, *past = run(feed | dict(zip(names, past, strict=True)))
            tokens.append(int(logits[0, -1].argmax()))
        return tokens

    return generate


def _ours(session: tinsmith.Session, count: int) -> list[int]:
    return list(greedy(session, PROMPT, count))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.generation", description=__doc__)
    parser.add_argument("--tokens", type=int, default=64)
    count = parser.parse_args(argv).tokens
    rows = []
    try:
        path = cache.model_path(parse_models("distilgpt2")[0])
        artifacts = {TINSMITH: compile_decoder(path), "int4": compile_decoder(path, int4=True)}
        for threads in (1, 2):
            calls = {ONNX_RUNTIME.name: _peer(path, threads, artifacts[TINSMITH], count)}
            for name, artifact in artifacts.items():
                session = tinsmith.Session(artifact, threads, state_capacity=len(PROMPT) + count)
                calls[name] = partial(_ours, session, count)
            if calls[TINSMITH]() != calls[ONNX_RUNTIME.name]():
                raise BenchError("the tokens in f32 are not ONNX Runtime's")
            times = timing.time_alternately(calls, ROUNDS, 0)
            each = [
                np.median(times[name]) / count for name in (TINSMITH, ONNX_RUNTIME.name, "int4")
            ]
            ratio = Timing(threads, times).ratio(ONNX_RUNTIME.name)
            rows.append([threads, *(f"{x:.2f}" for x in (*each, ratio))])
    except (BenchError, tinsmith.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    reports.show_table([">threads", ">ms a token", ">peer", ">int4", ">ratio in f32"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
