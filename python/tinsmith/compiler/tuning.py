"""Times the kernels' candidates on this machine, and keeps the best in a file."""

import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tinsmith import _core, _samples
from tinsmith.errors import Error
from tinsmith.runtime.artifact import Artifact
from tinsmith.runtime.session import Session

FORMAT, VERSION = "tinsmith tuning", 1
MOST_TRIALS = 16
SECONDS, FEWEST_RUNS = 0.3, 3
# A candidate has to beat the cost model's by more than a machine's noise.
MARGIN = 0.97

# For each problem, the candidate to take.
Choices = dict[str, str]
Decisions = tuple[tuple[str, str], ...]


def read(path: str | os.PathLike[str]) -> Choices:
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise Error(f"{path}: cannot read the file: {error.strerror}") from None
    except ValueError:
        content = None
    match content:
        case {"format": str(kind), "version": int(version)} if kind == FORMAT and version > VERSION:
            raise Error(f"{path}: it has version {version}; update Tinsmith, or tune again")
        case {"format": str(kind), "choices": dict(choices)} if kind == FORMAT:
            return {problem: str(choice) for problem, choice in choices.items()}
    raise Error(f"{path}: it is not a file that --tune wrote; name another")


def write(path: str | os.PathLike[str], choices: Choices) -> None:
    content = {"format": FORMAT, "version": VERSION, "choices": dict(sorted(choices.items()))}
    text = json.dumps(content, indent=2) + "\n"
    _core.write_file(os.fsencode(os.path.abspath(path)), text.encode())


def _fastest_seconds(artifact: Artifact, feeds: Mapping[str, ArrayLike] | None) -> list[float]:
    """Of each launch, on one thread."""
    session = Session(artifact, 1)
    feeds = feeds or _samples.generate(artifact.info()["inputs"], {})
    runs: list[list[float]] = []
    end = time.perf_counter() + SECONDS
    while len(runs) < FEWEST_RUNS or time.perf_counter() < end:
        with session.profile() as kernels:
            session.run(None, feeds)
        runs.append([kernel["seconds"] for kernel in kernels])
    return list(np.min(runs, axis=0))


def search(
    build: Callable[[_core.Tuning], Artifact], feeds: Mapping[str, ArrayLike] | None = None
) -> Choices:
    """In each trial, every kernel takes its next candidate."""
    usual: list[Decisions] = []
    # By the cost models' decisions: those that were tried in their place, and the time of each.
    tried: dict[Decisions, dict[Decisions, float]] = {}
    for trial in range(MOST_TRIALS):
        artifact = build(tuning := _core.Tuning({}, trial))
        taken = [tuple(decisions) for decisions in tuning.launches]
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
