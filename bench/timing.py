"""Times engines in alternation, so that a change in the machine's load hits all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

from bench.errors import BenchError

MIN_RUNS_PER_BLOCK = 3
# The share of a block's length spent beforehand on waking threads and refilling caches.
WARM_UP_SHARE = 0.2
# Longer than the scheduler's tick, at which the CPU time of other threads is brought up to date.
IDLE_WINDOW_SECONDS = 0.02
IDLE_WINDOW_LIMIT = 100


def time_alternately(
    calls: Mapping[str, Callable[[], object]], rounds: int, block_seconds: float
) -> dict[str, list[float]]:
    """For each call, the median time of its block in each round, in milliseconds."""
    medians: dict[str, list[float]] = {name: [] for name in calls}
    order = list(calls)
    for _ in range(rounds):
        for name in order:
            wait_until_idle()
            _repeat(calls[name], block_seconds * WARM_UP_SHARE, 1)
            block = _repeat(calls[name], block_seconds, MIN_RUNS_PER_BLOCK)
            medians[name].append(1e3 * statistics.median(block))
        order.reverse()
    return medians


def wait_until_idle() -> None:
    """Sleeps until no thread of this process uses the CPU.

    An engine's workers spin after a run, and would take cores from the next engine. Switching
    the spinning off would slow their own engine down, so it is waited out.
    """
    for _ in range(IDLE_WINDOW_LIMIT):
        before = time.process_time()
        time.sleep(IDLE_WINDOW_SECONDS)
        if time.process_time() - before < IDLE_WINDOW_SECONDS / 20:
            return
    raise BenchError("an engine's threads keep spinning between runs, so no timing would be fair")


def _repeat(call: Callable[[], object], seconds: float, min_runs: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < min_runs or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
