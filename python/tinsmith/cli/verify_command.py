"""`tinsmith verify`."""

from pathlib import Path
from typing import Annotated

import typer

import tinsmith
from tinsmith.cli import reports
from tinsmith.cli.arguments import Inputs, Json, OnnxModel, check_output, check_outputs, read_inputs
from tinsmith.cli.compile_flags import CompileFlags
from tinsmith.cli.flags import with_flags
from tinsmith.cli.option_flags import VerifiedOptionFlags
from tinsmith.cli.quantize_flags import QuantizeFlags
from tinsmith.cli.session_flags import SessionFlags, output_to_errors
from tinsmith.data.files import load_array, load_arrays


@with_flags
def verify_model(
    model: OnnxModel,
    inputs: Inputs = None,
    archive: Annotated[
        Path | None, typer.Option("--inputs", metavar="FILE.npz", help="Several inputs, by name.")
    ] = None,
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
    output = output or Path(f"{model.stem}.reduced.onnx")
    written = [output, output.with_suffix(".npz")] if reduce and output.name else []
    check_outputs(written, [model], flags)
    for path in [*written, *flags.outputs()]:
        check_output(path, [*paths.values(), *filter(None, [archive])])
    feeds = load_arrays(archive) if archive else {}
    feeds |= {name: load_array(path) for name, path in paths.items()}

    with output_to_errors():
        found = tinsmith.verify(
            model,
            how.target,
            inputs=feeds,
            tolerance=tolerance,
            shapes=how.shapes(),
            quantize=how.quantize,
            samples=flags.samples(bool(how.pixels)) if how.quantize else None,
            quantize_options=flags.options() | {"measure_layers": False},
            pixels=dict.fromkeys(how.pixels or (), flags.pixel_conversion()),
            session_options=session.options(),
            **how.options(),
            **options.keywords,
        )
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
