"""The compiled forms of a model: the general one, and those that certain calls need."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tinsmith import cache
from tinsmith._arrays import as_dtype, dense
from tinsmith.compiler.specialization import Specialization, breaks_names
from tinsmith.errors import Error, InputsNeededError, TerminatedError
from tinsmith.inference.compiler import Compiler
from tinsmith.inference.interface import NodeArg, describe_output
from tinsmith.runtime.session import ArtifactSession

Result = TypeVar("Result")

# Each has its own weights and threads. One that is dropped comes back from the cache.
_MOST_SPECIAL = 16
_MOST_SPECIAL_BYTES = 2 * 10**9


@dataclass
class _Special:
    specialization: Specialization
    #: The inputs with defaults that it is fed, and whether it relies on no hint.
    kind: tuple[frozenset[str], bool]
    session: ArtifactSession
    file_bytes: int
    last_used: float = 0


class Programs:
    """It takes no lock, so a fork finds it whole. Threads that race compile in turn."""

    def __init__(self, compiler: Compiler, session_options: Mapping[str, Any]) -> None:
        self.compiler, self._session_options = compiler, session_options
        interface = compiler.source.interface
        self.inputs = {x["name"]: NodeArg.declared(x) for x in interface["inputs"]}
        self.defaults = {x["name"]: NodeArg.declared(x) for x in interface["defaults"]}
        self._special: tuple[_Special, ...] = ()
        #: None if the model can only be compiled for a call.
        self.general = self.latest = self._open_general()
        found = {x.name: x for x in self.general.get_outputs()} if self.general else {}
        names = {x for one in self.inputs.values() for x in one.shape if isinstance(x, str)}
        self.outputs = [
            describe_output(x, found.get(x["name"]), names) for x in interface["outputs"]
        ]

    def _open_general(self) -> ArtifactSession | None:
        try:
            return ArtifactSession(self.compiler.compile(Specialization()), **self._session_options)
        except InputsNeededError:
            if self._has_states():
                raise
        self.compiler = replace(self.compiler, source=self.compiler.source.held())
        return None

    def _has_states(self) -> bool:
        """Each compiled form would have its own."""
        return bool(self.compiler.options.get("states"))

    def run(
        self,
        feeds: Mapping[str, Any],
        action: Callable[[ArtifactSession, Mapping[str, Any]], Result],
        failure: Error | None = None,
    ) -> Result:
        """Does `action` with the form that `feeds` need. `failure` is that of the first attempt."""
        if not isinstance(feeds, Mapping):
            raise Error(f"the inputs are a dict of arrays, not {type(feeds).__name__}")
        if not failure:
            try:
                return action(*self._choose(feeds, is_untied=False))
            except Error as error:
                failure = error
        if not self._may_be_cured(failure, feeds):
            raise failure
        return action(*self._choose(feeds, is_untied=True))

    def _may_be_cured(self, failure: Error, feeds: Mapping[str, Any]) -> bool:
        """Whether the cause may be a hint that was relied on, such as the name of two axes."""
        if isinstance(failure, TerminatedError) or self._has_states():
            return False
        try:
            arrays = self._as_arrays(feeds)
        except Error:
            return False
        shapes = {x["name"]: x["shape"] for x in self.compiler.source.interface["inputs"]}
        tensors = [name for name, x in arrays.items() if isinstance(x, np.ndarray)]
        return breaks_names({name: x or () for name, x in shapes.items()}, arrays) or any(
            arrays[name].size == 0 or shapes.get(name, ()) is None for name in tensors
        )

    def _choose(
        self, feeds: Mapping[str, Any], is_untied: bool
    ) -> tuple[ArtifactSession, Mapping[str, Any]]:
        fed = frozenset(self.defaults.keys() & feeds.keys())
        if self.general and not (fed or is_untied):
            self.latest = self.general
            return self.general, feeds
        feeds, kind = self._as_arrays(feeds), (fed, is_untied)
        fitting = (x for x in self._special if x.kind == kind and x.specialization.fits(feeds))
        special = next(fitting, None) or self._specialize(feeds, kind)
        special.last_used, self.latest = time.monotonic(), special.session
        return special.session, special.specialization.remaining(feeds)

    def _as_arrays(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """It refuses wrong names and types, for which nothing should be compiled."""
        arrays = dict(feeds)
        for name, value in feeds.items():
            declared = self.inputs.get(name) or self.defaults.get(name)
            if not declared:
                raise Error(
                    f"the model has no input named {name!r}; its inputs are {list(self.inputs)}"
                )
            if declared.type.startswith("tensor"):
                dtype = as_dtype(declared.dtype)
                arrays[name] = array = dense(value, f"input {name!r}", dtype)
                if array.dtype != dtype:
                    raise Error(
                        f"input {name!r} has type {array.dtype}, but the model takes {dtype}; "
                        "convert it first"
                    )
        for name, declared in self.inputs.items():
            if name not in feeds and not declared.type.startswith("optional"):
                raise Error(
                    f"input {name!r} is missing; the model's inputs are {list(self.inputs)}"
                )
        return arrays

    def _specialize(self, feeds: Mapping[str, Any], kind: tuple[frozenset[str], bool]) -> _Special:
        fed, is_untied = kind
        if self._has_states():
            raise Error(f"a session with states cannot be fed {min(fed)!r}, which has a default")
        start = Specialization().feeding(sorted(fed), feeds)
        start = start.untied(feeds) if is_untied else start
        specialization, artifact = start.settle(self.compiler.compile, feeds)
        session = ArtifactSession(artifact, **self._session_options)
        kept = [_Special(specialization, kind, session, artifact.info()["file_bytes"])]
        room = _MOST_SPECIAL_BYTES
        for older in sorted(self._special, key=lambda x: -x.last_used)[: _MOST_SPECIAL - 1]:
            # Calls that alternate between two never load anything.
            if (room := room - older.file_bytes) >= 0 or len(kept) == 1:
                kept.append(older)
        self._special = tuple(kept)
        return kept[0]

    def __getstate__(self) -> tuple[dict[str, Any], Any, object]:
        """The general form goes along, so that a copy needs neither the files nor the cache."""
        state = self.__dict__ | dict(_special=(), general=None, latest=None)
        return state, self.general and self.general.artifact, _machine()

    def __setstate__(self, saved: tuple[dict[str, Any], Any, object]) -> None:
        state, artifact, machine = saved
        self.__dict__.update(state)
        if artifact and (machine == _machine() or not self.compiler.source.is_available()):
            self.general = self.latest = ArtifactSession(artifact, **self._session_options)
        else:
            self.general = self.latest = self._open_general()


def _machine() -> object:
    return cache.COMPILER, cache.processor()
