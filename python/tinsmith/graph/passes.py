"""Pipelines, which mix the built-in passes with those that are written in Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

from tinsmith import _core
from tinsmith.errors import Error


class _RunsPasses(Protocol):
    """A `Module`, which is defined on top of this file."""

    def run_passes(self, pipeline: Pipeline) -> list[str]: ...


@dataclass(frozen=True)
class Pass:
    """What `module_pass` and `pattern` make of a function. A pipeline takes it, or its name."""

    name: str
    function: Callable[[Any], object]

    def __call__(self, module: _RunsPasses) -> None:
        module.run_passes(self)


@dataclass(frozen=True)
class Pattern(Pass):
    """Its function says whether it matched."""

    ops: tuple[str, ...]
    #: The file and the line that define it.
    place: tuple[str, int]


Pipeline: TypeAlias = str | Pass | Sequence[str | Pass]

_registry: dict[str, Pass] = {}


def register(step: Pass) -> Pass:
    """A later pass takes the name over, so that a notebook's cell can run twice."""
    name = step.name.strip("_").replace("_", "-")
    if _core.has_pass(name):
        raise Error(f"'{name}' is a built-in pass; give the function another name")
    _registry[name] = replace(step, name=name)
    return _registry[name]


def registered() -> list[Pass]:
    return list(_registry.values())


def split_pipeline(pipeline: Pipeline) -> list[str | Pass]:
    """The steps in order: Python passes, and the text of built-in ones with their options."""
    if isinstance(pipeline, Pass):
        return [pipeline]
    if isinstance(pipeline, str):
        return [_resolve(step) for step in _core.split_pipeline(pipeline)]
    if isinstance(pipeline, list | tuple):
        return [step for part in pipeline for step in split_pipeline(part)]
    raise Error(f"{pipeline!r} is not a pass; decorate it with tinsmith.pattern or module_pass")


def _resolve(step: str) -> str | Pass:
    if step in _registry:
        return _registry[step]
    if not re.search(r"[({]", step) and not _core.has_pass(step):
        raise Error(
            f"there is no pass named '{step}'; `convert-opt --help` lists the built-in ones"
        )
    return step
