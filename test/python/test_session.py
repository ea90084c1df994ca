"""Artifacts, sessions and the ONNX backend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinsmith
import tinsmith.backend
from numpy.testing import assert_array_equal
from small_models import TOTAL, X, Y, dense_layer, dynamic_axes
from tinsmith import Error


@pytest.fixture(scope="module")
def artifact():
    return tinsmith.compile(dense_layer())


@pytest.fixture
def session(artifact):
    return tinsmith.Session(artifact, threads=2)


def test_describes_itself(artifact, session):
    info = artifact.info()
    assert info["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 3]}]
    assert info["metadata"]["licence"] == "[bold]MIT"
    assert {kernel["device"] for kernel in info["kernels"]} == {"cpu"}
    assert {"product", "bias", "activation"} <= set(info["kernels"][0]["nodes"])
    assert [(y.name, y.shape, y.type) for y in session.get_outputs()] == [
        ("y", ["batch", 2], "tensor(float)"),
        ("total", ["batch", 1], "tensor(float)"),
    ]


def test_returns_the_outputs_that_are_asked_for(session):
    total, y = session.run(["total", "y"], {"x": X})
    session.run(None, {"x": -X})
    assert_array_equal(y, Y, strict=True)
    assert_array_equal(total, TOTAL, strict=True)


def test_takes_any_array_of_the_right_type(session):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (np.asfortranarray(X), X.astype(">f4"), X.repeat(2, 1)[:, ::2], unaligned, X.tolist()):
        assert_array_equal(session.run(["y"], {"x": x})[0], Y)
    assert session.run(["y"], {"x": X[:0]})[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("outputs", "feeds", "message"),
    [
        (None, {}, "input 'x' is missing"),
        (None, {"X": X}, r"no input named 'X'; its inputs are \['x'\]"),
        (None, {"x": X, "z": X}, "no input named 'z'"),
        (None, {"x": X.astype(np.float64)}, "'x'.*float64.*float32"),
        (None, {"x": X.astype(np.complex64)}, "'x' has the type complex64"),
        (None, {"x": X.T}, r"'x'.*\[3, 4\].*\[batch, 3\]"),
        (None, {"x": X[0]}, r"'x'.*\[3\].*\[batch, 3\]"),
        (None, {"x": [[1, 2, 3], [1]]}, "'x' cannot be made an array"),
        (None, [X], "a dict of arrays, not list"),
        (["z"], {"x": X}, r"no output named 'z'; its outputs are \['y', 'total'\]"),
        ("y", {"x": X}, "a list of names or None"),
    ],
)
def test_a_wrong_call_is_refused_and_harmless(session, outputs, feeds, message):
    with pytest.raises(Error, match=message):
        session.run(outputs, feeds)
    assert_array_equal(session.run(None, {"x": X})[0], Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "abacus"}, "unknown target 'abacus'"),
        ({"cpu": "abacus"}, "abacus"),
        ({"triple": "abacus"}, "abacus"),
    ],
)
def test_an_unknown_target_is_refused(options, message):
    with pytest.raises(Error, match=message):
        tinsmith.compile(dense_layer(), **options)


def test_a_saved_file_may_be_replaced_while_in_use(artifact, tmp_path):
    path = tmp_path / "100%" / "m.tin"
    path.parent.mkdir()
    artifact.save(path)
    session = tinsmith.Session(path)
    session.artifact.save(path)
    assert_array_equal(session.run(None, {"x": X})[0], Y)
    assert tinsmith.Artifact(path).info() == artifact.info()
    assert list(path.parent.iterdir()) == [path]


def test_a_damaged_file_is_refused(artifact, tmp_path):
    path = tmp_path / "m.tin"
    artifact.save(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(Error, match=r"m\.tin"):
        tinsmith.Session(path)


def test_threads_may_share_a_session(session):
    def run(batch):
        return session.run(["y"], {"x": np.tile(X, (batch, 1))})[0]

    with ThreadPoolExecutor(4) as pool:
        for batch, y in enumerate(pool.map(run, range(100))):
            assert_array_equal(y, np.tile(Y, (batch, 1)))


def test_profiles_only_the_runs_inside_the_block(artifact, session):
    session.run(None, {"x": X})
    with session.profile() as kernels:
        session.run(None, {"x": X})
        session.run(None, {"x": X})
    assert [kernel["calls"] for kernel in kernels] == [2] * len(artifact.info()["kernels"])
    assert kernels[0]["operations"] >= 2 * (2 * 4 * 3 * 2)


def test_backend_takes_inputs_in_order_or_by_name():
    prepared = tinsmith.backend.prepare(dense_layer(), target="cpu")
    for inputs in ([X], {"x": X}, X):
        assert_array_equal(prepared.run(inputs)[1], TOTAL)
    with pytest.raises(Error, match="got 2 inputs"):
        prepared.run([X, X])
    with pytest.raises(Error, match="must be 'CPU'"):
        tinsmith.backend.prepare(dense_layer(), "CUDA")


def test_backend_compiles_again_for_values_that_decide_axes():
    prepared = tinsmith.backend.prepare(dynamic_axes())
    x = np.arange(6, dtype=np.float32)
    for axis in (0, 0, -1):
        [y] = prepared.run([x, np.array([axis])])
        assert_array_equal(y, np.expand_dims(x, axis), strict=True)
        assert list(prepared.pinned) == ["axes"]
