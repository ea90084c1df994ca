"""Builds a graph by running each node in the oracle, so that it is valid and well conditioned."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, shape_inference
from tinsmith._arrays import Array
from tinsmith._samples import Feed

from bench.differential.tolerance import magnitudes, stays_within, typical
from bench.errors import BenchError
from bench.peers import load_oracle

T = TypeVar("T")
MOST_ELEMENTS, LARGEST = 40_000, 1e4
# A wild graph has larger numbers. Sums of squares of the first still fit f32, and short sums of the
# second. Beyond that, whether a result overflows depends on the order of its steps.
LARGEST_TO_SQUARE, LARGEST_TO_SUM = 1e15, 1e33
# Each size also runs twice with this noise added after every op that rounds. It is some ten times
# that of rounding. A node whose result then moves further than DRIFT is dropped.
NOISE, DRIFT = 3e-6, 2e-4
# Before an op that jumps, no value that was rounded may be this near to the edge.
MARGIN = 3e-5
_EXACT = {
    *("Abs", "Cast", "Ceil", "Clip", "Compress", "Concat", "ConstantOfShape", "DepthToSpace"),
    *("Expand", "Flatten", "Floor", "Gather", "GatherElements", "GatherND", "GlobalMaxPool"),
    *("Identity", "Max", "MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu"),
    *("Reshape", "Round", "ScatterElements", "Sign", "Slice", "SpaceToDepth", "Split", "Squeeze"),
    *("Tile", "TopK", "Transpose", "Trilu", "Unsqueeze", "Where"),
}
_JUMPS = {
    *("ArgMax", "ArgMin", "Cast", "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Hardmax"),
    *("Less", "LessOrEqual", "NonZero", "QuantizeLinear", "Round", "Sign", "ThresholdedRelu"),
}
# These also get noise in their operands, for large terms may cancel in any order.
_SUMS = {
    *("AveragePool", "Conv", "ConvTranspose", "CumSum", "Einsum", "Gemm", "GlobalAveragePool"),
    *("InstanceNormalization", "LayerNormalization", "MatMul", "Mean", "ReduceMean", "ReduceSum"),
    *("Resize", "Sum"),
}
_TAKE_ANY_SIZE = _EXACT | {"Add", "Conv", "ConvTranspose", "MatMul", "Softmax"}
# What these make of NaN or infinity is open in ONNX, or ONNX Runtime gets it wrong.
_NEED_NUMBERS = {
    *("ArgMax", "ArgMin", "GlobalMaxPool", "MaxPool", "QuantizeLinear", "ReduceMax", "ReduceMin"),
    *("Erf", "LogSoftmax", "PRelu", "ReduceLogSumExp", "TopK"),
}
# A partial product may overflow, and the oracle's recurrent cells clip.
_NEED_TAME = {"GRU", "LSTM", "RNN", "ReduceProd"}


class Rejected(Exception):
    """The step does not apply here."""


def need(condition: object) -> None:
    if not condition:
        raise Rejected


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    #: Three for each size: the plain value, and the two with noise.
    runs: list[Array]
    is_rounded: bool = False

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None where the extent varies."""
        extents = zip(*(run.shape for run in self.runs), strict=True)
        return tuple(all_[0] if len(set(all_)) == 1 else None for all_ in extents)

    @property
    def rank(self) -> int:
        return self.runs[0].ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.runs[0].dtype

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(run).all() for run in self.runs)

    def extent(self, axis: int) -> int:
        """For a step that needs it fixed, and not 0."""
        need(-self.rank <= axis < self.rank and self.shape[axis])
        return int(self.runs[0].shape[axis])


# A number becomes a constant of the first operand's type, and a list one of int64.
Operand = Tensor | Array | float | Sequence[int] | None


