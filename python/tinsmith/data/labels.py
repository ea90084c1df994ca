"""A classifier's strings and maps, from the tensors that compiled code gives; see docs/ml.md."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinsmith import _core
from tinsmith._arrays import Array


def _strings_at(labels: Array, indices: Array) -> Array:
    # Without axes, `take` would give a bare string.
    return labels.take(indices) if indices.ndim else np.array(labels[indices], object)


class Labels:
    """Converts the outputs that stand for strings or for maps."""

    def __init__(self, outputs: Iterable[Mapping[str, Any]], usual: Sequence[str]) -> None:
        self._converters: dict[str, Callable[[Array], Any]] = {}
        for x in outputs:
            if "labels" in x:
                self._converters[x["name"]] = partial(_strings_at, np.array(x["labels"], object))
            elif "map_keys" in x:
                self._converters[x["name"]] = partial(_core.zip_rows, tuple(x["map_keys"]))
        self._usual = self._steps(usual)

    @classmethod
    def of(cls, outputs: Iterable[Mapping[str, Any]], usual: Sequence[str]) -> Labels | None:
        """None if no output has any. `usual` are the outputs of a run that names none."""
        labels = cls(outputs, usual)
        return labels if labels._converters else None

    def _steps(self, names: Sequence[str]) -> list[tuple[int, Callable[[Array], Any]]]:
        return [(i, self._converters[x]) for i, x in enumerate(names) if x in self._converters]

    def apply(self, results: list[Any], names: Sequence[str] | None = None) -> list[Any]:
        """Converts the results in place, and returns them."""
        for position, convert in self._steps(names) if names else self._usual:
            results[position] = convert(results[position])
        return results


def onnx_type(output: Mapping[str, Any]) -> str | None:
    """The type in ONNX Runtime's words, of an output that stands for strings or for maps."""
    if "map_keys" not in output:
        return "tensor(string)" if "labels" in output else None
    key = "string" if isinstance(output["map_keys"][0], str) else "int64"
    return f"seq(map({key},tensor(float)))"


def as_arrays(output: Mapping[str, Any], array: Array) -> dict[str, Array]:
    """For a file, which holds no objects: strings, or else the matrix and the keys of maps."""
    name = output["name"]
    if "labels" in output:
        return {name: np.asarray(np.array(output["labels"], str)[array])}
    if "map_keys" in output:
        return {name: array, f"{name}#keys": np.array(output["map_keys"])}
    return {name: array}
