"""Norms of images and convolutions that the CPU takes apart: when it does, and that it is right."""

import numpy as np
import pytest
import tinsmith
from kernel_models import EMULATED, X86, Graph, in_onnxruntime, on_targets, session_for

from bench.layers import Network

on_each_target = on_targets([*X86, *EMULATED, "generic"], keep=1)
EPSILON = 1e-5


def names(session):
    return " | ".join(kernel["name"] for kernel in session.info()["kernels"])


def normalized(x, groups, scale, bias):
    rows = x.astype(np.float64).reshape(len(x), groups, -1)
    rows = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + EPSILON)
    along = (-1, *[1] * (x.ndim - 2))
    return rows.reshape(x.shape) * scale.reshape(along) + bias.reshape(along)


def norm_of_image(graph, x, groups, spelling, free=()):
    """A pool that changes nothing makes it an image. Gives the model and its exact result."""
    channels = x.shape[1]
    scale, bias = graph.normal(channels), graph.normal(channels)
    window = [2, *[1] * (x.ndim - 3)]
    image = graph.input(x.repeat(2, axis=2), free)
    image = graph.op("MaxPool", image, kernel_shape=window, strides=window)
    if spelling == "torch":
        rows = graph.op("Reshape", image, graph.constant([0, groups, -1]))
        neutral = (graph.constant(np.full(groups, value, np.float32)) for value in (1, 0))
        y = graph.op("InstanceNormalization", rows, *neutral)
        y = graph.op("Reshape", y, graph.op("Shape", image))
        along = (-1, *[1] * (x.ndim - 2))
        y = graph.op("Mul", y, graph.constant(scale.reshape(along)))
        y = graph.op("Add", y, graph.constant(bias.reshape(along)))
    else:
        attributes = dict(num_groups=groups) if spelling == "GroupNormalization" else {}
        y = graph.op(spelling, image, graph.constant(scale), graph.constant(bias), **attributes)
    return graph.model(y), normalized(x, groups, scale, bias)


@on_each_target
@pytest.mark.parametrize(
    ("shape", "groups", "spelling", "free"),
    [
        ((1, 16, 24, 32), 16, "InstanceNormalization", ()),
        ((2, 5, 1031), 5, "InstanceNormalization", ()),
        ((2, 24, 5, 9, 7), 24, "InstanceNormalization", (0, 2, 3, 4)),
        ((3, 8, 1, 2), 2, "GroupNormalization", ()),
        ((2, 70, 19, 23), 7, "GroupNormalization", (2, 3)),
        ((1, 12, 17, 17), 1, "GroupNormalization", ()),
        ((2, 64, 8, 8), 32, "torch", ()),
        ((2, 96, 21, 30), 3, "torch", (0, 2, 3)),
        ((1, 16, 300), 1, "torch", (2,)),
    ],
)
def test_norm_of_an_image(target, shape, groups, spelling, free):
    graph = Graph(0)
    x = graph.normal(*shape) + 3 * graph.normal(*shape[:2], *[1] * (len(shape) - 2))
    model, want = norm_of_image(graph, x, groups, spelling, free)
    session = session_for(model, target)
    assert "layer_norm" not in names(session)
    np.testing.assert_allclose(session.run(None, graph.feeds)[0], want, 1e-5, 1e-5)


