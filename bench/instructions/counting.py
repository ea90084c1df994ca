"""Runs programs under QEMU with the counting plugin."""

import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tinsmith
from tinsmith._samples import Feed

from bench import cache
from bench.emulation import BUILD
from bench.errors import BenchError

# The numbers of system calls on AArch64 and RISC-V.
CLOCK_GETTIME, GETPPID = 113, 173
# QEMU 9 changed the plugins' interface.
FIRST_QEMU_WITH_VERSION_2 = 9


def recent_qemu() -> Path:
    """For AArch64. Debian 12's has neither SME2 nor the Neoverse N2, and LiteRT crashes in it."""
    name = "qemu-execve-aarch64"
    return cache.conda_environment("qemu", [f"{name}=10.2"], "--qemu") / "bin" / name


def build_plugin(qemu: Path | str, folder: Path, mark: int = -1) -> Path:
    banner = subprocess.check_output([qemu, "--version"], text=True)
    version = 2 if int(re.findall(r"version (\d+)", banner)[0]) >= FIRST_QEMU_WITH_VERSION_2 else 1
    flags = ["-O2", "-shared", "-fPIC", f"-DVERSION={version}", f"-DMARK={mark}"]
    plugin = folder / "plugin.so"
    subprocess.check_call(["cc", *flags, Path(__file__).with_name("plugin.c"), "-o", plugin])
    return plugin


def counts_at_marks(
    qemu: Path | str,
    arguments: Sequence[Path | str],
    mark: int,
    environment: Mapping[str, str] | None = None,
) -> list[int]:
    """The instructions that a program has run by each time that it makes the system call `mark`."""
    with tempfile.TemporaryDirectory() as folder:
        plugin = build_plugin(qemu, Path(folder), mark)
        settings = [x for pair in (environment or {}).items() for x in ("-E", "=".join(pair))]
        command = [qemu, "-plugin", plugin, *settings, *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        reason = result.stderr.strip().rpartition("\n")[2]
        raise BenchError(f"the emulated program ended with status {result.returncode}: {reason}")
    return [int(count) for count in re.findall(r"^instructions: (\d+)$", result.stderr, re.M)]


def count_instructions(
    artifact: tinsmith.Artifact,
    feed: Feed,
    qemu: Path | str,
    processor: str,
    architecture: str = "aarch64",
) -> int:
    """Of a session's second run, on one thread. `processor` is the value of QEMU's -cpu."""
    with tempfile.TemporaryDirectory() as folder:
        artifact.save(model := Path(folder, "model.tin"))
        command: list[Path | str] = [BUILD / architecture / "bin/tin-run", model]
        for number, (name, array) in enumerate(feed.items()):
            np.save(path := Path(folder, f"{number}.npy"), array)
            command += ["--input", f"{name}={path}"]
        arguments = ["-cpu", processor, *command, "--threads=1", "--repeat=1"]
        # The last two readings of the clock are those that time that run.
        *_, before, after = counts_at_marks(qemu, arguments, CLOCK_GETTIME)
    return after - before
