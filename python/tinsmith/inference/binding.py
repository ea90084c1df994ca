"""IOBinding: the inputs of runs, and the memory for their outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from tinsmith._arrays import Array, as_array, view_at
from tinsmith.errors import Error
from tinsmith.inference.interface import NodeArg
from tinsmith.inference.values import OrtValue, check_device, content_of


class _Described(Protocol):
    def get_inputs(self) -> list[NodeArg]: ...
    def get_overridable_initializers(self) -> list[NodeArg]: ...
    def get_outputs(self) -> list[NodeArg]: ...


class IOBinding:
    """Each run reads what is bound anew. Memory that is bound by its address must stay valid."""

    def __init__(self, session: _Described) -> None:
        inputs = session.get_inputs() + session.get_overridable_initializers()
        self._input_names = dict.fromkeys(x.name for x in inputs)
        self._output_names = dict.fromkeys(x.name for x in session.get_outputs())
        self._feeds: dict[str, Any] = {}
        #: None where a run allocates the output.
        self._buffers: dict[str, Array | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        _check_name("input", name, self._input_names)
        self._feeds[name] = content_of(arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_cpu_input(name, view_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_input(self, name: str, ortvalue: object) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
        elif element_type is None or shape is None:
            raise Error(f"the memory for output {name!r} needs an element_type and a shape")
        else:
            self._bind_buffer(name, view_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: object) -> None:
        buffer = as_array(ortvalue)
        if not buffer.flags.writeable:
            raise Error(f"the memory for output {name!r} is read-only")
        self._bind_buffer(name, buffer)

    def _bind_buffer(self, name: str, buffer: Array | None) -> None:
        _check_name("output", name, self._output_names)
        self._buffers[name] = buffer
        self._results.pop(name, None)

    def synchronize_inputs(self) -> None:
        """The CPU's memory needs none."""

    def synchronize_outputs(self) -> None:
        """The CPU's memory needs none."""

    def get_outputs(self) -> list[OrtValue]:
        """Those of the latest run, in the order in which they were bound."""
        return [OrtValue(self._results.get(name, x)) for name, x in self._buffers.items()]

    def get_outputs_as_ortvaluevector(self) -> list[OrtValue]:
        return self.get_outputs()

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = map(content_of, self.get_outputs())
        return [x.copy() if isinstance(x, np.ndarray) else x for x in values]

    def clear_binding_inputs(self) -> None:
        self._feeds.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def _keep(self, results: Sequence[Any]) -> None:
        """Copies the results that could not be computed where they are wanted."""
        kept = dict(zip(self._buffers, results, strict=True))
        copies = [(x, y) for x, y in self._buffers.items() if y is not None and y is not kept[x]]
        for name, buffer in copies:
            if _describe(kept[name]) != _describe(buffer):
                raise Error(
                    f"output {name!r} is {_describe(kept[name])}, but the memory that is bound to "
                    f"it is {_describe(buffer)}"
                )
        for name, buffer in copies:
            buffer[...], kept[name] = kept[name], buffer
        self._results = kept


def _describe(value: object) -> str:
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, np.ndarray) else "no tensor"


def _check_name(kind: str, name: str, names: dict[str, None]) -> None:
    if name not in names:
        raise Error(f"the model has no {kind} named {name!r}; its {kind}s are {list(names)}")