class Graph:
    """`is_static` leaves out what no NPU has: free extents, empty tensors, control flow and NaN.

    `is_smooth` leaves out jumps after inexact numbers, so that a coarser rounding can be judged.
    """

    def __init__(self, seed: int, is_static: bool = False, is_smooth: bool = False) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.is_static, self.is_smooth = is_static, is_smooth
        #: Whether its tensors may hold NaN, infinities and outliers.
        self.is_wild = self.chance(0.6)
        self.opset = self.pick(13, 17, 17, 18, 20, 21, 23)
        self.size_count = 1 if is_static or self.chance(0.6) else 2
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[tuple[Tensor, list[int | str]]] = []
        self.weights: dict[str, Tensor] = {}
        self.tensors: list[Tensor] = []
        self.outputs: list[Tensor] = []
        #: Integers that were rounded from inexact numbers, and so may be off by one.
        self.loose: set[str] = set()
        self._sizes: dict[str, list[int]] = {}
        self._count = 0

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def axis(self, x: Tensor) -> int:
        need(x.rank)
        return self.random.randrange(-x.rank, x.rank)

    def near(self, usual: T, *others: T) -> T:
        """Mostly what a rewrite matches, and at times what it must not."""
        return self.pick(*others) if self.chance(0.12) else usual

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def normal(self, *shape: int, scale: float = 1) -> Array:
        return np.asarray(self.numbers.standard_normal(shape) * scale, np.float32)

    def integers(self, low: int, high: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
        return np.asarray(self.numbers.integers(low, high, shape), dtype)

    def free(self, usual: int, least: int = 1) -> int | str:
        """A named dimension, if the graph has such."""
        if self.size_count == 1:
            return usual
        name = self.fresh("n")
        self._sizes[name] = [usual, self.pick(*{least, usual + 1, usual + 3, 2 * usual} - {usual})]
        return name

    def input(self, shape: Sequence[int | str]) -> Tensor:
        # Quarters give ties and zeros.
        is_coarse, runs = self.chance(0.3), []
        is_spoiled = self.is_wild and self.chance(0.3)
        for size in range(self.size_count):
            value = self.normal(*(self._sizes[x][size] if isinstance(x, str) else x for x in shape))
            value = np.asarray(np.round(4 * value) / 4) if is_coarse else value
            if is_spoiled:
                value[self.spots(*value.shape)] = self.hazard()
            runs += [value] * 3
        self.inputs.append((Tensor(self.fresh("x"), runs), list(shape)))
        return self.inputs[-1][0]

    def given(self, array: Array) -> Tensor:
        """An input with this value at every size."""
        self.inputs.append(
            (Tensor(self.fresh("x"), [array] * 3 * self.size_count), list(array.shape))
        )
        return self.inputs[-1][0]

    def hazard(self) -> float:
        """What sensors and rasters write where they have no data."""
        return self.pick(
            *[np.nan] * (0 if self.is_static else 3), np.inf, -np.inf, 1e8, -1e12, 1e30
        )

    def spots(self, *shape: int) -> Array:
        """True in one or two places, if there is room."""
        mask = np.zeros(shape, bool)
        if mask.size > 3:
            mask.flat[self.numbers.integers(0, mask.size, self.pick(1, 2))] = True
        return mask

    def constant(self, array: Array) -> Tensor:
        tensor = Tensor(self.fresh("w"), [np.asarray(array)] * 3 * self.size_count)
        self.weights[tensor.name] = tensor
        return tensor

    def weight(self, *shape: int, scale: float = 1) -> Tensor:
        """Mostly a new constant, and at times a shared one or an input."""
        twins = [x for x in self.weights.values() if x.shape == shape and x.dtype == np.float32]
        if twins and self.chance(0.4):
            return self.pick(*twins)
        if self.chance(0.06):
            return self.input(shape)
        return self.constant(self.normal(*shape, scale=scale))

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Tensor:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(
        self,
        kind: str,
        count: int,
        *operands: Operand,
        captures: Sequence[Tensor] = (),
        is_loose: bool = False,
        is_exact: bool = False,
        **attributes: Any,
    ) -> list[Tensor]:
        """`is_exact` says that the last bit is defined, and that what follows relies on it."""
        first = next((x.dtype for x in operands if isinstance(x, Tensor)), np.float32)
        inputs = [self._tensor(operand, first) for operand in operands]
        names = [self.fresh("t") for _ in range(count)]
        node = helper.make_node(kind, [x.name if x else "" for x in inputs], names, **attributes)
        read = list(dict.fromkeys(filter(None, [*inputs, *captures])))
        jumps = kind in _JUMPS or kind == "TopK"
        reads_rounded = any(x.is_rounded for x in read)
        need(not reads_rounded or not (is_exact or (jumps and self.is_smooth)))
        need(all(_is_defined(kind, run) for x in read for run in x.runs[::3]))
        # Whether padding times an infinite weight is NaN depends on the method.
        need(not kind.startswith("Conv") or all(x.is_finite for x in inputs[1:2] if x))
        margin = MARGIN if jumps and not is_loose else 0
        results = self._evaluate(node, read, margin, kind in _SUMS and not is_exact)
        for run in range(0, len(results), 3):
            if not all(x.runs[run].size for x in read):
                need(self._has_inferred_shapes(node, read, run, results[run]))
        tensors = [
            self._checked(kind, name, list(runs), reads_rounded, is_loose, is_exact)
            for name, runs in zip(names, zip(*results, strict=True), strict=True)
        ]
        self.nodes.append(node)
        self.loose.update(names if is_loose else ())
        self.tensors += [] if is_loose else tensors
        return tensors

    def _tensor(self, operand: Operand, dtype: DTypeLike) -> Tensor | None:
        if operand is None or isinstance(operand, Tensor):
            return operand
        if isinstance(operand, np.ndarray):
            return self.constant(operand)
        return self.constant(np.array(operand, dtype if np.isscalar(operand) else np.int64))

    def _evaluate(
        self, node: onnx.NodeProto, read: Sequence[Tensor], margin: float, sums: bool
    ) -> list[Sequence[Array]]:
        varying = [x for x in read if x.name not in self.weights]
        model = self._model(
            [node],
            [_described(x, [None] * x.rank) for x in varying],
            [helper.make_empty_tensor_value_info(name) for name in node.output],
        )
        runs = {
            x.name: self._shaken(x.runs)
            if sums
            else self._noisy(x.runs, margin * x.is_rounded, True)
            for x in varying
        }
        try:
            oracle = load_oracle(model.SerializeToString())
            return [oracle({x: runs[x][i] for x in runs}) for i in range(3 * self.size_count)]
        except BenchError:
            raise Rejected from None

    def _has_inferred_shapes(
        self, node: onnx.NodeProto, read: Sequence[Tensor], run: int, results: Sequence[Array]
    ) -> bool:
        """With an empty operand, the oracle accepts invalid nodes, and at times errs in a shape."""
        model = self._model(
            [node],
            [_described(x, x.runs[run].shape) for x in read if x.name not in self.weights],
            [
                _described(Tensor(name, [x]), x.shape)
                for name, x in zip(node.output, results, strict=True)
            ],
        )
        try:
            shape_inference.infer_shapes(model, strict_mode=True)
        except shape_inference.InferenceError:
            return False
        return True

    def _noisy(self, runs: list[Array], amount: float, is_mirrored: bool = False) -> list[Array]:
        runs = list(runs)
        for i in range(0, len(runs) if amount and runs[0].dtype.kind == "f" else 0, 3):
            size = amount * (magnitudes(runs[i]) + typical(runs[i]))
            first, second = self.numbers.choice([-1, 1], (2, *runs[i].shape))
            for j, signs in enumerate((first, -first if is_mirrored else second), i + 1):
                runs[j] = np.asarray(runs[j] + size * signs, runs[i].dtype)
        return runs

    def _shaken(self, runs: list[Array]) -> list[Array]:
        """With a few units in the last place of noise, which leaves zeros as they are."""
        if runs[0].dtype.kind != "f":
            return runs
        return [
            np.asarray(x * (1 + NOISE / 3 * self.numbers.uniform(-1, 1, x.shape)), x.dtype)
            if i % 3
            else x
            for i, x in enumerate(runs)
        ]

    def _is_in_range(self, kind: str, run: Array) -> bool:
        if not self.is_wild or run.dtype.kind != "f":
            return bool(np.all(np.abs(run.astype(np.float64)) <= LARGEST))
        if self.is_static and np.isnan(run).any():
            return False
        # Where little is finite, little is left to compare.
        if 4 * np.isfinite(run).sum() < run.size:
            return False
        return kind in _EXACT or kind == "Add" or magnitudes(run).max(initial=0) <= LARGEST_TO_SUM

    def _checked(
        self,
        kind: str,
        name: str,
        runs: list[Array],
        reads_rounded: bool,
        is_loose: bool,
        is_exact: bool,
    ) -> Tensor:
        is_real = runs[0].dtype.kind == "f"
        for i, run in enumerate(runs):
            plain = runs[i - i % 3]
            need(run.size <= MOST_ELEMENTS and run.ndim <= (5 if self.is_static else 7))
            need(run.ndim == runs[0].ndim and (run.size or not self.is_static))
            if run is plain:
                need(self._is_in_range(kind, run))
            elif is_real and kind not in _JUMPS:
                need(run.shape == plain.shape and stays_within(run, plain, DRIFT))
            else:
                need(is_loose or np.array_equal(run, plain, equal_nan=is_real))
        rounds = is_real and kind not in _EXACT and not is_exact
        is_rounded = rounds or (is_real and reads_rounded and kind not in _JUMPS)
        return Tensor(name, self._noisy(runs, NOISE * rounds), is_rounded)

    def _model(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        read = dict.fromkeys(name for name in names_read(nodes) if name in self.weights)
        weights = [numpy_helper.from_array(self.weights[name].runs[0], name) for name in read]
        graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def model(self) -> onnx.ModelProto:
        inputs = [_described(x, shape) for x, shape in self.inputs]
        return self._model(self.nodes, inputs, [_described(x, x.shape) for x in self.outputs])

    def feeds(self) -> list[Feed]:
        """The inputs at each size."""
        return [{x.name: x.runs[3 * i] for x, _ in self.inputs} for i in range(self.size_count)]


def names_read(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    """Also in their subgraphs."""
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


def _is_defined(kind: str, operand: Array) -> bool:
    """Whether every right implementation gives the same for it."""
    if operand.dtype.kind != "f":
        return True
    if kind in _NEED_TAME:
        return bool(np.all(np.abs(operand) <= LARGEST))
    if kind in _NEED_NUMBERS and not np.isfinite(operand).all():
        return False
    return kind in _TAKE_ANY_SIZE or magnitudes(operand).max(initial=0) <= LARGEST_TO_SQUARE


def _described(x: Tensor, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)
