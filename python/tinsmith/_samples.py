"""Seeded, valid inputs for a model of which only the signature is known."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinsmith._arrays import Array, as_dtype
from tinsmith.errors import Error

Feed = dict[str, Array]
# Values for symbolic dimensions, by name.
Sizes = Mapping[str, int]
# The entries of an artifact's info()["inputs"]: name, dtype, and a shape of ints or names.
Signature = Sequence[Mapping[str, Any]]

IMAGE_SIDE = 224
SEQUENCE_LENGTH = 128
# Lower than any vocabulary's size.
TOKEN_LIMIT = 100


def choose_sizes(signature: Signature, given: Sizes) -> dict[str, int]:
    """A value for every symbolic dimension: the one given, else a usual one for its place."""
    sizes = dict(given)
    for entry in signature:
        for axis, dim in enumerate(entry["shape"]):
            if isinstance(dim, str):
                sizes.setdefault(dim, _usual_size(dim, axis, len(entry["shape"])))
    return sizes


def generate(signature: Signature, given: Sizes) -> Feed:
    sizes = choose_sizes(signature, given)
    rng = np.random.default_rng(0)
    feed = {}
    for entry in signature:
        shape = tuple(sizes[dim] if isinstance(dim, str) else dim for dim in entry["shape"])
        dtype = as_dtype(entry["dtype"])
        feed[entry["name"]] = np.array(_values(entry["name"].lower(), shape, dtype, rng), dtype)
    return feed


def complete(
    signature: Signature, given: Mapping[str, Array], shapes: Mapping[str, Sequence[int]]
) -> dict[str, Array]:
    """The given inputs, and generated ones whose named dimensions agree with them."""
    declared = {entry["name"]: entry["shape"] for entry in signature}
    sizes: dict[str, int] = {}
    for name, shape in ({name: array.shape for name, array in given.items()} | {**shapes}).items():
        if name not in declared:
            raise Error(f"the model has no input named {name!r}; it has {list(declared)}")
        pairs = list(zip(declared[name], shape, strict=False))
        sizes |= {dim: size for dim, size in pairs if isinstance(dim, str) and dim not in sizes}
        if [sizes.get(d, d) if isinstance(d, str) else d for d in declared[name]] != list(shape):
            raise Error(
                f"input {name!r} has shape {list(shape)}, but the model takes {declared[name]}"
                + (f" with {sizes}" if sizes else "")
            )
    try:
        return generate(signature, sizes) | {**given}
    except ValueError:
        raise Error(f"the inputs {list(declared)} are too large with {sizes}") from None


def _usual_size(name: str, axis: int, rank: int) -> int:
    if axis == 0 or "batch" in name.lower():
        return 1
    if "channel" in name.lower():
        return 3
    return IMAGE_SIDE if rank == 4 else SEQUENCE_LENGTH


def _values(
    name: str, shape: tuple[int, ...], dtype: np.dtype[Any], rng: np.random.Generator
) -> Array:
    if "mask" in name and len(shape) == 2:
        return _padding_mask(*shape)
    if dtype.kind not in "biu":
        return rng.standard_normal(shape)
    if dtype.kind == "b":
        return rng.integers(0, 2, shape)
    if dtype.itemsize == 1:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape)
    if "type" in name or "segment" in name:
        return np.zeros(shape)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape).copy()
    if "ids" in name or "token" in name:
        return rng.integers(1, TOKEN_LIMIT, shape)
    # Valid as an index, a count or a divisor.
    return np.ones(shape)


def _padding_mask(batch: int, length: int) -> Array:
    """What a tokenizer gives: the longest sequence fills its row, the others end in padding."""
    lengths = np.ceil(length * (batch - np.arange(batch)) / batch)
    return np.arange(length) < lengths[:, None]
