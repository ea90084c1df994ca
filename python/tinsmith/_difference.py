"""How far a tensor is from the reference's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinsmith._arrays import Array

# What rounding alone stays within. Up to it, integers must be equal.
ROUNDING = 1e-4
# One element may be off by this many tolerances, measured against the largest.
_ELEMENT_SLACK = 10


@dataclass(frozen=True)
class Difference:
    """How a tensor compares with the reference's. Errors are infinite where `remark` says why."""

    name: str
    #: The relative L2 error; for integers and booleans, the share of elements that differ.
    error: float
    #: The largest error of an element, relative to the reference's largest element.
    largest: float
    matches: bool
    remark: str = ""


def compare(name: str, actual: Any, expected: Any, tolerance: float) -> Difference:
    """Takes arrays, sequences of them, and None for an empty optional."""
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
    # Bytes are mostly quantized numbers, which are near each other or far.
    if expected.dtype.kind in "biu" and (is_exact or expected.dtype.str[1:] not in ("i1", "u1")):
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


def _unlike(name: str, remark: str) -> Difference:
    return Difference(name, math.inf, math.inf, False, remark)


def _form(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {list(value.shape)}"
    return "nothing" if value is None else f"a sequence of {len(value)}"
