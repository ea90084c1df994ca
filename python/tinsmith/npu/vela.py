"""Runs Vela, Arm's compiler for Ethos-U NPUs, and reads its report."""

import csv
import importlib.util
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tinsmith import _core
from tinsmith.data.files import scratch_folder
from tinsmith.errors import Error
from tinsmith.info import VelaReport

_KIB = 1024


def require() -> None:
    if importlib.util.find_spec("ethosu") is None:
        raise Error("the Ethos-U targets need Arm's compiler Vela; run: pip install ethos-u-vela")


def run(program: bytes, accelerator: str, options: Sequence[str] = ()) -> tuple[bytes, VelaReport]:
    """Compiles a .tflite or .tosa file, for example for "ethos-u55-128", to a .tflite file.

    `options` are further arguments of the `vela` command.
    """
    require()
    suffix = "tosa" if _core.describe_npu_file(program, b"<program>")[0] == "tosa" else "tflite"
    with scratch_folder() as scratch:
        source = scratch / f"model.{suffix}"
        source.write_bytes(program)
        command = [sys.executable, "-P", "-X", "utf8", "-m", "ethosu.vela", str(source), *options]
        command += [f"--accelerator-config={accelerator}", f"--output-dir={scratch}"]
        done = subprocess.run(
            [*command, "--output-format=tflite"],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        output = scratch / "model_vela.tflite"
        if done.returncode != 0 or not output.exists():
            lines = (done.stdout + done.stderr).strip().splitlines()
            raise Error(f"Vela failed: {lines[-1] if lines else f'status {done.returncode}'}")
        with next(scratch.glob("model_summary_*.csv")).open(encoding="utf-8", newline="") as file:
            summary = next(csv.DictReader(file))
        compiled = output.read_bytes()

    def used(*memories: str) -> int:
        return round(_KIB * sum(float(summary[f"{name}_memory_used"]) for name in memories))

    placed = re.search(r"^NPU operators = (\d+)", done.stdout, re.MULTILINE)
    operators = _core.describe_npu_file(compiled, b"Vela's output")[3]
    return compiled, VelaReport(
        accelerator=accelerator,
        system_config=summary["system_config"],
        memory_mode=summary["memory_mode"],
        npu_operators=int(placed[1]) if placed else 0,
        cpu_operators=[name for name in operators if name != "ethos-u"],
        arena_bytes=_core.npu_arena_bytes(compiled, b"Vela's output")[0],
        sram_bytes=used("sram"),
        flash_bytes=used("on_chip_flash", "off_chip_flash"),
        dram_bytes=used("dram"),
        cycles=round(float(summary["cycles_total"])),
        seconds=float(summary["inference_time"]),
    )


class Runner:
    """Compiles each program that the back end writes for a target, and keeps the reports."""

    def __init__(self, target: str, values: Mapping[str, Any]) -> None:
        """`values` are the back end's options."""
        require()
        self._target, self._arguments = target, values.get("vela-option", ())
        self.reports: list[VelaReport] = []

    def __call__(self, program: bytes) -> bytes:
        accelerator, _, fallback = self._target.partition(",")
        compiled, report = run(program, accelerator.strip(), self._arguments)
        if report["cpu_operators"] and not fallback:
            raise Error(
                f"Vela leaves {', '.join(sorted(set(report['cpu_operators'])))} to the CPU; "
                f"pass --target {self._target},tflite to accept that"
            )
        self.reports.append(report)
        return compiled
