"""The models and texts of the benchmark. Each file is made once, into the cache."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import snapshot_download
from tinsmith._arrays import Array

from bench import cache
from bench.errors import BenchError
from bench.generation import seeded

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCORED_TEXT = Path("/usr/share/common-licenses/GPL-3")
CALIBRATION_CHARACTERS = 64_000
# They go before the export environment's, whose transformers is too new for optimum.
EXPORT_PACKAGES = (
    "certifi",
    "charset_normalizer",
    "gguf==0.19.0",
    "huggingface_hub==0.36.2",
    "idna",
    "onnxruntime==1.32.0",
    "onnxruntime-genai==0.11.4",
    "optimum==2.1.0",
    "optimum-onnx==0.1.0",
    "requests",
    "tokenizers==0.22.2",
    "transformers==4.57.6",
    "urllib3",
)


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A file or a folder of the cache, which is there whole or not at all."""
    path = cache.cache_folder() / "language" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            make(Path(scratch, name))
            Path(scratch, name).replace(path)
    return path


def export_packages(python: Path, name: str = "packages") -> Path:
    install = [str(python), "-m", "pip", "install", "--no-deps", *EXPORT_PACKAGES, "--target"]
    return made(name, lambda folder: cache.run("installing the exporters", [*install, folder]))


def _run_export(step: str, *paths: Path) -> None:
    python = cache.export_environment()
    packages = export_packages(python)
    script = Path(__file__).with_name("export.py")
    cache.run(f"making {paths[-1].name}", [python, "-P", script, packages, step, *paths])


def safetensors() -> Path:
    def download(folder: Path) -> None:
        patterns = ["*.json", "*.txt", "*.jinja", "model.safetensors"]
        try:
            snapshot_download(MODEL, local_dir=folder, allow_patterns=patterns)
        except OSError as error:
            raise BenchError(f"downloading {MODEL} failed: {error}") from error

    return made("safetensors", download)


def exported(form: str) -> Path:
    """A folder with model.onnx and the tokenizer: "optimum", "genai-f32" or "genai-int4"."""
    return made(form, lambda folder: _run_export(form, safetensors(), folder))


def q4_0(quantize: Callable[[Path, Path], None]) -> Path:
    def make(path: Path) -> None:
        _run_export("gguf-f32", safetensors(), path.with_name("f32.gguf"))
        quantize(path.with_name("f32.gguf"), path)

    return made("Q4_0.gguf", make)


def q4_0_perplexity(gguf: Path, windows: Array) -> float:
    def make(path: Path) -> None:
        np.save(path.with_name("windows.npy"), windows)
        _run_export("gguf-perplexity", safetensors(), gguf, path.with_name("windows.npy"), path)

    return float(made("Q4_0-perplexity.txt", make).read_text())


def seeded_onnx() -> Path:
    return made("seeded-1b", seeded.save) / "model.onnx"


def seeded_gguf() -> Path:
    def make(path: Path) -> None:
        path.with_name("config.json").write_text(json.dumps(seeded.LLAMA_1B))
        _run_export("gguf-seeded", path.with_name("config.json"), path)

    return made("seeded-1b.gguf", make)


def scored_text() -> str:
    try:
        return " ".join(SCORED_TEXT.read_text().split())
    except OSError as error:
        raise BenchError(f"{SCORED_TEXT}, the text that is scored: {error.strerror}") from None


def calibration_text() -> Path:
    """Part of Python's language reference, which has nothing in common with a licence."""
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    return made("calibration.txt", lambda path: path.write_text(text[:CALIBRATION_CHARACTERS]))
