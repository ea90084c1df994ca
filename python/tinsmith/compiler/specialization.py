"""What is known of a model's inputs beyond what the model says; see docs/onnx.md."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from tinsmith._arrays import Array
from tinsmith.errors import InputsNeededError
from tinsmith.graph.module import Module, Source, load

Feeds = Mapping[str, Any]
_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Specialization:
    """The `shapes` and `constants` with which a model is compiled for some of its calls."""

    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    constants: Mapping[str, Array] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Equal for equal specialisations, in every process."""
        shapes = sorted((name, tuple(shape)) for name, shape in self.shapes.items())
        values = sorted((name, *_content(array)) for name, array in self.constants.items())
        return hashlib.sha256(repr((shapes, values)).encode()).hexdigest()

    def fits(self, feeds: Feeds) -> bool:
        """Whether a call may use what was compiled for this."""
        return all(
            name in feeds and _has_shape(feeds[name], shape) for name, shape in self.shapes.items()
        ) and all(
            name in feeds and _content(feeds[name]) == _content(array)
            for name, array in self.constants.items()
        )

    def remaining(self, feeds: Feeds) -> dict[str, Any]:
        """The feeds that are still inputs."""
        return {name: value for name, value in feeds.items() if name not in self.constants}

    def feeding(self, names: Iterable[str], feeds: Feeds) -> Specialization:
        """With these as inputs of the ranks that they are fed at, also if they have defaults."""
        ranks = {name: (None,) * np.ndim(feeds[name]) for name in names}
        return replace(self, shapes={**self.remaining(ranks), **self.shapes})

    def untied(self, feeds: Feeds) -> Specialization:
        """Relies on no hint: not on a dimension's name, and not on an axis having elements."""
        free = {
            name: tuple(None if size else 0 for size in np.shape(value))
            for name, value in self.remaining(feeds).items()
            if _is_tensor(value)
        }
        fixed = {name: shape for name, shape in self.shapes.items() if None not in shape}
        return replace(self, shapes={**self.shapes, **free, **fixed})

    def settle(
        self, build: Callable[[Specialization], _T], feeds: Feeds
    ) -> tuple[Specialization, _T]:
        """Calls `build`, with more of `feeds` each time that it asks for more."""
        known = self
        while True:
            try:
                return known, build(known)
            except InputsNeededError as error:
                more = known._answering(error, feeds)
                if more.key == known.key:
                    raise
                known = more

    def load(self, source: Source, **options: Any) -> Module:
        """Imports a model as `compile` does. The `options` are those of `tinsmith.load`."""
        return load(
            source, shapes=self.shapes, constants=self.constants, exportable=False, **options
        )

    def load_for(
        self, source: Source, feeds: Feeds, **options: Any
    ) -> tuple[Specialization, Module]:
        """A module that takes these very feeds, as for a command that runs a model once."""
        known, module = self.settle(lambda known: known.load(source, **options), feeds)
        inputs = module.inputs
        defaulted = [x for x in known.remaining(feeds) if x not in inputs]
        unranked = [x for x in feeds if f"{x}#rank" in inputs and f"{x}#rank" not in feeds]
        more = known.feeding(defaulted + unranked, feeds)
        declared = {name: value.shape for name, value in inputs.items()}
        if breaks_names(declared, feeds):
            more = more.untied({x: feeds[x] for x in feeds if "#" not in x})
        if more.key == known.key:
            return known, module
        return more.settle(lambda known: known.load(source, **options), feeds)

    def _answering(self, error: InputsNeededError, feeds: Feeds) -> Specialization:
        def fed(names: Iterable[str]) -> list[str]:
            return [name for name in names if name in feeds]

        shapes = dict(self.feeding(fed(error.ranks), feeds).shapes)
        shapes |= {name: np.shape(feeds[name]) for name in fed(error.shapes)}
        constants = {**self.constants, **{x: np.array(feeds[x]) for x in fed(error.values)}}
        return Specialization({x: shapes[x] for x in shapes if x not in constants}, constants)


def breaks_names(declared: Mapping[str, Sequence[int | str | None]], feeds: Feeds) -> bool:
    """Whether two axes of one name differ in these feeds."""
    sizes: dict[str, int] = {}
    return any(
        sizes.setdefault(dim, size) != size
        for name, shape in declared.items()
        if _is_tensor(feeds.get(name))
        for dim, size in zip(shape, np.shape(feeds[name]), strict=False)
        if isinstance(dim, str)
    )


def _is_tensor(value: object) -> bool:
    """A list may be a sequence, and None an empty optional."""
    return hasattr(value, "shape")


def _has_shape(value: Any, shape: Sequence[int | None]) -> bool:
    actual = np.shape(value)
    return len(actual) == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, actual, strict=True)
    )


def _content(value: Any) -> tuple[str, tuple[int, ...], bytes]:
    array = np.asarray(value)
    return array.dtype.name, array.shape, array.tobytes()
