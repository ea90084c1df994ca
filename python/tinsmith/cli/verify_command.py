"""`tinsmith verify`."""

import importlib.util
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import tinsmith
from tinsmith.cli import reports
from tinsmith.cli.arguments import Inputs, Json, OnnxModel, check_output, check_outputs, read_inputs
from tinsmith.cli.compile_flags import CompileFlags
from tinsmith.cli.cut_flags import Cut, CutFlags, CutOutputs
from tinsmith.cli.flags import with_flags
from tinsmith.cli.option_flags import VerifiedOptionFlags
from tinsmith.cli.pass_flags import PassFlags
from tinsmith.cli.quantize_flags import QuantizeFlags
from tinsmith.cli.session_flags import SessionFlags, output_to_errors
from tinsmith.data.files import load_array, load_arrays
from tinsmith.graph.module import Shapes, Source


def _is_archive(text: str) -> bool:
    return text.endswith(".npz") or (os.path.exists(text) and not os.path.isdir(text))


def _part_of(model: Path, shapes: Shapes, cut: Cut) -> tuple[Source, Shapes]:
    """The reference needs the part as a model of its own."""
    # Without that package, `verify` says what to install.
    if not cut or not importlib.util.find_spec("onnx"):
        return model, shapes
    from tinsmith.verification.onnx_pieces import OnnxGraph

    module = tinsmith.load(model, shapes=shapes, **cut)
    own = {name: shape for name, shape in shapes.items() if name in module.inputs}
    return OnnxGraph(model).part(module), own


@with_flags
def verify_model(
    model: OnnxModel,
    inputs: Inputs = None,
    several: Annotated[
        list[str] | None,
        typer.Option(
            "--inputs",
            metavar="FILE.npz|TENSOR,...",
            help="The data of several inputs, by name; or the tensors to cut the model at.",
        ),
    ] = None,
    cut_outputs: CutOutputs = None,
    tolerance: Annotated[
        float | None, typer.Option(min=0, help="A relative L2 error.  [default: by the precision]")
    ] = None,
    reduce: Annotated[
        bool, typer.Option("--reduce", help="On a mismatch, write a minimal model that shows it.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="For --reduce.  [default: MODEL.reduced.onnx]"),
    ] = None,
    as_json: Json = False,
    *,
    how: CompileFlags,
    own_passes: PassFlags,
    options: VerifiedOptionFlags,
    flags: QuantizeFlags,
    session: SessionFlags,
) -> None:
    """Compile a model, run it beside an independent reference, and find the cause of a mismatch."""
    if output and not reduce:
        raise typer.BadParameter("it needs --reduce", param_hint="--output")
    if flags.save_ranges:
        raise typer.BadParameter("it is for compile and quantize", param_hint="--save-ranges")
    how.check(flags, own=["--report"])
    paths = read_inputs(inputs)
    archives = [Path(text) for text in several or () if _is_archive(text)]
    cut = CutFlags([x for x in several or () if not _is_archive(x)], cut_outputs).of(model)
    output = output or Path(f"{model.stem}.reduced.onnx")
    written = [output, output.with_suffix(".npz")] if reduce and output.name else []
    check_outputs(written, [model], flags)
    for path in [*written, *flags.outputs()]:
        check_output(path, [*paths.values(), *archives])
    feeds = {name: x for archive in archives for name, x in load_arrays(archive).items()}
    feeds |= {name: load_array(path) for name, path in paths.items()}

    source, shapes = _part_of(model, how.shapes(), cut)
    with output_to_errors():
        found = tinsmith.verify(
            source,
            how.target,
            inputs=feeds,
            tolerance=tolerance,
            shapes=shapes,
            quantize=how.quantize,
            samples=flags.samples(bool(how.pixels)) if how.quantize else None,
            quantize_options=flags.options() | {"measure_layers": False},
            pixels=dict.fromkeys(how.pixels or (), flags.pixel_conversion()),
            session_options=session.options(),
            tune=how.tune,
            passes=own_passes.schedule().steps,
            **options.keywords,
        )
    found = replace(found, model=os.fspath(model))
    if flags.report:
        found.save_report(flags.report)
    reports.show_verification(found, as_json)
    if not found:
        if reduce:
            count = found.save_reproducer(output)
            note = (
                f"Wrote {output}, with {count} node{'s' * (count != 1)}, and its inputs beside it"
            )
            typer.echo(note, err=as_json)
        raise typer.Exit(1)
