"""Writes the op and pass references under docs/ from the TableGen definitions."""

import json
import os
import re
import subprocess
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
DEFINITIONS = ROOT / "include" / "tinsmith"
LLVM = Path(os.environ.get("TINSMITH_LLVM_PREFIX", "/usr/lib/llvm-22"))
NOTICE = "<!-- `./dev docs` writes this page from the TableGen files under include/tinsmith. -->"

# Known files come in this order; any other follows.
OP_FILES = (
    "ElementwiseOps",
    "ShapeOps",
    "ReductionOps",
    "CompositeOps",
    "TreeOps",
    "ControlOps",
    "KernelOps",
)
PASS_FOLDERS = ("Simplify", "Layout", "Quantize", "Integer", "Kernels", "CPU", "Vulkan", "NPU")

ATTRIBUTE_KINDS = {
    "DenseBoolArrayAttr": "flags",
    "DenseF32ArrayAttr": "floats",
    "DenseF64ArrayAttr": "floats",
    "DenseI32ArrayAttr": "integers",
    "DenseI64ArrayAttr": "integers",
    "ElementsAttr": "array",
    "F32Attr": "float",
    "I64Attr": "integer",
    "Npu_Grid": "keyword",
    "Npu_Kind": "keyword",
    "Npu_Numbers": "numbers",
    "Npu_Tensor": "tensor",
    "Npu_Weights": "weights",
    "StrArrayAttr": "strings",
    "StrAttr": "string",
    "Tin_DimsAttr": "extents",
    "UnitAttr": "flag",
}

OPS_LEGEND = """\
In Python, `Builder.op` takes an op's operands in order and its attributes by name. *Extents* are
integers or expressions of named dimensions. A *flag* is off unless it is set."""

PASSES_LEGEND = """\
Each pass is a flag of `convert-opt` and a name for `Module.run_passes`. Options are written
`--decompose=keep=softmax` there and `"decompose{keep=softmax}"` here. MLIR's `canonicalize` and
`cse`, which also remove dead code, are available too. [commands.md](commands.md) lists the phases
that a compilation runs them in."""

Record = dict[str, Any]


class Definitions:
    """The records of one TableGen file and of those that it includes."""

    def __init__(self, path: Path) -> None:
        command: list[str | Path] = [LLVM / "bin" / "llvm-tblgen", "--dump-json"]
        command += ["-I", DEFINITIONS.parent, "-I", LLVM / "include"]
        source = f'include "mlir/Interfaces/InferTypeOpInterface.td"\ninclude "{path}"\n'
        output = subprocess.check_output(command, input=source, text=True)
        self._path = path
        self._records: dict[str, Record] = json.loads(output)

    def __getitem__(self, reference: Record) -> Record:
        return self._records[reference["def"]]

    def all(self, kind: str) -> list[Record]:
        return [self._records[name] for name in self._records["!instanceof"].get(kind, [])]

    def own(self, kind: str) -> list[Record]:
        """Those that this very file defines, in its order."""
        lines = {}
        for record in self.all(kind):
            file, _, line = record["!locs"][0].rpartition(":")
            if file == self._path.name:
                lines[int(line)] = record
        return [lines[line] for line in sorted(lines)]

    def subject(self) -> str:
        """The comment that opens the file."""
        comment = re.findall(r"^// ?(.*)", self._path.read_text().partition("#ifndef")[0], re.M)
        return "\n".join(comment)


