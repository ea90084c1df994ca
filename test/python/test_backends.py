"""The back ends: one pipeline behind every front, one schema of options, no test of a name."""

import ast
import inspect
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from small_models import dense_layer, model_of
from test_commands import CONVERT_OPT
from tinsmith import _core
from tinsmith.cli.commands import app
from typer.testing import CliRunner

ROOT = Path(__file__).parents[2]
STATIC = "--shape=x=1,8,16,16"


def network(side):
    """A Winograd convolution, a chain, and an op that no NPU has."""
    model = model_of(f"""
        net (float[batch, 8, {side}, {side}] x) => (float[batch, 32, h, w] y) {{
            [conv] c = Conv<pads=[1, 1, 1, 1]>(x, weight)
            [relu] r = Relu(c)
            [pool] p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r)
            [last] y = Relu(p)
        }}""")
    weight = np.random.default_rng(0).standard_normal((32, 8, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    onnx.helper.set_model_props(model, {"licence": "MIT", "author": "nobody"})
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(network(16), folder / "small.onnx")
    # Its tensors are large enough for the batch to be split.
    onnx.save(network(64), folder / "large.onnx")
    mixed = network(16)
    mixed.graph.node[-1].op_type = "Atan"
    onnx.save(mixed, folder / "mixed.onnx")
    growing = "g (float[n] x, float[m] past) => (float[k] now) { now = Concat<axis=0>(past, x) }"
    onnx.save(model_of(growing), folder / "growing.onnx")
    pixels = "g (float[1, 3, 4, 4] x) => (float[1, 3, 4, 4] y) { y = com.example.Op(x) }"
    onnx.save(model_of(pixels), folder / "custom.onnx")

    samples = np.random.default_rng(0).standard_normal((4, 1, 8, 16, 16), np.float32)
    for name, target in (("ranges", "cpu"), ("npu-ranges", "tflite")):
        module = tinsmith.load(network(16), shapes={"x": (1, 8, 16, 16)})
        module.quantize(list(samples), target=target).save_ranges(folder / f"{name}.json")
    trial = _core.Backend("cpu", {"tuning-trial": "1"})
    decisions = trial.compile([tinsmith.load(network(16))._graph], "artifact", [], "")["decisions"]
    choices = dict(pair for launch in decisions for pair in launch)
    (folder / "tuning.json").write_text(_core.print_tuning_file(choices))
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def convert_opt(line):
    return subprocess.run([CONVERT_OPT, *line.split()], capture_output=True, text=True)


def converted(line, output="converted"):
    result = convert_opt(f"{line} -o {output}")
    assert (result.returncode, result.stderr) == (0, "")
    return Path(output).read_bytes()


def compiled(line, output="compiled"):
    CliRunner().invoke(app, ["compile", *line.split(), "-o", output], catch_exceptions=False)
    content = Path(output).read_bytes()
    Path(output).unlink()
    return content


NPU_INT8 = f"small.onnx {STATIC} --quantize int8 --ranges=npu-ranges.json"


@pytest.mark.parametrize(
    ("base", "flags"),
    [
        ("large.onnx", "--disable=items"),
        ("small.onnx", "--no-tuned"),
        ("small.onnx", "--disable=winograd,epilogues"),
        ("small.onnx", "--tuning-file=tuning.json"),
        ("small.onnx --cpu=x86-64-v3 --triple=x86_64-linux-gnu", "--precision=f16"),
        ("small.onnx", "--entry=classify --keep=r"),
        (f"small.onnx {STATIC}", "--quantize=int8 --ranges=ranges.json"),
        ("growing.onnx", "--state=past=now"),
        ("custom.onnx --custom-op=Op=input0", "--pixels=x --mean=1,2,3 --channel-order=bgr"),
        ("small.onnx --target=vulkan --no-portable", "--precision=f16 --keep-f32=pool"),
        (f"small.onnx {STATIC} --target=tflite", "--precision=f16"),
        (f"small.onnx {STATIC} --target=tosa", "--input-layout=nhwc --output-layout=nhwc"),
        (f"{NPU_INT8} --target=tflite", "--input-type=int8 --output-type=uint8"),
        (f"{NPU_INT8} --target=ethos-u55-128 --no-run-vela", "--input-layout=nhwc"),
        (f"mixed.onnx {STATIC}", "--target=tflite,cpu"),
    ],
)
def test_convert_opt_and_the_command_write_the_same_bytes(base, flags):
    without = converted(f"{base} --emit=artifact")
    assert without == compiled(base)
    assert without != converted(f"{base} {flags} --emit=artifact") == compiled(f"{base} {flags}")


def test_they_write_the_same_library():
    line = f"small.onnx {STATIC} --emit=static"
    ours, header = converted(line, "net-1.o"), Path("net-1.h").read_text()
    assert "net_1_" in header
    assert (compiled(line, "net-1.o"), Path("net-1.h").read_text()) == (ours, header)


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("large.onnx", "--target=cpu"),
        ("growing.onnx", "--target=cpu --state=past=now --no-tuned"),
        ("small.onnx", "--target=vulkan --no-portable --precision=f16"),
        (NPU_INT8, "--target=tflite --input-layout=nhwc --input-type=int8"),
        (f"small.onnx {STATIC}", "--target=tosa"),
        (f"mixed.onnx {STATIC}", "--target=tflite,cpu"),
    ],
)
def test_stopping_and_resuming_gives_the_same_bytes(source, flags):
    straight = converted(f"{source} {flags} --emit=artifact")
    target = flags.split()[0].removeprefix("--target=")
    for phase in ["import", *_core.Backend(target).phases]:
        converted(f"{source} {flags} --stop-after={phase}", "stopped.mlir")
        resumed = converted(f"stopped.mlir {flags} --resume-after={phase} --emit=artifact")
        assert resumed == straight, phase


