"""`InferenceSession` beside ONNX Runtime's, with its options and values and with ours."""

import copy
import json
import pickle
import queue
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import tinsmith
from numpy.testing import assert_allclose, assert_array_equal
from tinsmith import Error, InferenceSession

both = pytest.mark.parametrize("ort", [onnxruntime, tinsmith], ids=["theirs", "ours"])

W = np.arange(16, dtype=np.float32).reshape(4, 4)
X = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)
FEEDS = {"x": X, "v": X}


def parse(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def layer():
    model = parse(
        """g (float[n, 4] x, float[?, 4] v) => (float[rows, ?] y, float[?, 4] z) {
          [product] y = MatMul(x, w)
          z = Neg(v)
        }""",
        w=W,
    )
    model.graph.input[1].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.producer_name, model.doc_string, model.model_version = "maker", "A layer", 3
    onnx.helper.set_model_props(model, {"rate": "22050"})
    return model


LAYER = layer().SerializeToString()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def session():
    return InferenceSession(LAYER)


def check(session, w=W):
    y, z = session.run(None, FEEDS)
    assert_array_equal(y, X @ w)
    assert_array_equal(z, -X)


def described(arguments):
    return [(x.name, x.type, x.shape) for x in arguments]


def test_takes_a_model_in_every_form(session):
    onnx.save(layer(), "m.onnx")
    onnx.save(layer(), "m.onnxtxt", format="onnxtxt")
    session.artifact.save("m.bin")
    forms = "m.onnx", Path("m.onnx"), "m.onnxtxt", layer(), bytearray(LAYER)
    for model in (*forms, session.artifact, "m.bin", Path("m.bin").read_bytes()):
        check(InferenceSession(path_or_bytes=model, enable_fallback=0))
        check(tinsmith.Session(model, onnxruntime.SessionOptions(), ["CPUExecutionProvider"]))


def test_describes_a_model_as_onnx_runtime_does():
    containers = parse(
        """g (seq(float[2]) s, optional(float[3]) o, float[] u, float[2] b) =>
             (seq(float[2]) t, bool has, float[2] c) {
          t = Identity(s)  has = OptionalHasElement(o)  c = Add(u, b)
        }""",
        b=X[0, :2],
    )
    for model in LAYER, containers.SerializeToString():
        ours, theirs = InferenceSession(model), onnxruntime.InferenceSession(model)
        for method in "get_inputs", "get_outputs", "get_overridable_initializers":
            assert described(getattr(ours, method)()) == described(getattr(theirs, method)())
        metadata = vars(ours.get_modelmeta())
        assert metadata == {name: getattr(theirs.get_modelmeta(), name) for name in metadata}
        assert ours.get_provider_options() == theirs.get_provider_options()


def test_our_options_and_values_have_onnx_runtimes_members():
    lacking = {"add_provider_for_devices", "set_load_cancellation_flag"}
    lacking |= {"set_provider_selection_policy", "set_provider_selection_policy_delegate"}
    lacking |= {"as_sparse_tensor", "ort_value_from_sparse_tensor"}
    for name in "SessionOptions", "RunOptions", "OrtValue", "IOBinding", "GraphOptimizationLevel":
        theirs = {x for x in dir(getattr(onnxruntime, name)) if x[0] != "_"} - {"name", "value"}
        assert theirs - set(dir(getattr(tinsmith, name))) <= lacking


def test_needs_neither_onnx_runtime_nor_onnx():
    Path("m.onnx").write_bytes(LAYER)
    script = """
import sys
sys.modules["onnxruntime"] = sys.modules["onnx"] = None
import tinsmith as ort
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
session = ort.InferenceSession("m.onnx", options, providers=ort.get_available_providers())
print(session.run(["z"], {"x": [[0] * 4], "v": [[1] * 4]}, ort.RunOptions())[0].sum())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "-4.0\n"


@both
def test_overrides_of_dimensions_and_initializers_are_compiled_in(ort):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(2 * W)
    options.intra_op_num_threads = 3
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_denotation("data_batch", 2)
    options.add_initializer("w", value)
    options.add_initializer("of_another_model", value)
    session = InferenceSession(LAYER, options)
    check(session, 2 * W)
    assert session.threads == 3 and session.get_session_options() is options
    assert [x.shape for x in session.get_inputs()] == [[2, 4]] * 2
    with pytest.raises(Error, match=r"'v' has shape \[1, 4\], but the model takes \[2, 4\]"):
        session.run(None, {"x": X, "v": X[:1]})
    check(pickle.loads(pickle.dumps(session)), 2 * W)


@both
@pytest.mark.parametrize("way", ["values", "memory", "folder"])
def test_options_supply_the_external_data_of_bytes(ort, way):
    Path("data").mkdir()
    onnx.save(layer(), "data/m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    options, weights = ort.SessionOptions(), W + 1 if way != "folder" else W
    value, content = ort.OrtValue.ortvalue_from_numpy(weights), weights.tobytes()
    if way == "values":
        options.add_external_initializers(["w"], [value])
    elif way == "memory":
        options.add_external_initializers_from_files_in_memory(["w"], [content], [len(content)])
    else:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, "data")
    check(InferenceSession(Path("data/m.onnx").read_bytes(), options), weights)


@both
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("session.set_denormal_as_zero", "1"),
        ("optimization.enable_gelu_approximation", "1"),
        ("session.load_model_format", "ORT"),
    ],
)
def test_an_option_that_we_lack_is_refused(ort, key, value):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    check(InferenceSession(LAYER, options))
    options.add_session_config_entry(key, value)
    with pytest.raises(Error, match=f"lacks the session option {key}={value}"):
        InferenceSession(LAYER, options)


def test_wrong_arguments_are_refused(session):
    replacing = tinsmith.SessionOptions()
    replacing.add_initializer("w", W)
    for arguments, keywords, message in [
        (["missing.onnx"], {}, "missing.onnx: cannot read the model"),
        ([b"some notes"], {}, "not an ONNX model"),
        ([LAYER, {}], {}, "must be a SessionOptions"),
        ([LAYER], {"providers": "CPUExecutionProvider"}, "must be a list"),
        ([LAYER, None, ["CPUExecutionProvider"], []], {}, "a dict for each"),
        ([session.artifact], {"precision": "f16"}, "compiled already"),
        ([session.artifact, replacing], {}, "compiled already"),
    ]:
        with pytest.raises(Error, match=message):
            InferenceSession(*arguments, **keywords)
    with pytest.raises(Error, match="must be a RunOptions"):
        session.run(None, FEEDS, {})


def test_a_provider_that_we_lack_gives_way_to_the_cpu():
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = InferenceSession(LAYER, providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    options = tinsmith.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(Error, match="rules out the CPU"):
        InferenceSession(LAYER, options, providers)


def test_an_active_adapter_is_refused():
    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters({"b": onnxruntime.OrtValue.ortvalue_from_numpy(X[1])})
    adapter.export_adapter("a.onnx_adapter")
    loaded, options = onnxruntime.LoraAdapter(), onnxruntime.RunOptions()
    loaded.Load("a.onnx_adapter")
    model = parse("g (float[4] x, float[4] b) => (float[4] y) { y = Add(x, b) }", b=X[0])
    session = InferenceSession(model)
    assert_array_equal(session.run(None, {"x": X[0]}, options)[0], 2 * X[0])
    options.add_active_adapter(loaded)
    with pytest.raises(Error, match="no LoRA adapters"):
        session.run(None, {"x": X[0]}, options)


@both
def test_writes_the_optimized_model_and_a_profile(ort):
    options = ort.SessionOptions()
    options.optimized_model_filepath = "optimized.onnx"
    options.enable_profiling, options.profile_file_prefix = True, "trace"
    session = InferenceSession(LAYER, options)
    check(onnxruntime.InferenceSession("optimized.onnx"))
    check(session)
    check(session)
    path = Path(session.end_profiling())
    names = [event["name"] for event in json.loads(path.read_text())]
    assert names.count("model_run") == names.count("product_kernel_time") == 2
    assert list(Path.cwd().glob("trace*")) == [path] and session.end_profiling() == ""
    assert options.enable_profiling


@both
def test_terminate_stops_a_run(ort):
    endless = parse("""g (float[4] x, int64 turns) => (float[4] y) {
      y = Loop(turns, "", x) <body = b (int64 i, bool on, float[4] h) => (bool on, float[4] next) {
        next = Sin(h)
      }>
    }""")
    session, options = InferenceSession(endless), ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for turns in 2**62, 1:
        with pytest.raises(tinsmith.TerminatedError, match="terminate flag"):
            session.run(None, {"x": X[0], "turns": np.array(turns)}, options)
    options.terminate = False
    [y] = session.run(None, {"x": X[0], "turns": np.array(1)}, options)
    assert_allclose(y, np.sin(X[0]), atol=1e-6)


def test_run_async_calls_back_with_the_outputs_or_the_error(session):
    answers = queue.SimpleQueue()
    session.run_async(["z"], FEEDS, lambda *answer: answers.put(answer), "mine")
    [z], data, error = answers.get(timeout=60)
    assert_array_equal(z, -X)
    assert (data, error) == ("mine", "")
    session.run_async(None, {"x": X}, lambda *answer: answers.put(answer), None)
    assert "input 'v' is missing" in answers.get(timeout=60)[2]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_takes_dlpack_and_ort_values(session):
    values = [ort.OrtValue.ortvalue_from_numpy(X) for ort in (onnxruntime, tinsmith)]
    for value in (*values, OnlyDlpack(X), OnlyDlpack(np.asfortranarray(X)), X.__dlpack__()):
        assert_array_equal(session.run(["z"], {"x": X, "v": value})[0], -X)
    [z] = session.run_with_ort_values(["z"], dict(zip("xv", values, strict=True)))
    assert (z.shape(), z.data_type(), z.element_type()) == ([2, 4], "tensor(float)", 1)
    assert_array_equal(np.from_dlpack(z), -X)
    assert tinsmith.OrtValue.from_dlpack(OnlyDlpack(X)).data_ptr() == X.ctypes.data


def test_takes_bf16_which_numpy_lacks():
    session = InferenceSession(parse("g (bfloat16[4] x) => (float[4] y) { y = Cast<to = 1>(x) }"))
    bits = X[0].astype(ml_dtypes.bfloat16).view(np.uint16)
    theirs = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    for value in theirs, OnlyDlpack(theirs):
        assert_array_equal(session.run(None, {"x": value})[0], X[0])


@pytest.mark.parametrize("make", [InferenceSession.io_binding, onnxruntime.IOBinding])
def test_a_binding_reads_and_writes_the_callers_memory(session, make):
    binding, x, y = make(session), X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("v", onnxruntime.OrtValue.ortvalue_from_numpy(x))
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert_array_equal(y, x @ W)
        assert_array_equal(binding.copy_outputs_to_cpu()[0], -x)
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data

    # The product would overwrite what it and the next node have yet to read.
    before = x.copy()
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(x))
    session.run_with_iobinding(binding)
    assert_array_equal(x, before @ W)
    assert_array_equal(binding.get_outputs()[0].numpy(), -before)


def test_a_wrong_binding_is_refused(session):
    binding, small = session.io_binding(), np.zeros(4, np.float32)
    for name in "xv":
        binding.bind_cpu_input(name, X)
    with pytest.raises(Error, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(Error, match="no output named 'q'"):
        binding.bind_output("q")
    with pytest.raises(Error, match="not 'cuda'"):
        binding.bind_output("y", "cuda")
    with pytest.raises(Error, match="at the address 0"):
        binding.bind_output("y", "cpu", 0, np.float32, [2, 4], 0)
    binding.bind_output("y", "cpu", 0, np.float32, [1, 4], small.ctypes.data)
    with pytest.raises(Error, match=r"'y' is float32 \[2, 4\], but .* is float32 \[1, 4\]"):
        session.run_with_iobinding(binding)
    assert not small.any()
    assert not hasattr(session, "_sess")


def test_a_pickle_needs_neither_the_file_nor_the_cache(monkeypatch):
    Path("m.onnx").write_bytes(LAYER)
    session = InferenceSession("m.onnx", onnxruntime.SessionOptions(), threads=3)
    session.artifact.save("m.tin")
    pickles = [pickle.dumps(x) for x in (session, tinsmith.Session("m.tin", 3), session.artifact)]
    for name in "m.onnx", "m.tin":
        Path(name).unlink()
    monkeypatch.setenv("TINSMITH_CACHE", "empty")
    *sessions, artifact = map(pickle.loads, pickles)
    for one in (*sessions, copy.deepcopy(session), tinsmith.Session(artifact, 3)):
        check(one)
        assert one.threads == 3 and one.get_modelmeta().custom_metadata_map == {"rate": "22050"}
    assert not Path("empty").exists()

    monkeypatch.setattr(tinsmith.cache, "processor", lambda: ["another"])
    check(pickle.loads(pickles[0]))
    assert len(list(Path("empty").glob("models/*.tin"))) == 1


@pytest.mark.parametrize("options", [{"emit": "static"}, {"target": "tflite"}], ids=str)
def test_libraries_and_files_for_npus_pickle(options):
    artifact = tinsmith.compile(LAYER, shapes={"x": (2, 4), "v": (2, 4)}, **options)
    restored = pickle.loads(pickle.dumps(artifact))
    artifact.save("a.o")
    restored.save("b.o")
    assert Path("a.o").read_bytes() == Path("b.o").read_bytes()
    assert restored.info() == artifact.info()


def beside_onnx_runtime(model, calls):
    content = model.SerializeToString()
    ours, theirs = InferenceSession(content), onnxruntime.InferenceSession(content)
    for feeds in calls:
        for actual, expected in zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True):
            assert_allclose(actual, expected, rtol=1e-5, strict=True)
    return ours


def test_an_input_with_a_default_may_be_fed():
    model = parse("g (float[n, 4] x, float[4] b) => (float[n, 4] y) { y = Add(x, b) }", b=X[0])
    calls = [{"x": X}, {"x": X, "b": X[1]}, {"x": X}, {"x": X[:1], "b": -X[1]}]
    session = beside_onnx_runtime(model, calls)
    with pytest.raises(Error, match="'b' has type float64"):
        session.run(None, {"x": X, "b": np.ones(4)})


def test_axes_of_one_name_may_differ():
    model = parse(
        """g (float[n, 1, 4, 4] x, float[n, 1, 4, 4] v) => (float[n, 1, 1, 1] y) {
          s = Add(x, v)  y = Conv(s, w)
        }""",
        w=W[None, None],
    )
    images = np.stack([W, -2 * W, W.T])[:, None]
    session = beside_onnx_runtime(model, [{"x": images, "v": images[:n]} for n in (3, 1, 3, 1)])
    with pytest.raises(Error, match="Add"):
        session.run(None, {"x": images, "v": images[:2]})