def prose(text: str) -> str:
    return textwrap.dedent(text).strip()


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [list(headings), *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def describe_argument(definitions: Definitions, constraint: Record) -> str:
    if "OptionalAttr" in constraint["!superclasses"]:
        return "optional " + describe_argument(definitions, definitions[constraint["baseAttr"]])
    if constraint.get("enum"):
        cases = definitions[constraint["enum"]]["enumerants"]
        return "one of " + ", ".join(f"`{definitions[case]['str']}`" for case in cases)
    summary: str = constraint["summary"].removesuffix(" with a known shape")
    for kind, prefix in (("Optional", "optional "), ("Variadic", "any number: ")):
        if kind in constraint["!superclasses"]:
            return prefix + describe_argument(definitions, definitions[constraint["baseType"]])
    return ATTRIBUTE_KINDS.get(constraint["!name"], summary)


def list_arguments(definitions: Definitions, op: Record, kind: str) -> str:
    arguments = [(definitions[constraint], name) for constraint, name in op["arguments"]["args"]]
    return ", ".join(
        f"`{name}` ({describe_argument(definitions, constraint)})"
        for constraint, name in arguments
        if kind in constraint["!superclasses"]
    )


def op_section(path: Path, dialect: str = "tin") -> Iterator[str]:
    definitions = Definitions(path)
    ops = definitions.own("Op")
    if not ops:
        return

    def row(op: Record) -> list[str]:
        kinds = ("TypeConstraint", "AttrConstraint")
        arguments = [list_arguments(definitions, op, kind) for kind in kinds]
        return [f"`{dialect}.{op['opName']}`", op["summary"], *arguments]

    yield f"## {path.stem.removesuffix('Ops')} ops"
    yield definitions.subject()
    yield table(["op", "meaning", "operands", "attributes"], map(row, ops))
    for op in ops:
        if op["description"]:
            yield f"### `{dialect}.{op['opName']}`"
            yield prose(op["description"])


def pass_section(path: Path) -> Iterator[str]:
    definitions = Definitions(path)
    yield f"## {path.parent.name}"
    yield definitions.subject()
    for definition in definitions.own("PassBase"):
        yield f"### `{definition['argument']}`"
        yield definition["summary"] + "."
        yield prose(definition["description"])
        if options := [definitions[option] for option in definition["options"]]:
            rows = [
                (f"`{option['argument']}`", option["defaultValue"], option["description"])
                for option in options
            ]
            yield table(["option", "default", "meaning"], rows)


def ordered(paths: dict[str, Path], first: tuple[str, ...]) -> list[Path]:
    return [paths[name] for name in (*first, *sorted(paths.keys() - set(first)))]


def dialect_section(path: Path, legend: str = "") -> Iterator[str]:
    base = Definitions(path)
    [dialect] = base.own("Dialect")
    yield from (f"# The `{dialect['name']}` dialect", NOTICE, prose(dialect["description"]), legend)
    for attribute in base.own("AttrDef"):
        if "EnumAttr" not in attribute["!superclasses"]:
            yield f"## `#{dialect['name']}.{attribute['mnemonic']}`"
            yield f"{attribute['summary']}.\n{prose(attribute['description'])}"


def npu_page() -> Iterator[str]:
    folder = DEFINITIONS / "Target" / "NPU" / "IR"
    yield from dialect_section(folder / "NpuBase.td")
    yield from op_section(folder / "NpuOps.td", "npu")


def ops_page() -> Iterator[str]:
    folder = DEFINITIONS / "Dialect" / "Tin" / "IR"
    yield from dialect_section(folder / "TinBase.td", OPS_LEGEND)
    for path in ordered({path.stem: path for path in folder.glob("*Ops.td")}, OP_FILES):
        yield from op_section(path)


def passes_page() -> Iterator[str]:
    yield from ("# Passes", NOTICE, PASSES_LEGEND)
    files = {path.parent.name: path for path in DEFINITIONS.rglob("Passes.td")}
    for path in ordered(files, PASS_FOLDERS):
        yield from pass_section(path)


def pages() -> dict[Path, str]:
    return {
        ROOT / "docs" / name: "\n\n".join(filter(None, paragraphs)) + "\n"
        for name, paragraphs in (
            ("ops.md", ops_page()),
            ("npu-dialect.md", npu_page()),
            ("passes.md", passes_page()),
        )
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
        print(f"Wrote {page.relative_to(ROOT)}")
