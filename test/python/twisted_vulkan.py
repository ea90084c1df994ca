"""Runs artifacts on a lavapipe that computes as real GPUs may; test/twisted-vulkan has the ways."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import tinsmith

LOADER = Path(tinsmith.__file__).parents[2] / "test" / "twisted-vulkan" / "libvulkan.so.1"

_RUN = """
import pickle, sys, tinsmith
jobs, disabled = pickle.load(sys.stdin.buffer)
results = []
for number, feeds in enumerate(jobs):
    session = tinsmith.Session(f"{number}.tin", disabled_features=disabled)
    results.append((session.run(None, feeds), session.info()))
with open("results", "wb") as file:
    pickle.dump(results, file)
"""


def run_twisted(twists, jobs, disabled=()):
    """For each artifact with its inputs, the outputs and the features of the variant that ran."""
    if not LOADER.exists():
        pytest.skip("the twisting loader is built with the tests, by ./dev test")
    [driver, *_] = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(LOADER.parent),
        "MESA_SHADER_CACHE_DISABLE": "true",
        "TWIST": twists,
        "VK_ICD_FILENAMES": str(driver),
        "VK_INSTANCE_LAYERS": "",
    }
    with tempfile.TemporaryDirectory() as folder:
        for number, (artifact, _) in enumerate(jobs):
            artifact.save(Path(folder) / f"{number}.tin")
        done = subprocess.run(
            [sys.executable, "-c", _RUN],
            input=pickle.dumps(([feeds for _, feeds in jobs], list(disabled))),
            cwd=folder,
            env=environment,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        results = pickle.loads((Path(folder) / "results").read_bytes())
    return [(outputs, _features_of(info)) for outputs, info in results]


def _features_of(info):
    assert {kernel["device"] for kernel in info["kernels"]} == {"vulkan"}
    (variant,) = (variant for variant in info["variants"] if variant["selected"])
    return set(variant["device_features"])
