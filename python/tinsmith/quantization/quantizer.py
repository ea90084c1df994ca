"""Post-training quantization, and the account of what it did."""

from __future__ import annotations

import os
import warnings
import weakref
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from tinsmith import _core
from tinsmith.errors import Error
from tinsmith.quantization import calibration
from tinsmith.quantization.calibration import Data, Feed, Samples
from tinsmith.quantization.measurements import PartError, QuantizedLayer
from tinsmith.quantization.page import render

# How many raised or excluded layers a summary names.
_MOST_LISTED = 12
# How many frames above `Recipe.follow` the user's code is, counted as warnings do.
_CALLER_OF_COMPILE = 6


class QuantizeOptions(TypedDict, total=False):
    """The keyword arguments of `Module.quantize`, which docs/quantization.md explains."""

    target: str
    method: str
    percentile: float
    ranges: str | os.PathLike[str] | None
    tokenizer: str | os.PathLike[str] | None
    states: Iterable[str] | None
    exclude: Sequence[str]
    max_error: float | None
    per_tensor: bool
    signed_activations: bool
    unsigned_weights: bool
    every_op: bool
    block_size: int
    equalize: bool
    correct_bias: bool
    compensate: bool
    measure_layers: bool
    check_support: bool
    progress: bool


@dataclass(frozen=True)
class Quantization:
    """What `Module.quantize` did. Printing it gives a summary."""

    model: str
    scheme: str
    #: The calibration method; None if no range was chosen from samples.
    method: str | None
    #: How many samples there were, and where from.
    samples: int
    data: str
    #: How many tensors had their channels rescaled.
    equalized: int
    #: How many layers had their rounding errors compensated.
    compensated: int
    #: Of the worst output or part of one, against the float model on the samples; None if
    #: unmeasured.
    error: float | None
    budget: float
    parts: list[PartError] = field(repr=False)
    layers: list[QuantizedLayer] = field(repr=False)
    #: The range table as JSON.
    ranges: str = field(repr=False)

    def save_ranges(self, path: str | os.PathLike[str]) -> None:
        """Writes the range table, which can be edited and then stand in for calibration."""
        _core.write_file(os.fsencode(path), self.ranges)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Writes a page that plots each layer's range and, with `measure_layers`, its error."""
        page = render(self.model, self._facts(), self.layers)
        _core.write_file(os.fsencode(path), page.encode(errors="backslashreplace"))

    def _facts(self) -> dict[str, str]:
        counts = Counter(layer.precision for layer in self.layers)
        work = sum(layer.multiplications for layer in self.layers)
        integer = sum(
            layer.multiplications
            for layer in self.layers
            if layer.precision in ("static", "dynamic", "int16")
        )
        facts = {
            "Scheme": self.scheme + (f", {self.method} ranges" if self.method else ""),
            "Samples": f"{self.samples} {self.data}".strip() if self.samples else "none",
            "Layers": ", ".join(f"{count} {name}" for name, count in counts.most_common()),
        }
        if integer:
            facts["Layers"] += f"; {integer / work:.0%} of their multiplications are in integers"
        if narrow := sum(layer.four_bit_weights for layer in self.layers):
            facts["Weights"] = f"{narrow / sum(x.weights for x in self.layers):.0%} in four bits"
        if self.compensated:
            facts["Weights"] += f"; the errors of {self.compensated} layers are compensated"
        if self.equalized:
            facts["Equalised"] = f"the channels of {self.equalized} tensors"
        if self.error is not None:
            worst = max(self.parts, key=lambda part: part.error)
            facts["Error"] = (
                f"{self.error:.4f} in {worst}, against float on the samples; "
                f"the budget is {self.budget * worst.slack:g}"
            )
            if deciding := [part for part in self.parts if part.changed is not None]:
                worst = max(deciding, key=lambda part: part.changed or 0)
                facts["Decisions"] = f"{worst.changed:.1%} change in {worst}, near ties aside"
        elif self.samples:
            facts["Error"] = "not measured, as an unknown op comes before every output"
        else:
            facts["Error"] = "not measured; --calibration gives it samples"
        return facts

    def __str__(self) -> str:
        lines = [f"{key + ':':<11}{value}" for key, value in self._facts().items()]
        odd = [layer for layer in self.layers if layer.reason]
        lines += [f"  {one.precision:<9}{one.name} ({one.reason})" for one in odd[:_MOST_LISTED]]
        if len(odd) > _MOST_LISTED:
            lines.append(f"  and {len(odd) - _MOST_LISTED} more, which --report lists")
        return "\n".join(lines)


