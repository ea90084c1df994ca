"""Generates text with SmolLM2-135M and a seeded 1B Llama, beside llama.cpp and ONNX Runtime."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tinsmith
from tinsmith.cli import reports
from tinsmith.generation.text import Tokenizer

from bench import cache
from bench.errors import BenchError
from bench.generation import engines, files
from bench.generation.engines import OnnxRuntime
from bench.generation.llama_cpp import LlamaCpp
from bench.generation.measures import Speed, Workload, peak_mebibytes

SMALL = Workload(contexts=(32, 512, 2000), tokens=16, prompt=512, repeats=3)
LARGE = Workload(contexts=(32,), tokens=8, prompt=128, repeats=2)
# Perplexity is of two windows of the text, from its token 512.
WINDOW, WINDOWS = 512, 2
GREEDY_PROMPT, GREEDY_TOKENS = 32, 64
PARTS = ("speed", "size", "perplexity", "genai", "exact", "large")


class Benchmark:
    """Each of `PARTS` is a method."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._work = replace(SMALL, contexts=args.contexts)

    @cached_property
    def _llama(self) -> LlamaCpp:
        return LlamaCpp(self._args.llama_cpp)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(files.exported("optimum"))

    @cached_property
    def _text(self) -> list[int]:
        return self._tokenizer.encode(files.scored_text())

    def _generator(self, form: str, **options: Any) -> tinsmith.Generator:
        return tinsmith.Generator(files.exported(form), progress=True, **options)

    def speed(self) -> None:
        results, gguf = {}, files.q4_0(self._llama.quantize)
        for threads in self._args.threads:
            ours = self._generator("optimum", quantize="int4", threads=threads)
            results[threads] = {
                "Tinsmith int4": engines.speed(ours, self._text, self._work),
                "llama.cpp Q4_0": self._llama.speed(gguf, threads, self._work),
            }
        title = f"SmolLM2, beside llama.cpp {self._llama.version}"
        _show_speeds(title, self._work, results)

    def size(self) -> None:
        gguf, threads = files.q4_0(self._llama.quantize), self._args.threads[0]
        compiled = self._generator("optimum", quantize="int4").path
        command: list[str | Path] = [sys.executable, "-m", "tinsmith", "generate"]
        command += [files.exported("optimum"), self._tokenizer.decode(self._text[: SMALL.prompt])]
        command += (
            f"--quantize int4 --raw --ignore-eos -n {SMALL.tokens} --threads {threads}".split()
        )
        theirs = self._llama.peak_mebibytes(gguf, threads, SMALL.prompt, SMALL.tokens)
        rows = [
            ("tinsmith generate", compiled, peak_mebibytes(command)),
            ("llama-bench", gguf, theirs),
        ]
        _show(
            f"SmolLM2 in 4 bits, with a prompt of {SMALL.prompt}",
            ["", ">file MB", ">peak MiB"],
            [
                [name, f"{path.stat().st_size / 1e6:.1f}", f"{peak:.0f}"]
                for name, path, peak in rows
            ],
        )

    def perplexity(self) -> None:
        windows = np.reshape(self._text[WINDOW:][: WINDOW * WINDOWS], (WINDOWS, WINDOW))
        samples = self._args.calibration or files.calibration_text()
        forms: dict[str, dict[str, Any]] = {
            "f32": {},
            "int4": dict(quantize="int4"),
            "int4, with samples": dict(quantize="int4", calibration=samples),
        }
        scores = {
            name: engines.perplexity(self._generator("optimum", **options).path, windows)
            for name, options in forms.items()
        }
        gguf = files.q4_0(self._llama.quantize)
        scores["the weights of Q4_0"] = files.q4_0_perplexity(gguf, windows)
        rows = [[name, f"{score:.2f}"] for name, score in scores.items()]
        _show(f"SmolLM2 on {files.SCORED_TEXT.name}", ["", ">perplexity"], rows)

    def genai(self) -> None:
        path, results = files.exported("genai-int4") / "model.onnx", {}
        work = replace(self._work, repeats=2)
        capacity = max(*work.contexts, work.prompt) + work.tokens
        for threads in self._args.threads:
            ours = self._generator("genai-int4", threads=threads)
            results[threads] = {
                "Tinsmith": engines.speed(ours, self._text, work),
                "ONNX Runtime": OnnxRuntime(path, threads).speed(self._text, work),
                "with one buffer": OnnxRuntime(path, threads, capacity).speed(self._text, work),
            }
        _show_speeds("onnxruntime-genai's 4-bit file of SmolLM2", work, results)

    def exact(self) -> None:
        prompt, equal = self._text[:GREEDY_PROMPT], {}
        for form in ("optimum", "genai-f32"):
            ours = engines.greedy(self._generator(form), prompt, GREEDY_TOKENS)
            theirs = OnnxRuntime(files.exported(form) / "model.onnx", 1).greedy(
                prompt, GREEDY_TOKENS
            )
            equal[form] = sum(x == y for x, y in zip(ours, theirs, strict=True))
        rows = [[form, f"{count} of {GREEDY_TOKENS}"] for form, count in equal.items()]
        _show("Greedy tokens in f32", ["export", ">equal to ONNX Runtime's"], rows)
        if min(equal.values()) < GREEDY_TOKENS:
            raise BenchError("the tokens in f32 are not ONNX Runtime's")

    def large(self) -> None:
        results, tokenizer = {}, files.exported("optimum")
        for threads in self._args.threads:
            ours = tinsmith.Generator(
                files.seeded_onnx(), tokenizer=tokenizer, threads=threads, progress=True
            )
            results[threads] = {
                "Tinsmith": engines.speed(ours, self._text, LARGE),
                "llama.cpp Q4_0": self._llama.speed(files.seeded_gguf(), threads, LARGE),
            }
        title = "Seeded 4-bit weights in the shape of a 1B Llama"
        _show_speeds(title, LARGE, results)


