"""Calibration data from folders and iterables, read one sample at a time and as often as needed."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tinsmith._arrays import Array, dense
from tinsmith._core import Graph
from tinsmith.data import pictures
from tinsmith.data.decoders import signature_of
from tinsmith.data.pictures import PictureReader, Pictures
from tinsmith.data.sample_files import ARRAY_SUFFIXES, list_files, read_arrays
from tinsmith.errors import Error
from tinsmith.quantization import texts
from tinsmith.quantization.defaults import Defaults
from tinsmith.quantization.streams import Stream

Samples: TypeAlias = (
    str | os.PathLike[str] | Pictures | Iterable[Mapping[str, ArrayLike] | ArrayLike]
)
# A sample's name, and its arrays in the order of the model's inputs.
Feed: TypeAlias = tuple[str, list[Array]]

# A dynamic first axis is the batch, unless its name says that its rows belong together.
_NOT_A_BATCH = re.compile(r"seq|len|time|step|frame|token|node|edge|height|width|^[thw]$", re.I)


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Inputs:
    all: list[Input]
    defaults: Defaults
    stream: Stream

    @property
    def needed(self) -> list[Input]:
        return [one for one in self.all if one.name in self.defaults.needed]


@dataclass(frozen=True)
class Data:
    feeds: Callable[[], Iterator[Feed]]
    #: Where it is from, and how it is prepared.
    description: str


def open_data(
    samples: Samples,
    graph: Graph,
    cleanup: ExitStack,
    states: Iterable[str] = (),
    tokenizer: Path | None = None,
) -> Data:
    values = dict(graph.inputs())
    inputs = Inputs(
        [Input(name, value.shape, value.dtype) for name, value in values.items()],
        Defaults(signature_of(values), states),
        Stream(graph, states if isinstance(states, Mapping) else {}),
    )
    if isinstance(samples, str | os.PathLike) and _is_text(path := Path(samples)):
        return _open_text(path, Path(graph.name()), tokenizer, inputs)
    if tokenizer:
        raise Error(f"a tokenizer is for samples in a {texts.SUFFIX} file; leave it out")
    if isinstance(samples, Pictures):
        return _open_folder(Path(samples.folder), samples, inputs)
    if isinstance(samples, str | os.PathLike):
        return _open_folder(Path(samples), None, inputs)
    if isinstance(samples, Mapping):
        samples = [samples]
    if not isinstance(samples, Iterable):
        raise Error(f"samples are a folder or an iterable, not {type(samples).__name__}")
    feeds = partial(_feeds_of_iterable, samples, inputs)
    return Data(
        feeds if isinstance(samples, Sequence) else _replay(feeds(), inputs.all, cleanup), ""
    )


def _is_text(path: Path) -> bool:
    return path.suffix.lower() == texts.SUFFIX and not path.is_dir()


def _open_text(path: Path, model: Path, tokenizer: Path | None, inputs: Inputs) -> Data:
    decoder = inputs.defaults.decoder
    if inputs.defaults.needed != [decoder.tokens]:
        raise Error(
            f"{path}: a text gives only token ids, but {_wanted(inputs.needed)}; use .npz files"
        )
    [tokens] = inputs.needed
    batch = tokens.shape[0] if len(tokens.shape) == 2 and isinstance(tokens.shape[0], int) else 1
    tokenizer = texts.find_tokenizer(model, tokenizer, path)
    passages = texts.read_passages(path, tokenizer, decoder.fixed_length)

    def feeds() -> Iterator[Feed]:
        for number, ids in enumerate(passages):
            rows = np.tile(ids, (batch, 1)) if len(tokens.shape) == 2 else ids
            yield from _fit(f"{_text(path)}[{number}]", {tokens.name: rows}, inputs)

    return Data(feeds, f"passages of {_text(path)}, with {sum(map(len, passages))} tokens")


def _feeds_of_iterable(samples: Iterable[object], inputs: Inputs) -> Iterator[Feed]:
    for number, sample in enumerate(samples):
        yield from _fit(f"sample {number}", sample, inputs)


def _replay(
    feeds: Iterator[Feed], inputs: Sequence[Input], cleanup: ExitStack
) -> Callable[[], Iterator[Feed]]:
    """A generator runs only once, so its samples wait in a file."""
    file = cleanup.enter_context(TemporaryFile())  # noqa: SIM115

    def iterate() -> Iterator[Feed]:
        # Each iterator has its own place, so that one may be dropped or overtaken.
        place = 0
        while True:
            if place < file.seek(0, os.SEEK_END):
                file.seek(place)
                feed = np.load(file).item(), [np.load(file).view(one.dtype) for one in inputs]
            elif fresh := next(feeds, None):
                feed = fresh
                for array in (np.array(feed[0]), *feed[1]):
                    np.save(file, array)
            else:
                return
            place = file.tell()
            yield feed

    return iterate


def _open_folder(folder: Path, options: Pictures | None, inputs: Inputs) -> Data:
    files = list_files(folder)
    arrays = [path for path in files if path.suffix.lower() in ARRAY_SUFFIXES]
    photos = [path for path in files if path.suffix.lower() in pictures.SUFFIXES]
    if arrays and photos and options is None:
        raise Error(
            f"{folder}: holds both arrays, such as {arrays[0].name}, and pictures, such as "
            f"{photos[0].name}; keep one kind"
        )
    if photos:
        needed = inputs.needed
        if len(needed) != 1:
            raise Error(f"{folder}: pictures feed one input, but {_wanted(needed)}; use .npz files")
        reader = (options or Pictures(folder)).reader(needed[0].shape, needed[0].dtype, photos)
        feeds = partial(_feeds_of_pictures, photos, reader, inputs)
        return Data(feeds, f"pictures in {folder} ({reader}){_left_out(files, photos)}")
    if arrays and options is None:
        feeds = partial(_feeds_of_arrays, arrays, inputs)
        return Data(feeds, f"arrays in {folder}{_left_out(files, arrays)}")
    kinds = "pictures for the picture options" if arrays else ".npy or .npz files, or pictures"
    raise Error(f"{folder}: there are no {kinds}")


def _left_out(files: Sequence[Path], used: Sequence[Path]) -> str:
    others = sorted(set(files) - set(used))
    more = f" and {len(others) - 1} more files" if len(others) > 1 else ""
    return f", without {_text(Path(others[0].name))}{more}" if others else ""


def _feeds_of_arrays(files: Sequence[Path], inputs: Inputs) -> Iterator[Feed]:
    for path in files:
        yield from _fit(_text(path), read_arrays(path), inputs)


def _feeds_of_pictures(
    files: Sequence[Path], reader: PictureReader, inputs: Inputs
) -> Iterator[Feed]:
    """A fixed batch is filled with pictures, and the last one by repeating its own."""
    shape = inputs.needed[0].shape
    batch = shape[0] if len(shape) == 4 and isinstance(shape[0], int) else 1
    named = ((_text(path), picture) for path in files for picture in reader.read_all(path))
    while group := list(islice(named, max(batch, 1))):
        names, arrays = zip(*islice(cycle(group), max(batch, 1)), strict=True)
        sample = np.stack(arrays) if len(shape) == 4 else arrays[0]
        yield from _fit(", ".join(dict.fromkeys(names)), sample, inputs)


def _text(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _wanted(inputs: Sequence[Input]) -> str:
    return f"the model's inputs are {[one.name for one in inputs]}"


def _fit(name: str, sample: object, inputs: Inputs) -> Iterator[Feed]:
    """Gives a sample the model's types and batch axis, and splits it if it is a stack of them."""
    needed = inputs.needed
    if not isinstance(sample, Mapping):
        if len(needed) != 1:
            raise Error(f"{name}: is one array, but {_wanted(needed)}; give them by name")
        sample = {needed[0].name: sample}
    elif len(needed) == 1 and list(sample) == ["arr_0"]:
        sample = {needed[0].name: sample["arr_0"]}
    for one in needed:
        if one.name not in sample:
            raise Error(f"{name}: lacks {one.name!r}, as it has {list(sample)}; {_wanted(needed)}")
    given = [one for one in inputs.all if one.name in sample]
    what = [f"{name}: the input {one.name!r}" for one in given]
    arrays = [_array(sample[one.name], one, text) for one, text in zip(given, what, strict=True)]
    for suffix, part in _split(arrays, given):
        feed = dict(zip((one.name for one in given), map(_convert, part, given, what), strict=True))
        if len(given) < len(inputs.all):
            feed = inputs.stream.complete(name + suffix, feed, inputs.defaults.beside(feed))
        yield name + suffix, [feed[one.name] for one in inputs.all]


