"""The `onnx.backend` interface, through which ONNX's own tests run a model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tinsmith._arrays import Array
from tinsmith.compiler.compilation import compile
from tinsmith.compiler.specialization import Specialization
from tinsmith.errors import Error, InputsNeededError
from tinsmith.graph.module import load
from tinsmith.inference.session import Session

_IMPORT_OPTIONS = ("outputs", "keep_unknown_ops", "custom_ops")
Inputs: TypeAlias = Sequence[ArrayLike] | Mapping[str, ArrayLike] | Array


class PreparedModel:
    """A ModelProto that is ready to run.

    Where the values of inputs decide ranks or axes, such as a Squeeze's, it is compiled for the
    values of each call, and again when they change. `pinned` and `session` are those of the last
    call.
    """

    def __init__(self, model: Any, threads: int | None, options: Mapping[str, Any]) -> None:
        weights = {tensor.name for tensor in model.graph.initializer}
        self._names = [value.name for value in model.graph.input if value.name not in weights]
        self._model, self._threads, self._options = model, threads, dict(options)
        self._given = Specialization(self._options.pop("shapes", None) or {})
        self._known = self._given
        self.session: Session | None = None
        try:
            self.session = self._open(self._given)
        except InputsNeededError:
            return

    @property
    def pinned(self) -> dict[str, Array]:
        return dict(self._known.constants)

    def run(self, inputs: Inputs) -> list[Array]:
        """Returns the outputs in order, for inputs in order or by name."""
        feeds = self._name(inputs)
        is_special = self._known is not self._given
        if self.session is None or (is_special and not self._known.fits(feeds)):
            self._known, self.session = self._given.settle(self._open, feeds)
        return self.session.run(None, self._known.remaining(feeds))

    def _open(self, known: Specialization) -> Session:
        inputs: dict[str, Any] = dict(shapes=known.shapes, constants=known.constants)
        # `load` asks for the values that `compile` would branch on, whose bodies run on the CPU.
        options = {key: value for key, value in self._options.items() if key in _IMPORT_OPTIONS}
        load(self._model, **inputs, **options)
        return Session(compile(self._model, **inputs, **self._options), self._threads)

    def _name(self, inputs: Inputs) -> Mapping[str, ArrayLike]:
        if isinstance(inputs, Mapping):
            return inputs
        values = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if len(values) != len(self._names):
            raise Error(f"got {len(values)} inputs, but the model's inputs are {self._names}")
        return dict(zip(self._names, values, strict=True))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(
    model: Any, device: str = "CPU", *, threads: int | None = None, **options: Any
) -> PreparedModel:
    """Compiles a ModelProto. The `options`, such as `target`, are those of `tinsmith.compile`."""
    if not supports_device(device):
        raise Error(f"the device must be 'CPU', not {device!r}")
    if not hasattr(model, "graph"):
        raise Error(f"the backend takes a ModelProto, not {type(model).__name__}")
    return PreparedModel(model, threads, options)


def run_model(model: Any, inputs: Inputs, device: str = "CPU", **options: Any) -> list[Array]:
    """Prepares a model and runs it once."""
    return prepare(model, device, **options).run(inputs)
