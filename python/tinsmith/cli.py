"""The `tinsmith` command."""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import tinsmith
from tinsmith import _benchmark, _core, _files, _npu_reports, _reports
from tinsmith._arguments import (
    AnyModel,
    Entry,
    Inputs,
    Json,
    OnnxModel,
    Shapes,
    check_output,
    check_outputs,
    read_inputs,
    read_shapes,
)
from tinsmith._compile_command import compile_model
from tinsmith._flags import with_flags
from tinsmith._quantize_options import QuantizeFlags, Scheme
from tinsmith._session_options import SessionFlags, output_to_errors
from tinsmith._verify_command import verify_model

app = typer.Typer(
    help="Compiles ONNX models ahead of time to native code, and runs them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


app.command("compile")(compile_model)
app.command("verify")(verify_model)


@app.command("quantize")
@with_flags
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
    check_outputs([output, Path(f"{output}.data")], [model], flags)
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
@with_flags
def run(
    model: AnyModel,
    inputs: Inputs = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.npz", help="Where to save the outputs."),
    ] = None,
    entry: Entry = None,
    *,
    where: SessionFlags,
) -> None:
    """Run a model once, and summarise or save its outputs."""
    paths = read_inputs(inputs)
    if output:
        check_output(output, [model, *paths.values()])
    feeds = {name: _files.load_array(path) for name, path in paths.items()}
    artifact = tinsmith.compile(model) if _files.is_onnx(model) else tinsmith.Artifact(model)
    with output_to_errors():
        session = tinsmith.Session(artifact, entry=entry, **where.options())
        # A file holds no list, so a sequence stays in its parts.
        names = [tensor["name"] for tensor in session.info()["outputs"]]
        results = dict(zip(names, session._run_on_parts(feeds), strict=True))
    if output:
        _files.save_arrays(output, results)
    _reports.show_arrays(results)


@app.command()
@with_flags
def bench(
    model: AnyModel,
    inputs: Inputs = None,
    shape: Shapes = None,
    entry: Entry = None,
    runs: Annotated[
        int | None, typer.Option(min=1, help="Timed runs.  [default: as many as take a second]")
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Also time each kernel.")] = False,
    as_json: Json = False,
    *,
    where: SessionFlags,
) -> None:
    """Time a model. Inputs that are not given are generated."""
    shapes = read_shapes(shape)
    feeds = {name: _files.load_array(path) for name, path in read_inputs(inputs).items()}
    opener = partial(tinsmith.Session, entry=entry, **where.options())
    with output_to_errors():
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
    entry: Entry = None,
    as_json: Json = False,
) -> None:
    """Show a model's inputs and outputs, and its kernels or ops."""
    shapes = read_shapes(shape)
    if quantize and not target:
        raise typer.BadParameter("it needs --target", param_hint="--quantize")
    if not _files.is_onnx(model):
        if target or shapes:
            raise typer.BadParameter("--target and --shape are for an ONNX model")
        info = tinsmith.Artifact(model).info(entry)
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


@app.command()
def prefix() -> None:
    """Print the folder that holds the runtime's headers, libraries and CMake package."""
    print(tinsmith.runtime_prefix())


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
