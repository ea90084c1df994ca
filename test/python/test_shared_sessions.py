"""Threads that call one session at the same time."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinsmith
from numpy.testing import assert_allclose, assert_array_equal
from small_models import model_of
from test_interruptions import ONE, cache, loop, succeeds, turns


def during_a_run(session, feeds, action):
    """Has another thread do `action` while this one is inside a run that never ends."""
    results = []

    def handle(*_):
        with pytest.raises(tinsmith.Error, match="the session that is running it"):
            session.run(None, feeds)
        results.append(pool.submit(action).result(timeout=60))
        raise KeyboardInterrupt

    former = signal.signal(signal.SIGALRM, handle)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            session.run(None, feeds)
    finally:
        signal.signal(signal.SIGALRM, former)
    return results[0]


@pytest.mark.parametrize(("target", "threads"), [("cpu", 1), ("cpu", 2), ("vulkan", 1)])
def test_a_run_starts_and_ends_inside_another(target, threads, lavapipe):
    session = tinsmith.Session(tinsmith.compile(loop(), target), threads)

    def fail_and_run():
        with pytest.raises(tinsmith.Error, match="'x' is missing"):
            session.run(None, {"n": np.array(1)})
        return session.run(None, turns(2))

    (y,) = during_a_run(session, turns(2**60), fail_and_run)
    assert_allclose(y, np.sin(np.sin(1)), 1e-5)


def test_runs_at_the_same_time_draw_different_numbers():
    model = model_of("""g (int64 n, float[4] x) => (float[4] y, float[4] r) <bool go = {1}> {
        r = RandomUniformLike<seed = 1.0>(x)
        y = Loop(n, go, r) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
            d = Identity(c) w = Sin(v) }> }""")
    artifact = tinsmith.compile(model)
    alone, shared = tinsmith.Session(artifact, 1), tinsmith.Session(artifact, 1)
    series = [alone.run(["r"], turns(1)) for _ in range(2)]
    drawn = during_a_run(shared, turns(2**60), lambda: shared.run(["r"], turns(1)))
    assert_array_equal(drawn, series[1])


def test_kernels_of_many_tasks_give_the_same_bits_whoever_has_the_workers():
    model = model_of("""g (float[n, 300] x, float[300, 200] w) => (float[n, 200] y) {
        p = MatMul(x, w) y = Softmax(p) }""")
    session, random = tinsmith.Session(tinsmith.compile(model), 3), np.random.default_rng(0)
    w = random.standard_normal((300, 200), np.float32)
    feeds = [{"x": random.standard_normal((37 * n, 300), np.float32), "w": w} for n in range(20)]
    alone = [session.run(None, feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda feed: session.run(None, feed), feeds * 5)
        for got, want in zip(together, alone * 5, strict=True):
            assert_array_equal(got, want)


def test_runs_with_states_take_turns():
    session = tinsmith.Session(cache(), 1)
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: session.run(["y"], {"x": ONE})[0].item(), range(200))
        assert sorted(totals) == list(range(1, 201))


def test_a_profile_counts_the_runs_of_every_thread():
    session = tinsmith.Session(tinsmith.compile(loop()), 1)
    with session.profile() as kernels, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run(None, turns(1000)), range(40)))
    assert max(kernel["calls"] for kernel in kernels) == 40_000


def test_the_child_of_a_fork_uses_a_session_that_several_threads_were_running():
    succeeds("""
endless = tinsmith.Session(tinsmith.compile(loop()), 2)
for count in (2**60, 2**60, 100):
    keep_doing(lambda count=count: endless.run(None, turns(count)))
def work():
    keep_doing(lambda: endless.run(None, turns(2**60)))
    assert np.allclose(endless.run(None, turns(1))[0], np.sin(1))
in_child(work)
""")
