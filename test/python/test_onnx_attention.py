"""The attention operators' masks and rarer features, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
import random_nodes
import tinsmith
from onnx_engines import assert_same, compiled, in_onnxruntime, interpreted, with_free_extents

ENGINES = pytest.mark.parametrize("engine", [interpreted, compiled])
D = random_nodes.Draw(0)
Q, (K, V) = D.floats(2, 4, 5, 16), D.floats(2, 2, 2, 7, 16)


def weights(q, k, bias, cap=0):
    scores = np.float64(q) @ np.repeat(k, q.shape[1] // k.shape[1], 1).swapaxes(2, 3) / 4
    scores = (np.tanh(scores / cap) * cap if cap else scores) + bias
    odds = np.exp(scores)
    return odds / np.maximum(odds.sum(3, keepdims=True), 1e-300)


def attend(q, k, v, bias, cap=0):
    return np.float32(weights(q, k, bias, cap) @ np.repeat(v, q.shape[1] // v.shape[1], 1))


def additive(seen):
    return np.where(seen, 0, -np.inf).astype(np.float32)


def merged(x):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def run(engine, model, x):
    model, others = random_nodes.fed(model)
    return engine(model, [x, *others])


SEEN = np.random.default_rng(0).random((2, 1, 5, 7)) < 0.6
SEEN[0, 0, 2] = SEEN[1, 0, 0, 0] = False
COUNTS = np.array([3, 0])[:, None, None, None]
KEY, QUERY = np.arange(7), np.arange(5)[:, None]
MASKS = {
    "booleans": ([SEEN], {}, SEEN),
    "floats": ([additive(SEEN)], {}, SEEN),
    "short": ([SEEN[0, 0, :, :4]], {}, SEEN[0, 0] & (KEY < 4)),
    "causal": ([SEEN], {"is_causal": 1}, SEEN & (KEY <= QUERY)),
    "capped": ([SEEN], {"softcap": 2.0}, SEEN),
    "counted": ([None, None, None, COUNTS.ravel()], {}, KEY < COUNTS),
    "counted and causal": (
        [None, None, None, COUNTS.ravel() + 3],
        {"is_causal": 1},
        KEY <= QUERY + COUNTS + 3 - 5,
    ),
}


@ENGINES
@pytest.mark.parametrize("kind", MASKS)
def test_a_fully_masked_row_is_zeros(kind, engine):
    operands, attributes, seen = MASKS[kind]
    assert not seen.any(-1).all()
    how = {"outputs": 4, "qk_matmul_output_mode": 3, **attributes}
    y, _, _, p = run(engine, *random_nodes.node("Attention", 24, Q, K, V, *operands, **how))
    cap = attributes.get("softcap", 0)
    expected = [
        attend(Q, K, V, additive(seen), cap),
        np.float32(weights(Q, K, additive(seen), cap)),
    ]
    assert_same([y, p], expected, rtol=1e-4, atol=1e-5)


@ENGINES
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_merged_heads_and_a_past(dtype, engine):
    q, k, v = (x.astype(dtype) for x in (Q, K, V))
    operands = merged(k[:, :, 2:]), merged(v[:, :, 2:]), additive(SEEN).astype(dtype)
    how = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "outputs": 3}
    model, x = random_nodes.node(
        "Attention", 23, merged(q), *operands, k[:, :, :2], v[:, :, :2], **how
    )
    y = merged(attend(q, k, v, additive(SEEN & (KEY <= QUERY + 2)))).astype(dtype)
    assert_same(run(engine, model, x), [y, k, v], rtol=2e-3, atol=1e-3)


def test_masked_attention_is_fused_and_keeps_a_nan():
    q = Q.copy()
    q[1, 0, 3, 0] = np.nan
    model, others = random_nodes.fed(random_nodes.node("Attention", 24, q, K, V, SEEN)[0])
    module = tinsmith.load(model)
    module.run_passes("simplify")
    assert "tin.attention" in str(module) and "tin.softmax" not in str(module)
    [y] = compiled(model, [q, *others])
    assert np.array_equal(np.isnan(y).any(3), np.isnan(q).any(3))


def grouped(*more, q=Q, k=K, v=V, **attributes):
    """Two keys are in the past."""
    new, past = [merged(x[:, :, 2:]) for x in (k, v)], [x[:, :, :2] for x in (k, v)]
    operands = *new, *past, np.int32([6] * len(q)), np.int32(7), *more
    how = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "domain": "com.microsoft"}
    return random_nodes.node("GroupQueryAttention", 21, merged(q), *operands, **how, **attributes)


@ENGINES
def test_grouped_attention_without_a_causal_mask(engine):
    y = run(engine, *grouped(causal=0))[0]
    assert_same([y], [merged(attend(Q, K, V, 0))], rtol=1e-4, atol=1e-5)


@ENGINES
def test_grouped_attention_normalizes_its_heads(engine):
    gains = D.floats(2, 16)
    q, k = (
        x / np.sqrt((x * x).mean(3, keepdims=True) + 0.5) * g
        for x, g in zip((Q, K), gains, strict=True)
    )
    k[:, :, :2] = K[:, :, :2]
    y = run(engine, *grouped(*[None] * 7, *gains, qk_norm_epsilon=0.5))[0]
    assert_same([y], [merged(attend(q, k, V, additive(KEY <= QUERY + 2)))], rtol=1e-4, atol=1e-5)


def sinks(d):
    how = d.one_of({"smooth_softmax": 1}, {"smooth_softmax": 1, "softcap": 2.0})
    return grouped(*[None] * 4, d.one_of(None, d.floats(4)), q=Q[:1], k=K[:1], v=V[:1], **how)


def given_positions(d):
    length, past = d.one_of((4, 0), (1, 3), (2, 2))
    query, key, value = d.floats(3, 1, length, 16)
    angles, positions = d.floats(20, 8), d.random.integers(0, 9, (1, length))
    operands = [key, value, *d.floats(2, 1, 1, past, 16), np.int32([3]), np.int32(4)]
    operands += [np.cos(angles), np.sin(angles), positions]
    how = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1, "outputs": 3}
    return random_nodes.node(
        "GroupQueryAttention", 21, query, *operands, domain="com.microsoft", **how
    )


@pytest.mark.parametrize("family", [sinks, given_positions])
@pytest.mark.parametrize(("engine", "trials"), [(interpreted, 12), (compiled, 2)])
def test_grouped_attention_matches_onnxruntime(family, engine, trials):
    random_nodes.compare(family, engine, trials)


def test_a_diagonal_that_runtimes_place_differently_is_refused():
    how = {"num_heads": 2, "unidirectional": 1, "domain": "com.microsoft"}
    x = merged(Q[:, :2])
    model, _ = random_nodes.node("MultiHeadAttention", 21, x, merged(K), merged(V), **how)
    model = with_free_extents(model)
    assert_same(interpreted(model, [x[:, :1]]), in_onnxruntime(model, [x[:, :1]]), 1e-4, 1e-5)
    with pytest.raises(tinsmith.Error, match="one query, or one for each new key"):
        interpreted(model, [x])
