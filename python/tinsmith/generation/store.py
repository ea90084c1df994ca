"""The folder that keeps compiled models between runs, and the records that lead to them."""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tinsmith import _core
from tinsmith.errors import Error

#: Of the records, and part of every key. A record of another version counts as missing.
VERSION = 1

#: By path, what changes whenever that file does.
Stamps = Mapping[str, list[int] | None]


def folder(kind: str) -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("TINSMITH_CACHE") or caches / "tinsmith").absolute()
    try:
        # It holds machine code, which no other user may replace.
        (root / kind).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Error(
            f"{root}: cannot make the cache: {error.strerror}; name another in TINSMITH_CACHE"
        ) from None
    return root / kind


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps([VERSION, *parts], sort_keys=True).encode()).hexdigest()[:32]


def stamps_of(paths: Iterable[str | Path]) -> Stamps:
    def stamp(path: str | Path) -> list[int] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]

    return {os.fspath(path): stamp(path) for path in paths}


def are_current(stamps: object) -> bool:
    return isinstance(stamps, dict) and stamps == stamps_of(stamps)


def read_record(path: Path) -> dict[str, Any]:
    """Empty if it is missing, damaged or of another version."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and record.get("version") == VERSION else {}


def write_record(path: Path, **fields: object) -> None:
    _core.write_file(os.fsencode(path), json.dumps({"version": VERSION, **fields}, indent=1))


@contextmanager
def locked(path: Path, on_waiting: Callable[[], object]) -> Iterator[None]:
    """One process makes `path`, while others that want it wait. A lock ends with its process."""
    with path.with_suffix(".lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_waiting()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
