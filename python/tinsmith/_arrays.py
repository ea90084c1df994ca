"""Arrays as the extension takes them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tinsmith.errors import Error

Array = NDArray[Any]

_NOT_IN_NUMPY = re.compile(r"bfloat16|float[48]_\w+|u?int[24]")


def dense(value: object, what: str, wanted: np.dtype[Any] | None) -> Array:
    """A row-major, aligned array in the machine's byte order.

    Python's own numbers and lists have no element type, so they take the `wanted` one.
    """
    try:
        array = np.asarray(value)
        if wanted is not None and type(value) in (list, tuple, int, float):
            fits = array.dtype.kind in ("biu" if wanted.kind in "iu" else "biuf")
            if wanted.kind != "b" and (fits or array.size == 0):
                array = np.asarray(value, wanted)
    except (ValueError, OverflowError) as error:
        raise Error(f"{what} cannot be made an array: {error}") from None
    return np.array(array, array.dtype.newbyteorder("="), order="C")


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
