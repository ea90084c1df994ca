"""Runs tests on lavapipe under the validation layer, with its synchronisation checks."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# conda-forge's lavapipe, validation layer and SPIR-V tools, where ./dev could install them.
NEWER = Path(os.environ.get("TINSMITH_LAVAPIPE") or ROOT / ".lavapipe")
HAS_NEWER = (NEWER / "bin" / "spirv-val").exists()
MATRIX_SHAPE = "8x8x8/8"
needs_newer_lavapipe = pytest.mark.skipif(
    not HAS_NEWER, reason="cooperative matrices need the lavapipe that ./dev gets with micromamba"
)


def _environment(prefix):
    [driver, *_] = sorted((prefix / "share" / "vulkan" / "icd.d").glob("lvp_icd*.json"))
    return {
        "VK_ICD_FILENAMES": str(driver),
        "VK_LAYER_PATH": str(prefix / "share" / "vulkan" / "explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(ROOT / "test" / "vk_layer_settings.txt"),
        "MESA_SHADER_CACHE_DISABLE": "true",
    }


@pytest.fixture
def lavapipe(monkeypatch, capfd):
    """The system's lavapipe. The layer prints its messages, so a test that prints fails."""
    for name, value in _environment(Path("/usr")).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv(
        "VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
    )
    yield
    if printed := capfd.readouterr().out:
        pytest.fail(printed, pytrace=False)


def validate_spirv(module):
    """Checks a module's bytes with the newest spirv-val."""
    if not HAS_NEWER and b"SPV_KHR_cooperative_matrix" in module:
        pytest.skip(needs_newer_lavapipe.kwargs["reason"])
    program = NEWER / "bin" / "spirv-val" if HAS_NEWER else "spirv-val"
    command = [program, "--target-env", "vulkan1.1", "-"]
    result = subprocess.run(command, input=module, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


_RUN = """
import pickle, sys, tinsmith
feeds, options = pickle.load(sys.stdin.buffer)
session = tinsmith.Session("model.tin", **options)
with open("result", "wb") as file:
    pickle.dump((session.run(None, feeds), session.info()), file)
"""


def run_on_newer_lavapipe(artifact, feeds, **options):
    """The outputs, and the session's info(). Its layer needs a process with a newer libstdc++."""
    if not HAS_NEWER:
        pytest.skip(needs_newer_lavapipe.kwargs["reason"])
    environment = os.environ | _environment(NEWER)
    environment |= {
        "LD_LIBRARY_PATH": str(NEWER / "lib"),
        "VK_LAYER_VALIDATE_SYNC": "1",
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    }
    environment.pop("VK_LAYER_ENABLES", None)
    with tempfile.TemporaryDirectory() as folder:
        artifact.save(Path(folder) / "model.tin")
        result = subprocess.run(
            [sys.executable, "-c", _RUN],
            input=pickle.dumps((feeds, options)),
            cwd=folder,
            env=environment,
            capture_output=True,
        )
        printed = (result.stdout + result.stderr).decode()
        assert result.returncode == 0 and not result.stdout, printed
        return pickle.loads((Path(folder) / "result").read_bytes())
