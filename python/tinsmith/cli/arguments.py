"""The arguments that commands share, and how they are read and checked."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import tinsmith
from tinsmith import _core
from tinsmith.cli.option_flags import parameter_name
from tinsmith.cli.quantize_flags import QuantizeFlags
from tinsmith.compiler.options import OPTIONS
from tinsmith.data.files import is_part_of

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
MapWeights = Annotated[
    bool,
    typer.Option(
        "--map-weights", help="Map the weights' file, instead of reading and checking it."
    ),
]
Entry = Annotated[
    str | None, typer.Option(metavar="NAME", help="An entry point.  [default: the first]")
]


def read_shapes(texts: list[str] | None) -> dict[str, tuple[int | None, ...]]:
    shapes = {}
    for text in texts or []:
        name, _, sizes = text.rpartition("=")
        extents = [x.strip() for x in sizes.split(",")] if sizes else []
        if not name or not all(extent.isdecimal() or extent == "?" for extent in extents):
            raise typer.BadParameter(
                f"expected NAME=1,3,224,224, not {text!r}", param_hint="--shape"
            )
        shapes[name] = tuple(None if x == "?" else int(x) for x in extents)
    return shapes


def read_inputs(texts: list[str] | None, flag: str = "--input") -> dict[str, Path]:
    paths = {}
    for text in texts or []:
        name, path = _split_input(text)
        if not name or not path or name in paths:
            raise typer.BadParameter(
                f"expected NAME=FILE.npy once for each input, not {text!r}", param_hint=flag
            )
        paths[name] = Path(path)
    return paths


def _split_input(text: str) -> tuple[str, str]:
    """A name and a path may each hold "=", so the first split that gives a file is taken."""
    splits = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    return next((s for s in splits if os.path.exists(s[1])), splits[0] if splits else ("", ""))


def check_output(output: Path, inputs: list[Path], flag: str = "--output") -> None:
    """Refuses, before any long work, an output that would replace an input or cannot be made."""
    if any(is_part_of(output, path) for path in inputs):
        raise typer.BadParameter(f"{output} is also an input", param_hint=flag)
    if output.is_dir() or not Path(os.path.realpath(output)).parent.is_dir():
        raise tinsmith.Error(f"{output}: the output must be a file in a folder that exists")


def check_outputs(outputs: list[Path], models: list[Path], flags: QuantizeFlags) -> None:
    """The same for all that a quantization writes. Its range table may be written back."""
    paths = [*outputs, *flags.outputs()]
    for path in paths:
        table = [flags.ranges] if flags.ranges and path != flags.save_ranges else []
        check_output(path, [*models, *table, *filter(None, [flags.calibration, flags.tokenizer])])
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise typer.BadParameter("each output needs a file of its own", param_hint="--output")


def with_outputs(command: Callable[..., None]) -> Callable[..., None]:
    """What the output options of all commands have in common.

    None may name a file that another option reads. "-" is the standard output, and the command's
    report then goes to the standard error.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        names = [
            x for x in ("output", "c_array", "save_ranges", "report", "html") if arguments.get(x)
        ]
        for name in names:
            if arguments[name] == Path("-"):
                arguments[name] = Path("/dev/stdout")
            if any(is_part_of(arguments[name], x) for x in _side_inputs(arguments)):
                raise typer.BadParameter(
                    f"{arguments[name]} is also an input", param_hint=_flag(name)
                )
        streams = [x for x in names if _core.is_standard_output(os.fsencode(arguments[x]))]
        if "output" in streams and _writes_beside_output(arguments):
            raise typer.BadParameter(
                "further files go beside it, so it must be a file", param_hint="--output"
            )
        with redirect_stdout(sys.stderr) if streams else nullcontext():
            command(**arguments)

    return run


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _side_inputs(arguments: dict[str, Any]) -> list[Path]:
    """The options for Vela and for a delegate may name files too."""
    settings = [*(arguments.get("vela_option") or ()), *(arguments.get("delegate_option") or ())]
    named = [Path(text.split("=", 1)[-1]) for text in settings]
    files = [
        *(arguments.get("plugin") or ()),
        arguments.get("delegate"),
        *(arguments.get(parameter_name(x)) for x in OPTIONS.values() if x.kind == "path"),
    ]
    return [path for path in (*files, *named) if path and os.path.isfile(path)]


def _writes_beside_output(arguments: dict[str, Any]) -> bool:
    names_tuning_file = arguments.get("tune") and not arguments.get("tuning_file")
    return bool(
        names_tuning_file
        or arguments.get("reduce")
        or arguments.get("emit", "artifact") != "artifact"
    )
