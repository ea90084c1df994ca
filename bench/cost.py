"""The wall time and peak memory of a command."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.errors import BenchError


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_rss_bytes: int


def measure(command: Sequence[str | Path]) -> Cost:
    """Runs the command from a small launcher: on Linux a child inherits its parent's peak RSS."""
    launcher: list[str | Path] = [sys.executable, "-m", __name__]
    root = Path(__file__).parent.parent
    result = subprocess.run([*launcher, *command], cwd=root, capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchError(result.stderr.strip())
    return Cost(**json.loads(result.stdout))


def _launch(command: Sequence[str]) -> None:
    start = time.perf_counter()
    try:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    seconds = time.perf_counter() - start
    kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(json.dumps(asdict(Cost(seconds, kibibytes * 1024))))


if __name__ == "__main__":
    _launch(sys.argv[1:])
