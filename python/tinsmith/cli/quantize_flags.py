"""The options that the commands which quantize share."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

import typer

from tinsmith.data.pictures import SUFFIXES, Pictures
from tinsmith.data.sample_files import list_files
from tinsmith.graph.module import Module
from tinsmith.quantization.calibration import Samples
from tinsmith.quantization.quantizer import Quantization, QuantizeOptions

Number = TypeVar("Number", int, float)
Scheme = Literal[
    "int8", "int8-static", "int8-dynamic", "int8-weights", "int4", "int4-weights", "int16"
]
Method = Literal["minmax", "percentile", "entropy", "mse"]


def _option(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


@dataclass(frozen=True)
class QuantizeFlags:
    """What is None or False is left to the defaults of `Module.quantize` and `Pictures`."""

    calibration: Annotated[
        Path | None,
        _option("A folder of .npy or .npz files or of pictures, or a .txt file.", "PATH"),
    ] = None
    tokenizer: Annotated[
        Path | None,
        _option("For a .txt file.  [default: the tokenizer.json beside the model]", "FILE"),
    ] = None
    method: Annotated[Method | None, _option("How ranges are chosen.  [default: mse]")] = None
    percentile: Annotated[
        float | None, _option("For the method of that name, which it implies.  [default: 99.999]")
    ] = None
    max_error: Annotated[
        float | None, _option("The error budget; inf for none.  [default: 0.1; 0.3 for int4]")
    ] = None
    exclude: Annotated[
        list[str] | None, _option("Keep layers in float; takes *, and may be repeated.", "NODE")
    ] = None
    ranges: Annotated[Path | None, _option("A saved table, instead of calibrating.", "FILE")] = None
    save_ranges: Annotated[Path | None, _option("Write the range table.", "FILE.json")] = None
    report: Annotated[
        Path | None, _option("Write a page that plots each layer's error.", "FILE.html")
    ] = None
    per_tensor: Annotated[bool, _option("One scale for each tensor.", None, "--per-tensor")] = False
    signed_activations: Annotated[
        bool, _option("int8 activations instead of uint8.", None, "--signed-activations")
    ] = False
    unsigned_weights: Annotated[
        bool, _option("Unsigned weights with zero points.", None, "--unsigned-weights")
    ] = False
    every_op: Annotated[
        bool, _option("Quantize between all ops, for other runtimes.", None, "--every-op")
    ] = False
    block_size: Annotated[int | None, _option("int4 weights to a scale.  [default: 32]")] = None
    no_equalize: Annotated[bool, _option("Leave channels unscaled.", None, "--no-equalize")] = False
    no_correct_bias: Annotated[
        bool, _option("Leave biases uncorrected.", None, "--no-correct-bias")
    ] = False
    no_compensate: Annotated[
        bool, _option("Round each int4 weight by itself.", None, "--no-compensate")
    ] = False
    size: Annotated[str | None, _option("Of pictures.  [default: the model's]", "H,W")] = None
    resize: Annotated[
        str | None, _option("Scale pictures to this before their centre is cut out.", "H,W")
    ] = None
    mean: Annotated[str | None, _option("Taken from pictures.  [default: 0]", "R,G,B")] = None
    std: Annotated[str | None, _option("Divides pictures.  [default: 1]", "R,G,B")] = None
    white: Annotated[float | None, _option("The value of white in pictures.  [default: 1]")] = None
    full_scale: Annotated[
        float | None, _option("The stored white of pictures with more than 8 bits.")
    ] = None
    channel_order: Annotated[
        Literal["rgb", "bgr"] | None, _option("Of the model's input.  [default: rgb]")
    ] = None

    def given(self, beside_pixels: bool = False) -> list[str]:
        """The flags that were given, or `beside_pixels` those that --pixels does not take too."""
        return [
            "--" + one.name.replace("_", "-")
            for one in fields(self)
            if getattr(self, one.name) is not one.default
            and not (beside_pixels and one.name in self.pixel_conversion())
        ]

    def outputs(self) -> list[Path]:
        return [path for path in (self.save_ranges, self.report) if path]

    def pixel_conversion(self) -> dict[str, Any]:
        return _without_none(
            mean=_numbers(self.mean, float, "--mean"),
            std=_numbers(self.std, float, "--std"),
            white=self.white,
            channel_order=self.channel_order,
        )

    def samples(self, has_pixels: bool) -> Samples | None:
        sizes = _without_none(
            size=_numbers(self.size, int, "--size"),
            resize=_numbers(self.resize, int, "--resize"),
            full_scale=self.full_scale,
        )
        options = sizes | self.pixel_conversion()
        if not options:
            return self.calibration
        if has_pixels and not sizes and not _has_pictures(self.calibration):
            return self.calibration
        if self.calibration is None:
            raise typer.BadParameter("the options for pictures need it", param_hint="--calibration")
        return Pictures(self.calibration, **options)

    def options(self) -> QuantizeOptions:
        chosen = _without_none(
            method=self.method or (None if self.percentile is None else "percentile"),
            percentile=self.percentile,
            block_size=self.block_size,
        )
        return cast(QuantizeOptions, chosen) | QuantizeOptions(
            ranges=self.ranges,
            tokenizer=self.tokenizer,
            exclude=self.exclude or (),
            max_error=self.max_error,
            per_tensor=self.per_tensor,
            signed_activations=self.signed_activations,
            unsigned_weights=self.unsigned_weights,
            every_op=self.every_op,
            equalize=not self.no_equalize,
            correct_bias=not self.no_correct_bias,
            compensate=not self.no_compensate,
            measure_layers=self.report is not None,
            progress=True,
        )

    def apply(
        self,
        module: Module,
        scheme: str,
        target: str,
        has_pixels: bool = False,
        states: Iterable[str] | None = None,
        check_support: bool = False,
    ) -> Quantization:
        options = self.options() | QuantizeOptions(
            target=target, states=states, check_support=check_support
        )
        return module.quantize(self.samples(has_pixels), scheme, **options)

    def save(self, quantization: Quantization) -> None:
        if self.save_ranges:
            quantization.save_ranges(self.save_ranges)
        if self.report:
            quantization.save_report(self.report)


def _has_pictures(folder: Path | None) -> bool:
    return folder is not None and any(
        path.suffix.lower() in SUFFIXES for path in list_files(folder)
    )


def _without_none(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _numbers(text: str | None, kind: type[Number], flag: str) -> list[Number] | None:
    try:
        return None if text is None else [kind(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter(
            f"expected numbers between commas, not {text!r}", param_hint=flag
        ) from None
