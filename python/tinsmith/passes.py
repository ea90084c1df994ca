"""Passes that are written in Python, and pipelines that mix them with the built-in ones."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from tinsmith import _core
from tinsmith.errors import Error

if TYPE_CHECKING:
    from tinsmith.module import Module


@dataclass(frozen=True)
class Pass:
    """What `module_pass` and `pattern` make of a function. A pipeline takes it, or its name."""

    name: str
    function: Callable[[Module], None]

    def __call__(self, module: Module) -> None:
        module.run_passes(self)


Pipeline: TypeAlias = str | Pass | Sequence[str | Pass]

_registry: dict[str, Pass] = {}


def module_pass(function: Callable[[Module], None]) -> Pass:
    """A decorator: makes a pass of a function that changes a module in place.

    The pass has the function's name, with hyphens for underscores.
    """
    return register(function.__name__, function)


def register(name: str, function: Callable[[Module], None]) -> Pass:
    """A later pass takes the name over, so that a notebook's cell can run twice."""
    name = name.strip("_").replace("_", "-")
    if _core.has_pass(name):
        raise Error(f"'{name}' is a built-in pass; give the function another name")
    _registry[name] = Pass(name, function)
    return _registry[name]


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
