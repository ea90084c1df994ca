"""Times the kernels' candidates on this machine, and keeps the best in a file."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinsmith import _core, _samples
from tinsmith.graph.module import Module
from tinsmith.runtime.artifact import Artifact
from tinsmith.runtime.session import ArtifactSession

MOST_TRIALS = 16
SECONDS, FEWEST_RUNS = 0.3, 3
# A candidate has to beat the cost model's by more than a machine's noise.
MARGIN = 0.97

# For each problem, the candidate to take.
Choices = dict[str, str]
Decisions = tuple[tuple[str, str], ...]


def tune(
    modules: Sequence[Module],
    target: str,
    values: Mapping[str, Any],
    feeds: Mapping[str, ArrayLike] | None,
    path: bytes | None,
) -> Choices:
    """Adds the modules' best choices to those of a file. `values` are the back end's options."""
    choices = _core.read_tuning_file(path) if path and os.path.exists(path) else {}
    # Every run is to take the same time, so no state may grow.
    stateless = {name: value for name, value in values.items() if name != "state"}

    def build(module: Module, trial: int) -> tuple[Artifact, list[Decisions]]:
        backend = _core.Backend(target, stateless | {"tuning-trial": str(trial)})
        output = backend.compile([module.clone()._graph], "artifact", [], "")
        assert output["artifact"]
        return Artifact._of(output["artifact"]), list(map(tuple, output["decisions"]))

    for module in modules:
        choices |= _search(partial(build, module), feeds)
    if path:
        _core.write_file(os.path.abspath(path), _core.print_tuning_file(choices))
    return choices


def _fastest_seconds(artifact: Artifact, feeds: Mapping[str, ArrayLike] | None) -> list[float]:
    """Of each launch, on one thread."""
    session = ArtifactSession(artifact, 1)
    info = artifact.info()
    feeds = feeds or _samples.generate(info["inputs"], {}, _samples.Hints.of(info))
    runs: list[list[float]] = []
    end = time.perf_counter() + SECONDS
    while len(runs) < FEWEST_RUNS or time.perf_counter() < end:
        with session.profile() as kernels:
            session.run(None, feeds)
        runs.append([kernel["seconds"] for kernel in kernels])
    return list(np.min(runs, axis=0))


def _search(
    build: Callable[[int], tuple[Artifact, list[Decisions]]], feeds: Mapping[str, ArrayLike] | None
) -> Choices:
    """In each trial, every kernel takes its next candidate."""
    usual: list[Decisions] = []
    # By the cost models' decisions: those that were tried in their place, and the time of each.
    tried: dict[Decisions, dict[Decisions, float]] = {}
    for trial in range(MOST_TRIALS):
        artifact, taken = build(trial)
        usual = usual or taken
        pairs = list(zip(usual, taken, strict=True))
        if all(other in tried.get(first, {}) for first, other in pairs):
            break
        totals = dict.fromkeys(pairs, 0.0)
        for pair, seconds in zip(pairs, _fastest_seconds(artifact, feeds), strict=False):
            totals[pair] += seconds * (MARGIN if pair[0] == pair[1] else 1)
        for (first, other), seconds in totals.items():
            times = tried.setdefault(first, {})
            times[other] = min(times.get(other, seconds), seconds)
    return dict(pair for times in tried.values() for pair in min(times, key=times.__getitem__))
