"""`tinsmith inspect`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import tinsmith
from tinsmith import _core
from tinsmith.cli import benchmark, npu_reports, reports
from tinsmith.cli.arguments import (
    Entry,
    Inputs,
    Json,
    MapWeights,
    Shapes,
    check_output,
    read_inputs,
    read_shapes,
)
from tinsmith.cli.cut_flags import CutFlags
from tinsmith.cli.flags import with_flags
from tinsmith.cli.session_flags import SessionFlags, output_to_errors
from tinsmith.data.files import is_onnx, load_array
from tinsmith.drawing import drawings, page
from tinsmith.drawing.scene import Profile


@with_flags
def inspect_model(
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
    map_weights: MapWeights = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Draw the graph in a page that needs no network."),
    ] = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="For --html, run the model and time each kernel.")
    ] = False,
    inputs: Inputs = None,
    *,
    cutting: CutFlags,
    where: SessionFlags,
) -> None:
    """Show a model's inputs and outputs, and its kernels or ops; or draw it."""
    shapes, cut, paths = read_shapes(shape), cutting.of(model), read_inputs(inputs)
    if quantize and not target:
        raise typer.BadParameter("it needs --target", param_hint="--quantize")
    if profile and not html:
        raise typer.BadParameter("it needs --html; see `tinsmith bench`", param_hint="--profile")
    if (paths or where != SessionFlags()) and not profile:
        raise typer.BadParameter("--input, --threads and the device's options need --profile")
    if html:
        check_output(html, [model, *paths.values()], "--html")

    module = support = None
    if not is_onnx(model):
        if target or (shapes and not profile):
            raise typer.BadParameter("--target and --shape are for an ONNX model")
        info = tinsmith.Artifact(model, map_weights=map_weights).info(entry)
        show = npu_reports.show_artifact if "npu" in info else reports.show_artifact
        report = partial(reports.show_json if as_json else show, info)
    else:
        if html or not target:
            module = tinsmith.load(
                model,
                shapes=shapes,
                keep_unknown_ops=True,
                exportable=False,
                map_weights=map_weights,
                **cut,
            )
            summary = reports.summarize(module)
            report = partial(reports.show_json if as_json else reports.show_module, summary)
        if target:
            support = tinsmith.check_support(
                model, target, shapes=shapes, quantize=bool(quantize), **cut
            )
            report = partial(reports.show_json if as_json else npu_reports.show_support, support)
    if not html:
        report()
        return

    times = None
    if profile:
        feeds = {name: load_array(path) for name, path in paths.items()}
        opener = partial(where.open, entry=entry, map_weights=map_weights)
        with output_to_errors():
            result = benchmark.measure(
                module or model, feeds, shapes, opener, None, True, target or "cpu"
            )
        times = _profile_of(result)
    if module:
        scene = drawings.of_model(model, module, cut, support, times)
    else:
        scene = drawings.of_artifact(model, info, times)
    _core.write_file(os.fsencode(html), page.render(scene))
    if as_json:
        report()
    else:
        print(f"Wrote {html}")


def _profile_of(result: benchmark.Benchmark) -> Profile:
    sizes = ", ".join(f"{x['name']} {x['shape']}" for x in result["inputs"][:4])
    more = ", ..." if len(result["inputs"]) > 4 else ""
    facts = {
        "Run": f"{result['median_ms']:.3f} ms, the median of {result['runs']}",
        "Threads": str(result["threads"]),
        "Timed with": sizes + more,
    }
    if "device" in result:
        facts["Device"] = result["device"]
    return Profile(facts, result["kernels"])
