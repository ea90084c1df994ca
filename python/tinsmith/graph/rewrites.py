"""Passes and rewrite patterns that are written in Python."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tinsmith._core import Op, Value
from tinsmith.errors import Error
from tinsmith.graph.builder import Builder
from tinsmith.graph.module import Module
from tinsmith.graph.passes import Pass, Pattern, register

Rewrite: TypeAlias = Callable[[Op, Builder], Value | Sequence[Value] | bool | None]

# A pattern that goes beyond either of these is taken to match its own results.
MOST_SWEEPS = 1000
MOST_GROWTH = 100


def module_pass(function: Callable[[Module], None]) -> Pass:
    """A decorator: makes a pass of a function that changes a module in place.

    The pass has the function's name, with hyphens for underscores.
    """
    return register(Pass(function.__name__, function))


def pattern(*names: str) -> Callable[[Rewrite], Pass]:
    """A decorator: makes a pass that rewrites the ops with these names until none matches.

    The function gets an op and a builder that inserts before it. It returns the value that replaces
    the op's result (a list for several), or True after changing the graph itself, or None where it
    does not match. Dead ops are removed. The pass has the function's name, with hyphens for
    underscores. A pipeline in which it never matches gives an `UnmatchedPatternWarning`.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise Error('a pattern names the ops that it matches: @tinsmith.pattern("tin.add")')
    caller = inspect.stack(context=0)[1]
    place = caller.filename, caller.lineno
    return lambda rewrite: register(
        Pattern(rewrite.__name__, partial(_apply, rewrite, names), names, place)
    )


def _apply(rewrite: Rewrite, names: tuple[str, ...], module: Module) -> bool:
    budget = MOST_SWEEPS + MOST_GROWTH * sum(1 for _ in module.walk(*names, bodies=True))
    for sweep in range(MOST_SWEEPS):
        module.remove_dead_ops()
        count = sum(_rewrite_one(rewrite, op, module) for op in module.walk(*names, bodies=True))
        if count == 0:
            module.remove_dead_ops()
            return sweep > 0
        budget -= count
        if budget < 0:
            break
    raise Error(f"the pattern '{rewrite.__name__}' never ends; it must not match its own results")


def _rewrite_one(rewrite: Rewrite, op: Op, module: Module) -> bool:
    outcome = rewrite(op, Builder(module, before=op))
    if isinstance(outcome, Value):
        op.replace(outcome)
    elif isinstance(outcome, list | tuple):
        op.replace(*outcome)
    elif outcome is not None and not isinstance(outcome, bool):
        raise Error(f"the pattern '{rewrite.__name__}' must return a Value, True or None")
    return bool(outcome) or op.erased
