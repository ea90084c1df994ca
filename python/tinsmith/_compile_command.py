"""`tinsmith compile`."""

import re
import time
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import tinsmith
from tinsmith import _core, _files, _npu_reports, _reports, vela
from tinsmith._arguments import Layout, PortType, Shapes, check_outputs, read_shapes
from tinsmith._quantize_options import QuantizeFlags, Scheme, with_quantize_flags
from tinsmith.compiler import MATRICES, SPIRV_FILES


def _repeated(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text}; may be repeated.")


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


def _state(text: str) -> tuple[str, str]:
    before, _, after = text.partition("=")
    if not before or not after:
        raise typer.BadParameter(f"expected INPUT=OUTPUT, not {text!r}", param_hint="--state")
    return before, after


def _suffix(emit: str, triple: str | None) -> str:
    if emit == "static":
        return ".obj" if "windows" in (triple or "") else ".o"
    return ".so" if emit == "shared" else ".tin"


@with_quantize_flags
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
    target: Annotated[
        str,
        typer.Option(
            help="cpu, vulkan, or an NPU: tflite, tosa, verisilicon-int8, ethos-u55-128 and "
            "others. With ',cpu' after an NPU, Tinsmith's kernels run what it lacks."
        ),
    ] = "cpu",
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
    triple: Annotated[
        str | None, typer.Option(help="The platform.  [default: this machine's]")
    ] = None,
    cpu: Annotated[
        str, typer.Option(help="Processors, such as x86-64-v3,x86-64-v4; each gets a variant.")
    ] = "native",
    shape: Shapes = None,
    entry: Annotated[list[str] | None, _repeated("NAME", "For each model in turn")] = None,
    keep: Annotated[list[str] | None, _repeated("TENSOR", "An inner tensor to return too")] = None,
    state: Annotated[
        list[str] | None,
        _repeated("INPUT=OUTPUT", "An output that feeds an input, with or without *"),
    ] = None,
    custom_op: Annotated[
        list[str] | None, _repeated("OP[=RESULTS]", "An operator that a function of yours runs")
    ] = None,
    pixels: Annotated[
        list[str] | None, _repeated("INPUT", "Takes uint8 pixels, converted by --mean and --std")
    ] = None,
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
    """Compile an ONNX model to a .tin file, a library, or an NPU's .tflite or .tosa file."""
    shapes, entries = read_shapes(shape), _entries(models, entry)
    states = dict(map(_state, state or ()))
    declarations = dict(text.partition("=")[::2] for text in custom_op or ())
    model, npu_format, suffix = models[0], _core.npu_format(target), _suffix(emit, triple)
    if npu_format == "ethos-u":
        vela.require()
    if _core.writes_npu_file(target):
        suffix = ".tosa" if npu_format == "tosa" else ".tflite"
    elif c_array:
        raise typer.BadParameter("it needs an NPU target without ',cpu'", param_hint="--c-array")
    if not quantize and (unused := flags.given(beside_pixels=bool(pixels))):
        raise typer.BadParameter("it needs --quantize int8", param_hint=unused[0])
    if len(models) > 1 and (emit == "spirv" or flags.outputs()):
        raise typer.BadParameter("shaders, reports and range tables are of one model")
    is_library = emit in ("static", "shared")
    if name and not is_library:
        raise typer.BadParameter("it needs --emit static or shared", param_hint="--name")
    if emit == "spirv":
        if target != "vulkan" or states:
            raise typer.BadParameter(
                "spirv needs --target vulkan, and no --state", param_hint="--emit"
            )
        output = output or Path(model.stem + "-spirv")
        _files.check_folder(output, SPIRV_FILES)
        check_outputs([], models, flags)
    else:
        output = output or Path(model.stem + suffix)
        if tune:
            tuning_file = tuning_file or output.with_suffix(".tuning.json")
        header = output.with_suffix(".h") if is_library and output.name else None
        check_outputs([output, *filter(None, [c_array, tuning_file, header])], models, flags)

    start = time.perf_counter()
    modules, quantizations = {}, []
    for title, path in entries.items():
        own = partial(_meant_for, title, entries)
        module = modules[title] = tinsmith.load(
            path,
            shapes={short: shapes[full] for short, full in own(shapes).items()},
            keep=list(own(keep or ())),
            custom_ops=declarations,
        )
        if npu_format:
            _core.check_fixed_shapes(module._graph, target)
        if quantize:
            quantizations.append(flags.apply(module, quantize, target, bool(pixels)))
        for input_name in own(pixels or ()):
            module.take_pixels(input_name, **flags.pixel_conversion())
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
            modules,
            target,
            emit=emit,
            name=name or re.sub(r"\W", "_", output.stem, flags=re.ASCII),
            states=states,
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
    for quantization in quantizations:
        flags.save(quantization)
        print(quantization, end="\n\n")
    show(time.perf_counter() - start)
