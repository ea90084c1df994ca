"""Calibration data from folders and iterables, read one sample at a time and as often as needed."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tinsmith import pictures
from tinsmith._arrays import Array, dense
from tinsmith._core import Value
from tinsmith.errors import Error
from tinsmith.pictures import Pictures

Samples: TypeAlias = (
    str | os.PathLike[str] | Pictures | Iterable[Mapping[str, ArrayLike] | ArrayLike]
)
# A sample's name, and its arrays in the order of the model's inputs.
Feed: TypeAlias = tuple[str, list[Array]]

ARRAY_SUFFIXES = (".npy", ".npz")


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Data:
    feeds: Callable[[], Iterator[Feed]]
    #: Where it is from, and how it is prepared.
    description: str


def open_data(samples: Samples, values: Mapping[str, Value], cleanup: ExitStack) -> Data:
    inputs = [Input(name, value.shape, value.dtype) for name, value in values.items()]
    if isinstance(samples, Pictures):
        return _open_folder(Path(samples.folder), samples, inputs)
    if isinstance(samples, str | os.PathLike):
        return _open_folder(Path(samples), None, inputs)
    if isinstance(samples, Mapping):
        samples = [samples]
    if not isinstance(samples, Iterable):
        raise Error(f"samples are a folder or an iterable, not {type(samples).__name__}")
    feeds = partial(_feeds_of_iterable, samples, inputs)
    return Data(feeds if isinstance(samples, Sequence) else _replay(feeds(), inputs, cleanup), "")


def _feeds_of_iterable(samples: Iterable[object], inputs: Sequence[Input]) -> Iterator[Feed]:
    for number, sample in enumerate(samples):
        yield from _fit(f"sample {number}", sample, inputs)


def _replay(
    feeds: Iterator[Feed], inputs: Sequence[Input], cleanup: ExitStack
) -> Callable[[], Iterator[Feed]]:
    """A generator runs only once, so its samples wait in a file."""
    file = cleanup.enter_context(TemporaryFile())  # noqa: SIM115

    def iterate() -> Iterator[Feed]:
        end = file.seek(0, os.SEEK_END)
        file.seek(0)
        while file.tell() < end:
            yield np.load(file).item(), [np.load(file).view(one.dtype) for one in inputs]
        for name, arrays in feeds:
            for array in (np.array(name), *arrays):
                np.save(file, array)
            yield name, arrays

    return iterate


def _open_folder(folder: Path, options: Pictures | None, inputs: Sequence[Input]) -> Data:
    files = _list_files(folder)
    arrays = [path for path in files if path.suffix.lower() in ARRAY_SUFFIXES]
    photos = [path for path in files if path.suffix.lower() in pictures.SUFFIXES]
    if arrays and photos and options is None:
        raise Error(
            f"{folder}: holds both arrays, such as {arrays[0].name}, and pictures, such as "
            f"{photos[0].name}; keep one kind"
        )
    read: Callable[[Path], object]
    if photos:
        if len(inputs) != 1:
            raise Error(f"{folder}: pictures feed one input, but {_wanted(inputs)}; use .npz files")
        reader = (options or Pictures(folder)).reader(inputs[0].shape, inputs[0].dtype)
        files, read, description = photos, reader.read, f"pictures in {folder} ({reader})"
    elif arrays and options is None:
        files, read, description = arrays, _read_arrays, f"arrays in {folder}"
    else:
        kinds = "pictures for the picture options" if arrays else ".npy or .npz files, or pictures"
        raise Error(f"{folder}: there are no {kinds}")
    return Data(
        lambda: (feed for path in files for feed in _fit(_text(path), read(path), inputs)),
        description,
    )


def _text(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _list_files(folder: Path) -> list[Path]:
    """Of subfolders too, without what file managers and archivers leave behind."""
    if folder.is_file():
        return [folder]
    if not folder.is_dir():
        raise Error(f"{folder}: there is no such folder")
    return sorted(
        path
        for path in folder.rglob("*")
        if not path.is_dir()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def _read_arrays(path: Path) -> object:
    try:
        # Mapped, since one file may hold all the samples.
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return content
        with content:
            return dict(content)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise Error(
            f"{path}: cannot read it as arrays of numbers, as numpy.save and numpy.savez write them"
        ) from None


def _wanted(inputs: Sequence[Input]) -> str:
    return f"the model's inputs are {[one.name for one in inputs]}"


def _fit(name: str, sample: object, inputs: Sequence[Input]) -> Iterator[Feed]:
    """Gives a sample the model's types and batch axis, and splits it if its batch is larger."""
    if not isinstance(sample, Mapping):
        if len(inputs) != 1:
            raise Error(f"{name}: is one array, but {_wanted(inputs)}; give them by name")
        sample = {inputs[0].name: sample}
    elif len(inputs) == 1 and list(sample) == ["arr_0"]:
        sample = {inputs[0].name: sample["arr_0"]}
    for one in inputs:
        if one.name not in sample:
            raise Error(f"{name}: lacks {one.name!r}, as it has {list(sample)}; {_wanted(inputs)}")
    what = [f"{name}: the input {one.name!r}" for one in inputs]
    arrays = [
        _with_batch(sample[one.name], one, text) for one, text in zip(inputs, what, strict=True)
    ]
    sizes = {len(array) if array.ndim else 0 for array in arrays}
    batch = _batch_size(inputs)
    size = sizes.pop() if len(sizes) == 1 else 0
    is_split = batch and size > batch and size % batch == 0 and all(map(_fits, arrays, inputs))
    for start in range(0, size, batch) if is_split else [0]:
        rows = [array[start : start + batch] for array in arrays] if is_split else arrays
        yield f"{name}[{start}]" if is_split else name, list(map(_convert, rows, inputs, what))


def _batch_size(inputs: Sequence[Input]) -> int:
    """The fixed first extent that the inputs share, 1 for a free batch, and else 0."""
    firsts = {one.shape[0] if len(one.shape) > 1 else 0 for one in inputs}
    first = firsts.pop() if len(firsts) == 1 else 0
    return first if isinstance(first, int) else int("batch" in first.lower() or first in "Nn")


def _fits(array: Array, wanted: Input) -> bool:
    """Apart from the first axis."""
    return array.ndim == len(wanted.shape) and all(
        isinstance(extent, str) or extent == size
        for extent, size in zip(wanted.shape[1:], array.shape[1:], strict=True)
    )


def _with_batch(value: object, wanted: Input, what: str) -> Array:
    array = value if isinstance(value, np.ndarray) else dense(value, what, wanted.dtype)
    if _fits(array[None], wanted):
        return array[None]
    # Samples that were stacked with their batch axes.
    if array.ndim > 1 and array.shape[1] == 1 and _fits(array[:, 0], wanted):
        return array[:, 0]
    return array


def _convert(array: Array, wanted: Input, what: str) -> Array:
    """Integers do not become floats, since those are mostly pixels that were never normalised."""
    kinds = "biu" if wanted.dtype.kind in "biu" else "f"
    if array.dtype != wanted.dtype and array.dtype.kind not in kinds:
        raise Error(f"{what} holds {array.dtype}, but the model takes {wanted.dtype}; convert it")
    with np.errstate(over="ignore"):
        converted = np.array(array, wanted.dtype, order="C")
    if kinds != "f" and not np.array_equal(converted, array):
        raise Error(f"{what} holds values that do not fit {wanted.dtype}")
    return converted
