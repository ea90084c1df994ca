"""Compiles a model through the cache."""

import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tinsmith import cache
from tinsmith.compiler.compilation import compile
from tinsmith.compiler.options import OPTIONS, values_for_core
from tinsmith.compiler.specialization import Specialization
from tinsmith.errors import ConstantsNeededError, Error, InputsNeededError
from tinsmith.inference.source import Source
from tinsmith.runtime.artifact import Artifact

_NEEDS = ("ranks", "shapes", "values")


@dataclass(frozen=True)
class Compiler:
    source: Source
    target: str
    #: The back end's, by their keywords.
    options: Mapping[str, Any]
    map_weights: bool

    def compile(self, specialization: Specialization) -> Artifact:
        """One process compiles, while the others that want the same wait."""
        limit, key = cache.size_limit(), self._key(specialization)
        if limit == 0:
            return self._build(specialization)
        with ExitStack() as stack:
            try:
                path = cache.folder("models") / f"{key}.tin"
                needs = cache.folder("records") / f"{key}.json"
            except Error as error:
                _warn(error)
                return self._build(specialization)
            if artifact := self._find(path, needs):
                return artifact
            try:
                stack.enter_context(cache.locked(path))
            except OSError as error:
                _warn(error)
                return self._build(specialization)
            if artifact := self._find(path, needs):
                return artifact
            stack.callback(cache.trim)
            try:
                artifact = self._build(specialization)
            except InputsNeededError as error:
                lists = {kind: getattr(error, kind) for kind in _NEEDS}
                message = str(error).removeprefix(self.source.name)
                with suppress(Error):
                    cache.write_record(needs, message=message, **lists)
                raise
            if artifact.info()["file_bytes"] > limit:
                return artifact
            try:
                artifact.save(path)
            except Error as error:
                _warn(error)
            return (self.map_weights and self._find(path, needs)) or artifact

    def _key(self, specialization: Specialization) -> str:
        values = values_for_core("Session", self.options)
        for name in (x.name for x in OPTIONS.values() if x.kind == "path" and x.name in values):
            # The compiler says why it cannot read a file.
            with suppress(OSError):
                values[name] = cache.digest_of(Path(os.fsdecode(values[name])))
        options = {name: repr(value) for name, value in values.items()}
        identity = cache.COMPILER, cache.processor(), self.source.digest
        return cache.key_of(*identity, self.target, options, specialization.key)

    def _build(self, specialization: Specialization) -> Artifact:
        with self.source.opened() as model:
            return compile(
                model,
                self.target,
                shapes=specialization.shapes,
                constants=specialization.constants,
                **self.options,
            )

    def _find(self, path: Path, needs: Path) -> Artifact | None:
        """Raises what an earlier compilation has asked for. A damaged file counts as missing."""
        with suppress(Error):
            artifact = Artifact(path, map_weights=self.map_weights, check_weights=True)
            cache.mark_used(path)
            return artifact
        if record := cache.read_record(needs):
            kind = ConstantsNeededError if record["values"] else InputsNeededError
            raise kind(self.source.name + record["message"], **{x: record[x] for x in _NEEDS})
        return None


def _warn(error: Exception) -> None:
    warnings.warn(f"the compiled model cannot be kept for later sessions: {error}", stacklevel=2)
