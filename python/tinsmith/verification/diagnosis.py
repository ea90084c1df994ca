"""From a wrong output to the first wrong layer, the smallest model that shows it, and the cause."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from tinsmith._arrays import Array
from tinsmith.errors import Error
from tinsmith.graph.module import load
from tinsmith.verification import reference
from tinsmith.verification.conversion import IMPORT, QUANTIZATION, Conversion, Feeds
from tinsmith.verification.difference import Difference, compare, compare_outputs
from tinsmith.verification.onnx_pieces import OnnxGraph, described

_SWITCHES = ("winograd", "chains", "attention", "items", "concats", "epilogues", "elementwise")
# Each costs a compilation of a small model.
_MOST_SHRINKING_TRIALS = 100
# About eight units in the last place.
_NUDGE = 1e-6


@dataclass(frozen=True)
class Piece:
    """A model whose first output is judged. Any others only keep a fault alive."""

    model: onnx.ModelProto
    nodes: set[int]
    feeds: dict[str, Any]
    expected: list[Any]
    conversion: Conversion

    def typed_model(self) -> onnx.ModelProto:
        """With the types of the outputs, which ONNX's checker asks for."""
        for output, value in zip(self.model.graph.output, self.expected, strict=True):
            if isinstance(value, np.ndarray):
                output.CopyFrom(described(output.name, value))
        return self.model


@dataclass(frozen=True)
class Cause:
    """Where a mismatch starts, and what is responsible."""

    #: The first layer that diverges, and its operator.
    node: str
    operator: str
    #: "pass", "kernel", "import", "quantization", "precision", "rounding" or "reference". It is
    #: "unknown" if no part of the model shows the fault by itself.
    kind: str
    #: Of the pass or of the kernels.
    name: str
    explanation: str


