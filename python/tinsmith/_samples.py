"""Seeded, valid inputs for a model, from its signature and from what else is known of it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinsmith import _core
from tinsmith._arrays import Array, as_dtype
from tinsmith.data.containers import Containers
from tinsmith.data.decoder_lengths import DecoderLengths, Step
from tinsmith.data.decoders import DecoderInputs
from tinsmith.data.dimensions import (
    Relation,
    named_formulas,
    quoted,
    satisfy,
    symbols_in,
    with_declared_names,
)
from tinsmith.errors import Error
from tinsmith.info import ArtifactInfo

Feed = dict[str, Array]
# Values for symbolic dimensions, by name.
Sizes = Mapping[str, int]
# The entries of an artifact's info()["inputs"]: name, dtype, and a shape of ints or names.
Signature = Sequence[Mapping[str, Any]]

IMAGE_SIDE = 224
SEQUENCE_LENGTH = 128
# Lower than any vocabulary's size.
TOKEN_LIMIT = 100
# It fits the context of any decoder.
_USUAL_STEP = Step(past=24, fresh=8)
# The key under which an artifact's metadata has the sizes of `--dim`, as JSON.
_DIMS_KEY = "tinsmith.dims"
# The ops through which an input reaches the table that it indexes.
_SAME_VALUES = ("tin.cast", "tin.reshape", "tin.slice", "tin.transpose", "tin.broadcast")


@dataclass(frozen=True)
class Hints:
    """What a model says of its inputs beyond their shapes."""

    typical_sizes: Sizes = field(default_factory=dict)
    relations: Sequence[Relation] = ()
    #: By input, how many rows the table has that it indexes.
    table_rows: Mapping[str, int] = field(default_factory=dict)
    states: Sequence[str] = ()
    #: Of a decoder, where the sizes leave it open.
    step: Step = _USUAL_STEP

    @classmethod
    def of(cls, info: ArtifactInfo, graph: _core.Graph | None = None) -> Hints:
        """`graph` is what the artifact was compiled from."""
        declared = _declared_sizes(info)
        relations = [
            Relation("at_most", quoted(name), bound)
            for name, (_, bound) in declared.items()
            if bound
        ]
        rows = {}
        if graph:
            checks = [op.attributes for op in graph.ops({"tin.require"}, False)]
            relations += dict.fromkeys(
                Relation(x["relation"], *map(with_declared_names, x["sides"])) for x in checks
            )
            rows = {name: min(n) for name, x in graph.inputs() if (n := [*_tables_indexed_by(x)])}
        elif tokens := DecoderInputs(info["inputs"]).tokens:
            logits = [x["shape"] for x in info["outputs"] if x["name"].endswith("logits")]
            if logits and len(logits[0]) == 3 and isinstance(logits[0][-1], int):
                rows[tokens] = logits[0][-1]
        typical = {name: size for name, (size, _) in declared.items()}
        return cls(typical, relations, rows, [state["input"] for state in info["states"]])


_NO_HINTS = Hints()


def _declared_sizes(info: ArtifactInfo) -> dict[str, tuple[int, int]]:
    """Each typical size with its bound, or 0. A model's own metadata could have the key too."""
    try:
        declared = json.loads(info["metadata"].get(_DIMS_KEY, "{}"))
        return {name: (int(typical), int(bound)) for name, (typical, bound) in declared.items()}
    except (ValueError, TypeError, AttributeError):
        return {}


def _tables_indexed_by(value: _core.Value) -> Iterator[int]:
    for op in value.users:
        if op.name in _SAME_VALUES:
            yield from _tables_indexed_by(op.result)
        elif op.name == "tin.gather" and op.operands[1] == value:
            rows = op.operands[0].shape[op.attributes["axis"]]
            if isinstance(rows, int):
                yield rows


def choose_sizes(signature: Signature, given: Sizes, hints: Hints = _NO_HINTS) -> dict[str, int]:
    """A value for every symbolic dimension.

    It is the one given, else one that the model needs or was compiled for, else a usual one.
    """
    signature = _with_plain_names(signature)
    sizes = dict(given)
    if decoder := DecoderLengths.find(signature, hints.states):
        sizes = decoder.sizes(given, hints.typical_sizes, hints.step) | sizes
    fixed = set(sizes)
    relations = list(hints.relations)
    for entry in signature:
        shape, rows = entry["shape"], hints.table_rows.get(entry["name"])
        for axis, dim in enumerate(shape):
            if isinstance(dim, str):
                usual = _usual_size(dim, axis, len(shape))
                sizes.setdefault(dim, hints.typical_sizes.get(dim, usual))
        if "position" in entry["name"].lower() and shape and rows:
            relations.append(Relation("at_most", quoted(shape[-1]), rows))
    return satisfy(sizes, fixed, [*named_formulas(sizes), *relations])