def test_a_phase_that_is_run_by_name_keeps_the_signature():
    module = tinsmith.load("large.onnx")
    module.run_passes("simplify,legalize,layout")
    assert module.inputs["x"].shape == ("batch", 8, 64, 64)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("cpu", {"keep_f32": ["sum"]}, "--keep-f32 is one of the options of the target vulkan"),
        ("vulkan", {"narrow_int64": True}, "of the NPU targets; leave it out for vulkan"),
        ("vulkan", {"tuning_file": "tuning.json"}, "of the target cpu; leave it out for vulkan"),
        ("tflite,cpu", {"tune": True}, "leave out --tune"),
        ("tosa", {"emit": "static"}, "cannot emit 'static'; it has: artifact; .* --target cpu"),
        ("cpu,vulkan", {}, "nothing can follow 'cpu'"),
    ],
)
def test_an_option_that_the_target_lacks_is_refused(target, options, message):
    with pytest.raises(tinsmith.Error, match=message):
        tinsmith.compile(dense_layer(), target, **options)


def test_defaults_and_harmless_options_are_accepted_by_every_target():
    parameters = inspect.signature(tinsmith.compile).parameters.values()
    defaults = {x.name: x.default for x in parameters if x.kind == x.KEYWORD_ONLY}
    assert defaults.items() >= {("cpu", "native"), ("portable", True), ("input_type", "auto")}
    for target in ("cpu", "tflite"):
        options = defaults | dict(shapes={"x": (4, 3)}, portable=False, run_vela=False)
        assert tinsmith.compile(dense_layer(), target, **options).info()["inputs"]


@pytest.mark.parametrize("options", [{"precison": "f16"}, {"tuning_trial": "1"}, {"disable": 3}])
def test_a_wrong_keyword_is_a_type_error(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        tinsmith.compile(dense_layer(), **options)


def test_a_state_must_keep_the_layout_of_its_output():
    model = model_of("g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) { y = Relu(x) }")
    with pytest.raises(tinsmith.Error, match="the state 'x' would differ"):
        tinsmith.compile(model, "tflite,cpu", states={"x": "y"}, input_layout="nhwc")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[" * 100_000, "not a file that --tune wrote"),
        (json.dumps({"format": "tinsmith tuning", "version": 2}), "it has version 2"),
    ],
    ids=["deep", "newer"],
)
def test_convert_opt_refuses_a_foreign_tuning_file(content, message):
    Path("foreign.json").write_text(content)
    result = convert_opt("small.onnx --tuning-file=foreign.json --emit=artifact -o refused.tin")
    assert message in result.stderr
    assert result.returncode == 2
    assert not Path("refused.tin").exists()


NAMES = [name for targets in _core.describe_backends().values() for name in targets]
# A start counts too, such as "ethos-u".
TARGET = rf"(?:{'|'.join({name.partition('-')[0] for name in NAMES})})(?:[-,][\w,-]*)?"
BACKEND_FOLDERS = ("lib/Target", "include/tinsmith/Target", "python/tinsmith/npu")
# The NPU's drivers have a documented place.
BACKEND_FILES = ("python/tinsmith/drivers.py",)


def sources(*suffixes):
    for folder in ("include", "lib", "python", "tools/convert-opt"):
        for path in (ROOT / folder).rglob("*"):
            name = path.relative_to(ROOT).as_posix()
            if path.suffix in suffixes and not name.startswith(BACKEND_FOLDERS + BACKEND_FILES):
                yield name, path.read_text()


def comparisons_in_cpp(text):
    literal = f'"{TARGET}"'
    calls = "starts_with|ends_with|contains|consume_front|equals_insensitive|compare|Cases?"
    in_list = rf"is_contained(?:<\w+>)?\([^;]*?{literal}"
    pattern = rf"[=!]=\s*{literal}|{literal}\s*[=!]=|(?:{calls})\({{?{literal}|{in_list}"
    return re.findall(pattern, text)


def comparisons_in_python(text):
    def is_test(node):
        is_search = isinstance(node, ast.Call) and getattr(node.func, "attr", "").endswith("swith")
        return is_search or isinstance(node, ast.Compare | ast.MatchValue)

    return [
        ast.unparse(node)
        for node in filter(is_test, ast.walk(ast.parse(text)))
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and re.fullmatch(TARGET, str(part.value))
    ]


def test_no_file_outside_a_back_end_compares_a_targets_name():
    assert len(comparisons_in_cpp('a == "cpu" || b.starts_with("ethos-u")')) == 2
    assert len(comparisons_in_python('a in ("tosa", "b") or c.startswith("vulkan")')) == 2
    found = {name: comparisons_in_cpp(text) for name, text in sources(".cpp", ".h")}
    found |= {name: comparisons_in_python(text) for name, text in sources(".py")}
    assert {name: tests for name, tests in found.items() if tests} == {}