class _Display:
    """One line on the standard error stream for each step."""

    def __init__(self, shown: bool | None) -> None:
        console = Console(stderr=True)
        self.bars = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not (console.is_terminal and shown is not False),
        )
        self._logs = bool(shown) and not console.is_terminal
        self._task = self.bars.add_task("", count="")
        self._activity = ""
        self._sample_count = 0

    def show(self, activity: str, done: int, total: int) -> None:
        if activity != self._activity:
            self._activity = activity
            self.bars.remove_task(self._task)
            self._task = self.bars.add_task(activity, total=total or None, count="")
            if self._logs:
                self.bars.console.print(activity + (f": {total} to go" if total else ""))
        count = f"{done}/{total}" if total else str(done or "")
        self.bars.update(self._task, completed=done, count=count)

    def track(self, data: Data, activity: str) -> Iterator[Feed]:
        done = 0
        for feed in data.feeds():
            self.show(activity, done, self._sample_count)
            yield feed
            done += 1
        self._sample_count = done


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a graph was quantized, so that it can be done again once the target is known."""

    original: _core.Graph
    data: Data
    #: Of the samples as they were then.
    checksum: int
    scheme: str
    options: QuantizeOptions
    #: The quantized graph as text, which names its weights.
    result: str

    def describes(self, graph: _core.Graph) -> bool:
        return graph.print(False) == self.result

    def follow(self, target: str) -> _core.Graph:
        graph = self.original.clone()
        remedy = f"pass target={target!r} to Module.quantize"
        if _checksum(self.data.feeds()) != self.checksum:
            raise Error(
                f"{graph.name()}: {target} needs its own scales, but the samples have changed "
                f"since the module was quantized; {remedy}"
            )
        found = _quantize(graph, self.data, self.scheme, {**self.options, "target": target})
        warnings.warn(
            f"{graph.name()} was quantized again, as {target} needs its own scales. To do it once, "
            f"{remedy}. The file has:\n{found}",
            stacklevel=_CALLER_OF_COMPILE,
        )
        return graph


def _checksum(feeds: Iterator[Feed]) -> int:
    checksum = 0
    for _, arrays in feeds:
        for array in arrays:
            checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


def quantize(
    graph: _core.Graph, samples: Samples | None, scheme: str, options: QuantizeOptions
) -> tuple[Quantization, Recipe | None]:
    _settings(options)
    if samples is None:
        return _quantize(graph, None, scheme, options), None
    with ExitStack() as cleanup:
        states, tokenizer = options.get("states") or (), options.get("tokenizer")
        states = [states] if isinstance(states, str) else states
        data = calibration.open_data(
            samples, graph, cleanup, states, Path(tokenizer) if tokenizer else None
        )
        if options.get("target") or options.get("ranges") or scheme not in ("int8", "int8-static"):
            return _quantize(graph, data, scheme, options), None
        original = graph.clone()
        found = _quantize(graph, data, scheme, options)
        checksum = _checksum(data.feeds())
        recipe = Recipe(original, data, checksum, scheme, options, graph.print(False))
        weakref.finalize(recipe, cleanup.pop_all().close)
        return found, recipe


def _quantize(
    graph: _core.Graph, data: Data | None, scheme: str, options: QuantizeOptions
) -> Quantization:
    settings = _settings(options)
    display = _Display(options.get("progress"))
    with ExitStack() as cleanup:
        if not display.bars.disable:
            cleanup.enter_context(display.bars)
        iterate = None if data is None else lambda activity: display.track(data, activity)
        found = _core.quantize(graph, {**settings, "scheme": scheme}, iterate, display.show)
    if found["scheme"] not in ("int8-static", "int16") or options.get("ranges"):
        found["method"] = None
    found["layers"] = [QuantizedLayer(**layer) for layer in found["layers"]]
    found["parts"] = [PartError(**part) for part in found["parts"]]
    found["error"] = max((part.error for part in found["parts"]), default=None)
    return Quantization(model=graph.name(), data=data.description if data else "", **found)


def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
    for name in options.keys() - QuantizeOptions.__optional_keys__:
        known = ", ".join(QuantizeOptions.__annotations__)
        raise Error(f"quantization has no option {name!r}; it has {known}")
    settings = dict(options)
    if isinstance(options.get("ranges"), os.PathLike | str):
        settings["ranges"] = os.fsencode(options["ranges"])
    if isinstance(options.get("exclude"), str):
        settings["exclude"] = [options["exclude"]]
    return settings
