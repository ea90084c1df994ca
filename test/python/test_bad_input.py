"""Models past the limits, files that are no models, and work that is interrupted."""

import gzip
import io
import pickle
import random
import signal
import subprocess
import sys
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from numpy.testing import assert_array_equal
from onnx import helper
from small_models import HEADER, X, Y, dense_layer, model_of

from examples.digits import drawings

TIN_RUN = Path(tinsmith.__file__).parents[2] / "bin" / "tin-run"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def calling_functions(depth, calls):
    """Each function calls the next so many times."""

    def body(level):
        if level == depth:
            return "y = Neg(x)"
        names = ["x", *(f"t{i}" for i in range(calls - 1)), "y"]
        return " ".join(f"{b} = com.example.F{level + 1}({a})" for a, b in pairwise(names))

    header = '<domain: "com.example", opset_import: ["": 20, "com.example": 1]>'
    functions = (f"{header} F{i} (x) => (y) {{ {body(i)} }}" for i in range(1, depth + 1))
    return model_of(f"g (float[2] x) => (float[2] y) {{ {body(0)} }} {' '.join(functions)}")


def nested_branches(depth):
    inner = "y0 = Neg(x)"
    for i in range(depth):
        other = f"e () => (float[2] z{i}) {{ z{i} = Abs(x) }}"
        taken = f"t () => (float[2] y{i}) {{ {inner} }}"
        inner = f"y{i + 1} = If<then_branch = {taken}, else_branch = {other}>(c)"
    path = Path("nested.onnxtxt")
    path.write_text(f"{HEADER} g (float[2] x, bool c) => (float[2] y{depth}) {{ {inner} }}")
    return path


def of_rank(rank):
    shape = ", ".join(["1"] * rank)
    return model_of(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Neg(x) }}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: calling_functions(65, 1), "more than 64 deep"),
        (lambda: calling_functions(40, 2), "more than 1000000 nodes"),
        (lambda: nested_branches(65), "more than 64 deep"),
        (lambda: nested_branches(3000), "more than 400 deep"),
        (lambda: of_rank(33), "33 axes, but the limit is 32"),
        (
            lambda: model_of("""g (float[1] x) => (float[a, b] y) <int64[2] s = {8388608, 8388608}>
                { [grow] y = Expand(x, s) }"""),
            r"'grow'.*the limit is 2\^44 elements",
        ),
        (
            lambda: model_of("""g (float[1, 2, 3, 4, 5, 6] x) => (y)
                <int64[2] s = {9, 100000000000}, int64[1] one = {1}> {
                zeros = ConstantOfShape(s)  sum = ReduceSum<keepdims=0>(zeros, one)
                axes = Cast<to=7>(sum)
                [lift] y = Unsqueeze(x, axes) }"""),
            "'lift'.*cannot be computed",
        ),
    ],
)
def test_a_model_past_a_limit_is_refused(make, message):
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.compile(make())


@pytest.mark.parametrize(
    "make", [lambda: calling_functions(64, 1), lambda: nested_branches(64), lambda: of_rank(32)]
)
def test_a_model_at_a_limit_runs(make):
    session = tinsmith.Session(tinsmith.compile(make()))
    feeds = {x.name: np.ones(x.shape, x.dtype) for x in session.get_inputs()}
    assert_array_equal(session.run(None, feeds)[0], -feeds["x"], strict=True)


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[2, 3] x, int64[2, -9] i) => (y) { y = GatherND(x, i) }",
        "g (float[1, 4] x, int64[2147483647] sizes) => (y) { y = Resize(x, , , sizes) }",
        "g (float[4] x, float[2147483647] shape) => (y) { y = Reshape(x, shape) }",
        """g (float[3, 2] x) => (y) {
            y = Scan<num_scan_inputs=2147483647, body=b (a) => (c) { c = Neg(a) }>(x) }""",
    ],
)
def test_a_node_that_would_crash_onnxs_inference_is_refused(graph):
    with pytest.raises(tinsmith.Error, match=r"GatherND|Resize|Reshape|Scan"):
        tinsmith.compile(tinsmith.load(model_of(graph)))


@pytest.mark.parametrize("operator", ["SequenceConstruct", "Concat<axis=0>", "Max", "Sum"])
def test_no_input_of_a_list_may_be_left_out(operator):
    model = model_of(f"g (float[2] x) => (y) {{ y = {operator}(x, x) }}")
    model.graph.node[0].input[1] = ""
    with pytest.raises(tinsmith.Error, match="input 1 has no name"):
        tinsmith.compile(model)


def test_a_size_that_would_wrap_is_refused():
    model = model_of("""g (float[n] x) => (y) <int64 size = {9223372036854775807}> {
        pieces = SplitToSequence(x, size)  y = SequenceLength(pieces) }""")
    with pytest.raises(tinsmith.Error, match=r"sizes .* are too large"):
        tinsmith.compile(model)


