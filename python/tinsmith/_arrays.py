"""Arrays as the extension takes them."""

import ctypes
import math
import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tinsmith.errors import Error

Array = NDArray[Any]

_NOT_IN_NUMPY = re.compile(r"bfloat16|float[48]_\w+|u?int[24]")
#: NumPy's names for ONNX's element types, at their numbers.
#: What ONNX Runtime calls the memory in which all of our values lie.
HOST_DEVICE = "cpu"
ONNX_TYPES = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object"),
    *("bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "uint4", "int4"),
    *("float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
)
# ONNX Runtime packs several of these into a byte, where Tinsmith's arrays have one.
_PACKED = re.compile(r"float4_\w+|u?int[24]")
# By DLPack's codes, the types that NumPy cannot take from it.
_DLPACK_TYPES = {
    4: "bfloat16",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
_DLPACK_UNSIGNED, _DLPACK_CPU = 1, 1


def dense(value: object, what: str, wanted: np.dtype[Any] | None) -> Array:
    """A row-major, aligned array in the machine's byte order.

    Python's own numbers and lists have no element type, so they take the `wanted` one.
    """
    try:
        array = as_array(value)
        if wanted is not None and type(value) in (list, tuple, int, float):
            fits = array.dtype.kind in ("biu" if wanted.kind in "iu" else "biuf")
            if wanted.kind != "b" and (fits or array.size == 0):
                array = np.asarray(value, wanted)
    except (BufferError, Error, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{what} cannot be made an array: {error}") from None
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


def as_array(value: Any) -> Array:
    """It shares the memory of an array, of ONNX Runtime's OrtValue, and of anything with DLPack."""
    if type(value).__module__.startswith("onnxruntime.") and hasattr(value, "is_tensor"):
        if not value.is_tensor():
            raise Error("only tensors can be read from ONNX Runtime's OrtValues")
        if value.device_name().lower() != HOST_DEVICE:
            raise Error(f"it is on the device {value.device_name()}; copy it to the CPU")
        return view_at(value.data_ptr(), value.shape(), value.element_type(), value)
    if type(value).__name__ == "PyCapsule":
        return _from_capsule(value)
    if not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    if hasattr(value, "__array__"):
        # It may copy from a device, but PyTorch's refuses the types that NumPy lacks.
        with suppress(RuntimeError, TypeError):
            return np.asarray(value)
    with suppress(BufferError, RuntimeError, TypeError):
        return np.from_dlpack(value)
    return _from_capsule(value.__dlpack__())


class _DLTensor(ctypes.Structure):
    """Its first fields."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


def _from_capsule(capsule: object) -> Array:
    """NumPy takes a type that it lacks as unsigned integers of the same size."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    tensor = _DLTensor.from_address(address)
    if tensor.device_type != _DLPACK_CPU:
        raise Error("it is not in the CPU's memory; copy it there")
    if foreign := _DLPACK_TYPES.get(tensor.code):
        tensor.code = _DLPACK_UNSIGNED
    exporter: Any = SimpleNamespace(__dlpack__=lambda **_: capsule)
    array = np.from_dlpack(exporter)
    return array.view(as_dtype(foreign)) if foreign else array


def onnx_dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    """Of elements in plain memory, given as a NumPy type or by ONNX's number."""
    if isinstance(element_type, int):
        if not 0 < element_type < len(ONNX_TYPES):
            raise Error(f"ONNX has no element type with the number {element_type}")
        element_type = ONNX_TYPES[element_type]
    dtype = as_dtype(element_type)
    if dtype.hasobject or not dtype.itemsize or _PACKED.fullmatch(dtype.name):
        raise Error(f"elements of {dtype} cannot be read from plain memory; give an array")
    return dtype


def view_at(
    address: int, shape: Sequence[int], element_type: DTypeLike | int, owner: object = None
) -> Array:
    """An array on others' memory, which keeps `owner` alive."""
    dtype, extents = onnx_dtype(element_type), tuple(map(operator.index, shape))
    if min(extents, default=0) < 0 or (math.prod(extents) > 0 and address <= 0):
        raise Error(f"no tensor of shape {list(extents)} can be at the address {address}")
    if math.prod(extents) == 0:
        return np.empty(extents, dtype)
    layout = dict(version=3, data=(address, False), shape=extents, typestr=f"|V{dtype.itemsize}")
    return np.asarray(SimpleNamespace(__array_interface__=layout, owner=owner)).view(dtype)


def as_stored(array: Array) -> Array:
    """For a .npy file, which holds the types that NumPy lacks as opaque bytes."""
    is_foreign = _NOT_IN_NUMPY.fullmatch(array.dtype.name)
    return array.view(f"V{array.itemsize}") if is_foreign else array


def from_stored(arrays: Mapping[str, Array], dtypes: Mapping[str, str]) -> dict[str, Array]:
    """Gives arrays of opaque bytes the types that are wanted under their names."""
    typed = dict(arrays)
    for name, array in arrays.items():
        if _NOT_IN_NUMPY.fullmatch(dtypes.get(name, "")):
            dtype = as_dtype(dtypes[name])
            if array.dtype.name == f"void{8 * dtype.itemsize}":
                typed[name] = array.view(dtype)
    return typed


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if isinstance(dtype, str) and _NOT_IN_NUMPY.fullmatch(dtype):
        try:
            import ml_dtypes
        except ImportError:
            raise Error(f"NumPy has no {dtype}; install the package ml_dtypes") from None
        dtype = getattr(ml_dtypes, dtype, dtype)
    try:
        return np.dtype(dtype)
    except TypeError:
        raise Error(f"{dtype!r} is not a NumPy type") from None
