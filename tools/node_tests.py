"""The node tests that come with the onnx package, and how their results are compared."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.backend.test
from onnx import numpy_helper

_FOLDER = Path(onnx.backend.test.__file__).parent / "data" / "node"
# Their results come from NumPy's random numbers.
_RANDOM = re.compile(r"test_(bernoulli|training_dropout(?!_zero_ratio))")
_READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


@dataclass(frozen=True, eq=False)
class NodeTest:
    name: str
    model: onnx.ModelProto

    @property
    def operator(self) -> str:
        """As the manual names it, or "expanded" for a test that spells out a function's body."""
        node = self.model.graph.node[-1]
        name = ".".join(filter(None, (node.domain, node.op_type)))
        return "expanded" if "_expanded" in self.name else name

    @property
    def inputs(self) -> list[Any]:
        return [self._read(f"input_{i}", x.type) for i, x in enumerate(self.model.graph.input)]

    @property
    def outputs(self) -> list[Any]:
        return [self._read(f"output_{i}", x.type) for i, x in enumerate(self.model.graph.output)]

    def _read(self, stem: str, kind: onnx.TypeProto) -> Any:
        message, convert = _READERS[kind.WhichOneof("value") or ""]
        content = (_FOLDER / self.name / "test_data_set_0" / f"{stem}.pb").read_bytes()
        return convert(message.FromString(content))  # type: ignore[attr-defined, operator]

    def check(self, got: list[Any], want: list[Any] | None = None) -> None:
        """A transform's exact zeros come out as noise in proportion to its largest value."""
        want = want or self.outputs
        scale = np.abs(want[0]).max() if self.operator in ("DFT", "STFT") else 1
        assert_same(got, want, atol=1e-6 * scale)


@cache
def by_operator() -> dict[str, list[NodeTest]]:
    groups: dict[str, list[NodeTest]] = {}
    for folder in sorted(_FOLDER.iterdir()):
        if not _RANDOM.match(folder.name):
            test = NodeTest(folder.name, onnx.load(folder / "model.onnx"))
            groups.setdefault(test.operator, []).append(test)
    return groups


def assert_same(got: Any, want: Any, rtol: float = 1e-3, atol: float = 1e-6) -> None:
    """Of arrays, None, or lists of these."""
    if want is None or got is None:
        assert got is want
    elif isinstance(want, list | tuple):
        assert isinstance(got, list | tuple)
        for actual, expected in zip(got, want, strict=True):
            assert_same(actual, expected, rtol, atol)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (got, want)
        if want.dtype.kind in "iub":
            np.testing.assert_array_equal(got, want)
        else:
            step = 2**-6 if want.dtype.name == "bfloat16" else 0
            np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), max(rtol, step), atol)
