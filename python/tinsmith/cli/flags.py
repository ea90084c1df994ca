"""Lets commands share groups of options."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def _is_group(kind: object) -> bool:
    return is_dataclass(kind) or (isinstance(kind, type) and hasattr(kind, "__signature__"))


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the parameters of each class that groups flags, in place of that class."""
    own = inspect.signature(command).parameters
    groups = {name: one.annotation for name, one in own.items() if _is_group(one.annotation)}
    shared = {name: inspect.signature(kind).parameters for name, kind in groups.items()}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, kind in groups.items():
            arguments[name] = kind(**{key: arguments.pop(key) for key in shared[name]})
        command(**arguments)

    shown = [x for name, one in own.items() for x in shared.get(name, {name: one}).values()]
    shown = [one.replace(kind=one.KEYWORD_ONLY) for one in shown]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in shown}
    return run
