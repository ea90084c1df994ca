"""LiteRT and ONNX Runtime for AArch64, and their counts, all of which are cached."""

import hashlib
import importlib.metadata
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tinsmith._samples import Feed

from bench import cache
from bench.instructions.counting import GETPPID, counts_at_marks

PYTHON = "3.11"
DEBIAN_PACKAGES = (f"python{PYTHON}", "libstdc++6")
# In the versions that this environment has.
WHEELS = ("onnxruntime", "ai-edge-litert", "numpy")


def _requirements() -> list[str]:
    return [f"{name}=={importlib.metadata.version(name)}" for name in WHEELS]


def _unpack_python(root: Path) -> None:
    """From the system's own apt sources, with a state apart from the system's."""
    with tempfile.TemporaryDirectory() as state:
        for part in ("lists", "archives"):
            Path(state, part, "partial").mkdir(parents=True)
        Path(state, "status").touch()
        options = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "Dir::State": state,
            "Dir::State::status": f"{state}/status",
            "Dir::Cache": state,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        cache.run("listing Debian's packages for AArch64", [*apt, "update"])
        download = [*apt, "install", "--download-only", "--yes", "--no-install-recommends"]
        cache.run("downloading Python for AArch64", [*download, *DEBIAN_PACKAGES])
        for package in Path(state, "archives").glob("*.deb"):
            cache.run(f"unpacking {package.name}", ["dpkg", "--extract", package, root])


def system_root() -> Path:
    root = cache.cache_folder() / "aarch64"
    stamp, wanted = root / "packages.txt", " ".join([*DEBIAN_PACKAGES, *_requirements()])
    if not stamp.exists() or stamp.read_text() != wanted:
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        _unpack_python(root)
        install = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:"]
        install += [f"--platform=manylinux_2_{minor}_aarch64" for minor in (27, 28)]
        install += [f"--python-version={PYTHON}", f"--target={root}/site"]
        cache.run(f"installing the peers in {root}", [*install, *_requirements()])
        stamp.write_text(wanted)
    return root


def _count_file(model: Path, feed: Feed, processor: str) -> Path:
    key = hashlib.sha256(model.read_bytes())
    key.update(repr([processor, _requirements(), [x.shape for x in feed.values()]]).encode())
    return cache.cache_folder() / "instructions" / key.hexdigest()[:16]


def count_peers(runs: Sequence[tuple[Path, Feed]], qemu: Path, processor: str) -> list[int]:
    """Of each .onnx file in ONNX Runtime, and each .tflite file in LiteRT.

    Those that the cache lacks share one process, since Python takes long to start.
    """
    files = [_count_file(model, feed, processor) for model, feed in runs]
    missing = {file: run for file, run in zip(files, runs, strict=True) if not file.exists()}
    if missing:
        root = system_root()
        print(f"Counting {len(missing)} runs of the peers on {processor}", file=sys.stderr)
        arguments: list[Path | str] = ["-L", root, "-cpu", processor]
        arguments += [root / f"usr/bin/python{PYTHON}", "-P", Path(__file__).with_name("guest.py")]
        environment = {
            "PYTHONHOME": f"{root}/usr",
            "PYTHONPATH": f"{root}/site",
            "PYTHONHASHSEED": "0",
            "OPENBLAS_NUM_THREADS": "1",
        }
        with tempfile.TemporaryDirectory() as folder:
            for file, (model, feed) in missing.items():
                np.savez(inputs := Path(folder, f"{file.name}.npz"), allow_pickle=False, **feed)
                arguments += [model, inputs]
            marks = counts_at_marks(qemu, arguments, GETPPID, environment)
        for file, before, after in zip(missing, marks[::2], marks[1::2], strict=True):
            file.parent.mkdir(exist_ok=True)
            file.write_text(str(after - before))
    return [int(file.read_text()) for file in files]