def generate(signature: Signature, given: Sizes, hints: Hints = _NO_HINTS) -> Feed:
    signature = _with_plain_names(signature)
    sizes = choose_sizes(signature, given, hints)
    rng = np.random.default_rng(0)
    feed = {}
    for entry in signature:
        name, dtype = entry["name"], as_dtype(entry["dtype"])
        shape = tuple(sizes[dim] if isinstance(dim, str) else dim for dim in entry["shape"])
        limit = min(hints.table_rows.get(name, TOKEN_LIMIT), TOKEN_LIMIT)
        feed[name] = np.array(_values(name.lower(), shape, dtype, limit, rng), dtype)
    if decoder := DecoderLengths.find(signature, hints.states):
        feed |= decoder.beside_tokens(feed)
    return feed


def complete(
    signature: Signature,
    given: Mapping[str, Array],
    shapes: Mapping[str, Sequence[int | None]],
    hints: Hints = _NO_HINTS,
) -> dict[str, Array]:
    """The given inputs, and generated ones whose named dimensions agree with them."""
    declared = {entry["name"]: entry["shape"] for entry in _with_plain_names(signature)}
    sizes: dict[str, int] = {}
    for name, shape in ({name: array.shape for name, array in given.items()} | {**shapes}).items():
        if name not in declared:
            raise Error(f"the model has no input named {name!r}; it has {list(declared)}")
        pairs = [
            (d, size) for d, size in zip(declared[name], shape, strict=False) if size is not None
        ]
        sizes |= {dim: size for dim, size in pairs if isinstance(dim, str) and dim not in sizes}
        # A name is a hint, so only the run can say whether the axes of given arrays must agree.
        needed = sizes if name in shapes else {}
        fits = all(size == (needed.get(d, size) if isinstance(d, str) else d) for d, size in pairs)
        if not fits or len(shape) != len(declared[name]):
            raise Error(
                f"input {name!r} has shape {list(shape)}, but the model takes {declared[name]}"
                + (f" with {sizes}" if sizes else "")
            )
    for name in Containers(declared).open_ranks:
        if f"{name}#rank" not in given:
            raise Error(f"the rank of input {name!r} is open; give an ONNX model its --shape")
    try:
        return generate(signature, sizes, hints) | {**given}
    except ValueError:
        raise Error(f"the inputs {list(declared)} are too large with {sizes}") from None


def _with_plain_names(signature: Signature) -> Signature:
    """A module quotes the name of a dimension that is no identifier, and an artifact does not."""

    def plain(dim: int | str) -> int | str:
        dim = with_declared_names(dim)
        is_quoted = isinstance(dim, str) and dim.startswith('"') and len(symbols_in(dim)) == 1
        return symbols_in(dim)[0] if is_quoted else dim

    return [{**entry, "shape": list(map(plain, entry["shape"]))} for entry in signature]


def _usual_size(name: str, axis: int, rank: int) -> int:
    if axis == 0 or "batch" in name.lower():
        return 1
    if "channel" in name.lower():
        return 3
    return IMAGE_SIDE if rank == 4 else SEQUENCE_LENGTH


def _values(
    name: str, shape: tuple[int, ...], dtype: np.dtype[Any], limit: int, rng: np.random.Generator
) -> Array:
    if "mask" in name and len(shape) == 2:
        return _padding_mask(*shape)
    if dtype.kind not in "biu":
        return rng.standard_normal(shape)
    if dtype.kind == "b":
        return rng.integers(0, 2, shape)
    if dtype.itemsize == 1:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape)
    if "type" in name or "segment" in name or limit <= 1:
        return np.zeros(shape)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape).copy()
    if "ids" in name or "token" in name:
        return rng.integers(1, limit, shape)
    # Valid as an index, a count or a divisor.
    return np.ones(shape)


def _padding_mask(batch: int, length: int) -> Array:
    """What a tokenizer gives: the longest sequence fills its row, the others end in padding."""
    lengths = np.ceil(length * (batch - np.arange(batch)) / batch)
    return np.arange(length) < lengths[:, None]
