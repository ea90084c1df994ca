"""`verify`, which runs a compiled model beside a reference, and what it finds."""

from __future__ import annotations

import importlib.util
import inspect
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tinsmith import _core, _samples
from tinsmith._arrays import dense, from_stored
from tinsmith.compiler import compilation
from tinsmith.compiler.options import OPTIONS
from tinsmith.compiler.specialization import Specialization
from tinsmith.data.containers import Containers
from tinsmith.data.decoder_lengths import Step
from tinsmith.data.decoders import present_of
from tinsmith.data.files import save_arrays
from tinsmith.errors import Error
from tinsmith.graph.module import Module, Shapes, Source
from tinsmith.graph.passes import Pipeline
from tinsmith.info import ArtifactInfo
from tinsmith.quantization import calibration
from tinsmith.quantization.calibration import Samples
from tinsmith.quantization.quantizer import QuantizeOptions
from tinsmith.runtime.artifact import Artifact
from tinsmith.verification.conversion import QUANTIZATION, Conversion, Feeds
from tinsmith.verification.difference import ROUNDING, Difference, compare, compare_outputs
from tinsmith.verification.page import render

if TYPE_CHECKING:
    from tinsmith.verification.diagnosis import Cause, Piece, Search
    from tinsmith.verification.onnx_pieces import OnnxGraph

_TOLERANCES = {"f32": ROUNDING, "f16": 1e-2, "bf16": 5e-2, "requantized": 5e-2, "quantized": 0.2}
# Twice that scheme's error budget, since it also covers a KV cache.
_TOLERANCES["int4"] = 0.6
# How many times the reference's own error from int8 activations another rounding may have.
_INT8_SLACK = 3
# A prompt and a token after it take different kernels, and in a merged decoder different branches.
_DECODER_STEPS = [Step(past=0, fresh=24), Step(past=24, fresh=1)]
_FLOAT16, _BFLOAT16 = 10, 16
# Those of `compile` that change what the model takes and gives, or that leave nothing to run.
_NOT_VERIFIED = {"constants", "outputs", "keep", "keep_unknown_ops", "custom_ops", "emit", "name"}
_NOT_VERIFIED |= {keyword for keyword, option in OPTIONS.items() if option.is_off_when_verifying}


@dataclass(frozen=True)
class Verification:
    """What `verify` found. Printing it gives a summary, and it is true if all outputs match."""

    model: str
    #: What ran the compiled model, and the engine that it is compared with.
    ran_on: str
    reference: str
    #: Where the inputs are from.
    data: str
    tolerance: float
    outputs: list[Difference]
    #: Of the first output that does not match.
    cause: Cause | None
    _search: Search = field(repr=False, compare=False)
    _piece: Piece | None = field(repr=False, compare=False)
    #: Under the scheme int4, the largest error of an output beside the float model's.
    loss: float | None = None

    def __bool__(self) -> bool:
        return all(output.matches for output in self.outputs)

    def save_reproducer(self, path: str | os.PathLike[str]) -> int:
        """Writes the smallest model that was found to mismatch, and gives its count of nodes.

        Its inputs go to a file of the same name with the suffix ".npz".
        """
        if not self._piece:
            raise Error(f"{self.model}: there is no mismatch that a part of the model shows")
        if Path(path).suffix == ".npz":
            raise Error(f"{path}: name the model, such as small.onnx; its inputs go beside it")
        save_arrays(Path(path).with_suffix(".npz"), self._piece.feeds)
        _core.write_file(os.fsencode(path), self._piece.typed_model().SerializeToString())
        return len(self._piece.nodes)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Writes a page with the verdict and each layer's error, for which it compiles again."""
        graph = self._search.graph
        layers = [(graph.title(n), graph.nodes[n].op_type, x) for n, x in self._search.layers()]
        page = render(self.model, self._facts(), self.outputs, layers)
        _core.write_file(os.fsencode(path), page.encode(errors="backslashreplace"))

    def _facts(self) -> dict[str, str]:
        wrong = sum(not output.matches for output in self.outputs)
        verdict = f"{wrong} of {len(self.outputs)} outputs differ" if wrong else "all outputs match"
        facts = {
            "Ran on": self.ran_on,
            "Reference": self.reference,
            "Inputs": self.data,
            "Result": f"{verdict}, at a tolerance of {self.tolerance:g}",
        }
        if self.loss is not None:
            facts["Loss"] = (
                f"beside the float model, the worst output has an error of {self.loss:.2g}"
            )
        if cause := self.cause:
            facts["Layer"] = f"{cause.node} ({cause.operator}) is the first that diverges"
            facts["Cause"] = f"{cause.kind} {cause.name}".strip() + f": {cause.explanation}"
        return facts

    def __str__(self) -> str:
        width = max(
            len(output.name) for output in [*self.outputs, Difference("output", 0, 0, True)]
        )
        lines = [f"{'output':<{width}}    error  largest"]
        for x in self.outputs:
            verdict = "ok" if x.matches else f"MISMATCH {x.remark}".strip()
            lines.append(f"{x.name:<{width}}  {x.error:7.1e}  {x.largest:7.1e}  {verdict}")
        facts = [f"{key + ':':<11}{value}" for key, value in self._facts().items()]
        return "\n".join([*lines, "", *facts])