class Search:
    def __init__(
        self, graph: OnnxGraph, feeds: Feeds, conversion: Conversion, engine: str, tolerance: float
    ) -> None:
        self.graph, self.feeds, self.conversion = graph, feeds, conversion
        self.engine, self.tolerance = engine, tolerance
        self._values: dict[str, Array] = {}

    def cut(self, outputs: Sequence[str], within: Collection[int] | None = None) -> Piece:
        outputs = list(dict.fromkeys(outputs))
        nodes = self.graph.ancestors(outputs, within)
        needed = self.graph.borders(nodes)
        needed += [x for x in outputs if self.graph.maker.get(x, -1) not in {-1, *nodes}]
        if missing := [name for name in needed if name not in self._values]:
            self._values.update(zip(missing, self.cut(missing).expected, strict=True))
        borders = {name: self._values[name] for name in needed}
        if not all(isinstance(value, np.ndarray) for value in borders.values()):
            raise Error("a piece cannot start at a sequence")
        model = self.graph.piece(outputs, nodes, borders)
        known = {**self.feeds, **borders}
        feeds = {x.name: known[x.name] for x in model.graph.input}
        conversion = self.conversion.for_piece(list(map(self.graph.title, nodes)), feeds)
        return Piece(model, nodes, feeds, reference.run_in(self.engine, model, feeds), conversion)

    def judge(self, piece: Piece, run: Callable[[], Sequence[Any]]) -> Difference | None:
        """None if it cannot run."""
        try:
            graph = load(piece.model, exportable=False)._graph
            return compare_outputs(graph, piece.feeds, run(), piece.expected, self.tolerance)[0]
        # A user's pass may not expect a piece's inputs.
        except Exception:
            return None

    def attempt(
        self, outputs: Sequence[str], within: Collection[int] | None = None
    ) -> tuple[bool | None, Piece | None]:
        """Whether the piece matches, if it can run, and the piece if it does not match."""
        with suppress(Error):
            piece = self.cut(outputs, within)
            if found := self.judge(
                piece, lambda: piece.conversion.results(piece.model, piece.feeds)
            ):
                return found.matches, None if found.matches else piece
        return None, None

    def narrow(self, output: str) -> Piece | None:
        """The smallest piece that was found to mismatch. It ends at the first wrong layer."""
        others = [name for name in self.graph.outputs if name != output]
        if piece := self.attempt([output])[1]:
            others = []
        elif not (others and (piece := self.attempt([output, *others])[1])):
            return None
        for name in others[:_MOST_SHRINKING_TRIALS]:
            fewer = [other for other in others if other != name]
            if smaller := self.attempt([output, *fewer])[1]:
                piece, others = smaller, fewer
        assert piece
        return self._shrunk(self._earliest(piece, others))

    def _earliest(self, piece: Piece, others: list[str]) -> Piece:
        """Bisects. Each trial ends the model at a layer, so the fusions before it stay."""

        def before(tensor: str) -> set[int]:
            return self.graph.ancestors([tensor]) - {self.graph.maker.get(tensor)}

        suspects = before(piece.model.graph.output[0].name)
        while suspects:
            node = sorted(suspects)[len(suspects) // 2]
            suspects.remove(node)
            verdicts = {x: self.attempt([x, *others]) for x in self.graph.results(node)}
            if wrong := [(name, found) for name, (_, found) in verdicts.items() if found]:
                name, piece = wrong[0]
                suspects &= before(name)
            elif all(matches for matches, _ in verdicts.values()):
                suspects -= self.graph.ancestors(verdicts)
        return piece

    def _shrunk(self, piece: Piece) -> Piece:
        """Feeds the reference's values ever nearer to the end."""
        outputs = [output.name for output in piece.model.graph.output]
        last = self.graph.maker.get(outputs[0])
        nodes = sorted(piece.nodes & self.graph.active, key=lambda node: (node != last, -node))
        for count in (2**i for i in range(len(nodes).bit_length()) if 2**i < len(nodes)):
            if smaller := self.attempt(outputs, nodes[:count])[1]:
                piece = smaller
                break
        for node in sorted(piece.nodes & self.graph.active - {last})[:_MOST_SHRINKING_TRIALS]:
            if node in piece.nodes:
                piece = self.attempt(outputs, piece.nodes - {node})[1] or piece
        return piece

    def layers(self) -> Iterator[tuple[int, Difference]]:
        """Each layer's error in one run, in which all of them are outputs and so fuse less."""
        nodes = sorted(self.graph.ancestors(self.graph.outputs) & self.graph.active)
        names = [name for node in nodes for name in self.graph.results(node)]
        with suppress(Exception):
            values = zip(names, self.cut(names).expected, strict=True)
            reals = [x for x, v in values if isinstance(v, np.ndarray) and v.dtype.kind == "f"]
            piece = self.cut(reals)
            results = piece.conversion.results(piece.model, piece.feeds)
            for name, actual, expected in zip(reals, results, piece.expected, strict=True):
                yield self.graph.maker[name], compare(name, actual, expected, self.tolerance)

    def explain(self, output: str, piece: Piece | None) -> Cause:
        tensor = piece.model.graph.output[0].name if piece else output
        node = self.graph.maker.get(tensor)
        title = tensor if node is None else self.graph.title(node)
        operator = "input or weight" if node is None else self.graph.nodes[node].op_type
        return Cause(title, operator, *(self._blame(piece, title) if piece else self._unknown()))

    def _unknown(self) -> tuple[str, str, str]:
        if self.conversion.scheme:
            advice = "check that the samples and the ranges suit these inputs"
            return QUANTIZATION, "", f"calibrated on these inputs it matches, so {advice}"
        return "unknown", "", "no part of the model could be made to show the fault by itself"

    def _is_right(self, piece: Piece, **options: Any) -> bool:
        conversion = piece.conversion.with_options(**options)
        found = self.judge(piece, lambda: conversion.results(piece.model, piece.feeds))
        return bool(found and found.matches)

    def _blame(self, piece: Piece, node: str) -> tuple[str, str, str]:
        step = self._first_wrong_step(piece)
        if step == QUANTIZATION:
            return step, "", "pass --calibration and a lower --max-error, or --exclude the layer"
        precision = piece.conversion.options.get("precision", "f32")
        if precision != "f32" and self._is_right(piece, precision="f32", keep_f32=()):
            remedy = (
                "--keep-f32" if piece.conversion.backend.takes("keep-f32") else "--precision f32"
            )
            return "precision", precision, f"{precision} is too coarse here; pass {remedy}"
        if self._amplifies_rounding(piece):
            text = "the reference moves as much when the inputs change in their last bits"
            return "rounding", "", f"{text}; try realistic inputs"
        if step == IMPORT and self._second_opinion_agrees(piece):
            text = f"{reference.EVALUATOR} agrees with Tinsmith"
            return "reference", "", f"{text}; the operator's specification decides"
        if step == IMPORT:
            return step, "", "the graph is wrong as it is imported, which is a fault of Tinsmith"
        if step:
            return "pass", step, "the graph is right before it, and wrong after it"
        artifact = piece.conversion.compile(piece.conversion.module(piece.model))
        kernels = artifact.info()["kernels"]
        own = [kernel for kernel in kernels if node in kernel["nodes"]] or kernels
        names = ", ".join(dict.fromkeys(f"{x['name']} on {x['device']}" for x in own))
        return (
            "kernel",
            names,
            f"the graph is right up to the generation of code{self._detour(piece)}",
        )

    def _first_wrong_step(self, piece: Piece) -> str | None:
        """By bisection, in the interpreter. A step that it cannot run is passed over."""
        steps, culprit = piece.conversion.history(piece.model), None
        while steps:
            middle = len(steps) // 2
            name, module = steps[middle]
            found = self.judge(piece, lambda module=module: module.interpret(piece.feeds))  # type: ignore[misc]
            if found is None or (
                math.isinf(found.error) and piece.conversion.backend.driver_format
            ):
                del steps[middle]
            elif found.matches:
                steps = steps[middle + 1 :]
            else:
                steps, culprit = steps[:middle], name
        return culprit

    def _amplifies_rounding(self, piece: Piece) -> bool:
        rng = np.random.default_rng(0)
        nudged = {
            name: np.asarray(x * (1 + _NUDGE * rng.choice([-1, 1], x.shape)), x.dtype)
            for name, x in piece.feeds.items()
            if isinstance(x, np.ndarray) and x.dtype.kind == "f"
        }
        theirs = self.judge(
            piece, lambda: reference.run_in(self.engine, piece.model, piece.feeds | nudged)
        )
        ours = self.judge(piece, lambda: piece.conversion.results(piece.model, piece.feeds))
        return bool(theirs and ours and not theirs.matches and theirs.error >= ours.error / 4)

    def _second_opinion_agrees(self, piece: Piece) -> bool:
        with suppress(Error):
            ours = piece.conversion.results(piece.model, piece.feeds)
            opinions = reference.second_opinions(piece.model, piece.feeds)
            return any(compare("", ours[0], x[0], self.tolerance).matches for x in opinions)
        return False

    def _detour(self, piece: Piece) -> str:
        if piece.conversion.backend.format("artifact")[0] == "foreign":
            return ""
        disabled = piece.conversion.options.get("disable", ())
        for switch in _SWITCHES:
            if self._is_right(piece, disable=[*disabled, switch]):
                return f"; --disable {switch} avoids the fault"
        return "; --no-tuned avoids the fault" if self._is_right(piece, tuned=False) else ""
