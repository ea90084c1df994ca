"""Long Fourier transforms, which are FFTs, against NumPy in double precision."""

import numpy as np
import pytest
import tinsmith
from small_models import model_of

RANDOM = np.random.default_rng(0)


def dft(shape, length=None, element="float", **how):
    attributes = ", ".join(f"{name} = {value}" for name, value in ({"inverse": 0} | how).items())
    weights, operands = (f"<int64 n = {{{length}}}>", "x, n") if length else ("", "x")
    return model_of(f"""g ({element}[{shape}] x) => ({element}[a, b, c] y) {weights} {{
        y = DFT<{attributes}>({operands}) }}""")


def expected(x, length=None, inverse=0, onesided=0):
    z = x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]
    if inverse and onesided:
        return np.fft.irfft(z, length)[..., None]
    z = (
        np.fft.rfft(z.real, length)
        if onesided
        else (np.fft.ifft if inverse else np.fft.fft)(z, length)
    )
    return np.stack([z.real, z.imag], axis=-1)


def assert_near(got, want):
    """The error is spread evenly over the bins. It is largest where a matmul sums 500 terms."""
    assert got.shape == want.shape
    bound = 40 * np.finfo(got.dtype).eps * np.sqrt(np.mean(want**2))
    assert np.abs(got - want).max() <= bound


@pytest.mark.parametrize(
    ("given", "parts", "length", "how"),
    [
        (48_000, 1, None, {"onesided": 1}),
        (1024, 2, None, {}),
        (3 * 5 * 7 * 11, 2, None, {"inverse": 1}),
        (2 * 251, 1, None, {}),
        (700, 2, 1000, {}),
        (700, 1, 625, {"onesided": 1}),
        (513, 2, None, {"inverse": 1, "onesided": 1}),
        (4801, 2, None, {}),
        (1009, 1, None, {"onesided": 1}),
        (300, 2, 1009, {"inverse": 1}),
        (505, 2, 1009, {"inverse": 1, "onesided": 1}),
    ],
)
def test_a_static_length(given, parts, length, how):
    x = RANDOM.standard_normal((3, given, parts), np.float32)
    artifact = tinsmith.compile(dft(f"3, {given}, {parts}", length, **how))
    assert artifact.info()["arena_bytes"] < 400 * max(given, length or 0)
    assert_near(tinsmith.Session(artifact, 2).run(None, {"x": x})[0], expected(x, length, **how))


@pytest.mark.parametrize("length", [1200, 1009])
@pytest.mark.parametrize("way", ["interpreter", "f64", "vulkan"])
def test_other_ways_to_run(way, length, lavapipe):
    x = RANDOM.standard_normal((2, length, 2)).astype("d" if way == "f64" else "f")
    model = dft(f"2, {length}, 2", element="double" if way == "f64" else "float")
    if way == "interpreter":
        (y,) = tinsmith.load(model).interpret({"x": x})
    else:
        artifact = tinsmith.compile(model, "vulkan" if way == "vulkan" else "cpu")
        (y,) = tinsmith.Session(artifact, 1).run(None, {"x": x})
    assert_near(y, expected(x))


@pytest.mark.parametrize(("parts", "how"), [(1, {"onesided": 1}), (2, {"inverse": 1})])
def test_one_artifact_takes_any_length(parts, how):
    session = tinsmith.Session(tinsmith.compile(dft(f"rows, n, {parts}", **how)), 2)
    for rows, length in [(1, 1), (2, 40), (1, 37), (50, 200), (3, 1009), (1, 48_000)]:
        x = RANDOM.standard_normal((rows, length, parts), np.float32)
        assert_near(session.run(None, {"x": x})[0], expected(x, **how))
    assert session.run(None, {"x": x[:0]})[0].size == 0


def test_long_frames_of_a_signal_of_any_length():
    model = model_of("""g (float[1, n, 1] x, float[2048] w) => (float[1, f, k, 2] y)
        <int64 step = {512}> { y = STFT(x, step, w) }""")
    x, w = RANDOM.standard_normal((1, 9000, 1), np.float32), np.hanning(2048).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x[0, :, 0], 2048)[::512] * w
    (y,) = tinsmith.Session(tinsmith.compile(model), 1).run(None, {"x": x, "w": w})
    assert_near(y[0], expected(frames[..., None], onesided=1))
