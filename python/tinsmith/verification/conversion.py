"""The steps from a model to its results, so that they can be repeated on pieces of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any

import numpy as np

from tinsmith import _core, drivers
from tinsmith._arrays import Array
from tinsmith.compiler import compilation
from tinsmith.compiler.options import OPTIONS
from tinsmith.data.labels import onnx_type
from tinsmith.errors import Error
from tinsmith.graph.module import Module, Shapes, Source, load
from tinsmith.graph.passes import Pipeline
from tinsmith.graph.schedule import Schedule
from tinsmith.info import TensorInfo
from tinsmith.quantization.calibration import Samples
from tinsmith.quantization.quantizer import QuantizeOptions
from tinsmith.runtime.artifact import Artifact
from tinsmith.runtime.session import ArtifactSession

Feeds = Mapping[str, Any]
IMPORT, QUANTIZATION = "import", "quantization"
_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class Conversion:
    target: str
    shapes: Shapes
    passes: Pipeline
    scheme: str | None
    samples: Samples | None
    quantize_options: QuantizeOptions
    #: By input, the options of `Module.take_pixels`.
    pixels: Mapping[str, Mapping[str, Any]]
    #: Those of `compile` and of `Session`.
    options: Mapping[str, Any] = field(default_factory=dict)
    session_options: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def backend(self) -> _core.Backend:
        """For its properties, so with the default options."""
        return _core.Backend(self.target)

    def with_options(self, **options: Any) -> "Conversion":
        return replace(self, options={**self.options, **options})

    def for_piece(self, nodes: Collection[str], feeds: Feeds) -> "Conversion":
        """Without the options that name what the piece lacks. It calibrates on its inputs."""

        def present(patterns: Collection[str]) -> list[str]:
            return [x for x in patterns if any(x == n or fnmatchcase(n, x) for n in nodes)]

        quantize_options = self.quantize_options.copy()
        quantize_options["exclude"] = present(quantize_options.get("exclude", ()))
        quantize_options["progress"] = quantize_options["measure_layers"] = False
        quantize_options["tokenizer"] = None
        return replace(
            self.with_options(
                states=None, dims=None, keep_f32=present(self.options.get("keep_f32", ()))
            ),
            shapes={name: shape for name, shape in self.shapes.items() if name in feeds},
            constants={name: value for name, value in self.constants.items() if name in feeds},
            samples=None if self.samples is None else [feeds],
            quantize_options=quantize_options,
            pixels={},
        )

    def module(
        self,
        source: Source,
        note: Callable[[str, Module], None] | None = None,
        *,
        is_whole: bool = False,
    ) -> Module:
        """What is compiled. `note` gets the name of each step, and a module as that left it.

        Only in the whole model is a pattern expected to match.
        """

        def done(step: str) -> None:
            if note:
                note(step, module.clone())

        module = load(source, shapes=self.shapes, constants=self.constants, exportable=False)
        done(IMPORT)
        if self.scheme:
            options = self.quantize_options.copy()
            options["target"] = self.target
            options["check_support"] = True
            options["states"] = self.options.get("states")
            module.quantize(self.samples, self.scheme, **options)
            done(QUANTIZATION)
        for name, conversion in self.pixels.items():
            module.take_pixels(name, **conversion)
        schedule = Schedule(self.passes or ())
        for position, step in enumerate(schedule.steps):
            run = partial(schedule.run_step, position, module)
            if note and isinstance(step, str):
                for name, graph in module._graph.trace(run):
                    note(name, Module._of(graph))
            else:
                run()
                done(step if isinstance(step, str) else step.name)
        if is_whole:
            schedule.report(module.name)
        return module

    def history(self, source: Source) -> list[tuple[str, Module]]:
        """Each step up to the generation of code, with the module that it left."""
        steps: list[tuple[str, Module]] = []
        module = self.module(source, lambda *step: steps.append(step))
        traced = module._graph.trace(lambda: self.compile(module))
        return steps + [(name, Module._of(graph)) for name, graph in traced]

    def compile(self, module: Module) -> Artifact:
        off: dict[str, Any] = {x: False for x in OPTIONS if OPTIONS[x].is_off_when_verifying}
        return compilation.compile(module, self.target, **self.options, **off)

    def runner(self, module: Module, artifact: Artifact) -> Callable[[Feeds], list[Any]]:
        """It takes and gives tensors as the module does, whatever an NPU's ports made of them."""
        session = ArtifactSession(artifact, **self.session_options)
        if not self.backend.driver_format:
            return partial(session.run, [x.name for x in session.get_outputs()])
        info = artifact.info()
        is_last = [self.options.get(f"{side}_layout") == "nhwc" for side in ("input", "output")]

        def run(feeds: Feeds) -> list[Any]:
            given = {x["name"]: _for_port(feeds[x["name"]], x, is_last[0]) for x in info["inputs"]}
            results = session.run(None, given)
            # A session leaves out the file's last outputs, which count the rows of others.
            ports = zip(results, info["outputs"], module.outputs.values(), strict=False)
            return [_from_port(*port, is_last[1]) for port in ports]

        return run

    def run(self, module: Module, artifact: Artifact, feeds: Feeds) -> list[Any]:
        unpinned = {name: value for name, value in feeds.items() if name not in self.constants}
        return self.runner(module, artifact)(unpinned)

    def results(self, source: Source, feeds: Feeds) -> list[Any]:
        module = self.module(source)
        return self.run(module, self.compile(module), feeds)

    def describe(self, artifact: Artifact) -> str:
        """What runs it here."""
        if kind := self.backend.driver_format:
            stage = f" before {self.backend.tool.title()}" if self.backend.tool else ""
            return f"{self.target}{stage}, in {drivers.defaults()[kind]}"
        info = ArtifactSession(artifact, **self.session_options).info()
        [variant] = [one for one in info["variants"] if one["selected"]]
        return f"{self.target} ({info['device']['name'] if info['device'] else variant['cpu']})"

    def as_floats(self, name: str, shape: Sequence[int | str], array: Array) -> Array:
        """What a model, whose input has this shape, is to make of uint8 pixels."""
        options = self.pixels[name]
        if options.get("channel_order", "rgb").lower() == "bgr":
            array = array[..., ::-1]
        real = array * (options.get("white", 1) / 255) - np.asarray(options.get("mean", 0))
        real = real / np.asarray(options.get("std", 1))
        if len(shape) >= 3 and shape[-3] == array.shape[-1]:
            real = np.moveaxis(real, -1, -3)
        return np.ascontiguousarray(real)


def _for_port(array: Array, port: TensorInfo, may_be_last: bool) -> Array:
    if may_be_last and array.ndim == 4 and list(array.transpose(_TO_LAST).shape) == port["shape"]:
        array = array.transpose(_TO_LAST)
    if array.dtype.kind != "f" or np.dtype(port["dtype"]).kind == "f":
        return array
    if "scale" not in port:
        raise Error(f"the scale of input {port['name']!r} is unknown; pass --input-type float32")
    limits = np.iinfo(port["dtype"])
    units = np.rint(array / port["scale"]) + port["zero_point"]
    return np.asarray(np.clip(units, limits.min, limits.max), port["dtype"])


def _from_port(array: Array, port: TensorInfo, value: _core.Value, may_be_last: bool) -> Array:
    if onnx_type(port):
        return array
    if may_be_last and array.ndim == 4 and array.transpose(_TO_FIRST).shape == value.shape:
        array = array.transpose(_TO_FIRST)
    if value.dtype.kind != "f" or "scale" not in port:
        return array
    return np.asarray((array.astype(np.int64) - port["zero_point"]) * port["scale"], value.dtype)