def verify(
    source: Source,
    target: str = "cpu",
    *,
    inputs: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    shapes: Shapes | None = None,
    passes: Pipeline = (),
    quantize: str | None = None,
    samples: Samples | None = None,
    quantize_options: QuantizeOptions | None = None,
    pixels: Mapping[str, Mapping[str, Any]] | None = None,
    session_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Verification:
    """Compiles an ONNX model, and runs it beside an independent reference.

    Inputs that are not given are the first of the `samples`, or else generated. `quantize` names a
    scheme for `Module.quantize`, and `pixels` has by input the options of `Module.take_pixels`.
    The other `options` are those of `compile`.
    """
    if missing := [name for name in ("onnx", "onnxruntime") if not importlib.util.find_spec(name)]:
        raise Error(f"verifying needs a reference; run: pip install {' '.join(missing)}")
    from tinsmith.verification import onnx_pieces

    known = inspect.signature(compilation.compile).parameters.keys() - _NOT_VERIFIED
    for name in options.keys() - known:
        raise Error(f"verify has no option {name!r}")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise Error(f"a tolerance is a relative error such as 0.001, not {tolerance}")
    if samples is not None and not quantize:
        raise Error("samples are for quantization; pass a scheme as `quantize`")

    given, plain = Specialization(shapes or {}).load_for(source, inputs or {})
    if isinstance(samples, Iterator):
        samples = list(samples)
    conversion = Conversion(
        target,
        given.shapes,
        passes,
        quantize,
        samples,
        quantize_options or {},
        pixels or {},
        options,
        session_options or {},
        given.constants,
    )
    first = {} if samples is None else _first_sample(plain, samples, conversion)
    steps: dict[str, Module] = {}
    is_int4 = quantize == "int4" and tolerance is None
    module = conversion.module(source, steps.__setitem__ if is_int4 else None, is_whole=True)
    first = {name: array for name, array in first.items() if name not in conversion.pixels}
    run = _Run(
        plain, module, conversion.compile(module), conversion, first, given.remaining(inputs or {})
    )
    graph = onnx_pieces.OnnxGraph(source)
    if not is_int4:
        return run.beside(graph, conversion, tolerance)

    # Four bits lose so much that a fault could hide in the loss, so the two are judged apart.
    lossy = run.beside(graph, conversion, _TOLERANCES["int4"], judges_decisions=False)
    if not lossy:
        return lossy
    try:
        quantized = onnx_pieces.OnnxGraph(steps[QUANTIZATION].to_onnx())
    except Error as error:
        return replace(lossy, reference=f"{lossy.reference}, on the float model only: {error}")
    quantized.name = graph.name
    found = run.beside(quantized, replace(conversion, scheme=None, samples=None), None)
    loss = _worst_error(lossy.outputs)
    return replace(found, reference=f"{found.reference}, on the quantized model", loss=loss)


@dataclass(frozen=True)
class _Run:
    """A compiled model, and the inputs that are known for it."""

    #: As it was imported, and as it was compiled.
    plain: Module
    module: Module
    artifact: Artifact
    conversion: Conversion
    sample: Feeds
    inputs: Feeds

    def beside(
        self,
        graph: OnnxGraph,
        for_pieces: Conversion,
        tolerance: float | None,
        judges_decisions: bool = True,
    ) -> Verification:
        from tinsmith.verification import diagnosis, reference

        plain, conversion, info = self.plain, self.conversion, self.artifact.info()
        given, names = {**self.sample, **self.inputs}, Containers(plain.outputs).names
        usual = _usual_tolerance(graph, for_pieces, info) if tolerance is None else tolerance
        presents: dict[str, Any] = {}
        trials = []
        for feeds in _trials(self.module, given, _samples.Hints.of(info, self.module._graph)):
            feeds |= _pasts_from(presents, feeds, given)
            results = conversion.run(self.module, self.artifact, feeds)
            for name in conversion.pixels:
                port = plain.inputs[name]
                feeds[name] = conversion.as_floats(name, port.shape, feeds[name]).astype(port.dtype)
            unpinned, feeds = feeds, {**feeds, **conversion.constants}
            engine, expected = reference.run_whole(graph, feeds)
            if len(results) != len(expected):
                raise Error(f"{graph.name}: a pass changed the outputs, so they cannot be compared")
            presents = dict(zip(names, expected, strict=True))
            tolerances = dict.fromkeys(names, usual)
            if tolerance is None and (rounded := reference.with_int8_activations(graph, feeds)):
                theirs = compare_outputs(plain._graph, unpinned, rounded, expected, ROUNDING)
                tolerances = {name: max(x, usual) for name, x in _int8_tolerances(theirs).items()}
            if judges_decisions:
                outputs = compare_outputs(plain._graph, unpinned, results, expected, tolerances)
            else:
                outputs = [compare(*x, usual) for x in zip(names, results, expected, strict=True)]
            wrong = [output.name for output in outputs if not output.matches]
            trials.append((feeds, outputs, tolerances))
            if wrong:
                break
        else:
            feeds, outputs, tolerances = max(trials, key=lambda trial: _worst_error(trial[1]))

        tolerance = tolerances[wrong[0]] if wrong else max(tolerances.values(), default=usual)
        search = diagnosis.Search(graph, feeds, for_pieces, engine, tolerance)
        piece = cause = None
        if wrong:
            piece = search.narrow(wrong[0])
            cause = search.explain(wrong[0], piece)
        data = _describe_inputs(feeds, self.inputs, self.sample)
        ran_on = conversion.describe(self.artifact)
        return Verification(
            graph.name, ran_on, engine, data, tolerance, outputs, cause, search, piece
        )


def _worst_error(outputs: Sequence[Difference]) -> float:
    return max((output.error for output in outputs), default=0)


def _first_sample(module: Module, samples: Samples, conversion: Conversion) -> dict[str, Any]:
    states = conversion.options.get("states") or ()
    states = [states] if isinstance(states, str) else states
    tokenizer = conversion.quantize_options.get("tokenizer")
    with ExitStack() as cleanup:
        data = calibration.open_data(
            samples, module._graph, cleanup, states, Path(tokenizer) if tokenizer else None
        )
        for _, arrays in data.feeds():
            return dict(zip(module.inputs, arrays, strict=True))
    return {}


def _trials(module: Module, given: Feeds, hints: _samples.Hints) -> Iterator[dict[str, Any]]:
    """One set of inputs, or two for a decoder whose lengths are left open."""
    shapes = None
    for step in _DECODER_STEPS:
        feeds = _complete(module, given, replace(hints, step=step))
        before, shapes = shapes, [getattr(value, "shape", None) for value in feeds.values()]
        if shapes != before:
            yield feeds


def _pasts_from(outputs: Feeds, feeds: Feeds, given: Feeds) -> dict[str, Any]:
    """The cache that a prompt left. After a random one, a model amplifies any rounding."""
    presents = {name: outputs.get(present_of(name)) for name in feeds.keys() - given.keys()}
    return {
        name: x
        for name, x in presents.items()
        if isinstance(x, np.ndarray)
        and (x.shape, x.dtype) == (feeds[name].shape, feeds[name].dtype)
    }


def _complete(module: Module, given: Feeds, hints: _samples.Hints) -> dict[str, Any]:
    containers = Containers(module.inputs)
    for name in containers.open_ranks:
        raise Error(f"the model does not state the rank of the input {name!r}; give its --shape")
    signature = [
        {"name": name, "shape": list(value.shape), "dtype": value.dtype}
        for name, value in module.inputs.items()
        if name in containers.names and not containers.kinds(name)
    ]
    whole = {name: value for name, value in given.items() if containers.kinds(name)}
    arrays = {
        name: dense(value, f"input {name!r}", x.dtype if (x := module.inputs.get(name)) else None)
        for name, value in given.items()
        if name not in whole
    }
    arrays = from_stored(
        arrays, {name: x.dtype.name for name, x in module.inputs.items() if name in arrays}
    )
    return _samples.complete(signature, arrays, {}, hints) | whole


def _describe_inputs(feeds: Feeds, given: Feeds, sample: Feeds) -> str:
    def origin(name: str) -> str:
        return "given" if name in given else "the first sample" if name in sample else "generated"

    def kind(name: str) -> tuple[str, str]:
        """The layers of a KV cache are alike, and are listed once."""
        form = f"{list(getattr(feeds[name], 'shape', ()))} ({origin(name)})"
        return re.sub(r"\.\d+\..*", ".*", name), form

    kinds = Counter(map(kind, feeds))
    titles = {kind(name): name if kinds[kind(name)] == 1 else kind(name)[0] for name in feeds}
    return ", ".join(f"{title} {form}" for (_, form), title in titles.items())


def _int8_tolerances(theirs: Sequence[Difference]) -> dict[str, float]:
    """By output, from how far ONNX Runtime moves when it rounds activations to int8."""
    # For some processors and blocks it has no such kernel, and stays in floats.
    if all(x.error <= ROUNDING for x in theirs):
        return {x.name: _TOLERANCES["requantized"] for x in theirs}
    least, most = _TOLERANCES["f16"], _TOLERANCES["quantized"]
    return {x.name: float(f"{min(max(_INT8_SLACK * x.error, least), most):.2g}") for x in theirs}


def _usual_tolerance(graph: OnnxGraph, conversion: Conversion, info: ArtifactInfo) -> float:
    types = graph.element_types()
    kinds = [conversion.options.get("precision", "f32")]
    kinds += ["f16"] * (_FLOAT16 in types) + ["bf16"] * (_BFLOAT16 in types)
    kinds += ["f16"] * any(state["dtype"] == "float16" for state in info["states"])
    # Either side may round a tie the other way, and the unit travels on.
    if any("QuantizeLinear" in x.op_type or x.op_type.startswith("QLinear") for x in graph.nodes):
        kinds.append("requantized")
    return max(_TOLERANCES[kind] for kind in kinds + ["quantized"] * bool(conversion.scheme))
