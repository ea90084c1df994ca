"""How far an engine's outputs are from the oracle's."""

import math
from collections.abc import Sequence

import numpy as np
from tinsmith._arrays import Array

ERROR_BOUND = 1e-4


def relative_error(actual: Array, expected: Array) -> float:
    """The relative L2 error; infinite if shape, type, NaNs, infinities or any integer differ."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return math.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    reference = expected[finite].astype(np.float64)
    distance = float(np.linalg.norm(actual[finite] - reference))
    scale = float(np.linalg.norm(reference))
    if scale == 0:
        return math.inf if distance else 0.0
    return distance / scale


def worst_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    if len(actual) != len(expected):
        return math.inf
    return max(map(relative_error, actual, expected), default=0.0)


def by_label_and_place(detections: Sequence[Array]) -> list[Array]:
    """A detector orders its boxes by their scores, some of which differ only by rounding."""
    boxes, _, labels = detections
    order = np.lexsort([boxes @ [1, 3, 9, 27], labels])
    return [part[order] for part in detections]
