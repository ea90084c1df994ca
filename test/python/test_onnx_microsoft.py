"""The operators of com.microsoft on seeded draws, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import random_nodes
import tinsmith
from onnx_engines import assert_same, compiled, interpreted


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


def shared_cache(d):
    """One token, whose key and value go into a cache that has room, with or without beams."""
    # ONNX Runtime takes a past length of 0 for that of the whole cache.
    batch, beams, heads, past, room = d.int(1, 2), d.int(1, 3), d.int(1, 2), d.int(1, 4), 6
    query, key, value = d.floats(3, batch * beams, 1, 32 * heads)
    bias, caches = d.floats(96 * heads), d.floats(2, batch * beams, heads, room, 32)
    origins = d.one_of(None, (d.bytes(batch, beams, room) % beams).astype(np.int32))
    if origins is not None and d.int(0, 1):
        operands = [key, value, bias, None, None, *caches, int32(past), origins]
        return node("MultiHeadAttention", query, *operands, num_heads=heads, outputs=3)
    width = None if origins is None else int32(beams)
    operands = [key, value, None, None, *caches, int32(past), width, origins, bias]
    how = {"num_heads": heads, "past_present_share_buffer": 1, "outputs": 3}
    return node("DecoderMaskedMultiHeadAttention", query, *operands, **how)


def scores_of_cross_attention(d):
    query, (key, value) = d.floats(2, d.int(1, 3), 16), d.floats(2, 2, 2, 5, 8)
    model, x = node("MultiHeadAttention", query, key, value, num_heads=2, scale=0.3, outputs=4)
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    model.graph.output[1].type.tensor_type.elem_type = 1
    return model, x


def norm_statistics(d):
    x, (scale, shift) = d.floats(2, 3, 8), d.floats(2, 8)
    if d.int(0, 1):
        return random_nodes.node("LayerNormalization", 12, x, scale, shift, outputs=3)
    if d.int(0, 1):
        return random_nodes.node("SimplifiedLayerNormalization", 12, x, scale, outputs=2)
    return node("SkipLayerNormalization", x, d.floats(2, 3, 8), scale, outputs=4)


def fused_convolution(d):
    name, *parameters = d.one_of(
        ["Relu"],
        ["Tanh"],
        ["Sigmoid"],
        ["LeakyRelu", 0.2],
        ["Clip", -0.5, 2.0],
        ["HardSigmoid", 0.3, 0.4],
    )
    groups, how = d.int(1, 2), {"activation_params": parameters} if parameters else {}
    operands = [d.floats(6, 4 // groups, 3, 3), d.one_of(None, d.floats(6))]
    operands.append(d.one_of(None, d.floats(2, 6, 5, 3)))
    how |= {"activation": name, "group": groups, "pads": [1] * 4, "strides": [1, 2]}
    return node("FusedConv", d.floats(2, 4, 5, 6), *operands, **how)


def fused_gemm(d):
    name, *parameters = d.one_of(
        *([x] for x in ["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]),
        *([x, "alpha"] for x in ["Elu", "LeakyRelu", "ThresholdedRelu"]),
        *([x, "alpha", "beta"] for x in ["HardSigmoid", "ScaledTanh", "ParametricSoftplus"]),
        ["Selu", "alpha", "gamma"],
    )
    how = {f"activation_{x}": d.int(2, 9) / 8 for x in parameters}
    how |= {"activation": name, "alpha": 0.5, "beta": 2.0, "transB": d.int(0, 1)}
    return node("FusedGemm", d.floats(3, 4), d.floats(4, 4), d.floats(4), **how)


def scales(d, *shape):
    return (np.abs(d.floats(*shape)) / 200 + 0.002).astype(np.float32)


def small_weights(d, *shape):
    """Without VNNI, ONNX Runtime's sums of larger int8 saturate."""
    return (d.bytes(*shape) // 2 - 64).astype(np.int8)


def quantized_attention(d):
    batch, length, past, columns = d.int(1, 2), d.int(1, 4), d.one_of(0, 3), d.one_of((), (24,))
    operands = [small_weights(d, 8, 24), d.floats(24), scales(d), scales(d, *columns)]
    operands += [masks(d, batch, length + past), np.uint8(120), np.zeros(columns, np.int8)]
    operands.append(d.floats(2, batch, 2, past, 4) if past else None)
    how = {"num_heads": 2, "unidirectional": d.int(0, 1), "outputs": 1 + bool(past)}
    return node("QAttention", d.bytes(batch, length, 8), *operands, **how)


def quantized_embedding(d):
    ids, segments = (d.bytes(2, 2, 5) % 2).astype(np.int32)
    tables = [d.bytes(9, 8), d.bytes(7, 8), d.bytes(2, 8), d.bytes(8), d.bytes(8)]
    operands = [segments, *tables, d.one_of(None, (np.arange(5) < [[5], [3]]).astype(np.int32))]
    return node("QEmbedLayerNormalization", ids, *operands, *scales(d, 5), *d.bytes(5), outputs=2)


def quantized_lstm(d):
    direction = d.one_of("forward", "reverse", "bidirectional")
    count, batch, units = 1 + (direction == "bidirectional"), d.int(1, 2), 3
    shape = d.one_of((count,), (count, 4 * units))
    operands = [small_weights(d, count, 5, 4 * units), small_weights(d, count, units, 4 * units)]
    operands += [d.floats(count, 8 * units), None, *d.floats(2, count, batch, units)]
    operands.append(d.one_of(None, d.floats(count, 3 * units)))
    operands += [x for _ in "WR" for x in (scales(d, *shape), np.zeros(shape, np.int8))]
    how = {"direction": direction, "hidden_size": units, "outputs": 3}
    return node("DynamicQuantizeLSTM", d.floats(d.int(1, 4), batch, 5), *operands, **how)


def few_bits(d):
    depth, width, blocks = d.one_of(48, 40), 5, 3
    zeros = d.one_of(None, d.bytes(width * 2), d.floats(width * blocks) + 8)
    rows = np.arange(depth, dtype=np.int32)
    groups = d.one_of(None, d.random.permutation(rows // 16), rows % blocks)
    operands = [d.bytes(width, blocks, 8), 10 * scales(d, width * blocks), zeros]
    # With groups, ONNX Runtime ignores packed zero points.
    takes_groups = depth == 48 and (zeros is None or zeros.dtype != np.uint8)
    operands += [groups if takes_groups else None, d.one_of(None, d.floats(width))]
    return node("MatMulNBits", d.floats(2, 3, depth), *operands, K=depth, N=width, block_size=16)


def bits_and_bytes(d):
    operands = d.bytes(18), np.abs(d.floats(3))
    how = {"K": 7, "N": 5, "block_size": 16, "quant_type": d.int(0, 1)}
    return node("MatMulBnb4", d.floats(2, 3, 7), *operands, **how)


def channels_last(d):
    x, window = d.bytes(1, 6, 7, 4), {"pads": [1] * 4, "strides": [2, 1]}
    if d.int(0, 1):
        return node("NhwcMaxPool", x, kernel_shape=[3, 2], **window)
    operands = [np.float32(0.5), np.uint8(100), d.bytes(3, 4, 3, 3), np.float32(2**-6)]
    operands += [np.uint8(128), np.float32(5.3), np.uint8(120), int32(*d.ints(-99, 99, 3))]
    return node("QLinearConv", x, *operands, channels_last=1, **window)


def precursor(d):
    x = d.floats(4, 5)
    return d.one_of(
        node("CDist", x, d.floats(3, 5), metric=d.one_of("euclidean", "sqeuclidean")),
        node("GatherND", x, int32([1, 2], [3, 0])),
        node("GridSample", d.floats(1, 2, 4, 5), d.floats(1, 3, 3, 2), align_corners=d.int(0, 1)),
        node("MatMulInteger16", (x * 999).astype(np.int16), (x.T * 999).astype(np.int16)),
        node("Range", np.array(2, np.int32), np.int32(9), *d.one_of([], [np.int32(3)])),
        node("TransposeMatMul", x, d.floats(4, 3), transA=1),
        node("Trilu", x, np.int64(d.int(-2, 2)), upper=d.int(0, 1)),
    )


FAMILIES = [
    activation,
    attention,
    bits_and_bytes,
    channels_last,
    embedding,
    few_bits,
    fused_convolution,
    fused_gemm,
    fused_matmul,
    grouped_query,
    multi_head,
    norm_statistics,
    precursor,
    quantized_attention,
    quantized_embedding,
    quantized_gather,
    quantized_lstm,
    rotary,
    scores_of_cross_attention,
    shared_cache,
    skip_norm,
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("engine", "trials"), [(interpreted, 30), (compiled, 3)])
def test_matches_onnxruntime(family, engine, trials):
    random_nodes.compare(family, engine, trials)


@pytest.mark.parametrize("family", [bits_and_bytes, few_bits, quantized_attention, shared_cache])
def test_weights_may_be_inputs(family):
    random_nodes.compare(family, interpreted, 8, feeds_weights=True)


def test_a_mask_of_free_length_may_have_starts():
    d = random_nodes.Draw(0)
    model, x = node(
        "Attention", d.floats(2, 5, 6), d.floats(6, 12), d.floats(12), int32(0), num_heads=1
    )
    model, (weight, bias, _) = random_nodes.fed(model)
    model.graph.input[-1].type.tensor_type.shape.dim[0].dim_param = "entries"
    session = tinsmith.backend.prepare(model)
    for mask in int32(4, 2), int32(4, 5, 1, 3):
        inputs = [x, weight, bias, mask]
        expected = random_nodes.in_onnxruntime(model, inputs)
        random_nodes.assert_same(session.run(inputs), expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(tinsmith.Error, match="may have as many starts"):
        session.run([x, weight, bias, int32(4, 5, 1)])


def test_a_layout_for_one_processor_is_refused_with_the_remedy(tmp_path):
    d = random_nodes.Draw(0)
    model, _ = random_nodes.node("Conv", 17, d.floats(1, 16, 8, 8), d.floats(16, 16, 3, 3))
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = 4, str(tmp_path / "all.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    with pytest.raises(tinsmith.Error, match="optimize it with ORT_ENABLE_EXTENDED"):
        tinsmith.compile(tmp_path / "all.onnx")


def test_groups_choose_among_packed_zero_points():
    d = random_nodes.Draw(0)
    x, weight, scale, zeros = d.floats(2, 32), d.bytes(3, 2, 8), d.floats(3, 2), d.bytes(3, 1)
    groups = d.random.permutation(np.arange(32, dtype=np.int32) // 16)
    model, _ = node("MatMulNBits", x, weight, scale, zeros, groups, K=32, N=3, block_size=16)
    codes, zero = (
        np.stack([b & 15, b >> 4], -1).reshape(3, -1).astype("f4") for b in (weight, zeros)
    )
    expected = x @ ((codes - zero[:, groups]) * scale[:, groups]).T
    random_nodes.assert_same(compiled(model, [x]), [expected], rtol=1e-4, atol=1e-4)


def test_the_first_token_goes_to_the_start_of_a_shared_cache():
    d = random_nodes.Draw(0)
    (query, key, value), caches = d.floats(3, 1, 1, 4), d.floats(2, 1, 2, 3, 2)
    operands = [key, value, None, None, None, *caches, int32(0)]
    model, _ = node("MultiHeadAttention", query, *operands, num_heads=2, outputs=3)
    caches[:, 0, :, 0] = key.reshape(2, 2), value.reshape(2, 2)
    random_nodes.assert_same(compiled(model, [query]), [value, *caches], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("axis", [-3, -1, 0, 2])
def test_expand_dims(axis):
    """ONNX Runtime crashes on an axis that is stored as raw bytes."""
    model, x = node("ExpandDims", np.ones((4, 5), np.float32), np.int32(axis))
    assert_same(compiled(model, [x]), [np.expand_dims(x, axis)])
