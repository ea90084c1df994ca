"""The `tinsmith` command."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import tinsmith
from tinsmith import _benchmark, _core, _files, _npu_reports, _reports, vela
from tinsmith._quantize_options import QuantizeFlags, Scheme, with_quantize_flags
from tinsmith.compiler import MATRICES, SPIRV_FILES

app = typer.Typer(
    help="Compiles ONNX models ahead of time to native code, and runs them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

OnnxModel = Annotated[Path, typer.Argument(metavar="MODEL", help="An .onnx or .onnxtxt file.")]
AnyModel = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A .tin, .tflite or .tosa file, or an ONNX model to compile first."
    ),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=1,3,224,224", help="An input's shape; may be repeated."),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=FILE.npy", help="An input's data; may be repeated."),
]
Threads = Annotated[
    int | None, typer.Option(min=1, max=256, help="Threads to run on.  [default: every processor]")
]
Device = Annotated[
    str | None,
    typer.Option(metavar="NUMBER|NAME", help="A Vulkan device.  [default: the first that suits]"),
]
DisabledFeatures = Annotated[
    list[str] | None,
    typer.Option("--disable-feature", metavar="NAME", help="A feature of the device not to use."),
]
PipelineCache = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder that keeps compiled shaders.")
]
Delegate = Annotated[
    Path | None, typer.Option(metavar="FILE.so", help="An external delegate for LiteRT's driver.")
]
DelegateOptions = Annotated[
    list[str] | None,
    typer.Option("--delegate-option", metavar="KEY=VALUE", help="For it; may be repeated."),
]
Layout = Literal["model", "nhwc"]
PortType = Literal["auto", "float32", "int8", "uint8", "int16"]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tinsmith {tinsmith.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


@app.command("compile")
@with_quantize_flags
def compile_model(
    model: OnnxModel,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The file to write.  [default: the model's name, .tin or the NPU's]",
        ),
    ] = None,
    target: Annotated[
        str,
        typer.Option(
            help="cpu, vulkan, or an NPU: tflite, tosa, verisilicon-int8, ethos-u55-128 and "
            "others. With ',cpu' after an NPU, Tinsmith's kernels run what it lacks."
        ),
    ] = "cpu",
    emit: Annotated[
        Literal["artifact", "spirv"],
        typer.Option(help="With spirv, a folder of shaders for an engine of your own."),
    ] = "artifact",
    triple: Annotated[
        str | None, typer.Option(help="The platform.  [default: this machine's]")
    ] = None,
    cpu: Annotated[
        str, typer.Option(help="Processors, such as x86-64-v3,x86-64-v4; each gets a variant.")
    ] = "native",
    shape: Shapes = None,
    tuned: Annotated[bool, typer.Option(help="Use the tuned kernels, or the generic path.")] = True,
    disable: Annotated[
        str, typer.Option(metavar="NAME,...", help="Optimisations to do without, such as winograd.")
    ] = "",
    tune: Annotated[
        bool, typer.Option("--tune", help="Time the kernels' candidates, and keep the best.")
    ] = False,
    tuning_file: Annotated[
        Path | None,
        typer.Option(help="The choices to take, or to add to.  [with --tune: OUTPUT.tuning.json]"),
    ] = None,
    precision: Annotated[str, typer.Option(help="f32, f16, or for cpu bf16.")] = "f32",
    keep_f32: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="A node that stays f32 under f16; may be repeated."),
    ] = None,
    cooperative_matrices: Annotated[
        str, typer.Option(metavar="MxNxK/SIZE,...", help="Under f16, each gets a variant.")
    ] = ",".join(MATRICES),
    portable: Annotated[
        bool, typer.Option(help="Add variants for GPUs with fewer features.")
    ] = True,
    input_layout: Annotated[Layout, typer.Option(help="For an NPU.")] = "model",
    output_layout: Annotated[Layout, typer.Option(help="For an NPU.")] = "model",
    input_type: Annotated[PortType, typer.Option(help="For an NPU; of float inputs.")] = "auto",
    output_type: Annotated[PortType, typer.Option(help="For an NPU; of float outputs.")] = "auto",
    vela_option: Annotated[
        list[str] | None,
        typer.Option(metavar="--NAME=VALUE", help="An argument for Vela; may be repeated."),
    ] = None,
    c_array: Annotated[
        Path | None, typer.Option(metavar="FILE.c", help="Also write an NPU's file as C source.")
    ] = None,
    quantize: Annotated[Scheme | None, typer.Option(help="Quantize first, by this scheme.")] = None,
    *,
    flags: QuantizeFlags,
) -> None:
    """Compile an ONNX model to a .tin file, or to an NPU's .tflite or .tosa file."""
    shapes = read_shapes(shape)
    npu_format, suffix = _core.npu_format(target), ".tin"
    if npu_format == "ethos-u":
        vela.require()
    if _core.writes_npu_file(target):
        suffix = ".tosa" if npu_format == "tosa" else ".tflite"
    elif c_array:
        raise typer.BadParameter("it needs an NPU target without ',cpu'", param_hint="--c-array")
    if not quantize and flags.given():
        raise typer.BadParameter("it needs --quantize int8", param_hint=flags.given()[0])
    if emit == "spirv":
        if target != "vulkan":
            raise typer.BadParameter("spirv needs --target vulkan", param_hint="--emit")
        output = output or Path(model.stem + "-spirv")
        _files.check_folder(output, SPIRV_FILES)
        check_outputs([], model, flags)
    else:
        output = output or Path(model.stem + suffix)
        if tune:
            tuning_file = tuning_file or output.with_suffix(".tuning.json")
        check_outputs([output, *filter(None, [c_array, tuning_file])], model, flags)

    start = time.perf_counter()
    module = tinsmith.load(model, shapes=shapes)
    if npu_format:
        _core.check_fixed_shapes(module._graph, target)
    quantization = flags.apply(module, quantize, target) if quantize else None
    options: dict[str, Any] = dict(
        tuned=tuned,
        precision=precision,
        keep_f32=keep_f32 or (),
        cooperative_matrices=[name for name in cooperative_matrices.split(",") if name],
        portable=portable,
    )
    if emit == "spirv":
        files = tinsmith.emit_spirv(module, **options)
        _files.save_folder(output, files, SPIRV_FILES)
        show = partial(_reports.show_emitted, output, files)
    else:
        artifact = tinsmith.compile(
            module,
            target,
            triple=triple,
            cpu=cpu,
            disable=[name for name in disable.split(",") if name],
            tune=tune,
            tuning_file=tuning_file,
            input_layout=input_layout,
            output_layout=output_layout,
            input_type=input_type,
            output_type=output_type,
            vela_options=vela_option or (),
            **options,
        )
        artifact.save(output)
        if c_array:
            artifact.save_c_array(c_array)
        reports = _npu_reports if npu_format else _reports
        show = partial(reports.show_compiled, output, artifact.info())
    if quantization:
        flags.save(quantization)
        print(quantization, end="\n\n")
    show(time.perf_counter() - start)