def _show(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}")
    reports.show_table(headings, rows)
    sys.stdout.flush()


def _show_speeds(title: str, work: Workload, results: Mapping[int, Mapping[str, Speed]]) -> None:
    """The first engine is ours. Beside a peer's figure is how many times as fast ours is."""
    rows = []
    for threads, speeds in results.items():
        ours = next(iter(speeds.values()))
        for name, x in speeds.items():
            rate = x.prompt_tokens_a_second
            cells = [(f"{ms:.2f}", ms / ours.token_ms[at]) for at, ms in x.token_ms.items()]
            cells.append((f"{rate:.0f}", ours.prompt_tokens_a_second / rate))
            texts = [text if x is ours else f"{text} ({ratio:.2f})" for text, ratio in cells]
            rows.append([str(threads), name, *texts])
    contexts = [f">ms at {context}" for context in work.contexts]
    _show(title, [">threads", "", *contexts, f">tokens/s of {work.prompt}"], rows)


def _numbers(text: str) -> list[int]:
    numbers = sorted({int(word) for word in text.split(",")})
    if numbers[0] < 1:
        raise ValueError(text)
    return numbers


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.generation", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--threads", type=_numbers, default=[1, 2], metavar="N,...")
    parser.add_argument("--contexts", type=_numbers, default=SMALL.contexts, metavar="N,...")
    parser.add_argument("--llama-cpp", type=Path, metavar="DIR", help="by default, the one on PATH")
    parser.add_argument("--calibration", type=Path, metavar="FILE", help="the samples' text")
    args = parser.parse_args(argv)
    os.environ["TINSMITH_CACHE"] = str(cache.cache_folder() / "language" / "compiled")
    benchmark = Benchmark(args)
    try:
        for part in args.parts:
            getattr(benchmark, part)()
    except (BenchError, tinsmith.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
