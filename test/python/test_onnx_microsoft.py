"""The fused operators of com.microsoft on seeded draws, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
import random_nodes
from onnx_engines import compiled, interpreted


def node(op_type, x, *constants, **attributes):
    return random_nodes.node(op_type, 21, x, *constants, domain="com.microsoft", **attributes)


def int32(*values):
    return np.array(values, np.int32)


def activation(d):
    x, bias = 2 * d.floats(2, d.int(1, 4), 12), d.floats(12)
    kind, *rest = d.one_of(["Gelu"], ["QuickGelu"], ["BiasGelu", bias], ["FastGelu", bias])
    return node(kind, x, *rest)


def skip_norm(d):
    x, skip, (scale, shift, bias) = *d.floats(2, 2, 3, 24), d.floats(3, 24)
    if d.int(0, 1):
        return node("SkipLayerNormalization", x, skip, scale, shift, d.one_of(None, bias))
    return node("SkipSimplifiedLayerNormalization", x, skip, scale, epsilon=1e-5)


def embedding(d):
    ids, segments = (d.bytes(2, 2, 5) % 2).astype(np.int32)
    mask = (np.arange(5) < [[5], [d.int(1, 5)]]).astype(np.int32)
    tables = d.floats(9, 8), d.floats(7, 8), d.floats(2, 8)
    return node("EmbedLayerNormalization", ids, segments, *tables, *d.floats(2, 8), mask, outputs=2)


def fused_matmul(d):
    how = {"transA": d.int(0, 1), "transB": d.int(0, 1), "alpha": 0.5}
    return node("FusedMatMul", *d.floats(2, 3, 4, 4), **how)


def masks(d, batch, total):
    ends = int32(*d.ints(1, total, batch))
    return d.one_of(None, ends, (np.arange(total) < ends[:, None]).astype(np.int32))


def attention(d):
    batch, length, heads, past = d.int(1, 2), d.int(1, 5), d.int(1, 3), d.one_of(0, 3)
    width = 4 * heads
    operands = [d.floats(6, 3 * width) / 2, d.floats(3 * width), masks(d, batch, length + past)]
    operands.append(d.floats(2, batch, heads, past, 4) if past else None)
    how = {"num_heads": heads, "unidirectional": d.int(0, 1), "outputs": 1 + bool(past)}
    return node("Attention", d.floats(batch, length, 6), *operands, **how)


def multi_head(d):
    batch, length, heads, past = d.int(1, 2), d.int(2, 5), d.int(1, 3), d.one_of(0, 3)
    query, key, value = d.floats(3, batch, length, 4 * heads)
    operands = [d.one_of(None, d.floats(12 * heads)), masks(d, batch, length + past)]
    operands.append(d.one_of(None, d.floats(1, heads, length, length + past)))
    operands += list(d.floats(2, batch, heads, past, 4)) if past else []
    how = {"num_heads": heads, "outputs": 3 if past else 1}
    return node("MultiHeadAttention", query, key, value, *operands, **how)


def grouped_query(d):
    length, past = d.one_of((4, 0), (1, 5), (3, 2))
    keys, total = d.int(1, 2), length + past
    queries = keys * d.int(1, 2)
    query, (key, value) = d.floats(1, length, 16 * queries), d.floats(2, 1, length, 16 * keys)
    if d.int(0, 1):
        query, key, value = np.concatenate([query, key, value], 2), None, None
    operands = [key, value, *d.floats(2, 1, keys, past, 16), int32(total - 1), np.int32(total)]
    how = {"num_heads": queries, "kv_num_heads": keys} | d.one_of({}, {"softcap": 2.0})
    how |= d.one_of({}, {"local_window_size": 2})
    if d.int(0, 1):
        angles = d.floats(9, 8)
        operands += [np.cos(angles), np.sin(angles)]
        how |= {"do_rotary": 1, "rotary_interleaved": d.int(0, 1)}
    return node("GroupQueryAttention", query, *operands, outputs=3, **how)


def rotary(d):
    x, angles = d.one_of(d.floats(2, 3, 16), d.floats(2, 2, 3, 8)), d.floats(9, 4)
    positions = d.one_of(np.array([2]), d.random.integers(0, 9, (2, 3)))
    tables = np.cos(angles), np.sin(angles)
    return node("RotaryEmbedding", x, positions, *tables, interleaved=d.int(0, 1))


def quantized_gather(d):
    kind = d.one_of(np.uint8, ml_dtypes.int4, ml_dtypes.uint4)
    per_byte = 2 if kind is np.uint8 else 1
    data, zeros = (d.bytes(7, width // per_byte).astype(kind) for width in (64, 4))
    indices = d.random.integers(-7, 7, d.ints(1, 3, d.int(1, 2)))
    operands = data, d.floats(7, 4), d.one_of(None, zeros)
    model, x = node("GatherBlockQuantized", indices, *operands, block_size=16)
    names = model.graph.node[0].input
    names[0], names[1] = names[1], names[0]
    return model, x


FAMILIES = [
    activation,
    attention,
    embedding,
    fused_matmul,
    grouped_query,
    multi_head,
    quantized_gather,
    rotary,
    skip_norm,
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("engine", "trials"), [(interpreted, 30), (compiled, 3)])
def test_matches_onnxruntime(family, engine, trials):
    random_nodes.compare(family, engine, trials)
