"""Finds a language model's files: in a folder, on the Hugging Face Hub, or by exporting them."""

import fnmatch
import glob
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tinsmith import _core, cache
from tinsmith.data.files import scratch_folder
from tinsmith.errors import Error
from tinsmith.generation.extras import require
from tinsmith.generation.progress import Progress
from tinsmith.generation.settings import FILES, Settings

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_MODEL_SUFFIXES = (".onnx", ".tin")
# As exporters name a decoder, the best first. The last has no KV cache.
_DECODERS = ("model", "decoder_model_merged", "decoder_with_past_model", "decoder_model")
_PYTORCH_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")


@dataclass(frozen=True)
class ModelFiles:
    #: Where the tokenizer and the settings are.
    folder: Path
    decoder: Path
    encoder: Path | None


def find_model(
    model: str, file: str | None, revision: str | None, progress: Progress
) -> ModelFiles:
    path = Path(model).absolute()
    if _is_hub_name(model):
        return _from_hub(model, file, revision, progress)
    if revision:
        raise Error(f"{model}: a revision is for a model on the Hub, and this one is local")
    if path.is_dir():
        return _from_folder(path, file, model, progress)
    if not path.is_file():
        raise Error(f"{model}: there is no such file or folder")
    if file:
        raise Error(f"{model}: it is a file already; give its folder to choose {file}")
    # A repository keeps its ONNX files one folder below its tokenizer.
    folder = next((x for x in path.parents[:2] if (x / "tokenizer.json").is_file()), path.parent)
    encoder = _encoder_of(path.name, os.listdir(path.parent))
    return ModelFiles(folder, path, path.parent / encoder if encoder else None)


def find_tokenizer(name: str, progress: Progress) -> Path:
    """The folder of a tokenizer that is given as its file, as that folder or by a Hub name."""
    if not _is_hub_name(name):
        return Path(name).parent if Path(name).name == "tokenizer.json" else Path(name)
    record_path = cache.folder("hub") / f"{cache.key_of('tokenizer', name)}.json"
    record = cache.read_record(record_path)
    if cache.are_current(record.get("files")):
        return Path(record["folder"])
    folder = _download(name, None, FILES, progress)
    cache.write_record(record_path, folder=str(folder), files=_stamps_in(folder))
    return folder


def _is_hub_name(name: str) -> bool:
    is_file_name = name.endswith((*_MODEL_SUFFIXES, ".json"))
    return not os.path.lexists(name) and not is_file_name and bool(_HUB_NAME.fullmatch(name))


def _choose(names: Collection[str], file: str | None, title: str) -> str | None:
    """The decoder among a folder's files, or None if it has no ONNX model."""
    models = sorted(name for name in names if name.endswith(_MODEL_SUFFIXES))
    if file:
        for name in models:
            if file in (name, PurePosixPath(name).name):
                return name
        raise Error(
            f"{title}: there is no file {file}; it has {', '.join(models) or 'no ONNX file'}"
        )
    for name in (f"{place}{stem}.onnx" for stem in _DECODERS for place in ("", "onnx/")):
        # Beside an encoder, this one takes a cache that only another model can start.
        if name in models and not ("with_past" in name and _encoder_of(name, names)):
            return name
    decoders = [name for name in models if "encoder" not in PurePosixPath(name).name]
    if len(decoders) > 1:
        raise Error(f"{title}: choose one of its models with --file: {', '.join(decoders)}")
    return decoders[0] if decoders else None


def _encoder_of(decoder: str, names: Collection[str]) -> str | None:
    """Such as encoder_model_q4.onnx for decoder_model_merged_q4.onnx."""
    encoder = re.sub(r"decoder(_with_past)?(_model)?(_merged)?(?=[^/]*$)", r"encoder\2", decoder)
    return encoder if encoder != decoder and encoder in names else None


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _stamps_in(folder: Path) -> cache.Stamps:
    return cache.stamps_of([folder, *(folder / name for name in _files_in(folder))])


def _from_folder(folder: Path, file: str | None, title: str, progress: Progress) -> ModelFiles:
    names = _files_in(folder)
    decoder = _choose(names, file, title)
    if decoder is None:
        exporter = _exporter(folder, names, title)
        exported = _from_folder(_export(exporter, folder, progress), None, title, progress)
        has_tokenizer = "tokenizer.json" in names
        return ModelFiles(
            folder if has_tokenizer else exported.folder, exported.decoder, exported.encoder
        )
    encoder = _encoder_of(decoder, names)
    beside = (folder / decoder).parent
    return ModelFiles(
        beside if (beside / "tokenizer.json").is_file() else folder,
        folder / decoder,
        folder / encoder if encoder else None,
    )


