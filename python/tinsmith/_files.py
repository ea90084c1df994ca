"""The files that commands read and write."""

import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError

import numpy as np

from tinsmith import _core
from tinsmith._arrays import Array
from tinsmith.errors import Error


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() in (".onnx", ".onnxtxt")


def is_part_of(file: Path, source: Path) -> bool:
    """Whether `file` is `source` itself, or holds that model's external data."""
    if not file.exists() or not source.exists():
        return False
    return file.samefile(source) or (
        is_onnx(source) and _core.is_data_file_of(os.fsencode(file), os.fsencode(source))
    )


def load_array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    except OSError as error:
        raise Error(f"{path}: cannot read the file: {error.strerror}") from None
    except (ValueError, SyntaxError, TokenError) as error:
        raise Error(f"{path}: not an array as numpy.save writes it: {error}") from None


def load_arrays(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except OSError as error:
        raise Error(f"{path}: cannot read the file: {error.strerror}") from None
    except (ValueError, SyntaxError, TokenError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path}: not arrays as numpy.savez writes them: {error}") from None


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes an .npz file whole or not at all. `numpy.savez` would refuse names such as "file"."""
    try:
        if path.exists() and not path.is_file():
            _write_archive(path, arrays)
            return
        with TemporaryDirectory(dir=path.parent) as folder:
            _write_archive(Path(folder, path.name), arrays)
            os.replace(Path(folder, path.name), path)
    except OSError as error:
        raise Error(f"{path}: cannot write the file: {error.strerror}") from None


def _write_archive(path: Path, arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array)


def check_folder(path: Path, replaceable: str) -> None:
    """Refuses an output folder with any file whose name does not match `replaceable`."""
    if not path.parent.is_dir() or (path.exists() and not path.is_dir()):
        raise Error(f"{path}: the output must be a folder, in a folder that exists")
    for file in path.glob("*"):
        if not (file.is_file() and re.fullmatch(replaceable, file.name)):
            raise Error(f"{path}: the folder holds {file.name}; name a new or empty folder")


def save_folder(path: Path, files: Mapping[str, bytes], replaceable: str) -> None:
    """Replaces an earlier folder only once the new one is whole."""
    check_folder(path, replaceable)
    target = path.resolve()
    try:
        with TemporaryDirectory(dir=target.parent) as scratch:
            (new := Path(scratch, "new")).mkdir()
            for name, contents in files.items():
                (new / name).write_bytes(contents)
            if target.exists():
                target.rename(Path(scratch, "old"))
            new.rename(target)
    except OSError as error:
        raise Error(f"{path}: cannot write the folder: {error.strerror}") from None
