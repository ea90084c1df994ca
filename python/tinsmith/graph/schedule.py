"""Runs a pipeline, and shows each of its Python passes the form of the graph that it is for."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from tinsmith import _core
from tinsmith.errors import Error, UnmatchedPatternWarning
from tinsmith.graph import recognition
from tinsmith.graph.passes import Pass, Pattern, Pipeline, split_pipeline
from tinsmith.graph.recognition import FAMILIES, PARTS, RECOGNIZED, ROTARY, Family

_UNKNOWN = "tin.opaque"
# After one of these, recognition would undo what the pipeline asks for.
_TAKES_APART = re.compile(r"decompose|expand-composites|legalize|layout|fuse|lower\b(?!-)")


class _Module(Protocol):
    """A `Module`, which is defined on top of this file."""

    _graph: _core.Graph


class MissingTensorError(Error):
    """No value has the name that `Module.tensor` was given."""


class _Declined(Exception):
    """Undoes the recognition that a pattern had no use for."""


class Schedule:
    """The steps of a pipeline, and what its patterns have matched in the modules that it ran on.

    It is `for_model` where its caller has just imported a model. A pass is then shown the
    recognised graph; otherwise only a pattern that needs it is.
    """

    def __init__(self, pipeline: Pipeline, *, for_model: bool = True) -> None:
        self.steps = split_pipeline(pipeline)
        self.for_model = for_model
        self._tried: Counter[Pattern] = Counter()
        self._matched: set[Pattern] = set()

    @property
    def wanted_ops(self) -> set[str]:
        """Those that the patterns name."""
        return _named_by(self.steps)

    @property
    def wanted_parts(self) -> set[str]:
        """Those of which the wanted ops may be recognised."""
        wanted = self.wanted_ops
        return {mark for family in FAMILIES if family.ops & wanted for mark in family.marks}

    @property
    def replaces_unknown_ops(self) -> bool:
        return _UNKNOWN in self.wanted_ops

    def run(self, module: _Module) -> list[str]:
        """Gives the remarks. If a step fails or raises, the module is as it was before."""

        def run_steps() -> None:
            for position in range(len(self.steps)):
                self.run_step(position, module)

        module._graph.verify()
        if not self.steps:
            return module._graph.take_remarks()
        try:
            module._graph.transact(run_steps)
        finally:
            remarks = module._graph.take_remarks()
        return remarks

    def run_step(self, position: int, module: _Module) -> None:
        step = self.steps[position]
        if isinstance(step, str):
            module._graph.run_passes(step)
        elif any(isinstance(x, str) and _TAKES_APART.search(x) for x in self.steps[:position]):
            self._apply(step, module)
        elif isinstance(step, Pattern):
            self._run_pattern(step, self._families_at(position), module)
        else:
            self._run_module_pass(step, position, module)

    def report(self, model: str) -> None:
        """Warns of each pattern that has never matched, at the line that defines it."""
        for step in dict.fromkeys(self.steps):
            if not isinstance(step, Pattern) or step in self._matched:
                continue
            ops, count = " or ".join(step.ops), self._tried[step]
            cause = f"it returned None for every {ops}" if count else f"the graph has no {ops}"
            warnings.warn_explicit(
                f"{model}: the pattern '{step.name}' never matched: {cause}",
                UnmatchedPatternWarning,
                *step.place,
            )

    def _families_at(self, position: int) -> list[Family]:
        """A spelling stays for a later pattern on its parts, and so does what an earlier made."""
        own = _named_by(self.steps[position : position + 1])
        earlier, later = _named_by(self.steps[:position]), _named_by(self.steps[position + 1 :])
        return [x for x in FAMILIES if x.ops & own or not (x.marks & later or x.ops & earlier)]

    def _run_pattern(self, step: Pattern, families: list[Family], module: _Module) -> None:
        graph, named = module._graph, set(step.ops)
        if named & RECOGNIZED:
            # A pattern on a part as well is to find it in the spellings that it does not name.
            families = [x for x in families if x.ops & named or not x.marks & named]
            _recognize(graph, recognition.passes_for(families))
            if ROTARY in named:
                _recognize(graph, "simplify,recognize-decoders")
            # Views may hide a spelling until they are removed.
            elif not graph.ops(named & RECOGNIZED, True) and self._try_after(
                "simplify", step, module
            ):
                return
            self._apply(step, module)
            return

        def as_it_is() -> bool:
            return self._apply(step, module)

        def recognized() -> bool:
            return self._try_after(recognition.passes_for(families), step, module)

        may_look_inside = not self.for_model or named & PARTS or _UNKNOWN in named
        first, second = (as_it_is, recognized) if may_look_inside else (recognized, as_it_is)
        if not first():
            second()

    def _try_after(self, passes: str, step: Pattern, module: _Module) -> bool:
        """Whether the pattern matches once `passes` find more ops. If not, they are undone."""

        def attempt() -> None:
            module._graph.run_passes(passes)
            if not self._apply(step, module):
                raise _Declined

        return recognition.finds_more(module._graph, passes) and _stands(module, attempt, _Declined)

    def _run_module_pass(self, step: Pass, position: int, module: _Module) -> None:
        passes = recognition.passes_for(self._families_at(position))

        def attempt() -> None:
            module._graph.run_passes(passes)
            self._apply(step, module)

        is_first = all(isinstance(x, str | Pattern) for x in self.steps[:position])
        recognizes = self.for_model and is_first and recognition.finds_more(module._graph, passes)
        # A pass that asks for a tensor inside a spelling is for the graph that has it.
        if not (recognizes and _stands(module, attempt, MissingTensorError)):
            self._apply(step, module)

    def _apply(self, step: Pass, module: _Module) -> bool:
        """Whether it is a pattern that matched."""
        matches = False
        if isinstance(step, Pattern):
            self._tried[step] += len(module._graph.ops(set(step.ops), True))
            if matches := bool(step.function(module)):
                self._matched.add(step)
        else:
            step.function(module)
        try:
            module._graph.verify()
        except Error as error:
            raise Error(f"the pass '{step.name}' left invalid IR: {error}") from None
        return matches


def run_on_model(pipeline: Pipeline | Schedule, module: _Module) -> None:
    """For a module that has just been imported."""
    schedule = pipeline if isinstance(pipeline, Schedule) else Schedule(pipeline)
    if schedule.steps:
        schedule.run(module)
        schedule.report(module._graph.name())


def _named_by(steps: list[str | Pass]) -> set[str]:
    return {name for step in steps if isinstance(step, Pattern) for name in step.ops}


def _recognize(graph: _core.Graph, passes: str) -> None:
    if recognition.finds_more(graph, passes):
        graph.run_passes(passes)


def _stands(module: _Module, attempt: Callable[[], None], excuse: type[Exception]) -> bool:
    """False, with the module as it was before, if the attempt raises `excuse`."""
    with suppress(excuse):
        module._graph.transact(attempt)
        return True
    return False
