"""The composites that stand for whole layers, in each form that they take, against ONNX Runtime."""

import numpy as np
import pytest
import tinsmith
from onnx_engines import assert_same, compiled, in_onnxruntime, interpreted, named
from random_nodes import Draw, compare, node
from round_trips import exported, operators
from test_onnx_attributes import conv_transpose, resize, upsample
from test_onnx_microsoft import attention, grouped_query, multi_head, rotary
from test_onnx_selections import recurrent


def group_norm(d):
    groups, size = d.ints(1, 3, 2)
    x = d.floats(d.int(1, 2), groups * size, *d.ints(2, 5, d.int(1, 3)))
    return d.one_of(
        node("InstanceNormalization", 17, x, *d.floats(2, groups * size)),
        node("GroupNormalization", 21, x, *d.floats(2, groups * size), num_groups=groups),
    )


def standard_attention(d):
    heads, run, length, past = d.int(1, 2), d.int(1, 3), d.int(1, 4), d.one_of(0, 3)
    operands = [*d.floats(2, 2, heads, length, 8), d.one_of(None, d.floats(length, length + past))]
    operands += list(d.floats(2, 2, heads, past, 8)) if past else []
    how = {"is_causal": d.int(0, 1), "outputs": 3 if past else 1}
    return node("Attention", 23, d.floats(2, heads * run, length, 8), *operands, **how)


def standard_rotary(d):
    pairs, positions = d.one_of(2, 4), d.one_of(None, d.random.integers(0, 9, (2, 3)))
    angles = d.floats(2, 3, pairs) if positions is None else d.floats(9, pairs)
    x, how = d.one_of((d.floats(2, 2, 3, 8), {}), (d.floats(2, 3, 16), {"num_heads": 2}))
    how |= {"interleaved": d.int(0, 1), "rotary_embedding_dim": 2 * pairs}
    return node("RotaryEmbedding", 23, x, np.cos(angles), np.sin(angles), positions, **how)


def tensor_scatter(d):
    mode, axis, shape = d.one_of("linear", "circular"), d.int(1, 2), [2, 5, 5, 3]
    cache = d.floats(*shape)
    shape[axis] = d.int(1, 3)
    starts = d.one_of(None, d.ints(0, 2 if mode == "linear" else 9, 2))
    return node("TensorScatter", 24, cache, d.floats(*shape), starts, mode=mode, axis=axis)


def chosen_activations(d):
    how = {"activations": ["HardSigmoid", "LeakyRelu", "Sigmoid", "ScaledTanh"]}
    how |= {"activation_alpha": [0.3, 0.2, 0.9], "activation_beta": [0.4, 0.7]}
    operands = d.floats(2, 9, 2), d.floats(2, 9, 3) / 2
    x = d.floats(d.int(1, 4), 2, 2)
    return node("GRU", 14, x, *operands, direction="bidirectional", hidden_size=3, **how)


# Each family's op, and the operators that may stand for it in the newest opset.
FAMILIES = {
    attention: ("attention", {"Attention"}),
    chosen_activations: ("recurrent", {"GRU"}),
    conv_transpose: ("conv_transpose", {"ConvTranspose"}),
    group_norm: ("group_norm", {"InstanceNormalization", "GroupNormalization"}),
    grouped_query: ("cache_update", {"ScatterND"}),
    multi_head: ("attention", {"Attention"}),
    recurrent: ("recurrent", {"RNN", "GRU", "LSTM"}),
    resize: ("resize", {"Resize"}),
    rotary: ("rotary_embedding", {"RotaryEmbedding"}),
    standard_attention: ("attention", {"Attention"}),
    standard_rotary: ("rotary_embedding", {"RotaryEmbedding"}),
    tensor_scatter: ("cache_update", {"TensorScatter"}),
    upsample: ("resize", {"Resize"}),
}


def after(passes):
    def engine(model, inputs):
        module = tinsmith.load(model)
        module.run_passes(passes)
        return module.interpret(named(model, inputs))

    return engine


@pytest.mark.parametrize("family", FAMILIES)
def test_an_operator_stays_whole_until_a_target_is_known(family):
    module = tinsmith.load(family(Draw(1))[0])
    module.run_passes("simplify")
    assert list(module.walk(f"tin.{FAMILIES[family][0]}"))
    assert not list(module.walk("tin.conv", "tin.layer_norm", "tin.loop", "tin.scatter"))


