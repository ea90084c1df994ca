"""The small models in test/cases give their stated results, in no more than their stated kernels.

In a case's comments, `# in NAME = VALUES` is an input (by default 0, 1, 2, ...),
`# out NAME SHAPE = VALUES` a result, and `# kernels N` the most launches.
"""

import json
import math
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import tinsmith

PATHS = sorted((Path(__file__).parents[1] / "cases").glob("*.onnxtxt"))


class Case:
    def __init__(self, path):
        text = path.read_text()
        self.model = onnx.parser.parse_model(text)
        self.facts = {}
        for line in text.splitlines():
            match line.split():
                case ["#", "in" | "out", name, *_] if " = " in line:
                    self.facts[name] = json.loads(line.partition(" = ")[2])
                case ["#", "kernels", count]:
                    self.most_kernels = int(count)

    def array(self, value):
        tensor = value.type.tensor_type
        shape = [dim.dim_value for dim in tensor.shape.dim]
        data = self.facts.get(value.name, range(math.prod(shape)))
        return np.array(data, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)).reshape(shape)

    def check(self, run):
        graph = self.model.graph
        results = run({value.name: self.array(value) for value in graph.input})
        for result, value in zip(results, graph.output, strict=True):
            np.testing.assert_allclose(result, self.array(value), 1e-4, 1e-5, strict=True)


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@each(PATHS)
def test_interpreted_results(path):
    case = Case(path)
    case.check(tinsmith.load(case.model).interpret)


@pytest.mark.parametrize("target", ["cpu", "vulkan"])
@each(PATHS)
def test_compiled_results(path, target, lavapipe):
    case = Case(path)
    session = tinsmith.Session(tinsmith.compile(case.model, target))
    assert {kernel["device"] for kernel in session.info()["kernels"]} == {target}
    case.check(lambda feeds: session.run(None, feeds))


@each([path for path in PATHS if "# kernels" in path.read_text()])
def test_kernel_counts(path):
    case = Case(path)
    assert 0 < len(tinsmith.compile(case.model).info()["kernels"]) <= case.most_kernels
