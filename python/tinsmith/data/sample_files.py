"""Finds the files in a folder of samples, and reads those that hold arrays."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tinsmith.errors import Error

ARRAY_SUFFIXES = (".npy", ".npz")
# What file managers and archivers leave behind.
_LITTER = (".", "__MACOSX", "Thumbs.db", "desktop.ini")


def list_files(folder: Path) -> list[Path]:
    """Of subfolders too. A folder that several links lead to is listed once."""
    if folder.is_file():
        return [folder]
    if not folder.is_dir():
        raise Error(f"{folder}: there is no such folder")
    try:
        # A link that leads back out of the folder would bring in all that is beside it.
        return sorted(_walk(folder, {*folder.resolve().parents}))
    except OSError as error:
        raise Error(f"{error.filename}: cannot list the samples in it: {error.strerror}") from None


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    for path in sorted(folder.iterdir()):
        if path.name.startswith(_LITTER):
            continue
        if path.is_dir():
            if path.resolve() not in real.parents:
                yield from _walk(path, seen)
        elif path.is_file():
            yield path
        elif path.is_symlink() and not path.exists():
            raise Error(f"{path}: links to {os.readlink(path)}, which is gone; remove or mend it")


def read_arrays(path: Path) -> object:
    """An array, or arrays by name. A mapped file would crash the process if it were rewritten."""
    try:
        content = np.load(path)
        if isinstance(content, np.ndarray):
            return content
        with content:
            return dict(content)
    except MemoryError:
        raise Error(f"{path}: does not fit in memory; split it into several files") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise Error(
            f"{path}: cannot read it as arrays of numbers, as numpy.save and numpy.savez write them"
        ) from None
