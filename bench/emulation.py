"""Runs artifacts for other processors under QEMU, through the tin-run that is built for each."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tinsmith
from tinsmith._arrays import Array
from tinsmith._samples import Feed
from tinsmith.graph.module import Source
from tinsmith.info import ArtifactInfo

BUILD = Path(tinsmith.__file__).parents[2]
# By Tinsmith's name for the processor: its architecture, and QEMU's name.
PROCESSORS = {
    "cortex-a53": ("aarch64", "cortex-a53"),
    "cortex-a76": ("aarch64", "cortex-a76"),
    # The one model of QEMU 7 that has i8mm.
    "neoverse-n2": ("aarch64", "max"),
    "rv64gc": ("riscv64", "rv64"),
}


def cross_compile(model: Source | tinsmith.Module, cpu: str, **options: Any) -> tinsmith.Artifact:
    return tinsmith.compile(model, triple=f"{PROCESSORS[cpu][0]}-linux-gnu", cpu=cpu, **options)


class EmulatedSession:
    def __init__(self, artifact: tinsmith.Artifact, cpu: str, entry: str | None = None) -> None:
        self.artifact, self.cpu, self.entry = artifact, cpu, entry

    def info(self) -> ArtifactInfo:
        return self.artifact.info(self.entry)

    def run(self, output_names: list[str] | None, feeds: Feed) -> list[Array]:
        architecture, processor = PROCESSORS[self.cpu]
        names = output_names or [output["name"] for output in self.info()["outputs"]]
        command = [f"qemu-{architecture}", "-cpu", processor, f"{BUILD}/{architecture}/bin/tin-run"]
        command += ["model.tin", "--threads=2", "--entry", self.info()["entry"]]
        with tempfile.TemporaryDirectory() as folder:
            self.artifact.save(Path(folder, "model.tin"))
            for number, (name, array) in enumerate(feeds.items()):
                np.save(Path(folder, f"in{number}.npy"), array)
                command += ["--input", f"{name}=in{number}.npy"]
            for number, name in enumerate(names):
                command += ["--output", f"{name}=out{number}.npy"]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if result.returncode != 0:
                raise tinsmith.Error(f"status {result.returncode}: {result.stderr}")
            return [np.load(Path(folder, f"out{number}.npy")) for number in range(len(names))]