@app.command("quantize")
@with_quantize_flags
def quantize_model(
    model: OnnxModel,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    scheme: Annotated[
        Scheme, typer.Option(help="int8 chooses static or dynamic by the model.")
    ] = "int8",
    target: Annotated[str, typer.Option(help="An NPU to quantize for, as in compile.")] = "cpu",
    shape: Shapes = None,
    *,
    flags: QuantizeFlags,
) -> None:
    """Quantize an ONNX model, and write it as ONNX with QuantizeLinear and DequantizeLinear."""
    check_outputs([output, Path(f"{output}.data")], model, flags)
    module = tinsmith.load(model, shapes=read_shapes(shape), keep_unknown_ops=True)
    quantization = flags.apply(module, scheme, target)
    saved = module.save_onnx(output)
    flags.save(quantization)
    print(quantization, end="\n\n")
    data_names = _core.survey_onnx(os.fsencode(model))[2]
    _reports.show_quantized([model, *(model.parent / name for name in data_names)], output, saved)


@app.command()
def optimize(
    model: OnnxModel,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    opset: Annotated[
        int | None, typer.Option(help="The opset to write.  [default: the model's own]")
    ] = None,
    shape: Shapes = None,
) -> None:
    """Simplify an ONNX model, and write it as ONNX again."""
    shapes = read_shapes(shape)
    for path in (output, Path(f"{output}.data")):
        check_output(path, [model])
    own_opset, nodes, data_names = _core.survey_onnx(os.fsencode(model))
    files = [model, *(model.parent / name for name in data_names)]
    saved = tinsmith.optimize(model, opset=opset, shapes=shapes).save_onnx(output)
    _reports.show_optimized(own_opset, nodes, files, output, saved)


@app.command()
def run(
    model: AnyModel,
    inputs: Inputs = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.npz", help="Where to save the outputs."),
    ] = None,
    threads: Threads = None,
    device: Device = None,
    disabled: DisabledFeatures = None,
    pipeline_cache: PipelineCache = None,
    delegate: Delegate = None,
    delegate_options: DelegateOptions = None,
) -> None:
    """Run a model once, and summarise or save its outputs."""
    paths = read_inputs(inputs)
    if output:
        check_output(output, [model, *paths.values()])
    feeds = {name: _files.load_array(path) for name, path in paths.items()}
    artifact = tinsmith.compile(model) if _files.is_onnx(model) else tinsmith.Artifact(model)
    opener = _session_opener(threads, device, disabled, pipeline_cache, delegate, delegate_options)
    with _output_to_errors():
        session = opener(artifact)
        # A file holds no list, so a sequence stays in its parts.
        names = [tensor["name"] for tensor in session.info()["outputs"]]
        results = dict(zip(names, session._run_on_parts(feeds), strict=True))
    if output:
        _files.save_arrays(output, results)
    _reports.show_arrays(results)


