"""The manual and the stubs agree with the code."""

import os
import re
import subprocess
import sys

import pytest
import tinsmith
import typer
from test_commands import CONVERT_OPT
from tinsmith.cli.commands import app

from examples.digits import drawings
from tools import operators, options, reference

DOCS = reference.ROOT / "docs"


def test_the_references_are_current():
    for path, text in reference.pages().items():
        assert path.read_text() == text, f"{path.name} is out of date; run ./dev docs"


def test_the_options_are_current():
    for path, text in options.files().items():
        assert path.read_text() == text, f"{path.name} is out of date; run ./dev docs"


def test_the_table_of_operators_is_current():
    rows = re.findall(r"^\| (\S+) \| (\d+) \| (.*?) \|", operators.PAGE.read_text(), re.M)
    assert list(map(list, rows)) == operators.imported(), "it is out of date; run ./dev docs"


def test_the_table_of_npu_ops_is_current():
    page = subprocess.check_output([CONVERT_OPT, "--print-npu-ops"], text=True)
    assert (DOCS / "npu-ops.md").read_text() == page, "npu-ops.md is out of date; run ./dev docs"


@pytest.mark.parametrize("page", ["python.md", "sessions.md", "npu.md", "verify.md"])
def test_the_manuals_examples_run(page, tmp_path):
    (tmp_path / "digits.onnx").symlink_to(drawings.MODEL)
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


def test_the_first_commands_run(tmp_path):
    (tmp_path / "digits.onnx").symlink_to(drawings.MODEL)
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / "getting-started.md").read_text(), re.S)
    path = os.pathsep.join([str(CONVERT_OPT.parent), sys.prefix + "/bin", os.environ["PATH"]])
    command = ["sh", "-e", "-c", "".join(blocks)]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert (tmp_path / "int8.tin").exists()


def test_the_architectures_ir_is_that_of_a_lit_test():
    blocks = re.findall(r"```(?:mlir|asm)\n(.*?)```", (DOCS / "architecture.md").read_text(), re.S)
    quoted = [line.strip().replace("...", "{{.*}}") for line in "".join(blocks).splitlines()]
    test = (reference.ROOT / "test" / "Driver" / "convolution.onnxtxt").read_text()
    checked = re.findall(r"^# [A-Z]+: (.*)", test, re.M)
    assert quoted and [line for line in quoted if line not in checked] == []


def test_every_link_leads_somewhere():
    for page in [reference.ROOT / "README.md", *DOCS.glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
            assert anchor in anchors, f"{page.name} links to {file}#{anchor}"


@pytest.mark.parametrize("owner", [tinsmith, tinsmith.Module, tinsmith.Op, tinsmith.Value])
def test_every_public_name_is_in_the_manual(owner):
    names = getattr(owner, "__all__", None) or [name for name in dir(owner) if name[0] != "_"]
    manual = (DOCS / "python.md").read_text() + (DOCS / "sessions.md").read_text()
    assert [name for name in names if not re.search(rf"[`.@]{name}\b", manual)] == []


def test_every_option_is_in_the_manual():
    manual = "".join(path.read_text() for path in DOCS.glob("*.md"))
    for name, command in typer.main.get_command(app).commands.items():
        assert f"tinsmith {name}" in manual
        flags = [flag for p in command.params for flag in p.opts if flag.startswith("--")]
        assert [flag for flag in flags if flag not in manual] == []


@pytest.mark.parametrize("name", ["Op", "Value", "Graph", "Artifact", "Session", "Backend"])
def test_the_stubs_have_the_extensions_members(name):
    stubs = (reference.ROOT / "python" / "tinsmith" / "_core.pyi").read_text()
    body = re.search(rf"^class {name}:\n(.*?)(?=^\S|\Z)", stubs, re.S | re.M)[1]
    members = {member for member in dir(getattr(tinsmith._core, name)) if member[0] != "_"}
    assert set(re.findall(r"def ([a-z]\w*)", body)) == members
