"""Layers inside If and Loop are quantized, calibrated and raised."""

import json

import numpy as np
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from numpy.testing import assert_allclose
from quantization_models import distance, quantized, weight_bytes, with_weights

RNG = np.random.default_rng(0)
WEIGHT = RNG.standard_normal((256, 256)) / 16
ROWS = RNG.standard_normal((40, 256), np.float32)
BRANCHES = with_weights(
    """g (float[length, 256] x, bool[1] c) => (float[length, 256] y) { y = If(c) <
        then_branch = a () => (float[length, 256] p) { [first] p = MatMul(x, w) },
        else_branch = b () => (float[length, 256] q) { r = Relu(x)
            [second] q = MatMul(r, w) }> }""",
    w=WEIGHT,
)
FEEDS = [{"x": ROWS, "c": np.array([taken])} for taken in (True, False)]


def loop(inner):
    """Three times `x = 2 relu(x @ inner) @ outer`."""
    return with_weights(
        """g (float[length, 32] x) => (float[length, 32] y) <int64 trips = {3}, float two = {2}> {
            y = Loop(trips, "", x) <body = step (int64 i, bool go, float[length, 32] a)
                    => (bool on, float[length, 32] b) {
                on = Identity(go) [inner] h = MatMul(a, v) [act] r = Relu(h)
                [outer] o = MatMul(r, w) b = Mul(o, two) }> }""",
        v=inner,
        w=np.eye(32),
    )


@pytest.mark.parametrize(
    ("scheme", "has_samples", "bytes_per_weight", "bound"),
    [("int8", False, 1, 0.02), ("int8-static", True, 1, 0.03), ("int4", True, 0.5625, 0.12)],
)
def test_branches_share_their_quantized_weights(scheme, has_samples, bytes_per_weight, bound):
    module, found = quantized(BRANCHES, FEEDS[:1] if has_samples else None, scheme)
    reasons = {layer.name: layer.reason for layer in found.layers}
    assert reasons == {"first": "", "second": "no sample reached it" * (scheme == "int8-static")}
    assert found.compensated == (scheme == "int4")
    artifact = tinsmith.compile(module)
    assert weight_bytes(artifact) < 1.2 * bytes_per_weight * WEIGHT.size
    for feeds in FEEDS:
        [ours] = tinsmith.Session(artifact, 1).run(None, feeds)
        assert 1e-4 < distance(ours, in_onnxruntime(BRANCHES, feeds)[0]) < bound


def test_a_range_in_a_loop_covers_every_trip(tmp_path):
    rows = ROWS[:, :32]
    module, found = quantized(loop(np.eye(32)), [rows], "int8-static", equalize=False)
    assert_allclose(found.layers[0].seen, [rows.min(), 4 * rows.max()], rtol=1e-6)
    assert 0 < found.error < 0.05
    found.save_ranges(tmp_path / "ranges.json")
    again, _ = quantized(loop(np.eye(32)), None, "int8-static", ranges=tmp_path / "ranges.json")
    runs = [
        tinsmith.Session(tinsmith.compile(x), 1).run(None, {"x": rows})[0] for x in (module, again)
    ]
    assert_allclose(*runs, rtol=0)


def test_a_table_from_before_bodies_were_calibrated_still_fits(tmp_path):
    path = tmp_path / "ranges.json"
    path.write_text(json.dumps({"format": "tinsmith-ranges", "version": 1, "ranges": {}}))
    _, found = quantized(BRANCHES, None, "int8-static", ranges=path)
    assert [layer.precision for layer in found.layers] == ["dynamic", "dynamic"]


def test_a_fragile_layer_in_a_loop_is_raised():
    """The first layer ignores a channel that dwarfs the others."""
    rows, inner = ROWS[:, :32].copy(), np.eye(32)
    rows[:, 0], inner[0, 0] = 500, 0
    _, found = quantized(
        loop(inner), [rows], "int8-static", equalize=False, max_error=0.05, measure_layers=True
    )
    assert [layer.precision for layer in found.layers] == ["float", "static"]
    assert found.error < 0.05


def test_bodies_that_are_kept_for_onnx_get_a_remedy():
    with pytest.raises(tinsmith.Error, match=r"If or a Loop.*tinsmith compile --quantize"):
        tinsmith.load(BRANCHES, keep_unknown_ops=True).quantize()
