"""Times each operator on one thread, at 1 and 10 times its usual size, beside ONNX Runtime."""

import argparse
import math
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import tinsmith
from tinsmith._arrays import Array

from bench.errors import BenchError
from bench.peers import ONNX_RUNTIME
from bench.sweep.case import Case
from bench.sweep.operators import CASES, RANDOM

SCALES = (1, 10)
SLOWEST_RATIO = 3
# Below this, a time says more about the call from Python than about the operator.
SHORTEST_SECONDS = 10e-6
ROUNDS = 7
# Of the largest element. It tells a wrong result from a right one; the tests judge precision.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Timing:
    """In seconds of the processor's time."""

    compiling: float
    ours: float
    theirs: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.ours / max(self.theirs, SHORTEST_SECONDS)


def agree(ours: Array, theirs: Array) -> bool:
    """Quantized results may differ by one unit."""
    if ours.shape != theirs.shape:
        return False
    wanted = theirs.astype(np.float64)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    slack = TOLERANCE * largest if ours.dtype.kind == "f" else float(ours.dtype == np.uint8)
    return bool(np.allclose(ours.astype(np.float64), wanted, 0, slack, equal_nan=True))


def measure(case: Case, folder: Path, rounds: int = ROUNDS) -> Timing:
    """The least times of runs in alternation."""
    onnx.save(case.model, folder / "case.onnx")
    peer = ONNX_RUNTIME.load(folder / "case.onnx", 1)
    start = time.process_time()
    session = tinsmith.Session(tinsmith.compile(case.model), threads=1)
    compiling = time.process_time() - start
    calls: list[Callable[[], Sequence[Array]]] = [
        lambda: session.run(None, case.feed),
        lambda: peer(case.feed),
    ]
    agrees = all(map(agree, calls[0](), case.expected or calls[1]()))
    least = [math.inf, math.inf]
    for _ in range(rounds):
        for number, call in enumerate(calls):
            start = time.thread_time()
            call()
            least[number] = min(least[number], time.thread_time() - start)
    return Timing(compiling, least[0], least[1], agrees)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="REGEX", help="cases to run (default: all)")
    patterns = parser.parse_args(argv).names or [""]
    names = [name for name in CASES if any(re.match(pattern, name) for pattern in patterns)]
    if not names:
        parser.error("no case has such a name")
    print(f"{'':48}" + "".join(f"{f'{s}x: us':>11}{'ratio':>7}{'compile s':>11}" for s in SCALES))
    failures = []
    with TemporaryDirectory() as folder:
        for name in names:
            try:
                timings = [measure(CASES[name](scale), Path(folder)) for scale in SCALES]
            except BenchError as error:
                print(f"{name:48} skipped: {error}".splitlines()[0])
                continue
            except tinsmith.Error as error:
                print(f"{name:48} REFUSED: {error}")
                failures.append(name)
                continue
            is_wrong = name not in RANDOM and not all(timing.agrees for timing in timings)
            is_slow = any(timing.ratio > SLOWEST_RATIO for timing in timings)
            cells = (f"{t.ours * 1e6:11.0f}{t.ratio:7.2f}{t.compiling:11.2f}" for t in timings)
            print(
                f"{name:48}{''.join(cells)}{'  SLOW' * is_slow}{'  WRONG' * is_wrong}", flush=True
            )
            failures += [name] * (is_slow or is_wrong)
    print(
        f"{len(failures)} of {len(names)} are refused, wrong or over {SLOWEST_RATIO} times as slow"
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
