"""The time that a model needs at least, from its work and this machine's measured peaks."""

import time
from functools import cache

import numpy as np
import tinsmith
from tinsmith._samples import Feed

SECONDS = 0.3
# A product that stays in the caches, and one with a single row whose weights cannot.
BUSY, HUNGRY = (1344, 256, 128), (1, 4096, 16384)


def _fastest_seconds(shape: tuple[int, int, int], threads: int, cpu: str) -> float:
    rows, depth, columns = shape
    module = tinsmith.Module()
    x = module.add_input("x", (rows, depth))
    weight = np.ones((depth, columns), np.float32) + np.arange(columns, dtype=np.float32)
    module.add_output("y", tinsmith.Builder(module).op("tin.matmul", x, weight))
    session = tinsmith.Session(tinsmith.compile(module, cpu=cpu), threads)
    feed = {"x": np.ones((rows, depth), np.float32)}
    times, end = [], time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        with session.profile() as kernels:
            session.run(None, feed)
        times.append(kernels[0]["seconds"])
    return min(times)


@cache
def peaks(threads: int, cpu: str) -> tuple[float, float]:
    """Operations and bytes in a second."""
    operations, size = 2 * int(np.prod(BUSY)), 4 * int(np.prod(HUNGRY))
    return (
        operations / _fastest_seconds(BUSY, threads, cpu),
        size / _fastest_seconds(HUNGRY, threads, cpu),
    )


def milliseconds(session: tinsmith.Session, feed: Feed, weight_bytes: int, cpu: str) -> float:
    """The longer of the direct arithmetic at its peak, and reading each weight once."""
    with session.profile() as kernels:
        session.run(None, feed)
    operations, bandwidth = peaks(session.threads, cpu)
    work = sum(kernel["operations"] for kernel in kernels)
    return 1e3 * max(work / operations, weight_bytes / bandwidth)
