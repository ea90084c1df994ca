"""Runs artifacts on a lavapipe that computes as real GPUs may; test/twisted-vulkan has the ways."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
import tinsmith

LOADER = Path(tinsmith.__file__).parents[2] / "test" / "twisted-vulkan" / "libvulkan.so.1"
ONLY_LIMITS = ("adreno618", "discrete", "narrow")

_RUN = """
import ctypes, pickle, sys, tinsmith
loader = ctypes.CDLL("libvulkan.so.1")
def counts():
    return loader.twistedSubmissions(), loader.twistedCopiedBytes(), loader.twistedShaders()
jobs, options = pickle.load(sys.stdin.buffer)
results = []
for number, runs in enumerate(jobs):
    session = tinsmith.Session(f"{number}.tin", **options)
    results.append(([], session.info()))
    for feeds in runs:
        before = counts()
        outputs = session.run(None, feeds)
        results[-1][0].append((outputs, *(a - b for a, b in zip(counts(), before))))
with open("results", "wb") as file:
    pickle.dump(results, file)
"""


class Run(NamedTuple):
    outputs: list
    submissions: int
    #: Of the copies that the run recorded. One that is replayed records none.
    copied_bytes: int
    #: That the run itself compiled.
    shaders: int


def run_sessions(twists, jobs, **options):
    """For each artifact with a list of inputs, its session's runs and info()."""
    if not LOADER.exists():
        pytest.skip("the twisting loader is built with the tests, by ./dev test")
    [driver, *_] = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(LOADER.parent),
        "MESA_SHADER_CACHE_DISABLE": "true",
        "TWIST": twists,
        "VK_ICD_FILENAMES": str(driver),
    }
    # The validation layer would refuse some of the rewritten arithmetic.
    if twists not in ONLY_LIMITS:
        environment["VK_INSTANCE_LAYERS"] = ""
    with tempfile.TemporaryDirectory() as folder:
        for number, (artifact, _) in enumerate(jobs):
            artifact.save(Path(folder) / f"{number}.tin")
        done = subprocess.run(
            [sys.executable, "-c", _RUN],
            input=pickle.dumps(([runs for _, runs in jobs], options)),
            cwd=folder,
            env=environment,
            capture_output=True,
        )
        assert done.returncode == 0 and not done.stdout, (done.stdout + done.stderr).decode()
        results = pickle.loads((Path(folder) / "results").read_bytes())
    return [([Run(*run) for run in runs], info) for runs, info in results]


def run_twisted(twists, jobs, disabled=()):
    """For each artifact with its inputs, the outputs and the features of the variant that ran."""
    jobs = [(artifact, [feeds]) for artifact, feeds in jobs]
    results = run_sessions(twists, jobs, disabled_features=list(disabled))
    return [(run.outputs, _features_of(info)) for [run], info in results]


def _features_of(info):
    assert {kernel["device"] for kernel in info["kernels"]} == {"vulkan"}
    (variant,) = (variant for variant in info["variants"] if variant["selected"])
    return set(variant["device_features"])