def _from_hub(name: str, file: str | None, revision: str | None, progress: Progress) -> ModelFiles:
    """Without a revision, what was downloaded once is used again and the Hub is not asked."""
    record_path = cache.folder("hub") / f"{cache.key_of('model', name, file)}.json"
    record = cache.read_record(record_path)
    if not revision and cache.are_current(record.get("files")):
        return _from_folder(Path(record["folder"]), record["decoder"], name, progress)
    folder = _download(name, revision, FILES, progress)
    names = _list_hub(name, revision, folder)
    decoder = _choose(names, file, name)
    if decoder is None:
        _exporter(folder, names, name)
        weights = next(x for x in _PYTORCH_WEIGHTS if fnmatch.filter(names, x))
        folder = _download(
            name, revision, [*FILES, weights, "*.txt", "*.model", "*.json"], progress
        )
    else:
        place = PurePosixPath(decoder).parent
        models = [*filter(None, [decoder, _encoder_of(decoder, names)])]
        wanted = [*FILES, *(glob.escape(str(x)) for x in [*models, *map(place.joinpath, FILES)])]
        folder = _download(name, revision, wanted, progress)
        data = [
            glob.escape(str(place / location))
            for model in models
            if model.endswith(".onnx")
            for location in _core.survey_onnx(os.fsencode(folder / model))[2]
        ]
        folder = _download(name, revision, wanted + data, progress) if data else folder
    if revision in (None, "main"):
        cache.write_record(
            record_path, folder=str(folder), decoder=decoder, files=_stamps_in(folder)
        )
    return _from_folder(folder, decoder, name, progress)


def _download(name: str, revision: str | None, patterns: Sequence[str], progress: Progress) -> Path:
    hub = require("huggingface_hub")
    hides_bars = not progress.is_shown and not hub.utils.are_progress_bars_disabled()
    if hides_bars:
        hub.utils.disable_progress_bars()
    try:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    # Those of the library and of its HTTP client share no other base.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise Error(f"{name}: it is no folder, and cannot be downloaded: {reason}") from None
    finally:
        if hides_bars:
            hub.utils.enable_progress_bars()


def _list_hub(name: str, revision: str | None, snapshot: Path) -> list[str]:
    try:
        return list(require("huggingface_hub").list_repo_files(name, revision=revision))
    # The snapshot was found, so this is for want of a network. It has what was downloaded before.
    except Exception:
        return _files_in(snapshot)


def _export_arguments(folder: Path) -> list[str]:
    kind = "text2text" if Settings(folder).is_encoder_decoder else "text"
    return ["export", "onnx", "--task", f"{kind}-generation-with-past", "--model"]


def _exporter(folder: Path, names: Collection[str], title: str) -> str:
    """The path of optimum's command. It may be in another environment, with its own PyTorch."""
    if not any(fnmatch.filter(names, pattern) for pattern in _PYTORCH_WEIGHTS):
        raise Error(f"{title}: it has no ONNX model, and no safetensors to export one from")
    places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if program := shutil.which("optimum-cli", path=places):
        return program
    output = f"{Path(title).resolve().name}-onnx"
    command = shlex.join(["optimum-cli", *_export_arguments(folder), title, output])
    raise Error(
        f"{title}: it has no ONNX model, and optimum, which would export one, is not installed.\n"
        "Run `pip install optimum-onnx` and try again, or export where it is installed:\n"
        f"  {command}\nand then generate from the folder {output}"
    )


def _export(exporter: str, folder: Path, progress: Progress) -> Path:
    path = cache.folder("exports") / cache.key_of(str(folder.resolve()))
    sources = [folder / "config.json", *(x for p in _PYTORCH_WEIGHTS for x in folder.glob(p))]
    with cache.locked(path, lambda: progress.say("Waiting for another process that exports it")):
        cache.hold(path)
        stamps = cache.stamps_of(sources)
        if cache.read_record(path / "sources.json").get("files") == stamps:
            return path
        with scratch_folder(path.parent) as scratch, progress.step("Exporting with optimum"):
            command = [exporter, *_export_arguments(folder), str(folder), str(scratch / "onnx")]
            child = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
            if child.returncode != 0 or not any(scratch.glob("onnx/*.onnx")):
                reason = child.stderr.strip().rpartition("\n")[2] or f"status {child.returncode}"
                raise Error(f"{folder}: optimum could not export it: {reason}")
            cache.write_record(scratch / "onnx" / "sources.json", files=stamps)
            shutil.rmtree(path, ignore_errors=True)
            (scratch / "onnx").rename(path)
            cache.hold(path)
    return path
