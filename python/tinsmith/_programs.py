"""The native programs and the runtime that a wheel carries."""

import os
import sys
from pathlib import Path

from tinsmith.errors import Error

_PREFIX = Path(__file__).with_name("native")


def runtime_prefix() -> Path:
    """The folder with the runtime's `include` and `lib`, for CMAKE_PREFIX_PATH."""
    if not _PREFIX.is_dir():
        raise Error("only an installed package has the runtime; build it with `cmake -S runtime`")
    return _PREFIX


def convert_opt() -> None:
    os.execv(_PREFIX / "bin" / "convert-opt", sys.argv)


def tin_run() -> None:
    os.execv(_PREFIX / "bin" / "tin-run", sys.argv)
