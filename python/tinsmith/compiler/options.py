"""The back ends' options, which are declared in C++, as keyword arguments."""

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from tinsmith import _core
from tinsmith.errors import Error

Function = TypeVar("Function", bound=Callable[..., Any])
# The docstrings are as wide as the sources.
_LINE_WIDTH = 100


@dataclass(frozen=True)
class Option:
    """include/tinsmith/Backend/Options.h explains the fields."""

    name: str
    keyword: str
    kind: Literal["flag", "text", "path", "list", "repeated", "pairs"]
    value_name: str
    shorthand: str
    default: str
    choices: list[str]
    help: str
    #: The titles of those that take it.
    backends: list[str]
    is_ignored_elsewhere: bool
    is_internal: bool
    is_off_when_verifying: bool

    @property
    def python_default(self) -> object:
        if self.kind == "flag":
            return self.default == "true"
        return self.default or (() if self.kind in ("list", "repeated") else None)

    def for_core(self, value: Any) -> object:
        """A value of a wrong type is left for the extension to refuse."""
        if self.kind == "path":
            return os.fsencode(value)
        if self.kind == "pairs" and isinstance(value, Mapping):
            return [(name, _as_text(one)) for name, one in value.items()]
        if self.shorthand and isinstance(value, str):
            if value != self.shorthand:
                raise Error(f"{self.keyword} must be a dict or {self.shorthand!r}, not {value!r}")
            return [(value, "")]
        if self.kind in ("list", "repeated") and isinstance(value, Iterable):
            return [value] if isinstance(value, str) else list(value)
        return value


def _as_text(value: object) -> str:
    """Of a pair. On a command line, colons stand between its parts."""
    return ":".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


#: By keyword.
OPTIONS = {x["keyword"]: Option(**x) for x in _core.describe_options() if not x["is_internal"]}


def values_for_core(function: str, keywords: Mapping[str, object]) -> dict[str, Any]:
    """By the options' names. A keyword that is None counts as not given."""
    for keyword in keywords.keys() - OPTIONS.keys():
        raise TypeError(f"{function}() got an unexpected keyword argument {keyword!r}")
    return {
        OPTIONS[keyword].name: OPTIONS[keyword].for_core(value)
        for keyword, value in keywords.items()
        if value is not None
    }


def showing_options(target: str | None = None) -> Callable[[Function], Function]:
    """A decorator: `help` and `inspect` show all options, or a target's, for `**options`."""
    backends = _core.describe_backends()
    shown = [
        option
        for option in OPTIONS.values()
        if target is None or any(target in backends[title] for title in option.backends)
    ]

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = [
            inspect.Parameter(x.keyword, inspect.Parameter.KEYWORD_ONLY, default=x.python_default)
            for x in shown
        ]
        function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        lines = [
            textwrap.fill(f"`{x.keyword}`: {x.help}", _LINE_WIDTH, subsequent_indent="    ")
            for x in shown
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return function

    return decorate
