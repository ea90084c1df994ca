"""The options that cut an ONNX model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import typer

from tinsmith.data.files import is_onnx

CutOutputs = Annotated[
    list[str] | None,
    typer.Option(
        "--outputs", metavar="TENSOR,...", help="Cut the model: make these tensors its outputs."
    ),
]


class Cut(TypedDict, total=False):
    """Keywords of `tinsmith.load`; none for a whole model."""

    inputs: list[str]
    outputs: list[str]


def _names(lists: Iterable[str] | None) -> list[str]:
    """A backslash comes before a comma that is part of a name."""
    return [x.replace("\\,", ",") for text in lists or () for x in re.split(r"(?<!\\),", text)]


@dataclass(frozen=True)
class CutFlags:
    cut_inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--inputs", metavar="TENSOR,...", help="Cut the model: make these tensors its inputs."
        ),
    ] = None
    cut_outputs: CutOutputs = None

    def of(self, model: Path) -> Cut:
        if not (self.cut_inputs or self.cut_outputs):
            return Cut()
        if model.is_file() and not is_onnx(model):
            raise typer.BadParameter(
                "--inputs and --outputs cut an ONNX model, before it is compiled"
            )
        inputs = _names(self.cut_inputs)
        for name in inputs:
            if name.endswith((".npy", ".npz")) and Path(name.rpartition("=")[2]).is_file():
                raise typer.BadParameter(
                    "it names tensors to cut at; data is given as --input NAME=FILE.npy",
                    param_hint="--inputs",
                )
        return Cut(inputs=inputs, outputs=_names(self.cut_outputs))
