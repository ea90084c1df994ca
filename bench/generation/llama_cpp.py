"""llama.cpp's programs, with flash attention off and on. Each figure is the better of the two."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench import cache
from bench.errors import BenchError
from bench.generation.measures import Speed, Workload, peak_mebibytes

FLASH_ATTENTION = ("0", "1")


class LlamaCpp:
    """`root` is a build, an installation, or a distribution's packages, unpacked."""

    def __init__(self, root: Path | None) -> None:
        if root is None:
            installed = shutil.which("llama-bench")
            if installed is None:
                raise BenchError(
                    "llama-bench is not on PATH; install a llama.cpp that is built for this "
                    "processor, or name its folder with --llama-cpp"
                )
            root = Path(installed).parent
        root = root.resolve()
        folders = [root / place for place in (".", "bin", "build/bin", "usr/bin")]
        found = [folder for folder in folders if (folder / "llama-bench").is_file()]
        if not found:
            raise BenchError(f"{root}: there is no llama-bench in it or in its bin folder")
        self._programs = found[0]
        self._loader: list[str | Path] = []
        # Unpacked packages bring their own C library.
        for loader in root.glob("usr/lib/*/ld-linux*"):
            paths = os.pathsep.join(map(str, [loader.parent, loader.parent / "llama"]))
            self._loader = [loader, "--library-path", paths]
        # ggml takes the best of the processors' libraries that it finds in the current folder.
        self._folder = next((x.parent for x in root.rglob("libggml-cpu-*.so")), root)
        self.version = ""

    def _command(self, program: str, *arguments: object) -> list[str | Path]:
        return [*self._loader, self._programs / program, *map(str, arguments)]

    def quantize(self, source: Path, output: Path) -> None:
        command = self._command("llama-quantize", source, output, "Q4_0")
        cache.run(f"quantizing {output.name}", command, self._folder)

    def _bench_command(self, model: Path, threads: int, *flags: object) -> list[str | Path]:
        return self._command("llama-bench", "-m", model, "-t", threads, "-ngl", 0, *flags)

    def _bench(self, model: Path, threads: int, repeats: int, *flags: object) -> list[Any]:
        common = ["-fa", ",".join(FLASH_ATTENTION), "-r", repeats, "--no-warmup", "-o", "json"]
        command = self._bench_command(model, threads, *common, *flags)
        runs: list[Any] = json.loads(cache.run("timing llama.cpp", command, self._folder))
        self.version = f"{runs[0]['build_number']} ({runs[0]['build_commit']})"
        return runs

    def speed(self, model: Path, threads: int, work: Workload) -> Speed:
        def best_seconds(runs: Sequence[Any]) -> float:
            return float(min(time for run in runs for time in run["samples_ns"])) / 1e9

        depths = ",".join(map(str, work.contexts))
        steps = self._bench(model, threads, work.repeats, "-p", 0, "-n", work.tokens, "-d", depths)
        prompts = self._bench(model, threads, work.repeats, "-p", work.prompt, "-n", 0)
        token_ms = {
            context: 1e3 * best_seconds([x for x in steps if x["n_depth"] == context]) / work.tokens
            for context in work.contexts
        }
        return Speed(token_ms, work.prompt / best_seconds(prompts))

    def peak_mebibytes(self, model: Path, threads: int, prompt: int, tokens: int) -> float:
        flags = ["-p", 0, "-n", 0, "-pg", f"{prompt},{tokens}", "-r", 1, "--no-warmup", "-fa"]
        return min(
            peak_mebibytes(self._bench_command(model, threads, *flags, flash), self._folder)
            for flash in FLASH_ATTENTION
        )
