"""A configuration of LLVM's lit, for testing passes of your own. In `lit.cfg.py`:

import tinsmith.lit

tinsmith.lit.configure(config, plugins=["passes.py"])
"""

import inspect
import os
import shlex
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lit.formats import ShTest

from tinsmith.errors import Error


def configure(
    config: Any, *, plugins: Iterable[str | os.PathLike[str]] = (), filecheck: str = "filecheck"
) -> None:
    """Makes a suite of the .mlir, .onnxtxt and .test files beside the calling script.

    Their RUN lines can use `convert-opt`, `tinsmith`, `FileCheck` and `%python`. `%plugins` stands
    for a `--plugin` flag for each of `plugins`, whose paths start from that script's folder.
    `filecheck` is the program that runs as FileCheck, such as LLVM's own "FileCheck-22".
    """
    folder = Path(config.test_source_root or Path(inspect.stack()[1].filename).parent).absolute()
    scripts = [folder / plugin for plugin in plugins]
    for script in scripts:
        if not script.is_file():
            raise Error(f"{script}: there is no such plugin")
    if config.name == "<unnamed>":
        config.name = folder.name
    config.test_format = ShTest()
    config.test_source_root = str(folder)
    config.suffixes = {".mlir", ".onnxtxt", ".test"}
    config.excludes = {"Inputs"}
    flags = shlex.join(f"--plugin={script}" for script in scripts)
    # Both sides are regular expressions. "%p" is lit's own, and is replaced after these.
    config.substitutions += [
        (pattern, text.replace("\\", r"\\"))
        for pattern, text in [
            (r"(?<![^\s|])FileCheck(?!\S)", shlex.quote(filecheck)),
            ("%plugins", flags),
            ("%python", shlex.quote(sys.executable)),
        ]
    ]
    path = [sysconfig.get_path("scripts"), config.environment.get("PATH", os.defpath)]
    config.environment["PATH"] = os.pathsep.join(path)
    if "PYTHONPATH" in os.environ:
        config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]
