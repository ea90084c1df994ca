"""Steps that move data."""

import numpy as np

from bench.differential.arithmetic import activation, partner
from bench.differential.graph import Graph, Tensor, need


def extent_of(g: Graph, x: Tensor, axis: int) -> Tensor:
    """As exporters compute it."""
    return g.op("Unsqueeze", g.op("Gather", g.op("Shape", x), np.array(axis)), [0])


def reshape_to(g: Graph, x: Tensor, *parts: Tensor | int) -> Tensor:
    if all(isinstance(part, int) for part in parts):
        return g.op("Reshape", x, np.array(parts, np.int64))
    lists = [[part] if isinstance(part, int) else part for part in parts]
    return g.op("Reshape", x, g.op("Concat", *lists, axis=0))


def extents(g: Graph, x: Tensor) -> list[Tensor | int]:
    need(all(run.size for run in x.runs))
    return [extent or extent_of(g, x, axis) for axis, extent in enumerate(x.shape)]


def transpose(g: Graph, x: Tensor) -> Tensor:
    need(x.rank > 1)
    order = g.random.sample(range(x.rank), x.rank)
    moved = g.op("Transpose", x, perm=order)
    if g.chance(0.6):
        return moved
    back = g.near(np.argsort(order).tolist(), order)
    return g.op("Transpose", activation(g, moved), perm=back)


def reshape(g: Graph, x: Tensor) -> Tensor:
    axis, parts = g.axis(x) % x.rank, extents(g, x)
    match g.random.randrange(4):
        case 0:
            return g.op("Flatten", x, axis=axis)
        case 1:
            return reshape_to(g, x, *parts[:axis], -1, *parts[axis + 2 :])
        case 2:
            return reshape_to(g, x, *g.random.sample(parts, len(parts)))
    factor = g.pick(*[f for f in (1, 2, 3, 4) if (x.shape[axis] or 1) % f == 0])
    return reshape_to(g, x, *parts[:axis], *g.random.sample([factor, -1], 2), *parts[axis + 1 :])


def unit_axes(g: Graph, x: Tensor) -> Tensor:
    if units := [axis for axis, extent in enumerate(x.shape) if extent == 1 and g.chance(0.6)]:
        return g.op("Squeeze", x, units)
    return g.op("Unsqueeze", x, [g.random.randint(-x.rank - 1, x.rank)])


def concat(g: Graph, x: Tensor) -> Tensor:
    others = [g.pick(partner(g, x), x) for _ in range(g.pick(1, 1, 2, 3))]
    others = [activation(g, other) if g.chance(0.4) else other for other in others]
    return g.op("Concat", x, *others, axis=g.pick(g.axis(x), 1))


def slice_(g: Graph, x: Tensor) -> Tensor:
    need(x.rank)
    axes = g.random.sample(range(x.rank), g.pick(1, 1, min(2, x.rank)))
    forward = [(0, 2**63 - 1, 2), (1, 2**31, 1), (0, -1, 1), (1, 99, 2), (-3, 99, 1), (0, 2, 1)]
    bounds = [g.near(g.pick(*forward), (-1, -(2**63), -1), (3, 0, -2), (2, 2, 1)) for _ in axes]
    starts, ends, steps = map(list, zip(*bounds, strict=True))
    return g.op("Slice", x, starts, ends, axes, steps)


def split(g: Graph, x: Tensor) -> Tensor:
    axis = g.axis(x)
    extent = x.extent(axis)
    first = g.pick(extent // 2, extent // 2, g.random.randint(0, extent))
    a, b = g.ops("Split", 2, x, [first, extent - first], axis=axis)
    if a.shape == b.shape and g.chance(0.5):
        return g.op("Mul", a, g.op("Sigmoid", b))
    return g.op("Concat", activation(g, b), a, axis=axis)


def pad(g: Graph, x: Tensor) -> Tensor:
    need(x.rank and all(run.size for run in x.runs))
    mode = g.pick("constant", "constant", "edge", "reflect", "wrap" if g.opset > 18 else "edge")
    pads = [g.pick(0, 0, 0, 1, 2) for _ in range(2 * x.rank)]
    if mode == "constant":
        pads[-1] = g.near(pads[-1], -1)
        return g.op("Pad", x, pads, g.pick(None, 0.0, 1.5))
    need(all(pad < run.shape[i % x.rank] for run in x.runs for i, pad in enumerate(pads)))
    return g.op("Pad", x, pads, mode=mode)


def repeat(g: Graph, x: Tensor) -> Tensor:
    need(x.rank)
    if g.chance(0.5):
        return g.op("Tile", x, [g.pick(1, 1, 1, 2, 3) for _ in x.shape])
    wider = [g.pick(1, 2, 3) if extent == 1 else 1 for extent in x.shape]
    return g.op("Expand", x, g.pick([], [], [2]) + wider)


def gather(g: Graph, x: Tensor) -> Tensor:
    axis = g.axis(x)
    extent = x.extent(axis)
    if g.chance(0.2):
        return g.op("Gather", x, list(range(extent))[:: g.pick(1, 2, -1)], axis=axis)
    shape = g.pick((), (1,), (5,), (2, 3))
    return g.op("Gather", x, g.integers(-extent, extent, *shape), axis=axis)


def scatter(g: Graph, x: Tensor) -> Tensor:
    need(not g.is_static)
    axis = g.axis(x)
    shape = [x.extent(i) for i in range(x.rank)]
    places = np.argsort(g.normal(*shape), axis).take(range((shape[axis] + 1) // 2), axis)
    kind = g.pick("none", "add", "mul")
    return g.op("ScatterElements", x, places, g.weight(*places.shape), axis=axis, reduction=kind)


def triangle(g: Graph, x: Tensor) -> Tensor:
    return g.op("Trilu", x, np.array(g.pick(0, 1, -1)), upper=g.pick(0, 1))


def reorganise(g: Graph, x: Tensor) -> Tensor:
    need(x.rank == 4)
    match g.random.randrange(4):
        case 0:
            return g.op("SpaceToDepth", x, blocksize=2)
        case 1:
            return g.op("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
        case 2:
            corners = g.random.sample([[0, 0], [0, 1], [1, 0], [1, 1]], 4)
            phases = [g.op("Slice", x, start, [2**31] * 2, [2, 3], [2, 2]) for start in corners]
            return g.op("Concat", *phases, axis=1)
    n, c, h, w = extents(g, x)
    groups = reshape_to(g, x, n, g.pick(2, 2, 3), -1, h, w)
    order = g.near([0, 2, 1, 3, 4], [0, 2, 1, 4, 3])
    return reshape_to(g, g.op("Transpose", groups, perm=order), n, c, h, w)


def resize(g: Graph, x: Tensor) -> Tensor:
    need(x.rank == 4 and all(run.size for run in x.runs))
    scales = np.array([1, 1, *g.pick((2.0, 2.0), (1.0, 3.0), (0.5, 0.5), (1.5, 2.0))], np.float32)
    how = g.pick("asymmetric", "half_pixel", "pytorch_half_pixel")
    mode = g.pick("nearest", "nearest", "linear", "linear", "linear" if g.is_static else "cubic")
    # Both oracles multiply an infinity by a weight of zero.
    need(mode == "nearest" or x.is_finite)
    rounding = g.pick("floor", "round_prefer_floor")
    return g.op(
        "Resize",
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode=how,
        nearest_mode=rounding,
    )


STEPS = [transpose, transpose, reshape, reshape, unit_axes, concat, concat, slice_, split, pad]
STEPS += [repeat, gather, scatter, triangle, reorganise, reorganise, resize]