@pytest.mark.parametrize("groups", [8, 2])
@pytest.mark.parametrize("side", [40, 301])
def test_statistics_of_hard_images(groups, side):
    graph = Graph(1)
    x = graph.normal(6, 8, side, side)
    x[0] += 1e4
    x[1] = 12345.678
    x[2, :, : side // 16] += 1e3  # Just the pixels that the shift is taken from.
    x[3, :, 0, 0] = 1e6
    x[4, 0, -1, -1] = np.nan
    x[5, 7, 0, 0] = np.inf
    with np.errstate(invalid="ignore"):
        model, want = norm_of_image(graph, x, groups, "GroupNormalization")
    artifact = tinsmith.compile(model)
    alone, shared = (tinsmith.Session(artifact, n).run(None, graph.feeds)[0] for n in (1, 3))
    np.testing.assert_array_equal(alone, shared)
    # The mean itself is an f32.
    np.testing.assert_allclose(alone[0], want[0], 1e-5, 3 * np.spacing(np.float32(1e4)))
    np.testing.assert_allclose(alone[1:], want[1:], 1e-4, 1e-5)


def test_one_artifact_normalizes_every_size():
    graph = Graph(2)
    model, _ = norm_of_image(graph, graph.normal(2, 8, 30), 4, "GroupNormalization", (0, 2))
    session = tinsmith.Session(tinsmith.compile(model))
    for batch, length in [(0, 4), (1, 2), (3, 510), (1, 512), (2, 514), (1, 9000)]:
        feeds = {"x0": graph.normal(batch, 8, length)}
        want = in_onnxruntime(model, feeds)[0] if batch else np.zeros((0, 8, 2), np.float32)
        np.testing.assert_allclose(session.run(None, feeds)[0], want, 1e-4, 1e-4, strict=True)


def test_convolutions_around_a_norm_keep_winograd():
    n = Network()
    x = n.input("x", 1, 32, 32, 32)
    for _ in range(2):
        x = n.op("Relu", n.instance_norm(n.conv(x, 32, 3)))
    model = n.finish(n.op("Log", x))
    assert names(tinsmith.compile(model, cpu="x86-64-v3")).count("(winograd)") == 2


@on_each_target
@pytest.mark.parametrize(
    ("shape", "weight", "attributes", "free", "kernel"),
    [
        ((1, 16, 5, 12, 14), (16, 3, 3, 3), dict(pads=[1] * 6), (), "conv3x3"),
        ((2, 20, 6, 11, 10), (17, 2, 3, 3), dict(dilations=[2, 1, 1]), (), "conv3x3"),
        ((2, 16, 1, 9, 13), (24, 3, 3, 3), dict(pads=[2, 1, 0, 1, 0, 1]), (0, 2, 3), "conv3x3"),
        ((1, 16, 3, 10, 10), (16, 1, 3, 3), dict(pads=[0, 1, 1] * 2), (), "conv3x3"),
        ((1, 16, 6, 10, 10), (16, 3, 3, 3), dict(strides=[2, 1, 1]), (), "conv3x3x3"),
        ((1, 8, 12, 25), (2, 9, 8), dict(pads=[4, 3, 2, 4], strides=[2, 1]), (), "conv9x1"),
        ((2, 16, 70), (1, 7), dict(pads=[9, 9], dilations=[3]), (0, 2), "conv1"),
        ((1, 16, 70), (1, 7), dict(strides=[2]), (), "conv7"),
        ((1, 16, 70), (16, 7), {}, (), "conv7"),
    ],
)
def test_split_window(target, shape, weight, attributes, free, kernel):
    graph = Graph(3)
    x = graph.normal(*shape)
    x.flat[x.size // 2] = np.nan
    weights = graph.normal(weight[0], shape[1], *weight[1:]) / 16
    operands = graph.input(x, free), graph.constant(weights)
    bias = [graph.constant(graph.normal(weight[0]))] * (shape[0] == 1)
    model = graph.model(graph.op("Conv", *operands, *bias, **attributes))
    session = session_for(model, target)
    assert kernel in names(session).replace("+", " ").split()
    (want,) = in_onnxruntime(model, graph.feeds)
    np.testing.assert_allclose(session.run(None, graph.feeds)[0], want, 1e-5, 3e-5)


def test_a_filter_of_whole_numbers_stays_whole():
    graph = Graph(4)
    ones = graph.constant(np.ones((16, 16, 3, 3, 3), np.float32))
    model = graph.model(graph.op("Conv", graph.input(graph.normal(1, 16, 4, 12, 12)), ones))
    assert "conv3x3x3" in names(tinsmith.compile(model))
