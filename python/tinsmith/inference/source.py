"""An ONNX model's content: what identifies it, and where the compiler can read it."""

from __future__ import annotations

import copy
import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from tinsmith import _core, cache
from tinsmith._arrays import ONNX_TYPES, Array
from tinsmith.data.files import data_file, scratch_folder
from tinsmith.errors import Error
from tinsmith.inference.options import DATA_FOLDER, SessionOptions
from tinsmith.info import OnnxInterface

_IN_MEMORY = "<model>"
# A smaller model is kept in memory, so that nothing depends on what becomes of its files.
_LARGE_BYTES = 16 << 20
# Within this time of a write, some file systems give another write the same stamp.
_COARSEST_CLOCK_NS = 2 * 10**9


@dataclass(frozen=True)
class Source:
    #: What messages call it.
    name: str
    interface: OnnxInterface
    #: Of the content, and of all that the fields below change in it.
    digest: str
    path: Path | None = None
    stamps: cache.Stamps = field(default_factory=dict)
    #: None while only the files have it.
    content: bytes | None = None
    #: The data files that are in memory, by the model's names for them.
    data: Mapping[str, bytes] = field(default_factory=dict)
    #: The extents that options fix, by input and axis.
    sizes: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    #: Those that options replace: the element type, the shape and the key in `data`.
    initializers: Mapping[str, tuple[int, list[int], dict[str, str]]] = field(default_factory=dict)

    def is_available(self) -> bool:
        return self.content is not None or cache.are_current(self.stamps)

    def held(self) -> Source:
        """The same model, wholly in memory."""
        if self.content is not None or not self.path:
            return self
        with self._unchanged():
            content = self.path.read_bytes()
            data = _read_data_files(self.path, self.interface)
        return replace(self, content=content, data={**data, **self.data})

    @contextmanager
    def opened(self) -> Iterator[Path | bytes]:
        """For `compile`. The errors of the block are made to name the user's files."""
        if self.content is None and self.path and not (self.sizes or self.data):
            with self._unchanged(), _renaming({str(self.path): self.name}):
                yield self.path
            return
        whole = self.held()
        content = whole.content or b""
        if self.sizes or self.initializers or self.name.endswith(".onnxtxt"):
            content = _core.edit_onnx(
                os.fsencode(self.name), content, self.sizes, self.initializers
            )
        if not (whole.data or (self.path and self.interface["data_files"])):
            with _renaming({_IN_MEMORY: self.name}):
                yield content
            return
        with scratch_folder() as folder:
            model = folder / f"{self.digest}.onnx"
            _write_files(model, content, whole.data)
            with _renaming({str(model): self.name, str(folder): os.path.dirname(self.name) or "."}):
                yield model

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        def check() -> None:
            if not cache.are_current(self.stamps):
                raise Error(
                    f"{self.name}: the session needs the model's files, but they have changed or "
                    "gone since it was made; make a new session"
                )

        check()
        yield
        check()

    def under(self, options: SessionOptions) -> Source:
        """With the sizes, initializers and data files that `options` give."""
        interface, data = copy.deepcopy(self.interface), {}
        if self.path is None and (folder := options._config.get(DATA_FOLDER)):
            data = _read_data_files(Path(folder, _IN_MEMORY), interface)
        data |= {x: y for x, y in options._data_files.items() if x in interface["data_files"]}
        if unknown := options._external - interface["external"].keys():
            raise Error(f"{self.name}: it has no initializer {min(unknown)!r} in a data file")
        initializers = {}
        for name in sorted(options._initializers.keys() & set(interface["initializers"])):
            array, location = options._initializers[name], f"{cache.key_of(name)}.initializer"
            element = _element_type(name, array)
            initializers[name] = element, list(array.shape), {"location": location}
            data[location] = array.tobytes()
        sizes = _fix_sizes(self.name, interface, options)
        return replace(
            self,
            interface=interface,
            digest=cache.key_of(self.digest, _digests(data), sizes, initializers),
            data={**self.data, **data},
            sizes=sizes,
            initializers=initializers,
        )


def from_bytes(content: bytes, name: str = _IN_MEMORY) -> Source:
    interface = _core.describe_onnx(os.fsencode(name), content)
    return Source(name, interface, _digest(content, {}), content=content)


