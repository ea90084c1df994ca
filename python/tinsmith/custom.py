"""Custom ops that are written in Python."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from tinsmith.errors import Error

#: A function of a node's inputs and, by keyword, its attributes. Or a class, which is made from the
#: attributes once for each node of a session, is called with the inputs, and may have `close`.
CustomOp: TypeAlias = Callable[..., Any]
Factory: TypeAlias = Callable[[dict[str, Any]], tuple[CustomOp, Callable[[], object]]]


def factories(ops: Mapping[str, CustomOp] | None) -> dict[str, Factory]:
    if not isinstance(ops, Mapping | None) or not all(map(callable, (ops or {}).values())):
        raise Error(f"custom_ops must be a dict of functions or classes by name, not {ops!r}")
    return {name: partial(_create, op) for name, op in (ops or {}).items()}


def _create(op: CustomOp, attributes: dict[str, Any]) -> tuple[CustomOp, Callable[[], object]]:
    if not isinstance(op, type):
        return partial(op, **attributes), lambda: None
    node = op(**attributes)
    return node, getattr(node, "close", lambda: None)