@pytest.mark.parametrize(
    "family", [chosen_activations, group_norm, standard_attention, standard_rotary, tensor_scatter]
)
@pytest.mark.parametrize(("engine", "trials"), [(interpreted, 20), (compiled, 2)])
def test_matches_onnxruntime(family, engine, trials):
    """The other families are compared in the files that they come from."""
    compare(family, engine, trials)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_decomposition_matches_onnxruntime(family):
    compare(family, after("decompose"), 30)


@pytest.mark.parametrize("family", [conv_transpose, group_norm])
@pytest.mark.parametrize("passes", ["channels-last", "channels-last,expand-composites"])
def test_channels_may_be_last(family, passes):
    compare(family, after(passes), 10)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("opset", [12, 17, 24])
def test_it_is_written_back(family, opset):
    found = set()

    def written(model, inputs):
        result = exported(tinsmith.load(model), opset)
        found.update(operators(result))
        return in_onnxruntime(result, inputs)

    compare(family, written, 6)
    assert opset < 24 or found & FAMILIES[family][1]


@pytest.mark.parametrize("passes", ["cse", "expand-composites"])
@pytest.mark.parametrize("window", [None, 2])
def test_attention_sees_only_the_keys_within_its_limits(passes, window):
    d, lengths, offsets = Draw(0), np.array([7, 4]), np.array([3, 0])
    q, (k, v), mask = d.floats(2, 4, 3, 8), d.floats(2, 2, 2, 7, 8), d.floats(2, 4, 3, 7)
    module = tinsmith.Module()
    operands = module.add_input("q", q.shape), k, v, mask, lengths, offsets
    how = {"scale": 0.5, "causal": True, "offset": (1,)} | ({"window": window} if window else {})
    y = tinsmith.Builder(module).op("tin.attention", *operands, **how)
    assert set(y.op.attributes) == {"zero_nans", *how}
    module.add_output("y", y)
    module.run_passes(passes)

    last = np.minimum(np.arange(3) + 1 + offsets[:, None], lengths[:, None] - 1)
    distance = last[:, None, :, None] - np.arange(7)
    odds = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / 2 + mask)
    odds *= (distance >= 0) & (distance < (window or 7))
    expected = odds / odds.sum(3, keepdims=True) @ v.repeat(2, 1)
    assert_same(module.interpret({"q": q}), [expected], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("passes", ["cse", "expand-composites"])
def test_a_cache_grows_and_forgets_what_follows_an_offset(passes):
    module = tinsmith.Module()
    cache = module.add_input("cache", (2, "past"))
    offsets = module.add_input("offsets", (2,), np.int64)
    how = {"axis": 1, "length": ("past + 1",), "truncate": True}
    y = tinsmith.Builder(module).op(
        "tin.cache_update", cache, np.float32([[8], [9]]), offsets, **how
    )
    assert y.shape == (2, "past + 1")
    module.add_output("y", y)
    module.run_passes(passes)
    feeds = {"cache": np.float32([[1, 2, 3], [4, 5, 6]]), "offsets": np.array([3, 1])}
    assert_same(module.interpret(feeds), [np.float32([[1, 2, 3, 8], [4, 9, 0, 0]])])
    with pytest.raises(tinsmith.Error, match="index 4, outside an axis of extent 4"):
        module.interpret(feeds | {"offsets": np.array([4, 0])})


def test_a_script_builds_and_reads_a_resize():
    module = tinsmith.Module()
    how = {"sizes": (5,), "mode": "nearest", "grid": "asymmetric", "scales": (2.5,)}
    y = tinsmith.Builder(module).op("tin.resize", module.add_input("x", (2,)), **how)
    assert how.items() <= y.op.attributes.items()
    module.add_output("y", y)
    [y] = tinsmith.Session(tinsmith.compile(module)).run(None, {"x": np.float32([1, 2])})
    assert_same([y], [np.float32([1, 1, 1, 2, 2])])


def test_a_stride_that_would_take_endless_convolutions_is_refused():
    weight = np.ones((1, 1, 100, 100), np.float32)
    how = {"strides": [101, 101], "dilations": [2, 2]}
    model, _ = node("ConvTranspose", 11, np.ones((1, 1, 2, 2), np.float32), weight, **how)
    with pytest.raises(tinsmith.Error, match=r"ConvTranspose.*strides \[101, 101\].* too large"):
        tinsmith.load(model)
