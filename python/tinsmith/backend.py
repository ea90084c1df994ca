"""The `onnx.backend` interface, through which ONNX's own tests run a model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tinsmith._arrays import Array
from tinsmith.compiler.compilation import compile
from tinsmith.errors import ConstantsNeededError, Error
from tinsmith.runtime.session import Session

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
        self._model, self._threads, self._options = model, threads, options
        self.session: Session | None = None
        self.pinned: dict[str, Array] = {}
        try:
            self.session = self._open({})
        except ConstantsNeededError:
            return

    def run(self, inputs: Inputs) -> list[Array]:
        """Returns the outputs in order, for inputs in order or by name."""
        feeds = self._name(inputs)
        if self.session is None or not all(
            name in feeds and _same(feeds[name], value) for name, value in self.pinned.items()
        ):
            self.session, self.pinned = self._specialize(feeds)
        return self.session.run(None, {k: v for k, v in feeds.items() if k not in self.pinned})

    def _open(self, constants: Mapping[str, Array]) -> Session:
        return Session(compile(self._model, constants=constants, **self._options), self._threads)

    def _name(self, inputs: Inputs) -> Mapping[str, ArrayLike]:
        if isinstance(inputs, Mapping):
            return inputs
        values = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if len(values) != len(self._names):
            raise Error(f"got {len(values)} inputs, but the model's inputs are {self._names}")
        return dict(zip(self._names, values, strict=True))

    def _specialize(self, feeds: Mapping[str, ArrayLike]) -> tuple[Session, dict[str, Array]]:
        pinned: dict[str, Array] = {}
        while True:
            try:
                return self._open(pinned), pinned
            except ConstantsNeededError as error:
                more = (set(error.inputs) & set(feeds)) - set(pinned)
                if not more:
                    raise
                pinned |= {name: np.array(feeds[name]) for name in more}


def _same(value: ArrayLike, pinned: Array) -> bool:
    array = np.asarray(value)
    return (array.dtype, array.shape, array.tobytes()) == (
        pinned.dtype,
        pinned.shape,
        pinned.tobytes(),
    )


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
