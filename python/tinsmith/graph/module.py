"""Modules: models as graphs of ops that can be read, changed and interpreted."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinsmith import _core
from tinsmith._arrays import Array, as_dtype
from tinsmith._core import Op, Value
from tinsmith.data.containers import Containers
from tinsmith.data.labels import Labels
from tinsmith.errors import Error
from tinsmith.graph.passes import Pipeline
from tinsmith.graph.schedule import MissingTensorError, Schedule, run_on_model
from tinsmith.quantization import quantizer
from tinsmith.quantization.calibration import Samples
from tinsmith.quantization.quantizer import Quantization, QuantizeOptions


class ModelProto(Protocol):
    """An `onnx.ModelProto`, which is all that Tinsmith needs of the onnx package."""

    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = str | os.PathLike[str] | bytes | ModelProto
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]
Shape: TypeAlias = Sequence[int | str]

# Protobuf, and so any reader of ONNX, takes no larger message.
LARGEST_ONNX_FILE = 2**31 - 1


class SavedOnnx(NamedTuple):
    """What `Module.save_onnx` wrote."""

    opset: int
    #: The number of nodes of each operator.
    nodes: dict[str, int]
    #: The file with the weights, if they are not in the model's own.
    data_file: Path | None


class Module:
    """A graph of `tin` ops. `load` and `parse` give one, and `Module()` is an empty one."""

    _recipe: quantizer.Recipe | None = None
    #: Whether a node that a builder makes stays whole where `optimize` would keep it so.
    _is_for_export = False

    def __init__(self, name: str = "<module>") -> None:
        self._graph = _core.Graph.empty(name)

    @classmethod
    def _of(cls, graph: _core.Graph) -> Module:
        module = cls.__new__(cls)
        module._graph = graph
        return module

    @property
    def name(self) -> str:
        """What messages call the module: the path, for one from a file."""
        return self._graph.name()

    @property
    def inputs(self) -> dict[str, Value]:
        """The inputs by name, in order."""
        return dict(self._graph.inputs())

    @property
    def outputs(self) -> dict[str, Value]:
        """The outputs by name, in order."""
        return dict(self._graph.outputs())

    def tensor(self, name: str) -> Value:
        """The value that has this name in the ONNX model. Passes may remove inner ones."""
        try:
            return self._graph.tensor(name)
        except Error as error:
            raise MissingTensorError(str(error)) from None

    def walk(self, *names: str, bodies: bool = False) -> Iterator[Op]:
        """The ops in order, or those with one of `names`, such as "tin.conv".

        With `bodies`, those inside branches and loops follow. The graph may change meanwhile:
        erased ops are skipped, and new ones are not visited.
        """
        return (op for op in self._graph.ops(set(names), bool(bodies)) if not op.erased)

    def add_input(self, name: str, shape: Shape, dtype: DTypeLike = "float32") -> Value:
        """Adds an input. A string in `shape` names a dimension whose size each call chooses."""
        return self._graph.add_input(name, shape, as_dtype(dtype))

    def add_output(self, name: str, value: Value) -> None:
        """Makes `value` a further output."""
        self._graph.add_output(name, value)

    def take_pixels(
        self,
        name: str,
        *,
        mean: float | Sequence[float] = 0,
        std: float | Sequence[float] = 1,
        white: float = 1,
        channel_order: str = "rgb",
    ) -> None:
        """Makes an input take uint8 RGB pixels, with the channels last.

        The other arguments say what the model wants of them, as in `Pictures`.
        """
        if channel_order.lower() not in ("rgb", "bgr"):
            raise Error(f"the channel order is rgb or bgr, not {channel_order!r}")
        means, stds = (list(map(float, np.ravel(numbers))) for numbers in (mean, std))
        self._graph.take_pixels(name, means, stds, white, channel_order.lower() == "bgr")

    def remove_dead_ops(self) -> None:
        """Erases the ops whose results reach no output."""
        self._graph.remove_dead_ops()

    def cut(self, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Module:
        """A new module: the part between the named tensors, by default the model's own ends."""
        part = Module._of(self._graph.cut(_names(inputs), _names(outputs)))
        part._is_for_export = self._is_for_export
        return part

    def clone(self) -> Module:
        """A copy that shares the weights, so it is cheap."""
        module = Module._of(self._graph.clone())
        module._recipe, module._is_for_export = self._recipe, self._is_for_export
        return module

    def verify(self) -> None:
        """Raises `Error` with the verifier's message if the IR is invalid."""
        self._graph.verify()

    def run_passes(self, pipeline: Pipeline) -> list[str]:
        """Runs passes and phases, such as "remove-reshapes,my-pattern,cse"; returns their remarks.

        The IR is verified after each. If one fails or raises, the module is as it was before.
        """
        schedule = Schedule(pipeline, for_model=False)
        remarks = schedule.run(self)
        schedule.report(self.name)
        return remarks

    def quantize(
        self,
        samples: Samples | None = None,
        scheme: str = "int8",
        *,
        passes: Pipeline = (),
        **options: Unpack[QuantizeOptions],
    ) -> Quantization:
        """Simplifies and quantizes the module, and says what that did and cost.

        `samples` are an iterable of {input name: array}, a folder, `Pictures`, or a .txt file for a
        model with a tokenizer. `passes` run first, as in `compile`. After a failure the module is
        as it was before.

        With samples, the result meets an error budget, which `max_error` sets. An NPU needs its own
        scales: name it as `target`, or else compiling for it quantizes again, with a warning.
        """
        results = []

        def run() -> None:
            run_on_model(passes, self)
            results.append(quantizer.quantize(self._graph, samples, scheme, options))

        # A transaction keeps the old weights until it ends.
        self._graph.transact(run) if passes else run()
        [(found, self._recipe)] = results
        return found

    def _quantized_for(self, target: str) -> Module:
        """A clone, which is quantized anew if the target has rules that `quantize` did not know."""
        recipe = self._recipe
        if (
            recipe
            and _core.Backend(target).has_quantization_rules
            and recipe.describes(self._graph)
        ):
            return Module._of(recipe.follow(target))
        return self.clone()

    def interpret(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        """The outputs in order, from the plain interpreter: slow, and the meaning of every op."""
        inputs = self.inputs
        packed = Containers(inputs).pack(feeds, lambda name: inputs[name].dtype)
        arrays = self._graph.interpret(packed)
        outputs = Containers(self.outputs)
        labels = Labels(_core.labels_of_outputs(self._graph), outputs.names)
        return labels.apply(outputs.unpack(arrays) if outputs else arrays)

    def to_onnx(self, *, opset: int | None = None) -> bytes:
        """The module as a serialised ONNX model of up to 2 GB, by default at its own opset."""
        return self._graph.to_onnx(_opset(opset))

    def save_onnx(
        self,
        path: str | os.PathLike[str],
        *,
        opset: int | None = None,
        external_data_above: int = LARGEST_ONNX_FILE,
    ) -> SavedOnnx:
        """Writes the module as an ONNX model, whole or not at all.

        A model of more bytes than `external_data_above` keeps its weights in `path` + ".data".
        """
        limit = min(max(external_data_above, 0), LARGEST_ONNX_FILE)
        written, nodes, is_split = self._graph.save_onnx(os.fsencode(path), _opset(opset), limit)
        return SavedOnnx(written, nodes, Path(f"{os.fspath(path)}.data") if is_split else None)

    def to_text(self, *, resumable: bool = False) -> str:
        """The module as MLIR. Only `resumable` text has the weights that `parse` needs."""
        return self._graph.print(resumable)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<Module {self.name!r}>"

    def __copy__(self) -> Module:
        return self.clone()

    def __deepcopy__(self, memo: object) -> Module:
        return self.clone()


def load(
    source: Source,
    *,
    shapes: Shapes | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    keep_unknown_ops: bool = False,
    exportable: bool = True,
    keep: Sequence[str] = (),
    custom_ops: Mapping[str, str] | None = None,
    map_weights: bool = False,
) -> Module:
    """Imports an ONNX model from a path, from bytes or from a ModelProto.

    `shapes` fixes the shapes of inputs, with None for an extent that stays free, and `constants`
    their values. Either replaces an input's default. `outputs` names the tensors to return instead
    of the model's own; nodes that they do not need may be unsupported. With `inputs`, those
    tensors become the first inputs, and of the model's own only the needed stay.
    `keep_unknown_ops` makes a `tin.opaque` of each unsupported node, for a pass to replace. While
    the module is to stay `exportable` to ONNX, so it does of loops, sorts and the like, and no
    branch is added for a rank or an axis that only a run knows.

    `keep` names inner tensors to return after the outputs. `custom_ops` declares, by operator, the
    results of nodes that functions of your own will run, as in {"com.acme.Swish": "input0"}.

    External data is read. With `map_weights` it is mapped instead, for a model that is larger than
    memory, and its files must then stay as they are while the module lives.
    """
    module = _import(
        source,
        shapes,
        constants,
        outputs,
        keep_unknown_ops,
        exportable,
        custom_ops=custom_ops,
        map_weights=map_weights,
        inputs=inputs,
    )
    for name in _names(keep):
        if name not in module.outputs:
            module.add_output(name, module.tensor(name))
    return module


def _import(
    source: Source,
    shapes: Shapes | None,
    constants: Mapping[str, ArrayLike] | None,
    outputs: Sequence[str],
    keep_unknown_ops: bool,
    exportable: bool = True,
    for_export: bool = False,
    opset: int | None = None,
    custom_ops: Mapping[str, str] | None = None,
    map_weights: bool = False,
    inputs: Sequence[str] | None = None,
    schedule: Schedule | None = None,
) -> Module:
    """An import for export keeps no node whole whose ops a pattern of `schedule` looks for."""
    if not all(isinstance(text, str) for text in (custom_ops or {}).values()):
        raise Error('custom ops are declared by texts such as "input0"; functions go to `Session`')
    if isinstance(source, str | os.PathLike):
        name, data = os.fsencode(source), None
    elif isinstance(source, bytes | bytearray | memoryview):
        name, data = b"<model>", bytes(source)
    elif hasattr(source, "SerializeToString"):
        name, data = b"<model>", source.SerializeToString()
    else:
        raise Error(f"a model is a path, bytes or a ModelProto, not {type(source).__name__}")
    fixed = {key: _fixed_shape(key, shape) for key, shape in (shapes or {}).items()}
    return Module._of(
        _core.Graph.import_onnx(
            name,
            data,
            fixed,
            dict(constants or {}),
            _names(outputs),
            keep_unknown_ops,
            exportable,
            for_export,
            _opset(opset),
            dict(custom_ops or {}),
            bool(map_weights),
            None if inputs is None else _names(inputs),
            schedule.wanted_ops if schedule else set(),
            schedule.wanted_parts if schedule else set(),
        )
    )


def parse(text: str, name: str = "<text>") -> Module:
    """Reads MLIR text, such as `Module.to_text(resumable=True)` gives. Messages call it `name`."""
    return Module._of(_core.Graph.parse(text, name))


def _fixed_shape(name: str, shape: Sequence[int | None]) -> list[int]:
    """A free extent is -1."""
    complaint = f"the shape of {name!r} must be a tuple of sizes, not {shape!r}"
    try:
        extents = [None if extent is None else operator.index(extent) for extent in shape]
    except TypeError:
        raise Error(complaint) from None
    if not all(extent is None or 0 <= extent < 2**63 for extent in extents):
        raise Error(complaint)
    return [-1 if extent is None else extent for extent in extents]


def _opset(opset: int | None) -> int | None:
    if opset is not None and not (isinstance(opset, int) and abs(opset) < 2**31):
        raise Error(f"an opset is a number such as 17, not {opset!r}")
    return opset


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