@app.command()
def bench(
    model: AnyModel,
    inputs: Inputs = None,
    shape: Shapes = None,
    threads: Threads = None,
    device: Device = None,
    disabled: DisabledFeatures = None,
    pipeline_cache: PipelineCache = None,
    delegate: Delegate = None,
    delegate_options: DelegateOptions = None,
    runs: Annotated[
        int | None, typer.Option(min=1, help="Timed runs.  [default: as many as take a second]")
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Also time each kernel.")] = False,
    as_json: Json = False,
) -> None:
    """Time a model. Inputs that are not given are generated."""
    shapes = read_shapes(shape)
    feeds = {name: _files.load_array(path) for name, path in read_inputs(inputs).items()}
    opener = _session_opener(threads, device, disabled, pipeline_cache, delegate, delegate_options)
    with _output_to_errors():
        result = _benchmark.measure(model, feeds, shapes, opener, runs, profile)
    (_reports.show_json if as_json else _reports.show_benchmark)(result)


@app.command()
def inspect(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX or a compiled model.")],
    target: Annotated[
        str | None, typer.Option(help="List the nodes that will not run there, and why.")
    ] = None,
    shape: Shapes = None,
    quantize: Annotated[
        Literal["int8"] | None, typer.Option(help="With --target, take the model as quantized.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a model's inputs and outputs, and its kernels or ops."""
    shapes = read_shapes(shape)
    if quantize and not target:
        raise typer.BadParameter("it needs --target", param_hint="--quantize")
    if not _files.is_onnx(model):
        if target or shapes:
            raise typer.BadParameter("--target and --shape are for an ONNX model")
        info = tinsmith.Artifact(model).info()
        reports = _npu_reports if "npu" in info else _reports
        (_reports.show_json if as_json else reports.show_artifact)(info)
    elif target:
        support = tinsmith.check_support(model, target, shapes=shapes, quantize=bool(quantize))
        (_reports.show_json if as_json else _npu_reports.show_support)(support)
    else:
        module = tinsmith.load(model, shapes=shapes, keep_unknown_ops=True, exportable=False)
        summary = _reports.summarize(module)
        (_reports.show_json if as_json else _reports.show_module)(summary)


@app.command()
def devices(as_json: Json = False) -> None:
    """List the Vulkan devices and their features."""
    (_reports.show_json if as_json else _reports.show_devices)(tinsmith.devices())


@contextmanager
def _output_to_errors() -> Iterator[None]:
    """Drivers' libraries print remarks, which would spoil a command's own output."""
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(output, 1)
        os.close(output)


def _session_opener(
    threads: int | None,
    device: str | None,
    disabled: list[str] | None,
    cache: Path | None,
    delegate: Path | None,
    delegate_options: list[str] | None,
) -> _benchmark.Opener:
    if delegate_options and not (delegate and all("=" in text for text in delegate_options)):
        raise typer.BadParameter(
            "it takes KEY=VALUE, and needs --delegate", param_hint="--delegate-option"
        )
    options = dict(text.split("=", 1) for text in delegate_options or ())
    litert = tinsmith.drivers.LiteRT(delegate, options, threads=threads)
    return partial(
        tinsmith.Session,
        threads=threads,
        device=device,
        disabled_features=disabled or (),
        pipeline_cache=cache,
        drivers={"tflite": litert, "ethos-u": litert},
    )


def read_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts or []:
        name, _, sizes = text.rpartition("=")
        extents = sizes.split(",") if sizes else []
        if not name or not all(extent.strip().isdecimal() for extent in extents):
            raise typer.BadParameter(
                f"expected NAME=1,3,224,224, not {text!r}", param_hint="--shape"
            )
        shapes[name] = tuple(map(int, extents))
    return shapes


def read_inputs(texts: list[str] | None) -> dict[str, Path]:
    paths = {}
    for text in texts or []:
        name, path = _split_input(text)
        if not name or not path or name in paths:
            raise typer.BadParameter(
                f"expected NAME=FILE.npy once for each input, not {text!r}", param_hint="--input"
            )
        paths[name] = Path(path)
    return paths


def _split_input(text: str) -> tuple[str, str]:
    """A name and a path may each hold "=", so the first split that gives a file is taken."""
    splits = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    return next((s for s in splits if os.path.exists(s[1])), splits[0] if splits else ("", ""))


def check_output(output: Path, inputs: list[Path]) -> None:
    """Refuses, before any long work, an output that would replace an input or cannot be made."""
    if any(_files.is_part_of(output, path) for path in inputs):
        raise typer.BadParameter(f"{output} is also an input", param_hint="--output")
    if output.is_dir() or not output.parent.is_dir():
        raise tinsmith.Error(f"{output}: the output must be a file in a folder that exists")


def check_outputs(outputs: list[Path], model: Path, flags: QuantizeFlags) -> None:
    """The same for all that a quantization writes. Its range table may be written back."""
    paths = [*outputs, *flags.outputs()]
    for path in paths:
        table = [flags.ranges] if flags.ranges and path != flags.save_ranges else []
        check_output(path, [model, *table, *filter(None, [flags.calibration])])
    if len({path.resolve() for path in paths}) < len(paths):
        raise typer.BadParameter("each output needs a file of its own", param_hint="--output")


def main() -> None:
    # Python would only notice Ctrl-C, or a closed pipe, once the compiler had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        app(prog_name="tinsmith")
    except (tinsmith.Error, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: there is not enough memory")
