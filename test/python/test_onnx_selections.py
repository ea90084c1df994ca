"""Recurrent, ordering, scattering and sampling operators on seeded draws, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_engines import compiled, interpreted
from random_nodes import compare, node


def recurrent(d):
    kind, gates = d.one_of(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = d.one_of("forward", "reverse", "bidirectional")
    sides, (length, batch, width), hidden = 1 + (direction[0] == "b"), d.ints(1, 5, 3), d.int(1, 20)

    def maybe(x):
        return d.one_of(None, x)

    operands = [
        d.floats(sides, gates * hidden, width) / 2,
        d.floats(sides, gates * hidden, hidden) / 4,
        maybe(d.floats(sides, 2 * gates * hidden)),
        maybe(np.array(d.ints(1, length, batch), np.int32)),
        maybe(d.floats(sides, batch, hidden)),
    ]
    attributes = d.one_of({}, {"clip": 0.7}) | {"direction": direction, "hidden_size": hidden}
    if kind == "LSTM":
        operands += [maybe(d.floats(sides, batch, hidden)), maybe(d.floats(sides, 3 * hidden))]
    if kind == "GRU":
        attributes["linear_before_reset"] = d.int(0, 1)
    x = d.floats(length, batch, width)
    return node(kind, 14, x, *operands, outputs=2 + (kind == "LSTM"), **attributes)


def top_k(d):
    shape, axis = d.ints(1, 9, d.int(1, 3)), -1 * d.int(0, 1)
    shape[axis] = d.one_of(1, 7, 33, 300)
    x = np.round(3 * d.floats(*shape)).astype(d.one_of("f4", "f8", "i4", "i8"))
    return node("TopK", 11, x, [d.int(1, shape[axis])], outputs=2, axis=axis, largest=d.int(0, 1))


def unique(d):
    shape = d.ints(1, 5, d.int(1, 3))
    attributes = d.one_of({}, {"axis": d.int(0, len(shape) - 1)}) | {"sorted": d.int(0, 1)}
    return node("Unique", 11, (d.bytes(*shape) % 3).astype("f4"), outputs=4, **attributes)


def non_zero(d):
    return node("NonZero", 13, d.floats(*d.ints(1, 20, d.int(1, 3))) > d.one_of(-9, 0, 1, 9))


def scatter_elements(d):
    shape = d.ints(1, 5, d.int(1, 3))
    axis, counts = d.int(0, len(shape) - 1), [d.int(1, extent) for extent in shape]
    indices = d.random.integers(-shape[axis], shape[axis], counts)
    how = {"axis": axis, "reduction": d.one_of("none", "add", "mul", "max", "min")}
    return node("ScatterElements", 18, d.floats(*shape), indices, d.floats(*counts), **how)


def scatter_nd(d):
    shape, count = d.ints(1, 19, d.int(1, 3)), d.int(1, 6)
    depth = d.int(1, len(shape))
    indices = d.random.integers(0, shape[:depth], (count, depth))
    updates, how = d.floats(count, *shape[depth:]), d.one_of("none", "add", "max")
    return node("ScatterND", 18, d.floats(*shape), indices, updates, reduction=how)


def suppression(d):
    batch, classes, count = d.int(1, 2), d.int(1, 3), d.int(1, 40)
    boxes = d.random.random((batch, count, 4), np.float32)
    limits = [d.one_of(1, 5, 2**63 - 1)], np.float32([0.3]), d.one_of(None, np.float32([0.5]))
    scores = d.floats(batch, classes, count)
    return node("NonMaxSuppression", 11, boxes, scores, *limits, center_point_box=d.int(0, 1))


def grid_sample(d):
    size, batch = d.int(2, 3), d.int(1, 2)
    how = {
        "mode": d.one_of("linear", "nearest", "cubic" if size == 2 else "linear"),
        "padding_mode": d.one_of("zeros", "border", "reflection"),
        "align_corners": d.int(0, 1),
    }
    grid = np.clip(d.floats(batch, *d.ints(1, 4, size), size), -1, 1) * np.float32(0.99)
    if how["mode"] != "cubic":
        grid *= 2
    return node("GridSample", 20, d.floats(batch, d.int(1, 3), *d.ints(2, 6, size)), grid, **how)


def roi_align(d):
    count = d.int(1, 4)
    corners = np.sort(d.random.random((count, 2, 2), np.float32) * 12, 1).reshape(count, 4)
    how = {
        "output_height": d.int(1, 3),
        "output_width": d.int(1, 3),
        "sampling_ratio": d.int(0, 2),
        "spatial_scale": d.one_of(0.5, 1.0),
        "coordinate_transformation_mode": d.one_of("half_pixel", "output_half_pixel"),
    }
    return node("RoiAlign", 16, d.floats(2, 3, 9, 10), corners, d.ints(0, 1, count), **how)


def max_roi_pool(d):
    corners = np.sort(d.random.integers(0, 9, (3, 2, 2)), 1).reshape(3, 4)
    regions = np.c_[d.ints(0, 1, 3), corners].astype("f4")
    return node("MaxRoiPool", 11, d.floats(2, 3, 9, 10), regions, pooled_shape=d.ints(1, 3, 2))


def pool_indices(d):
    size = d.int(1, 3)
    how = {"kernel_shape": d.ints(2, 3, size), "pads": d.ints(0, 1, 2 * size)}
    how |= {"strides": d.ints(1, 2, size), "storage_order": d.int(0, 1)}
    return node("MaxPool", 12, d.floats(2, 2, *d.ints(3, 6, size)), outputs=2, **how)


def fourier(d):
    parts, inverse = d.int(1, 2), d.int(0, 1)
    x = d.floats(2, d.int(2, 9), d.int(2, 9), parts) / 8
    onesided = int(parts == 1 and not inverse) * d.int(0, 1)
    return node("DFT", 17, x, axis=d.int(1, 2), inverse=inverse, onesided=onesided)


def affine_grid(d):
    batch, sides = d.int(1, 2), d.ints(2, 6, d.int(2, 3))
    theta = d.floats(batch, len(sides), len(sides) + 1)
    return node("AffineGrid", 20, theta, [batch, 3, *sides], align_corners=d.int(0, 1))


def n_grams(d):
    pool = [1, 2, 3, 1, 2, 2, 2, 3, 1, 1, 2, 3, 3, 3, 1]
    shortest = d.int(1, 3)
    how = {"min_gram_length": shortest, "max_gram_length": d.int(shortest, 3)}
    how |= {"max_skip_count": d.int(0, 2), "mode": d.one_of("TF", "IDF", "TFIDF")}
    how |= {"ngram_counts": [0, 3, 9], "ngram_indexes": d.random.permutation(8).tolist()}
    x = d.random.integers(1, 4, d.ints(1, 12, d.int(1, 2)))
    return node("TfIdfVectorizer", 9, x, pool_int64s=pool, **how)


FAMILIES = [
    affine_grid,
    fourier,
    grid_sample,
    max_roi_pool,
    n_grams,
    non_zero,
    pool_indices,
    recurrent,
    roi_align,
    scatter_elements,
    scatter_nd,
    suppression,
    top_k,
    unique,
]


@pytest.mark.parametrize("family", FAMILIES)
def test_interpreted(family):
    compare(family, interpreted, 30, feeds_weights=True)


@pytest.mark.sample(2, per="family")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", FAMILIES)
def test_compiled(family, seed):
    compare(family, compiled, 1, feeds_weights=True, first_seed=seed)
