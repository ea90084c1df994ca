"""Sequences and tensors that grow in a loop, which must not be copied in each turn."""

import numpy as np
import pytest
import tinsmith
from onnx_engines import assert_same, in_onnxruntime
from small_models import model_of

INSERT = "w = SequenceInsert(v, a)"
BODIES = {
    "plain": INSERT,
    "twice": "u = SequenceInsert(v, a) w = SequenceInsert(u, x)",
    "ragged": """r = Mod(i, three) k = Unsqueeze(r, zero) p = Slice(a, zero, k)
        w = SequenceInsert(v, p)""",
    "reads the last": "l = SequenceAt(v, last) p = Add(l, a) w = SequenceInsert(v, p)",
    "reads the length": """u = SequenceInsert(v, a) l = SequenceLength(u) f = Cast<to = 1>(l)
        p = Mul(a, f) w = SequenceInsert(u, p)""",
    "sometimes": """r = Mod(i, three) t = Cast<to = 9>(r) w = If(t) <
        then_branch = p () => (seq(float[]) u) { u = SequenceInsert(v, a) },
        else_branch = q () => (seq(float[]) o) { o = Identity(v) }>""",
    "sometimes, and counts": """r = Mod(i, three) t = Cast<to = 9>(r) h = If(t) <
        then_branch = p () => (seq(float[]) u) { u = SequenceInsert(v, a) },
        else_branch = q () => (seq(float[]) o) { o = Identity(v) }>
        l = SequenceLength(h) f = Cast<to = 1>(l) m = Mul(a, f) w = SequenceInsert(h, m)""",
    "nested": """r = Mod(i, three) w = Loop(r, go, v) <body = p (int64 j, bool t, seq(float[]) u)
        => (bool f, seq(float[]) o) { f = Identity(t) o = SequenceInsert(u, a) }>""",
    "nested, and reads": """w = Loop(three, go, v) <body = p (int64 j, bool t, seq(float[]) u)
        => (bool f, seq(float[]) o) {
        f = Identity(t) l = SequenceAt(u, last) m = Add(l, a) o = SequenceInsert(u, m) }>""",
    "reads another": """g = SequenceLength(v) r = Mod(g, three) l = SequenceAt(pieces, r)
        w = SequenceInsert(v, l)""",
    "in front": "f = Squeeze(zero) w = SequenceInsert(v, a, f)",
}


def collecting(body, axis=0):
    return model_of(f"""g (int64 n, float[2, 5] x) => (float[m, k] y)
        <bool go = {{1}}, int64 three = {{3}}, int64 last = {{-1}}, int64[1] zero = {{0}}> {{
        e = SequenceConstruct(x) first = Squeeze(zero) place = Mul(n, first)
        none = Slice(x, zero, zero) some = SequenceConstruct(x, none) minus = Neg(x)
        pieces = SequenceInsert(some, minus, place)
        s = Loop(n, go, e) <body = b (int64 i, bool c, seq(float[]) v)
            => (bool d, seq(float[]) w) {{
            d = Identity(c) z = Cast<to = 1>(i) a = Add(x, z) {body} }}>
        y = ConcatFromSequence<axis = {axis}>(s) }}""")


def check(model, shape, target="cpu"):
    session = tinsmith.Session(tinsmith.compile(model, target), 2)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    for count in (7, 0, 1, 40, 2):
        n = np.array(count)
        assert_same(session.run(None, {"n": n, "x": x}), in_onnxruntime(model, [n, x]))


@pytest.mark.parametrize("body", BODIES)
def test_a_sequence_grows(body):
    check(collecting(BODIES[body]), (2, 5))


def test_a_sequence_is_joined_along_an_inner_axis():
    check(collecting(INSERT, axis=1), (2, 5))


def test_a_sequence_grows_on_a_gpu(lavapipe):
    check(collecting(BODIES["sometimes"]), (2, 5), "vulkan")


@pytest.mark.parametrize("rows", [1, 2])
def test_a_tensor_grows_and_is_read_whole(rows):
    model = model_of(f"""g (int64 n, float[{rows}, 3] x) => (float[{rows}, m] y)
        <bool go = {{1}}> {{
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {{
            d = Identity(c) t = ReduceMean(v) a = Add(x, t) w = Concat<axis = 1>(v, a) }}> }}""")
    check(model, (rows, 3))
