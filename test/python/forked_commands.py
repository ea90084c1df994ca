"""Runs the tinsmith command in a process of its own, without Python's start-up.

Importing the package takes several times as long as most commands do. So a server imports it once,
and forks for each command. Tests of the start-up, the exit, signals or pipes start a real process.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
# Each child also runs the imports of the parent's main script, which is pytest's.
_CONTEXT.set_forkserver_preload(["pytest", "rich.table", "tinsmith", "typer"])


def _child(arguments, environment, streams):
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["tinsmith", *arguments]
    runpy.run_module("tinsmith", run_name="__main__")


def run_tinsmith(*arguments):
    """In the current folder and environment. The result is as from subprocess.run, with text."""
    words = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        child = _CONTEXT.Process(target=_child, args=(words, dict(os.environ), streams))
        child.start()
        child.join()
        return subprocess.CompletedProcess(words, child.exitcode, *map(Path.read_text, streams))