def from_path(name: str) -> Source:
    """For a large model, a record of its files' stamps saves reading them."""
    path = Path(name).absolute()
    if path.is_fifo():
        return from_bytes(path.read_bytes(), name)
    record_path = None
    with suppress(Error):
        record_path = cache.folder("records") / f"{cache.key_of(cache.COMPILER, str(path))}.json"
        record = cache.read_record(record_path)
        if cache.are_current(record.get("files")):
            return Source(name, record["interface"], record["digest"], path, record["files"])

    started, stamps = time.time_ns(), cache.stamps_of([path])
    interface = _core.describe_onnx(os.fsencode(name), None)
    files = _find_data_files(path, interface)
    stamps = {**stamps, **cache.stamps_of(data_file(path, x) for x in interface["data_files"])}
    source = Source(name, interface, "", path, stamps)
    found = [stamp for stamp in stamps.values() if stamp]
    if sum(size for size, *_ in found) < _LARGE_BYTES:
        source = source.held()
        return replace(source, digest=_digest(source.content or b"", source.data))
    with source._unchanged():
        digests = {location: cache.digest_of(file) for location, file in files.items()}
        digest = cache.key_of(cache.digest_of(path), digests)
    if record_path and all(changed < started - _COARSEST_CLOCK_NS for _, _, changed, _ in found):
        with suppress(Error):
            cache.write_record(record_path, files=stamps, interface=interface, digest=digest)
    return replace(source, digest=digest)


def _digests(data: Mapping[str, bytes]) -> dict[str, str]:
    return {location: hashlib.sha256(content).hexdigest() for location, content in data.items()}


def _digest(content: bytes, data: Mapping[str, bytes]) -> str:
    return cache.key_of(hashlib.sha256(content).hexdigest(), _digests(data))


def _find_data_files(model: Path, interface: OnnxInterface) -> dict[str, Path]:
    """Options may stand in for those that are missing, and otherwise the importer reports them."""
    files = {location: data_file(model, location) for location in interface["data_files"]}
    files = {location: file for location, file in files.items() if os.path.exists(file)}
    for location in files:
        # It refuses a file that a model may not name.
        _core.read_data_file(os.fsencode(model), location, 0)
    return files


def _read_data_files(model: Path, interface: OnnxInterface) -> dict[str, bytes]:
    locations = _find_data_files(model, interface)
    return {x: _core.read_data_file(os.fsencode(model), x, None) for x in locations}


def _write_files(model: Path, content: bytes, data: Mapping[str, bytes]) -> None:
    try:
        model.write_bytes(content)
        for location, part in data.items():
            # The importer refuses one that leaves the folder.
            inside = PurePath(os.path.normpath(location))
            if not (inside.is_absolute() or ".." in inside.parts or "\0" in location):
                file = data_file(model, str(inside))
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(part)
    except OSError as error:
        raise Error(
            f"{model.parent}: cannot write the model for the compiler: {error.strerror}; "
            "name another folder in TMPDIR"
        ) from None


@contextmanager
def _renaming(names: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        message = str(error)
        for old, new in names.items():
            message = message.replace(old, new)
        error.args = (message, *error.args[1:])
        raise


def _element_type(name: str, array: Array) -> int:
    if array.dtype.name not in ONNX_TYPES or array.dtype.hasobject:
        raise Error(f"initializer {name!r} cannot have the type {array.dtype}")
    return ONNX_TYPES.index(array.dtype.name)


def _fix_sizes(
    title: str, interface: OnnxInterface, options: SessionOptions
) -> dict[str, dict[int, int]]:
    """Also writes them into `interface`."""
    sizes: dict[str, dict[int, int]] = {}
    for value in (x for x in interface["inputs"] if not x["containers"]):
        shape = value["shape"] or []
        for axis, (extent, denotation) in enumerate(zip(shape, value["denotations"], strict=True)):
            by_name = options._sizes_by_name.get(extent) if isinstance(extent, str) else None
            wanted = {by_name, options._sizes_by_denotation.get(denotation.lower()), extent}
            numbers = sorted(size for size in wanted if isinstance(size, int))
            if len(numbers) > 1:
                raise Error(
                    f"{title}: axis {axis} of input {value['name']!r} cannot be both {numbers[0]} "
                    f"and {numbers[1]}; check the overrides of free dimensions"
                )
            if numbers and numbers[0] != extent:
                shape[axis] = sizes.setdefault(value["name"], {})[axis] = numbers[0]
    return sizes
