"""Models as optimum exports them, and its results for them in ONNX Runtime and in Tinsmith."""

import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import tinsmith
from tinsmith._arrays import Array

from bench import cache
from bench.generation import files

#: Each one's name on the Hub, and optimum's task.
EXPORTS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction"),
    "flan-t5-small": ("google/flan-t5-small", "text2text-generation-with-past"),
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
}
# The environment imports this build of Tinsmith, so it needs the same version of Python.
_VERSION = sysconfig.get_python_version()
_PACKAGES = (
    f"python={_VERSION}",
    "pytorch-cpu=2.10",
    "transformers",
    "onnx",
    "pillow",
    "pip",
    "rich",
)


def runner() -> list[str | Path]:
    """The command for optimum_runs.py. The first call installs what that needs."""
    prefix = cache.conda_environment("optimum-env", _PACKAGES, "-k 'not optimum' to pytest")
    python = prefix / "bin" / "python"
    packages = files.export_packages(python, f"packages-{_VERSION}")
    script = Path(__file__).with_name("optimum_runs.py")
    return [python, "-P", script, packages, Path(tinsmith.__path__[0]).parent]


def exported(name: str) -> Path:
    def export(folder: Path) -> None:
        cache.run(f"exporting {name}", [*runner(), "export", *EXPORTS[name], folder])

    return files.exported("optimum") if name == "smollm2" else files.made(name, export)


def results(name: str) -> dict[str, Array]:
    """By "ENGINE/VARIANT/RESULT", where the engine is "onnxruntime" or "tinsmith"."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "results.npz")
        cache.run(f"running {name} in optimum", [*runner(), "run", name, exported(name), path])
        with np.load(path) as arrays:
            return dict(arrays)
