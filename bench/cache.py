"""Downloads or exports each model once, and keeps it in the user's cache folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download

from bench.errors import BenchError
from bench.models import Model, Published

EXPORT_PACKAGES = (
    "python=3.12",
    "pytorch-cpu=2.10",
    "torchvision=0.25",
    "timm",
    "transformers",
    "onnx",
)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tinsmith" / "bench"


def model_path(model: Model, export_python: Path | None = None) -> Path:
    """The model's ONNX file, made first if the cache lacks it."""
    source = model.source
    if isinstance(source, Path):
        return source
    path = cache_folder() / f"{model.name}.onnx"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch) / path.name
        if isinstance(source, Published):
            _download(source, partial)
        else:
            python = export_python or _export_environment()
            script = Path(__file__).with_name("export.py")
            _run(
                f"exporting {source.name}",
                [python, script, source.library, source.name, partial],
            )
        partial.replace(path)
    return path


def simplifier_packages() -> Path:
    """A folder with onnxsim and onnxslim, apart from the environment, whose versions are pinned."""
    requirements = Path(__file__).parents[1] / "requirements-bench.txt"
    folder = cache_folder() / "simplifiers"
    stamp = folder / requirements.name
    if not stamp.exists() or stamp.read_text() != requirements.read_text():
        shutil.rmtree(folder, ignore_errors=True)
        install = [sys.executable, "-m", "pip", "install", "--no-deps"]
        _run(f"installing the peers in {folder}", [*install, "-t", folder, "-r", requirements])
        shutil.copyfile(requirements, stamp)
    return folder


def _download(source: Published, destination: Path) -> None:
    print(f"Downloading {source.repository}", file=sys.stderr)
    try:
        shutil.copyfile(hf_hub_download(source.repository, source.filename), destination)
    except OSError as error:
        raise BenchError(f"downloading {source.repository} failed: {error}") from error


def _export_environment() -> Path:
    """A Python with PyTorch's CPU build, which is far smaller than its default one."""
    prefix = cache_folder() / "export-env"
    # An environment cannot be moved into place, so a stamp marks it as complete.
    stamp = prefix / "packages.txt"
    wanted = " ".join(EXPORT_PACKAGES)
    if not stamp.exists() or stamp.read_text() != wanted:
        if shutil.which("micromamba") is None:
            raise BenchError(
                "exporting the models needs PyTorch, and micromamba, which would install it, is "
                "not on PATH. Install micromamba, or pass --export-python with a Python that has "
                "torch, torchvision, timm, transformers and onnx."
            )
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge"]
        _run(f"installing {wanted} in {prefix}", [*create, "--prefix", prefix, *EXPORT_PACKAGES])
        stamp.write_text(wanted)
    return prefix / "bin" / "python"


def _run(activity: str, command: Sequence[str | Path]) -> None:
    print(activity[0].upper() + activity[1:], file=sys.stderr)
    try:
        result = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise BenchError(f"{activity} failed: {error}") from error
    if result.returncode != 0:
        reason = result.stderr.strip().rpartition("\n")[2] or f"status {result.returncode}"
        raise BenchError(f"{activity} failed: {reason}")
