"""The options that `tinsmith compile` and `tinsmith verify` share, besides the back ends'."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from tinsmith.cli.arguments import Shapes, read_shapes
from tinsmith.cli.quantize_flags import QuantizeFlags, Scheme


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
    shape: Shapes = None
    pixels: Annotated[
        list[str] | None, repeated("INPUT", "Takes uint8 pixels, converted by --mean and --std")
    ] = None
    tune: Annotated[
        bool,
        typer.Option(
            "--tune",
            help="Time the kernels' candidates, and add the best to --tuning-file, "
            "by default OUTPUT.tuning.json.",
        ),
    ] = False
    quantize: Annotated[Scheme | None, typer.Option(help="Quantize first, by this scheme.")] = None

    def check(self, flags: QuantizeFlags, own: Collection[str] = ()) -> None:
        """Refuses quantization's flags without --quantize, but for the command's `own`."""
        unused = [name for name in flags.given(bool(self.pixels)) if name not in own]
        if unused and not self.quantize:
            raise typer.BadParameter("it needs --quantize int8", param_hint=unused[0])

    def shapes(self) -> dict[str, tuple[int | None, ...]]:
        return read_shapes(self.shape)
