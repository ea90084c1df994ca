"""The options that `tinsmith compile` and `tinsmith verify` share."""

import runpy
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tinsmith.cli.arguments import Layout, PortType, Shapes, read_shapes
from tinsmith.cli.quantize_flags import QuantizeFlags, Scheme
from tinsmith.compiler.compilation import MATRICES
from tinsmith.errors import Error


def repeated(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text}; may be repeated.")


@dataclass(frozen=True)
class CompileFlags:
    target: Annotated[
        str,
        typer.Option(
            help="cpu, vulkan, or an NPU: tflite, tosa, verisilicon-int8, ethos-u55-128 and "
            "others. With ',cpu' after an NPU, Tinsmith's kernels run what it lacks."
        ),
    ] = "cpu"
    triple: Annotated[str | None, typer.Option(help="The platform.  [default: this machine's]")] = (
        None
    )
    cpu: Annotated[
        str, typer.Option(help="Processors, such as x86-64-v3,x86-64-v4; each gets a variant.")
    ] = "native"
    shape: Shapes = None
    state: Annotated[
        list[str] | None,
        repeated("INPUT=OUTPUT", "An output that feeds an input, with or without *"),
    ] = None
    pixels: Annotated[
        list[str] | None, repeated("INPUT", "Takes uint8 pixels, converted by --mean and --std")
    ] = None
    tuned: Annotated[bool, typer.Option(help="Use the tuned kernels, or the generic path.")] = True
    disable: Annotated[
        str, typer.Option(metavar="NAME,...", help="Optimisations to do without, such as winograd.")
    ] = ""
    tune: Annotated[
        bool, typer.Option("--tune", help="Time the kernels' candidates, and keep the best.")
    ] = False
    tuning_file: Annotated[
        Path | None,
        typer.Option(help="The choices to take, or to add to.  [with --tune: OUTPUT.tuning.json]"),
    ] = None
    precision: Annotated[str, typer.Option(help="f32, f16, or for cpu bf16.")] = "f32"
    keep_f32: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="A node that stays f32 under f16; may be repeated."),
    ] = None
    cooperative_matrices: Annotated[
        str, typer.Option(metavar="MxNxK/SIZE,...", help="Under f16, each gets a variant.")
    ] = ",".join(MATRICES)
    portable: Annotated[bool, typer.Option(help="Add variants for GPUs with fewer features.")] = (
        True
    )
    input_layout: Annotated[Layout, typer.Option(help="For an NPU.")] = "model"
    output_layout: Annotated[Layout, typer.Option(help="For an NPU.")] = "model"
    input_type: Annotated[PortType, typer.Option(help="For an NPU; of float inputs.")] = "auto"
    output_type: Annotated[PortType, typer.Option(help="For an NPU; of float outputs.")] = "auto"
    narrow_int64: Annotated[
        bool,
        typer.Option(
            "--narrow-int64", help="For an NPU: int64 becomes int32, even if it may not fit."
        ),
    ] = False
    vela_option: Annotated[
        list[str] | None,
        typer.Option(metavar="--NAME=VALUE", help="An argument for Vela; may be repeated."),
    ] = None
    quantize: Annotated[Scheme | None, typer.Option(help="Quantize first, by this scheme.")] = None
    passes: Annotated[
        str, typer.Option(metavar="NAME,...", help="Passes to run before the built-in phases.")
    ] = ""
    plugin: Annotated[
        list[Path] | None, repeated("FILE.py", "A script that defines passes of your own")
    ] = None

    def check(self, flags: QuantizeFlags, own: Collection[str] = ()) -> None:
        """Refuses quantization's flags without --quantize, but for the command's `own`."""
        unused = [name for name in flags.given(bool(self.pixels)) if name not in own]
        if unused and not self.quantize:
            raise typer.BadParameter("it needs --quantize int8", param_hint=unused[0])

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return read_shapes(self.shape)

    def shader_options(self) -> dict[str, Any]:
        """Those that `emit_spirv` takes too."""
        return dict(
            tuned=self.tuned,
            precision=self.precision,
            keep_f32=self.keep_f32 or (),
            cooperative_matrices=_split(self.cooperative_matrices),
            portable=self.portable,
        )

    def options(self) -> dict[str, Any]:
        """For `tinsmith.compile`. It runs the plugins, so that their passes are known."""
        for path in self.plugin or ():
            try:
                runpy.run_path(str(path))
            except Exception as error:
                raise Error(f"{path}: the plugin failed: {type(error).__name__}: {error}") from None
        return self.shader_options() | dict(
            states=dict(map(_state, self.state or ())),
            triple=self.triple,
            cpu=self.cpu,
            disable=_split(self.disable),
            tune=self.tune,
            tuning_file=self.tuning_file,
            input_layout=self.input_layout,
            output_layout=self.output_layout,
            input_type=self.input_type,
            output_type=self.output_type,
            narrow_int64=self.narrow_int64,
            vela_options=self.vela_option or (),
            passes=self.passes,
        )


def _split(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def _state(text: str) -> tuple[str, str]:
    before, _, after = text.partition("=")
    if not before or not after:
        raise typer.BadParameter(f"expected INPUT=OUTPUT, not {text!r}", param_hint="--state")
    return before, after
