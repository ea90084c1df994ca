"""Builds the int8 demo model into firmware, and runs that in QEMU."""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tinsmith
from numpy.typing import NDArray

from examples.digits import drawings

SOURCES = Path(__file__).parent


class Board(NamedTuple):
    triple: str
    machine: str


BOARDS = {
    "cortex-m3": Board("thumbv7m-none-eabi", "mps2-an385"),
    "cortex-m4": Board("thumbv7em-none-eabihf", "mps2-an386"),
    "cortex-m55": Board("thumbv8.1m.main-none-eabihf", "mps3-an547"),
}


def pixels() -> NDArray[np.uint8]:
    return np.rint(255 * drawings.images()).astype(np.uint8).reshape(-1, 1, 8, 8, 1)


def quantized_model() -> tinsmith.Module:
    module = tinsmith.load(drawings.MODEL, shapes={"image": (1, 1, 8, 8)})
    module.quantize([{"image": image[None]} for image in drawings.images()])
    module.take_pixels("image")
    return module


def build(module: tinsmith.Module, cpu: str, folder: Path) -> Path:
    triple = BOARDS[cpu].triple
    library = tinsmith.compile(module, triple=triple, cpu=cpu, emit="static", name="digits")
    library.save(folder / "digits.o")
    pixels().tofile(folder / "pictures.bin")
    return link([SOURCES / "main.c", "digits.o"], cpu, folder)


def link(inputs: Sequence[Path | str], cpu: str, folder: Path) -> Path:
    """With the board's own code, and the folder's pictures.bin."""
    floats = "hard" if BOARDS[cpu].triple.endswith("hf") else "soft"
    options = [f"-mcpu={cpu}", f"-mfloat-abi={floats}", "-Os", "-ffreestanding", "-nostdlib", "-I."]
    linking = ["-T", str(SOURCES / "board.ld"), "-Wl,--gc-sections,-z,noexecstack", "-lgcc"]
    files = [SOURCES / "board.c", SOURCES / "pictures.S", *inputs]
    command = ["arm-none-eabi-gcc", *options, f"-I{SOURCES}", *map(str, files), *linking]
    subprocess.run([*command, "-o", "firmware.elf"], cwd=folder, check=True)
    return folder / "firmware.elf"


def emulate(firmware: Path, cpu: str, *options: Path | str) -> str:
    """What it prints."""
    command = ["qemu-system-arm", "-M", BOARDS[cpu].machine, "-nographic", "-semihosting"]
    result = subprocess.run(
        [*command, *options, "-kernel", firmware],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    return result.stderr


def run(firmware: Path, cpu: str) -> tuple[list[int], NDArray[Any]]:
    """The digit that it read in each picture, and the scores."""
    lines = [line.split(":") for line in emulate(firmware, cpu).splitlines()]
    bits = [[int(word, 16) for word in scores.split()] for _, scores in lines]
    return [int(digit) for digit, _ in lines], np.array(bits, np.uint32).view(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.firmware", description=__doc__)
    parser.add_argument("--cpu", choices=BOARDS, default="cortex-m4")
    cpu = parser.parse_args().cpu
    with tempfile.TemporaryDirectory() as folder:
        firmware = build(quantized_model(), cpu, Path(folder))
        subprocess.run(["arm-none-eabi-size", firmware.name], cwd=folder, check=True)
        print("It reads:", *run(firmware, cpu)[0])


if __name__ == "__main__":
    main()
