"""No output destroys an input, a link, a file's permissions or another output."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import tinsmith
from numpy.testing import assert_array_equal
from small_models import X, Y, dense_layer
from tinsmith.data.files import save_arrays, save_folder

BIN = Path(tinsmith.__file__).parents[2] / "bin"


def call(line, **options):
    program, *words = line.split()
    return subprocess.run([BIN / program, *words], **({"capture_output": True} | options))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def save_split(path, location):
    model = dense_layer()
    for tensor in model.graph.initializer[:2]:
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_split("m.onnx", "w.data")
    Path("m.pb").write_bytes(Path("m.onnx").read_bytes())
    tinsmith.compile(dense_layer()).save("m.tin")
    np.save("x.npy", X)
    Path("more").mkdir()
    np.save("more/a.npy", X)
    Path("samples").mkdir()
    Path("samples/linked").symlink_to("../more")
    Path("soft").symlink_to("w.data")
    Path("hard").hardlink_to("w.data")
    Path("plugin.py").write_text("")


@pytest.mark.parametrize(
    "line",
    [
        "tinsmith compile m.pb -o w.data",
        "tinsmith compile m.onnx -o plugin.py --plugin plugin.py",
        "tinsmith compile m.pb --quantize int8 --calibration x.npy --report hard",
        "tinsmith optimize m.pb -o soft",
        "tinsmith optimize m.pb -o w",
        "tinsmith quantize m.onnx --calibration samples -o more/a.npy",
        "tinsmith run m.onnx --input x=x.npy -o hard",
        "tin-run m.tin --input x=x.npy --output y=./x.npy",
        "tin-run m.tin --input x=x.npy --output y=m.tin",
        "tin-run m.tin --input x=samples/linked/a.npy --output y=more/a.npy",
        "tin-run m.tin --input x=x.npy --output y=new.npy --output total=more/../new.npy",
        "convert-opt m.onnx -o soft",
        "convert-opt m.onnx --emit=onnx -o w",
    ],
)
def test_a_command_refuses_to_replace_what_it_reads(line):
    before = contents()
    assert call(line).returncode == 2
    assert contents() == before


@pytest.mark.parametrize("victim", ["w.data", "soft", "hard", "m.onnx"])
def test_the_package_refuses_to_replace_a_model_that_it_has_loaded(victim):
    module, before = tinsmith.load("m.onnx"), contents()
    found = module.clone().quantize(scheme="int8-weights")
    saves = [tinsmith.compile(module).save, found.save_ranges, found.save_report]
    for save in saves + [module.save_onnx] * (victim != "m.onnx"):
        with pytest.raises(tinsmith.Error, match=f"{victim}: it .* the model .*m.onnx"):
            save(victim)
    with pytest.raises(tinsmith.Error, match=r"w\.data: it holds weights"):
        module.save_onnx("w", external_data_above=0)
    assert contents() == before


def test_a_model_can_be_saved_over_itself():
    save_split("own.onnx", "own.onnx.data")
    tinsmith.load("own.onnx").save_onnx("own.onnx", external_data_above=0)
    assert_array_equal(tinsmith.load("own.onnx").interpret({"x": X})[0], Y)


WRITERS = [
    "tinsmith compile m.onnx -o ",
    "tinsmith optimize m.onnx -o ",
    "tinsmith run m.tin --input x=x.npy -o ",
    "tin-run m.tin --input x=x.npy --repeat 1 --output y=",
]


def payload(data):
    """A zip file in a pipe has another layout."""
    return np.load(io.BytesIO(data))["y"].tobytes() if data.startswith(b"PK") else data


@pytest.mark.parametrize("line", WRITERS)
def test_links_and_modes_stay_and_a_dash_gets_the_output_alone(line):
    Path("more/link").symlink_to("../real")
    Path("real").touch(0o640)
    assert call(line + "more/link", umask=0).returncode == 0
    assert Path("more/link").is_symlink()
    assert Path("real").stat().st_mode & 0o777 == 0o640
    piped = call(line + "-")
    assert (piped.returncode, bool(piped.stderr)) == (0, True)
    assert payload(piped.stdout) == payload(Path("real").read_bytes())
    assert not Path("-").exists()


def test_a_dangling_link_is_followed_and_a_loop_is_refused():
    artifact = tinsmith.Artifact("m.tin")
    Path("dangling").symlink_to("more/new.tin")
    artifact.save("dangling")
    assert Path("more/new.tin").read_bytes() == Path("m.tin").read_bytes()
    Path("loop").symlink_to("loop")
    with pytest.raises(tinsmith.Error, match="loop: cannot write"):
        artifact.save("loop")


def test_a_folder_keeps_its_modes():
    save_folder(Path("out"), {"a": b"old"}, "a")
    Path("out").chmod(0o700)
    Path("out/a").chmod(0o600)
    save_folder(Path("out"), {"a": b"new"}, "a")
    assert [Path(x).stat().st_mode & 0o777 for x in ("out", "out/a")] == [0o700, 0o600]
    assert Path("out/a").read_bytes() == b"new"


_SIGNALLED_WRITE = """
import signal, sys
from pathlib import Path
from tinsmith import _core
from tinsmith.data.files import scratch_folder
number = int(sys.argv[1])
signal.signal(number, signal.SIG_DFL)
with scratch_folder(Path()) if sys.argv[2] == "folder" else open("m.tin"):
    _core.write_through(b"m.tin", lambda _: signal.raise_signal(number))
"""


@pytest.mark.parametrize(("number", "kind"), [(2, "file"), (15, "file"), (2, "folder")])
def test_a_signal_during_a_write_leaves_nothing_behind(number, kind):
    before = contents(), sorted(os.listdir())
    done = subprocess.run([sys.executable, "-c", _SIGNALLED_WRITE, str(number), kind])
    assert done.returncode == -number
    assert (contents(), sorted(os.listdir())) == before


def test_ctrl_c_in_convert_opt_leaves_nothing_behind():
    os.mkfifo("in.mlir")
    before = sorted(os.listdir())
    command = [BIN / "convert-opt", "in.mlir", "-o", "out.mlir"]
    with (
        subprocess.Popen(command, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as process,
        open("in.mlir", "w"),
    ):
        assert len(os.listdir()) == len(before) + 1
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    "name",
    [
        "bfloat16",
        *(f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
        *("float4_e2m1fn", "int4", "uint4", "int2", "uint2"),
    ],
)
def test_numpy_reads_arrays_of_the_types_that_it_lacks(name):
    array = np.array([[1, 1], [0, 1]]).astype(getattr(ml_dtypes, name)).T
    save_arrays(Path("y.npz"), {"y": array})
    stored = np.load("y.npz")["y"]
    assert (stored.dtype.kind, stored.shape, stored.tobytes()) == ("V", (2, 2), array.tobytes())


def test_run_takes_the_narrow_arrays_that_it_writes():
    Path("m.onnxtxt").write_text("""<ir_version: 10, opset_import: ["": 21]>
        g (float8e5m2[2] x) => (float8e5m2[2] y) {
            f = Cast<to=1>(x) n = Neg(f) y = Cast<to=19>(n) }""")
    np.save("x.npy", np.frombuffer(b"\x3c\xc0", "V1"))
    assert call("tinsmith run m.onnxtxt --input x=x.npy -o y.npz").returncode == 0
    assert np.load("y.npz")["y"].tobytes() == b"\xbc\x40"
