"""Writes the first corpus of each fuzz target."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx.parser
import tinsmith

from bench.differential.steps import random_graph
from tools.node_tests import by_operator

LARGEST = 8192
_HEADER = '<ir_version: 10, opset_import: ["": 21, "acme": 1], metadata_props: ["a": "b"]>'
_PLAIN = "g (float[4, 32] x) => (float[4, 4] y) { t = Transpose(x) y = MatMul(x, t) }"
_GROWING = "g (float[n] x, float[m] past) => (float[k] now) { now = Concat<axis=0>(past, x) }"
_CUSTOM = 'g (float[n] x) => (float[n] y) { y = acme.Op<gain=2.0, taps=[1], mode="a">(x) }'
_ARTIFACTS: list[tuple[str, dict[str, Any]]] = [
    (_PLAIN, {"cpu": "x86-64-v2,x86-64-v3"}),
    (_PLAIN, {"target": "vulkan", "portable": False}),
    (_PLAIN, {"target": "tflite,cpu"}),
    (_GROWING, {"states": {"past": "now"}}),
    (_CUSTOM, {"custom_ops": {"acme.Op": "input0"}}),
]


def models() -> Iterator[bytes]:
    tests = [test.model for group in by_operator().values() for test in group]
    for model in [*tests, *(random_graph(seed).model() for seed in range(100))]:
        if model.ByteSize() <= LARGEST:
            yield model.SerializeToString()


def artifacts() -> Iterator[bytes]:
    with TemporaryDirectory() as scratch:
        for text, options in _ARTIFACTS:
            model = onnx.parser.parse_model(f"{_HEADER} {text}")
            tinsmith.compile(model, **options).save(path := Path(scratch, "seed.tin"))
            yield path.read_bytes()


def arrays() -> Iterator[bytes]:
    for dtype in ("<f4", ">f8", "|b1", "<i8", ">u2", "<f2", "|V1", "<c8", "<U2"):
        for version, shape in enumerate([(), (0, 3), (2, 3, 4)], 1):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, dtype, order="F"), (version, 0))
            yield file.getvalue()


def main() -> None:
    for target, seeds in (("importer", models), ("loader", artifacts), ("npy", arrays)):
        (folder := Path(sys.argv[1], target)).mkdir(parents=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
