"""How far a tensor is from the reference's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinsmith import _core
from tinsmith._arrays import Array
from tinsmith.data.containers import Containers
from tinsmith.quantization.measurements import PartError

# What rounding alone stays within. Up to it, integers must be equal.
ROUNDING = 1e-4
# One element may be off by this many tolerances, measured against the largest.
_ELEMENT_SLACK = 10


@dataclass(frozen=True)
class Difference:
    """How a tensor compares with the reference's. `remark` says what the errors do not."""

    name: str
    #: The relative L2 error of its worst part; for integers and booleans, the share that differs.
    error: float
    #: The largest error of an element, relative to the reference's largest element.
    largest: float
    matches: bool
    remark: str = ""


def compare_outputs(
    graph: _core.Graph,
    feeds: Mapping[str, Any],
    actual: Sequence[Any],
    expected: Sequence[Any],
    tolerance: float | Mapping[str, float],
) -> list[Difference]:
    """Also judges each part of a concatenated output, and the decisions that are taken from it."""
    inputs, tensors = dict(graph.inputs()), [name for name, _ in graph.outputs()]
    names = Containers(tensors).names
    by_output = tolerance if isinstance(tolerance, Mapping) else dict.fromkeys(names, tolerance)
    found = {x[0]: compare(*x, by_output[x[0]]) for x in zip(names, actual, expected, strict=True)}

    def reals(results: Sequence[Any]) -> list[Array | None]:
        by_name = {
            name: x
            for name, x in zip(names, results, strict=True)
            if isinstance(x, np.ndarray) and x.dtype.kind == "f" and not found[name].remark
        }
        return [by_name.get(name) for name in tensors]

    packed = Containers(inputs).pack(feeds, lambda name: inputs[name].dtype)
    parts = _core.judge(graph, [packed[name] for name in inputs], reals(actual), reals(expected))
    for part in (PartError(**one) for one in parts if one["output"] in found):
        found[part.output] = _with_part(found[part.output], part, by_output[part.output])
    return [found[name] for name in names]


def _with_part(whole: Difference, part: PartError, tolerance: float) -> Difference:
    # A part that should be all zeros has no size to measure against.
    if part.part and whole.error < part.error < math.inf:
        whole = replace(whole, error=part.error)
        if part.error > tolerance:
            return replace(whole, matches=False, remark=f"in the part from {part.part!r}")
    if tolerance > ROUNDING and (part.changed or 0) > tolerance * _core.DECISIONS_PER_ERROR:
        return replace(whole, matches=False, remark=f"{part.changed:.0%} of its decisions change")
    return whole


def compare(name: str, actual: Any, expected: Any, tolerance: float) -> Difference:
    """Takes arrays, sequences of them or of maps, and None for an empty optional."""
    if _are_maps(actual) and _are_maps(expected):
        if actual[0].keys() != expected[0].keys():
            return _unlike(name, "its maps have other keys")
        keys = list(expected[0])
        actual, expected = (
            np.array([[x[key] for key in keys] for x in maps]) for maps in (actual, expected)
        )
    if _form(actual) != _form(expected):
        return _unlike(name, f"it is {_form(actual)}, not {_form(expected)}")
    if not isinstance(expected, np.ndarray):
        items = [
            compare(name, *pair, tolerance)
            for pair in zip(actual or (), expected or (), strict=True)
        ]
        worst = max(items, key=lambda item: (not item.matches, item.error), default=None)
        return worst or Difference(name, 0, 0, True)
    is_exact = tolerance <= ROUNDING
    # int8 and uint8 are mostly quantized numbers, which are near each other or far.
    if expected.dtype.kind in "biuOU" and (is_exact or expected.dtype.str[1:] not in ("i1", "u1")):
        share = int(np.count_nonzero(actual != expected)) / max(expected.size, 1)
        return Difference(name, share, share, share <= (0 if is_exact else tolerance))
    return _compare_reals(name, actual.astype(np.float64), expected.astype(np.float64), tolerance)


def _compare_reals(name: str, actual: Array, expected: Array, tolerance: float) -> Difference:
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return _unlike(name, "its NaNs or infinities differ")
    # Scaled first, so that no square overflows. Beside zeros, the errors are absolute.
    peak = np.abs(expected[finite]).max(initial=0) or 1
    reference = expected[finite] / peak
    gaps = np.abs(actual[finite] / peak - reference)
    error = float(np.linalg.norm(gaps) / (np.linalg.norm(reference) or 1))
    largest = float(gaps.max(initial=0))
    return Difference(name, error, largest, max(error, largest / _ELEMENT_SLACK) <= tolerance)


def _are_maps(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _unlike(name: str, remark: str) -> Difference:
    return Difference(name, math.inf, math.inf, False, remark)


def _form(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{'string' if value.dtype.kind in 'OU' else value.dtype} {list(value.shape)}"
    return "nothing" if value is None else f"a sequence of {len(value)}"
