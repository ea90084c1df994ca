"""Sequences, optionals and open ranks as the tensors that compiled code takes; see docs/onnx.md."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tinsmith._arrays import Array, dense
from tinsmith.errors import Error

_SHAPES, _OPTIONAL, _PRESENT, _RANK = "#shapes", "#optional", "#present", "#rank"
_MOST_AXES = 8


class Containers:
    """The values of several tensors among the inputs, or among the outputs, of a model."""

    def __init__(self, tensors: Iterable[str]) -> None:
        self._tensors = list(tensors)
        known = set(self._tensors)
        self._parts = {
            name: [name + end for end in (_SHAPES, _OPTIONAL, _PRESENT) if name + end in known]
            for name in self._tensors
            if name + _SHAPES in known or name + _OPTIONAL in known
        }
        #: The tensors whose rank only a run knows.
        self.open_ranks = [name for name in self._tensors if name + _RANK in known]
        hidden = {part for parts in self._parts.values() for part in parts}
        hidden |= {name + _RANK for name in self.open_ranks}
        #: As the model names them.
        self.names = [name for name in self._tensors if name not in hidden]

    def __bool__(self) -> bool:
        return bool(self._parts or self.open_ranks)

    def kinds(self, name: str) -> tuple[str, ...]:
        """As ONNX writes them, from the outside in."""
        parts = self._parts.get(name, [])
        is_optional = any(part.endswith((_OPTIONAL, _PRESENT)) for part in parts)
        return ("optional",) * is_optional + ("seq",) * (name + _SHAPES in parts)

    def pack(
        self, feeds: Mapping[str, Any], dtype_of: Callable[[str], np.dtype[Any]]
    ) -> dict[str, Any]:
        """A container whose parts are given is left as it is. An optional may be left out."""
        packed = dict(feeds)
        for name in self.open_ranks:
            if name in feeds and name + _RANK not in feeds:
                array = dense(feeds[name], f"input {name!r}", dtype_of(name))
                if array.ndim > _MOST_AXES:
                    raise Error(f"input {name!r} has more than {_MOST_AXES} axes")
                packed[name] = array.reshape((1,) * (_MOST_AXES - array.ndim) + array.shape)
                packed[name + _RANK] = np.array(array.ndim, np.int64)
        for name, (table, *flag) in self._parts.items():
            is_optional = "optional" in self.kinds(name)
            if table in feeds or (name not in feeds and not is_optional):
                continue
            value = feeds.get(name)
            if value is None and is_optional:
                items = []
            elif table.endswith(_OPTIONAL):
                items = [value]
            elif isinstance(value, list | tuple):
                items = list(value)
            else:
                raise Error(f"input {name!r} is a sequence; give a list of arrays")
            packed[name], packed[table] = _pack(name, items, dtype_of(name))
            packed |= {part: np.array(value is not None) for part in flag}
        return packed

    def unpack(self, arrays: Sequence[Array], wanted: Sequence[str] | None = None) -> list[Any]:
        """From all of the tensors, in order."""
        by_name = dict(zip(self._tensors, arrays, strict=True))
        if unknown := [name for name in wanted or () if name not in by_name]:
            raise Error(
                f"the model has no output named {unknown[0]!r}; its outputs are {self.names}"
            )
        return [self._value(name, by_name) for name in wanted or self.names]

    def _value(self, name: str, by_name: Mapping[str, Array]) -> Any:
        if name in self.open_ranks:
            padded = by_name[name]
            return padded.reshape(padded.shape[padded.ndim - int(by_name[name + _RANK]) :])
        if name not in self._parts:
            return by_name[name]
        table, *flag = self._parts[name]
        shapes = [row[row >= 0] for row in by_name[table]]
        pieces = np.split(by_name[name], np.cumsum([math.prod(x) for x in shapes], dtype=np.int64))
        items = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=False)]
        if table.endswith(_OPTIONAL):
            return items[0] if items else None
        return items if all(by_name[part] for part in flag) else None


def _pack(name: str, items: Sequence[object], dtype: np.dtype[Any]) -> tuple[Array, Array]:
    arrays = [dense(item, f"a tensor of input {name!r}", dtype) for item in items]
    shapes = np.full((len(arrays), _MOST_AXES), -1, np.int64)
    for row, array in zip(shapes, arrays, strict=True):
        if array.dtype != dtype:
            raise Error(f"input {name!r} holds {array.dtype}, but the model takes {dtype}")
        if array.ndim > _MOST_AXES:
            raise Error(f"a tensor of input {name!r} has more than {_MOST_AXES} axes")
        row[: array.ndim] = array.shape
    return np.concatenate([np.empty(0, dtype), *(x.ravel() for x in arrays)]), shapes
