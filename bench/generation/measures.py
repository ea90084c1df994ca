"""What is measured of every engine, and the peak memory of a command."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.errors import BenchError

# A process starts with its parent's peak, so a small one must stand between.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", usage.ru_maxrss)
sys.exit(bool(status))
"""


@dataclass(frozen=True)
class Workload:
    #: Tokens are generated after each of these.
    contexts: Sequence[int]
    tokens: int
    prompt: int
    #: Each figure is the best of so many.
    repeats: int


@dataclass(frozen=True)
class Speed:
    #: By context.
    token_ms: Mapping[int, float]
    prompt_tokens_a_second: float


def peak_mebibytes(command: Sequence[str | Path], folder: Path | None = None) -> float:
    launcher: list[str | Path] = [sys.executable, "-S", "-c", _LAUNCHER]
    result = subprocess.run([*launcher, *command], capture_output=True, cwd=folder)
    if result.returncode != 0:
        reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise BenchError(f"{command[0]} failed: {reason}")
    return int(result.stdout.split()[-1]) / 1024
