"""`tinsmith compile`."""

import re
import time
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import tinsmith
from tinsmith import _core
from tinsmith.cli import npu_reports, reports
from tinsmith.cli.arguments import MapWeights, check_outputs
from tinsmith.cli.compile_flags import CompileFlags, repeated
from tinsmith.cli.flags import with_flags
from tinsmith.cli.quantize_flags import QuantizeFlags
from tinsmith.compiler.compilation import SPIRV_FILES
from tinsmith.data.files import check_folder, save_folder
from tinsmith.npu import vela


def _entries(models: list[Path], names: list[str] | None) -> dict[str, Path]:
    names = names or (["main"] if len(models) == 1 else [path.stem for path in models])
    if len(set(names)) != len(names) or len(names) != len(models):
        raise typer.BadParameter("each model needs a name of its own", param_hint="--entry")
    return dict(zip(names, models, strict=True))


def _meant_for(entry: str, entries: Collection[str], texts: Iterable[str]) -> dict[str, str]:
    """With several models, "ENTRY:NAME" is for one of them. Gives each text by its plain name."""
    meant: dict[str, str] = {}
    for text in texts:
        prefix, colon, rest = text.partition(":")
        if not (colon and len(entries) > 1 and prefix in entries):
            meant.setdefault(text, text)
        elif prefix == entry:
            meant[rest] = text
    return meant


def _suffix(emit: str, triple: str | None) -> str:
    if emit == "static":
        return ".obj" if "windows" in (triple or "") else ".o"
    return ".so" if emit == "shared" else ".tin"


@with_flags
def compile_model(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="ONNX files; each is an entry point.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The file to write.  [default: the model's name, .tin or the NPU's]",
        ),
    ] = None,
    emit: Annotated[
        Literal["artifact", "static", "shared", "spirv"],
        typer.Option(
            help="static is an object file and shared a library, each with a C header. spirv is a "
            "folder of shaders for an engine of your own."
        ),
    ] = "artifact",
    name: Annotated[
        str | None, typer.Option(help="What a library's symbols start with.  [default: its file's]")
    ] = None,
    entry: Annotated[list[str] | None, repeated("NAME", "For each model in turn")] = None,
    keep: Annotated[list[str] | None, repeated("TENSOR", "An inner tensor to return too")] = None,
    custom_op: Annotated[
        list[str] | None, repeated("OP[=RESULTS]", "An operator that a function of yours runs")
    ] = None,
    c_array: Annotated[
        Path | None, typer.Option(metavar="FILE.c", help="Also write an NPU's file as C source.")
    ] = None,
    map_weights: MapWeights = False,
    *,
    how: CompileFlags,
    flags: QuantizeFlags,
) -> None:
    """Compile an ONNX model to a .tin file, a library, or an NPU's .tflite or .tosa file."""
    shapes, entries = how.shapes(), _entries(models, entry)
    target, options = how.target, how.options()
    declarations = dict(text.partition("=")[::2] for text in custom_op or ())
    model, npu_format, suffix = models[0], _core.npu_format(target), _suffix(emit, how.triple)
    if npu_format == "ethos-u":
        vela.require()
    if _core.writes_npu_file(target):
        suffix = ".tosa" if npu_format == "tosa" else ".tflite"
    elif c_array:
        raise typer.BadParameter("it needs an NPU target without ',cpu'", param_hint="--c-array")
    how.check(flags)
    if len(models) > 1 and (emit == "spirv" or flags.outputs()):
        raise typer.BadParameter("shaders, reports and range tables are of one model")
    is_library = emit in ("static", "shared")
    if name and not is_library:
        raise typer.BadParameter("it needs --emit static or shared", param_hint="--name")
    if emit == "spirv":
        if target != "vulkan" or how.state:
            raise typer.BadParameter(
                "spirv needs --target vulkan, and no --state", param_hint="--emit"
            )
        output = output or Path(model.stem + "-spirv")
        check_folder(output, SPIRV_FILES)
        check_outputs([], models, flags)
    else:
        output = output or Path(model.stem + suffix)
        if how.tune and not how.tuning_file:
            options["tuning_file"] = output.with_suffix(".tuning.json")
        header = output.with_suffix(".h") if is_library and output.name else None
        others = filter(None, [c_array, options["tuning_file"], header])
        check_outputs([output, *others], models, flags)

    start = time.perf_counter()
    modules, quantizations = {}, []
    for title, path in entries.items():
        own = partial(_meant_for, title, entries)
        module = modules[title] = tinsmith.load(
            path,
            shapes={short: shapes[full] for short, full in own(shapes).items()},
            keep=list(own(keep or ())),
            custom_ops=declarations,
            map_weights=map_weights,
        )
        if npu_format:
            _core.check_fixed_shapes(module._graph, target)
        if how.quantize:
            quantizations.append(flags.apply(module, how.quantize, target, bool(how.pixels)))
        for input_name in own(how.pixels or ()):
            module.take_pixels(input_name, **flags.pixel_conversion())
    if emit == "spirv":
        module.run_passes(how.passes)
        files = tinsmith.emit_spirv(module, **how.shader_options())
        save_folder(output, files, SPIRV_FILES)
        show = partial(reports.show_emitted, output, files)
    else:
        artifact = tinsmith.compile(
            modules,
            target,
            emit=emit,
            name=name or re.sub(r"\W", "_", output.stem, flags=re.ASCII),
            **options,
        )
        artifact.save(output)
        if c_array:
            artifact.save_c_array(c_array)
        show_compiled = npu_reports.show_compiled if npu_format else reports.show_compiled
        show = partial(show_compiled, output, artifact.info())
    for quantization in quantizations:
        flags.save(quantization)
        print(quantization, end="\n\n")
    show(time.perf_counter() - start)
