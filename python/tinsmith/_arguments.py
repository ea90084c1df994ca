"""The arguments that commands share, and how they are read and checked."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

import tinsmith
from tinsmith import _files
from tinsmith._quantize_options import QuantizeFlags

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
Layout = Literal["model", "nhwc"]
PortType = Literal["auto", "float32", "int8", "uint8", "int16"]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Entry = Annotated[
    str | None, typer.Option(metavar="NAME", help="An entry point.  [default: the first]")
]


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


def check_outputs(outputs: list[Path], models: list[Path], flags: QuantizeFlags) -> None:
    """The same for all that a quantization writes. Its range table may be written back."""
    paths = [*outputs, *flags.outputs()]
    for path in paths:
        table = [flags.ranges] if flags.ranges and path != flags.save_ranges else []
        check_output(path, [*models, *table, *filter(None, [flags.calibration])])
    if len({path.resolve() for path in paths}) < len(paths):
        raise typer.BadParameter("each output needs a file of its own", param_hint="--output")
