"""Writes docs/operators.md: the importer's table, and how each operator fares on each target."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from multiprocessing import Pool

import numpy as np
import onnx
import tinsmith

from tools.node_tests import NodeTest, by_operator
from tools.reference import ROOT, table

PAGE = ROOT / "docs" / "operators.md"
TARGETS = ("cpu", "vulkan", "tflite", "tosa", "ethos-u85-256", "ethos-u55-128", "verisilicon-int8")
MOST_SAMPLES = 5

INTRODUCTION = f"""\
# Operators

<!-- `./dev docs` writes this page from the importer's table and ONNX's node tests. -->

[onnx.md](onnx.md) explains shapes, control flow and types. A target's column says whether **all**,
**some** or none of up to {MOST_SAMPLES} of the operator's node tests stay wholly on it, as
`tinsmith inspect --target` reports. For an NPU the inputs after the first are weights, and a float
test counts as quantized where the target needs that. `?` marks an operator without a node test.
What Vulkan or an NPU lacks can run on the CPU, in the same `.tin` file.
"""


def imported() -> list[list[str]]:
    """Each operator's name, first opset and limits."""
    text = subprocess.check_output([ROOT / "build/bin/convert-opt", "--print-operators"], text=True)
    return [list(row) for row in re.findall(r"^\| (\S+) \| (\d+) \| (.*?) ?\|$", text, re.M)]


def _with_weights(test: NodeTest, names: Sequence[str]) -> onnx.ModelProto:
    model = onnx.load_from_string(test.model.SerializeToString())
    for value, array in zip(test.model.graph.input, test.inputs, strict=True):
        if value.name in names and isinstance(array, np.ndarray):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
    return model


def _stays_on(test: NodeTest, target: str) -> bool:
    weights = [] if target in TARGETS[:2] else [x.name for x in test.model.graph.input[1:]]
    try:
        try:
            tinsmith.load(_with_weights(test, weights))
        except tinsmith.ConstantsNeededError as error:
            weights += error.inputs
        return not tinsmith.check_support(_with_weights(test, weights), target)["findings"]
    except tinsmith.Error:
        return False


def _statuses(operator: str) -> Iterator[str]:
    tests = by_operator().get(operator, [])
    samples = tests[:: len(tests) // (MOST_SAMPLES + 1) + 1][:MOST_SAMPLES]
    for target in TARGETS:
        stays = [_stays_on(test, target) for test in samples]
        yield "?" if not stays else "all" if all(stays) else "some" if any(stays) else ""


def _row(cells: list[str]) -> list[str]:
    return [*cells, *_statuses(cells[0])]


if __name__ == "__main__":
    with Pool() as pool:
        rows = pool.map(_row, imported(), 4)
    PAGE.write_text(
        f"{INTRODUCTION}\n{table(['operator', 'from opset', 'limits', *TARGETS], rows)}\n"
    )
    print(f"Wrote {PAGE.relative_to(ROOT)}")
