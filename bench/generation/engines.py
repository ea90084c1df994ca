"""Generates and scores with Tinsmith and with ONNX Runtime."""

import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import tinsmith
from tinsmith._arrays import Array
from tinsmith.data.decoders import DecoderInputs, present_of

from bench import timing
from bench.generation.measures import Speed, Workload

_ELEMENTS = {"tensor(float)": "float32", "tensor(int64)": "int64"}


def greedy(generator: tinsmith.Generator, prompt: Sequence[int], count: int) -> list[int]:
    """One token a step, as the peers go."""
    steps = generator.tokens(
        prompt, max_tokens=count, temperature=0, ignore_eos=True, draft_tokens=0
    )
    return list(steps)


def speed(generator: tinsmith.Generator, text: Sequence[int], work: Workload) -> Speed:
    """With all of Python's work. The prompt's step gives the first token."""
    timing.wait_until_idle()

    def stats(prompt: Sequence[int], count: int) -> tinsmith.GenerationStats:
        greedy(generator, prompt, count)
        return generator.stats

    token_ms = {
        context: min(stats(text[:context], work.tokens + 1).seconds for _ in range(work.repeats))
        * (1e3 / work.tokens)
        for context in work.contexts
    }
    # Each starts elsewhere, so that the cache has none of it.
    prompts = [stats(text[1 + i :][: work.prompt], 1) for i in range(work.repeats)]
    return Speed(
        token_ms, max((x.prompt_tokens - x.cached_tokens) / x.prompt_seconds for x in prompts)
    )


def perplexity(path: Path, windows: Array) -> float:
    session = tinsmith.Session(path)
    info = session.info()
    inputs = DecoderInputs(info["inputs"])
    losses = []
    for window in windows:
        session.reset_state()
        logits = session.run([info["outputs"][0]["name"]], inputs.step(window))[0][0, :-1]
        logits -= logits.max(axis=1, keepdims=True)
        right = np.take_along_axis(logits, window[1:, None], axis=1)[:, 0]
        losses.append(np.log(np.exp(logits).sum(axis=1)) - right)
    return float(np.exp(np.mean(losses)))


class OnnxRuntime:
    """Each step is handed the cache of the one before.

    With a `capacity`, the past and the present are instead one buffer, as onnxruntime-genai has
    them. That needs GroupQueryAttention.
    """

    def __init__(self, path: Path, threads: int, capacity: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = DecoderInputs(
            [
                dict(name=x.name, shape=x.shape, dtype=_ELEMENTS[x.type])
                for x in self._session.get_inputs()
            ]
        )
        self._presents = list(map(present_of, self._inputs.pasts))
        self._cache = self._inputs.empty_pasts()
        self._binding = self._session.io_binding() if capacity else None
        for (name, empty), present in zip(self._cache.items(), self._presents, strict=True):
            if self._binding:
                self._cache[name] = np.zeros((*empty.shape[:2], capacity, empty.shape[3]), "f")
                shared = onnxruntime.OrtValue.ortvalue_from_numpy(self._cache[name])
                self._binding.bind_ortvalue_input(name, shared)
                self._binding.bind_ortvalue_output(present, shared)

    def _next(self, ids: Sequence[int], past: int) -> int:
        feeds = self._inputs.step(ids, past)
        if self._binding:
            for name, array in feeds.items():
                self._binding.bind_cpu_input(name, array)
            self._binding.bind_output("logits")
            self._session.run_with_iobinding(self._binding)
            logits = self._binding.get_outputs()[-1].numpy()
        else:
            pasts = {name: x[:, :, :past] for name, x in self._cache.items()}
            logits, *presents = self._session.run(["logits", *self._presents], feeds | pasts)
            self._cache = dict(zip(pasts, presents, strict=True))
        return int(logits[0, -1].argmax())

    def _after(self, token: int, past: int, count: int) -> list[int]:
        tokens = [token]
        for step in range(count):
            tokens.append(self._next(tokens[-1:], past + step))
        return tokens

    def greedy(self, prompt: Sequence[int], count: int) -> list[int]:
        return self._after(self._next(prompt, 0), len(prompt), count - 1)

    def speed(self, text: Sequence[int], work: Workload) -> Speed:
        timing.wait_until_idle()
        token_ms, seen = {}, 0
        for context in sorted(work.contexts):
            for start in range(seen, context, work.prompt):
                token = self._next(text[start : min(start + work.prompt, context)], start)
            seconds = _best(partial(self._after, token, context, work.tokens), work.repeats)
            token_ms[context], seen = 1e3 * seconds / work.tokens, context
        seconds = _best(lambda: self._next(text[: work.prompt], 0), work.repeats)
        return Speed(token_ms, work.prompt / seconds)


def _best(call: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeats))
