"""A file that has been loaded may change, and a damaged one is refused."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from numpy.testing import assert_allclose
from small_models import model_of
from test_commands import tinsmith_command

W = np.random.default_rng(0).standard_normal((256, 256), np.float32)
FEEDS = {"x": np.ones((1, 256), np.float32)}


def product():
    model = model_of("g (float[1, 256] x) => (float[1, 256] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return model


def check(artifact_or_session):
    is_open = isinstance(artifact_or_session, tinsmith.Session)
    session = artifact_or_session if is_open else tinsmith.Session(artifact_or_session, 1)
    assert_allclose(session.run(None, FEEDS)[0], FEEDS["x"] @ W, atol=1e-4)


def is_mapped(name):
    return str(Path(name).absolute()) in Path("/proc/self/maps").read_text()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tinsmith.compile(product()).save("m.tin")


@pytest.mark.parametrize("length", [0, 1 << 20])
def test_rewriting_a_compiled_file_changes_nothing(length):
    original = Path("m.tin").read_bytes()
    session, artifact = tinsmith.Session("m.tin", 1), tinsmith.Artifact("m.tin")
    Path("m.tin").write_bytes(bytes(length))
    check(session)
    check(tinsmith.Session(artifact, 1, disabled_features=["subgroups"]))
    for one in (artifact, session.artifact):
        one.save("copy.tin")
        assert Path("copy.tin").read_bytes() == original


@pytest.mark.parametrize("length", [0, 1 << 20])
def test_rewriting_external_data_changes_nothing(length):
    onnx.save(product(), "m.onnx", save_as_external_data=True, location="w.bin")
    module = tinsmith.load("m.onnx")
    for name in ("m.onnx", "w.bin"):
        Path(name).write_bytes(bytes(length))
    check(tinsmith.compile(module))


def test_mapping_is_on_request():
    session = tinsmith.Session("m.tin", 1)
    assert not is_mapped("m.tin")
    session = tinsmith.Session("m.tin", 1, map_weights=True)
    assert is_mapped("m.tin")
    check(session)


@pytest.mark.parametrize("load", [tinsmith.load, tinsmith.optimize])
def test_external_data_is_mapped_on_request(load):
    onnx.save(product(), "m.onnx", save_as_external_data=True, location="w.bin")
    module = load("m.onnx", map_weights=True)
    assert is_mapped("w.bin")
    check(tinsmith.compile(module))


def test_damaged_weights_are_refused():
    Path("m.tin").write_bytes(Path("m.tin").read_bytes()[:-65536] + bytes(65536))
    for load in (
        tinsmith.Session,
        tinsmith.Artifact,
        lambda path: tinsmith.Artifact(path, map_weights=True, check_weights=True),
    ):
        with pytest.raises(tinsmith.Error, match=r"m\.tin' is damaged: its weights"):
            load("m.tin")
    assert "is damaged" in tinsmith_command("bench m.tin --runs 1").stderr
    assert tinsmith_command("bench m.tin --runs 1 --map-weights").returncode == 0


def test_a_session_reads_one_variant_and_an_artifact_all():
    tinsmith.compile(product(), cpu="x86-64-v2,x86-64-v3").save("two.tin")
    session = tinsmith.Session("two.tin", 1)
    check(session)
    assert len(session.artifact.info()["variants"]) == 2
    with pytest.raises(tinsmith.Error, match="only the variant that it runs"):
        session.artifact.save("copy.tin")
    tinsmith.Artifact("two.tin").save("copy.tin")
    assert Path("copy.tin").read_bytes() == Path("two.tin").read_bytes()
