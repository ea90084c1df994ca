"""The cache that sessions compile into."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from test_inference_session import LAYER, W, check, layer, parse
from tinsmith import Error, InferenceSession, cache
from tinsmith.inference import compiler, programs, source


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("TINSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache" / "models"


@pytest.fixture
def compilations(monkeypatch):
    calls, compile = [], compiler.compile
    monkeypatch.setattr(compiler, "compile", lambda *a, **k: calls.append(k) or compile(*a, **k))
    return calls


def save_with_data_file(path):
    path.parent.mkdir(exist_ok=True)
    onnx.save(layer(), path, save_as_external_data=True, location="w.bin", size_threshold=0)


@pytest.mark.parametrize("large_bytes", [0, 2**30], ids=["large", "small"])
def test_the_key_is_the_content(large_bytes, compilations, monkeypatch):
    monkeypatch.setattr(source, "_LARGE_BYTES", large_bytes)
    for name in "a", "b":
        save_with_data_file(Path(name, "m.onnx"))
        check(InferenceSession(f"{name}/m.onnx"))
    assert len(compilations) == 1
    Path("b/w.bin").write_bytes((W + 1).tobytes())
    check(InferenceSession("b/m.onnx"), W + 1)
    Path("b/w.bin").write_bytes(b"\0")
    with pytest.raises(Error, match=r"^b/m\.onnx: .*'w\.bin' is cut off"):
        InferenceSession("b/m.onnx")


def test_the_key_has_the_options_the_compiler_and_the_processor(compilations, monkeypatch):
    InferenceSession(LAYER)
    InferenceSession(LAYER, threads=1, map_weights=True)
    assert len(compilations) == 1
    InferenceSession(LAYER, dims={"n": 7})
    monkeypatch.setattr(cache, "COMPILER", ["later"])
    InferenceSession(LAYER)
    monkeypatch.setattr(cache, "processor", lambda: ["another"])
    InferenceSession(LAYER)
    assert len(compilations) == 4


def test_a_record_saves_reading_a_large_model(monkeypatch):
    monkeypatch.setattr(source, "_LARGE_BYTES", 0)
    monkeypatch.setattr(source, "_COARSEST_CLOCK_NS", 0)
    save_with_data_file(Path("a/m.onnx"))
    first = InferenceSession("a/m.onnx")
    with monkeypatch.context() as patch:
        patch.setattr(cache, "digest_of", None)
        assert InferenceSession("a/m.onnx").get_outputs() == first.get_outputs()
    Path("a/w.bin").write_bytes((W + 1).tobytes())
    check(InferenceSession("a/m.onnx"), W + 1)


def test_a_data_file_outside_the_models_folder_is_not_read():
    save_with_data_file(Path("a/m.onnx"))
    Path("a/w.bin").rename("w.bin")
    Path("a/w.bin").symlink_to("../w.bin")
    with pytest.raises(Error, match="leads out of the model's folder"):
        InferenceSession("a/m.onnx")


def test_of_several_processes_one_compiles(models):
    Path("m.onnx").write_bytes(LAYER)
    script = """
import os, time, tinsmith
from tinsmith.inference import compiler
compile = compiler.compile
compiler.compile = lambda *a, **k: os.write(1, b"compiled ") and time.sleep(0.3) or compile(*a, **k)
os.fork()
os.fork()
os.write(1, tinsmith.InferenceSession("m.onnx").get_outputs()[0].name.encode() + b" ")
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert sorted(output.split()) == ["compiled", *"yyyy"]
    assert [path.suffix for path in models.iterdir()] == [".tin"]


def test_a_damaged_file_is_compiled_again(models, compilations):
    InferenceSession(LAYER)
    [path] = models.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole.replace(W[1].tobytes(), W[2].tobytes()))
    check(InferenceSession(LAYER))
    assert len(compilations) == 2 and path.read_bytes() == whole


def test_a_session_does_without_a_cache(monkeypatch):
    Path("cache").touch()
    with pytest.warns(UserWarning, match="cannot be kept.*TINSMITH_CACHE"):
        check(InferenceSession(LAYER))
    monkeypatch.setenv("TINSMITH_CACHE_SIZE", "much")
    with pytest.raises(Error, match="TINSMITH_CACHE_SIZE must be a size"):
        InferenceSession(LAYER)


def test_what_was_unused_for_longest_goes_first(models, compilations, monkeypatch):
    def use(number):
        InferenceSession(parse("g (float[4] x) => (float[4] y) { y = Add(x, b) }", b=W[number]))
        # As if some time passed.
        for path in models.iterdir():
            os.utime(path, (path.stat().st_mtime - 1,) * 2)

    use(0)
    [first] = models.iterdir()
    monkeypatch.setenv("TINSMITH_CACHE_SIZE", str(int(2.5 * first.stat().st_size)))
    (models / "mine.tin").write_bytes(bytes(10**6))
    for number in 1, 0, 2, 0:
        use(number)
    assert len(compilations) == 3 and len(list(models.iterdir())) == 3
    use(1)
    assert len(compilations) == 4 and first.exists() and (models / "mine.tin").exists()


def test_trimming_spares_the_exports_in_use_and_the_files_being_written(monkeypatch):
    exports = [cache.folder("exports") / cache.key_of(number) for number in range(2)]
    for export in exports:
        export.mkdir()
        (export / "model.onnx").write_bytes(LAYER)
    cache.hold(exports[0])
    fresh, abandoned = (cache.folder("models") / f".tinsmith-{number}" for number in range(2))
    fresh.touch()
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    monkeypatch.setenv("TINSMITH_CACHE_SIZE", "1")
    cache.trim()
    assert [*Path.cwd().glob("cache/exports/*"), *Path.cwd().glob("cache/models/*")] == [
        exports[0],
        fresh,
    ]


def test_specialisations_are_bounded_in_memory_and_kept_in_the_cache(compilations, monkeypatch):
    monkeypatch.setattr(programs, "_MOST_SPECIAL", 2)
    monkeypatch.setattr(source, "_LARGE_BYTES", 0)
    model = parse("g (float[] x, float[] w) => (float[] y) { y = MatMul(x, w) }")
    onnx.save(model, "m.onnx")
    session = InferenceSession("m.onnx")
    with pytest.raises(Error, match="run it first"):
        session.info()
    Path("m.onnx").unlink()

    def run_all(session):
        for x in W, W[0], W[None], W:
            [y] = session.run(None, {"x": x, "w": np.eye(4, dtype=np.float32)})
            assert_array_equal(y, x, strict=True)

    run_all(session)
    assert len(session._runner._special) == 2
    count = len(compilations)
    assert sum(bool(call["shapes"]) for call in compilations) == 3
    run_all(pickle.loads(pickle.dumps(session)))
    assert len(compilations) == count
    with pytest.raises(Error, match="input 'w' is missing"):
        session.run(None, {"x": W})


def test_a_large_model_that_has_changed_is_not_specialised(monkeypatch):
    monkeypatch.setattr(source, "_LARGE_BYTES", 0)
    text = "g (float[4] x, float[4] b) => (float[4] y) { y = Add(x, b) }"
    onnx.save(parse(text, b=W[0]), "m.onnx")
    session = InferenceSession("m.onnx")
    onnx.save(parse(text.replace("Add", "Greater"), b=W[0]), "m.onnx")
    assert_array_equal(session.run(None, {"x": W[1]})[0], W[0] + W[1])
    with pytest.raises(Error, match=r"m\.onnx: .* have changed or gone"):
        session.run(None, {"x": W[1], "b": W[1]})
