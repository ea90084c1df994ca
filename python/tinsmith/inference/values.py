"""OrtValue: a tensor or another value, with ONNX Runtime's methods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinsmith._arrays import HOST_DEVICE, ONNX_TYPES, Array, as_array, dense, onnx_dtype
from tinsmith.errors import Error


def check_device(device_type: str) -> None:
    if str(device_type).lower() != HOST_DEVICE:
        raise Error(f"values are in the CPU's memory, so the device is 'cpu', not {device_type!r}")


def tensor_type(dtype: str) -> str:
    """ONNX Runtime's text for a tensor of NumPy's type."""
    element = dict(float32="float", float64="double", object="string").get(dtype, dtype)
    return f"tensor({element.replace('_', '')})"


class OrtValue:
    """It shares the memory of the array that it is made from, if that is contiguous."""

    def __init__(self, content: Any) -> None:
        #: As `Session.run` takes or gives it.
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        check_device(device_type)
        return cls(dense(array, "the value", None))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        """Takes the array's bytes as elements of another type of the same size."""
        array, dtype = dense(data, "the value", None), onnx_dtype(onnx_element_type)
        if array.itemsize != dtype.itemsize:
            raise Error(f"an array of {array.dtype} cannot hold {dtype}, which has another size")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        check_device(device_type)
        return cls(np.zeros(shape, onnx_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: object, /) -> OrtValue:
        return cls(dense(data, "the value", None))

    def numpy(self) -> Array:
        if not isinstance(self._content, np.ndarray):
            raise Error(f"only a tensor can be an array, but this is {self.data_type()}")
        return self._content

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: object) -> None:
        source, target = as_array(data), self.numpy()
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise Error(
                f"the value has {target.size} elements of {target.dtype}, "
                f"so it cannot take {source.size} of {source.dtype}"
            )
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return HOST_DEVICE

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return _type_of(self._content)

    def element_type(self) -> int:
        """ONNX's number for it."""
        return ONNX_TYPES.index(self.numpy().dtype.name)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        items = self._content
        return isinstance(items, list) and all(isinstance(x, np.ndarray) for x in items)


def content_of(value: object) -> Any:
    """What `Session.run` takes. It reads ONNX Runtime's own OrtValues itself."""
    return value._content if isinstance(value, OrtValue) else value


def _type_of(content: Any) -> str:
    if isinstance(content, np.ndarray):
        return tensor_type(content.dtype.name)
    if isinstance(content, list):
        return f"seq({_type_of(content[0]) if content else ''})"
    if isinstance(content, dict):
        key = "string" if isinstance(next(iter(content), ""), str) else "int64"
        return f"map({key},tensor(float))"
    return "optional()"