def _split(arrays: list[Array], inputs: Sequence[Input]) -> Iterator[tuple[str, list[Array]]]:
    """Each part comes with its index, as text."""
    is_stack = all(
        array.ndim == len(one.shape) + 1
        and len(array) == len(arrays[0]) > 0
        and _fits(array[0], one)
        for array, one in zip(arrays, inputs, strict=True)
    )
    if arrays and is_stack:
        for index in range(len(arrays[0])):
            for suffix, part in _split([array[index, ...] for array in arrays], inputs):
                yield f"[{index}]{suffix}", part
        return
    arrays = list(map(_with_batch, arrays, inputs))
    sizes = {len(array) if array.ndim else 0 for array in arrays}
    batch, size = _batch_size(inputs), sizes.pop() if len(sizes) == 1 else 0
    if not 0 < batch < size or not all(map(_fits, arrays, inputs)):
        yield "", arrays
        return
    # A last batch that would be short overlaps the one before it.
    for start in (*range(0, size - batch, batch), size - batch):
        yield f"[{start}]", [array[start : start + batch] for array in arrays]


def _batch_size(inputs: Sequence[Input]) -> int:
    """The fixed first extent that the inputs share, 1 for a free batch, and else 0."""
    if not all(one.shape for one in inputs) or all(len(one.shape) == 1 for one in inputs):
        return 0
    firsts = {one.shape[0] for one in inputs}
    if fixed := {first for first in firsts if isinstance(first, int)}:
        return fixed.pop() if len(fixed) == 1 else 0
    names = {str(first) for first in firsts}
    later = {str(extent) for one in inputs for extent in one.shape[1:]}
    if all("batch" in name.lower() for name in names):
        return int(not names & later)
    # An axis without a name of its own is called after its input.
    given = {name for name in names if not name.startswith(tuple(f"{x.name}_d" for x in inputs))}
    is_elsewhere = names & later or any("batch" in name.lower() for name in later)
    return int(not is_elsewhere and not any(map(_NOT_A_BATCH.search, given)))


def _fits(array: Array, wanted: Input) -> bool:
    """Apart from the first axis."""
    return array.ndim == len(wanted.shape) and all(
        isinstance(extent, str) or extent == size
        for extent, size in zip(wanted.shape[1:], array.shape[1:], strict=True)
    )


def _array(value: object, wanted: Input, what: str) -> Array:
    return value if isinstance(value, np.ndarray) else dense(value, what, wanted.dtype)


def _with_batch(array: Array, wanted: Input) -> Array:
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