def test_a_large_constant_is_computed_when_the_model_runs():
    model = model_of("""g (float[1] x) => (float[1] y) <int64[2] s = {8192, 4096}> {
        zeros = ConstantOfShape(s)  ones = Exp(zeros)  top = ReduceMax<keepdims=0>(ones)
        y = Add(x, top) }""")
    artifact = tinsmith.compile(model)
    assert artifact.info()["file_bytes"] < 100_000
    assert tinsmith.Session(artifact).run(None, {"x": [2]})[0] == 3


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><title>404</title>", "HTML page"),
        (zipped(), "PyTorch"),
        *((pickle.dumps({"weight": 1}, protocol), "PyTorch") for protocol in (2, 4)),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TFLite"),
        (b'\x10\0\0\0\0\0\0\0{"__metadata__"}', "safetensors"),
        (b"\x89TIN\r\n\x1a\n" + bytes(40), "compiled .tin"),
        (gzip.compress(b"model", mtime=0), "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named_as_what_it_is(content, words):
    Path("model.onnx").write_bytes(content)
    with pytest.raises(tinsmith.Error, match=f"model.onnx: .*{words}"):
        tinsmith.load("model.onnx")


def test_a_download_that_is_cut_off_anywhere_is_named_so():
    whole = drawings.MODEL.read_bytes()
    for size in (*range(2, 200), *range(200, len(whole) - 2, 997), len(whole) - 1):
        with pytest.raises(tinsmith.Error, match="cut off"):
            tinsmith.load(whole[:size])


def save_split(path, location="weights.bin"):
    """The dense layer, with its weight in a file beside it."""
    model = dense_layer()
    weight = model.graph.initializer[0]
    path.parent.mkdir(parents=True, exist_ok=True)
    data = onnx.numpy_helper.to_array(weight).tobytes()
    weight.CopyFrom(helper.make_tensor("w", weight.data_type, weight.dims, data, raw=True))
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return data


def result_of(path):
    return tinsmith.Session(tinsmith.compile(path)).run(["y"], {"x": X})[0]


@pytest.mark.parametrize("store", ["hub/models--a/blobs", "hub/blobs/4f"])
def test_the_links_of_a_hubs_cache_work(store):
    data = save_split(blob := Path("hub/models--a/blobs/123"))
    Path(store).mkdir(parents=True, exist_ok=True)
    Path(store, "456").write_bytes(data)
    (snapshot := Path("hub/models--a/snapshots/abc/mon modèle")).mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(blob.resolve())
    (snapshot / "weights.bin").symlink_to(Path("../../../../..", store, "456"))
    assert_array_equal(result_of(snapshot / "model.onnx"), Y)


@pytest.mark.parametrize("location", ["../other.bin", "{}/other.bin", "link.bin", "up/other.bin"])
def test_external_data_stays_in_the_models_folder(location, tmp_path):
    Path("other.bin").write_bytes(save_split(Path("model/m.onnx"), location.format(tmp_path)))
    Path("model/link.bin").symlink_to("../other.bin")
    Path("model/up").symlink_to("..")
    with pytest.raises(tinsmith.Error, match="the model's folder"):
        tinsmith.load("model/m.onnx")


def test_a_flipped_bit_in_an_artifact_is_refused_or_harmless():
    tinsmith.compile(dense_layer()).save("m.tin")
    np.save("x.npy", X)
    whole, rng, refused = Path("m.tin").read_bytes(), random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        Path("m.tin").write_bytes(damaged)
        command = [TIN_RUN, "m.tin", "--check-weights", "--input", "x=x.npy", "--output", "y=y.npy"]
        result = subprocess.run([*command, "--threads=1"], capture_output=True, text=True)
        if result.returncode == 0:
            assert_array_equal(np.load("y.npy"), Y)
        else:
            assert (result.returncode, "m.tin" in result.stderr) == (1, True), result.stderr
            refused += 1
    assert 100 < refused < 1000


def long_model():
    """Its kernels all differ, so it takes minutes to compile."""
    nodes = (
        f"s{i} = Sin(t{i}) t{i + 1} = Pad(s{i}, p) u{i} = Softmax(t{i + 1})" for i in range(3000)
    )
    outputs = ", ".join(f"float[{i + 2}] u{i}" for i in range(3000))
    return model_of(
        f"g (float[1] t0) => ({outputs}) <int64[2] p = {{0, 1}}> {{ {' '.join(nodes)} }}"
    )


def test_what_a_signal_handler_raises_is_passed_on():
    def interrupt(*_):
        raise TimeoutError

    module, former = tinsmith.load(long_model()), signal.signal(signal.SIGALRM, interrupt)
    before = module.to_text()
    try:
        for work in (tinsmith.compile, lambda x: x.run_passes("simplify," * 1000)):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            with pytest.raises(TimeoutError):
                work(module)
    finally:
        signal.signal(signal.SIGALRM, former)
    assert module.to_text() == before
    assert_array_equal(result_of(dense_layer()), Y)


def test_ctrl_c_leaves_the_earlier_file():
    onnx.save(long_model(), "long.onnx")
    Path("old.tin").write_text("earlier")
    Path("plugin.py").write_text("print('started', flush=True)")
    line = "-m tinsmith compile long.onnx -o old.tin --plugin plugin.py"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *line.split()], **streams) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (-signal.SIGINT, b"")
    assert Path("old.tin").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 3
