"""How far each element may be from the oracle's, so that no outlier or NaN hides the others."""

from collections.abc import Sequence

import numpy as np
from tinsmith._arrays import Array

# What rounding alone stays within, of an element's own size and that of its ordinary neighbours.
ROUNDING = 1e-4
# Beyond this, an element is an outlier or a mask's fill, and says nothing of the others' size.
ORDINARY = 1e3
# An element may also be off by this many times what the generator's noise moved it.
_DRIFTS = 4


def magnitudes(x: Array) -> Array:
    """0 where an element is not finite."""
    return np.where(np.isfinite(x), np.abs(x, dtype=np.float64), 0)


def typical(x: Array) -> float:
    """The mean size of the ordinary elements."""
    sizes = np.abs(x[np.abs(x) <= ORDINARY], dtype=np.float64)
    return float(sizes.sum()) / max(sizes.size, 1)


def gaps(x: Array, y: Array) -> Array:
    """0 between equal infinities or two NaNs, and infinite between those and anything else."""
    with np.errstate(invalid="ignore"):
        gap = np.abs(x.astype(np.float64) - y)
    is_same = (x == y) | (np.isnan(x) & np.isnan(y))
    return np.where(is_same, 0, np.where(np.isnan(gap), np.inf, gap))


def stays_within(noisy: Array, plain: Array, bound: float) -> bool:
    """By relative L2 error, among the ordinary elements and among the others."""
    gap, size = gaps(noisy, plain), magnitudes(plain)
    parts = (size <= ORDINARY, size > ORDINARY)
    return all(np.linalg.norm(gap[x]) <= bound * np.linalg.norm(size[x]) for x in parts)


def allowance(plain: Array, noisy: Sequence[Array]) -> Array:
    """The largest error of each element. Integers and booleans have none."""
    if plain.dtype.kind != "f":
        return np.zeros(plain.shape)
    drift = np.maximum.reduce([gaps(run, plain) for run in noisy])
    rounding = ROUNDING * (magnitudes(plain) + typical(plain))
    # GPUs and LiteRT flush subnormal numbers to zero.
    return np.asarray(rounding + _DRIFTS * drift + np.finfo(plain.dtype).smallest_normal)
