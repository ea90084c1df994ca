"""Code is safe on processors that lack an instruction, or have an erratum."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import tinsmith
from small_models import dense_layer
from test_embedding import LLVM, call

from examples.digits import drawings

UNSUPPORTED = 5
_RVV = "rv64,v=true,vext_spec=v1.0,vlen=%d"
_PROGRAM = """
#include "m.h"
int main(void) {
  static unsigned long long workspace[M_WORKSPACE_BYTES / 8 + 1];
  float x[3] = {1, 2, 3}, y[2], total;
  int first = m_run(x, y, &total, workspace), second = m_run(x, y, &total, workspace);
  return first != second || (first == 0 && total != 23) ? 99 : first;
}
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "cpu", "able", "unable"),
    [
        ("x86_64", "x86-64-v2", ["Nehalem"], ["qemu64"]),
        (
            "x86_64",
            "x86-64-v3",
            ["Haswell"],
            ["Nehalem", "IvyBridge", "Haswell,-xsave", "Haswell,-bmi2"],
        ),
        ("x86_64", "alderlake", [], ["Haswell"]),
        ("x86_64", "x86-64-v4", [], ["Haswell"]),
        ("aarch64", "cortex-a76", ["cortex-a76"], ["cortex-a53"]),
        ("aarch64", "neoverse-n2", ["max"], ["cortex-a76"]),
        ("riscv64", "rv64gc", ["rv64"], []),
        ("riscv64", "rv64gcv", [_RVV % 128], ["rv64"]),
        ("riscv64", "spacemit-x60", [_RVV % 256, _RVV % 512], ["rv64", _RVV % 128]),
    ],
)
def test_a_standalone_function_checks_the_processor(architecture, cpu, able, unable):
    triple = f"{architecture}-linux-gnu"
    options = dict(triple=triple, cpu=cpu, shapes={"x": (1, 3)}, emit="static", name="m")
    tinsmith.compile(dense_layer(), **options).save("m.o")
    Path("main.c").write_text(_PROGRAM)
    call(
        LLVM / "clang",
        f"--target={triple}",
        "-static",
        "-fuse-ld=lld",
        "main.c",
        "m.o",
        "-o",
        "main",
    )
    for machine in able + unable:
        done = subprocess.run(
            [f"qemu-{architecture}", "-cpu", machine, "main"], capture_output=True
        )
        assert done.returncode == (0 if machine in able else UNSUPPORTED), machine


@pytest.mark.parametrize("cpu", ["cortex-a53", "generic", "cortex-a72"])
def test_no_multiply_add_follows_a_memory_access(cpu):
    """The Cortex-A53's erratum 835769."""
    tinsmith.compile(drawings.MODEL, triple="aarch64-linux-gnu", cpu=cpu, emit="static").save("m.o")
    listing = call(LLVM / "llvm-objdump", "-d", "--no-show-raw-insn", "m.o").stdout
    code = re.findall(r"^ +[0-9a-f]+:\s+(.*)", listing, re.MULTILINE)
    before = [
        first for first, second in pairwise(code) if re.match(r"[su]?m(add|sub)l?\sx", second)
    ]
    assert "nop" in before
    assert not [line for line in before if line.startswith(("ld", "st", "prfm"))]
