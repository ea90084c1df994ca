"""Formulas of dimensions, such as "past + length", and sizes that meet relations between them."""

import ast
import bisect
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, reduce
from typing import Literal, NamedTuple

#: A number, a dimension's name, or a formula of those.
Extent = int | str

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "floordiv": operator.floordiv,
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
}
# Mending one relation may break another.
_MOST_ROUNDS = 8
_LARGEST_SIZE = 2**20


class Relation(NamedTuple):
    """As a `tin.require` has it."""

    kind: Literal["equal", "at_most", "broadcasts_to"]
    left: Extent
    right: Extent


@cache
def _parsed(formula: Extent) -> ast.expr | None:
    try:
        return ast.parse(str(formula).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def symbols_in(formula: Extent) -> list[str]:
    """A name that is no identifier is in quotes."""
    nodes = ast.walk(tree) if (tree := _parsed(formula)) else ()
    names = (getattr(x, "id", None) or getattr(x, "value", None) for x in nodes)
    return [name for name in names if isinstance(name, str) and name not in _FUNCTIONS]


def evaluate(formula: Extent, sizes: Mapping[str, int]) -> int | None:
    """None if it is no formula, or names a dimension that has no size."""

    def value(node: ast.expr | None) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) | ast.Constant(str(name)):
                return sizes[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(ast.Name(name), [_, *_] as operands):
                return reduce(_FUNCTIONS[name], map(value, operands))
        raise KeyError(node)

    try:
        return value(_parsed(formula))
    except (KeyError, ZeroDivisionError, RecursionError):
        return None


def with_declared_names(formula: Extent) -> Extent:
    """Writes an alias, such as "batch#mask[0]", as the name that the model gives that axis."""
    return formula if isinstance(formula, int) else re.sub(r'#[^"]*\]"', '"', formula)


def quoted(extent: Extent) -> Extent:
    """A dimension's name as a formula."""
    return extent if isinstance(extent, int) else repr(extent)


def named_formulas(names: Collection[str]) -> list[Relation]:
    """A dimension that is named "a + b", where a and b are dimensions too, is their sum."""
    return [
        Relation("equal", quoted(name), name)
        for name in names
        if (terms := symbols_in(name)) and name not in terms and set(terms) <= set(names)
    ]


def satisfy(
    sizes: Mapping[str, int], fixed: Collection[str], relations: Sequence[Relation]
) -> dict[str, int]:
    """Changes sizes that are not fixed until the relations hold, as far as that succeeds."""
    found = dict(sizes)
    for _ in range(_MOST_ROUNDS):
        before = dict(found)
        for relation in relations:
            if not _holds(relation, found):
                found |= _mend(relation, found, fixed)
        if found == before:
            break
    return found


def _holds(relation: Relation, sizes: Mapping[str, int]) -> bool:
    """What depends on a size from data is left to the run."""
    left, right = evaluate(relation.left, sizes), evaluate(relation.right, sizes)
    if left is None or right is None or left == right:
        return True
    return (
        left < right
        if relation.kind == "at_most"
        else (relation.kind, left) == ("broadcasts_to", 1)
    )


def _mend(relation: Relation, sizes: Mapping[str, int], fixed: Collection[str]) -> dict[str, int]:
    """A new size for one dimension, by bisection, as extents only grow or only shrink with it."""
    sides = [relation.left, relation.right]
    # A side that is one dimension is most likely defined by the other.
    sides.sort(key=lambda side: relation.kind != "at_most" and len(symbols_in(side)) != 1)
    names = [name for side in sides for name in symbols_in(side) if name not in fixed]
    for name in names:

        def excess(size: int, name: str = name) -> int:
            trial = {**sizes, name: size}
            return (evaluate(relation.left, trial) or 0) - (evaluate(relation.right, trial) or 0)

        sign = 1 if excess(_LARGEST_SIZE) > excess(1) else -1
        crossing = bisect.bisect_left(range(_LARGEST_SIZE), 0, key=lambda x: sign * excess(x))
        for size in (crossing, crossing - 1):
            if 0 < size < _LARGEST_SIZE and _holds(relation, {**sizes, name: size}):
                return {name: size}
    # No one dimension can shrink enough, so all do, for the next round.
    if relation.kind == "at_most":
        return {x: max(sizes[x] // 2, 1) for x in symbols_in(relation.left) if x not in fixed}
    return {}
