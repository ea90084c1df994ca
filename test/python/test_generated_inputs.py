"""`verify` and `bench` make inputs that a model accepts."""

import json

import language_models as models
import numpy as np
import onnx
import pytest
import tinsmith
from decoders import decoder
from forked_commands import run_tinsmith
from tinsmith import _samples
from tinsmith.verification import reference

from bench.generation import seeded


def parse(text, **weights):
    opsets = '["": 21, "com.microsoft": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    return model


def signature(**shapes):
    return [dict(name=name, dtype="float32", shape=shape) for name, shape in shapes.items()]


@pytest.mark.parametrize(
    ("formula", "given", "expected"),
    [
        ("p + n", {}, (128, 128, 256)),
        ("p + n", {"p": 5, "n": 2}, (5, 2, 7)),
        ("p + n", {"p + n": 9, "n": 2}, (7, 2, 9)),
        ("p+1", {"p": 5}, (5, 128, 6)),
        ("2*n - p / 2", {"p": 5, "n": 4}, (5, 4, 6)),
        ("n-best", {"n": 4}, (128, 4, 128)),
    ],
)
def test_a_dimension_may_be_named_by_a_formula(formula, given, expected):
    feed = _samples.generate(signature(a=[1, "p"], b=[1, "n"], c=[1, formula]), given)
    assert tuple(x.shape[1] for x in feed.values()) == expected


def test_a_masks_length_is_the_sum_that_it_is_named():
    assert tinsmith.verify(
        parse("""g (float[1, n, 4] x, float[1, p, 4] past, float[1, "p + n", 1] mask)
          => (float[1, t, 4] y) { all = Concat<axis = 1>(past, x) y = Mul(all, mask) }""")
    )


def test_sizes_and_indices_are_those_that_the_graph_needs():
    text = """g (float[b, channels, 8, 8] x, int64[b, n] ids, int64[b, n] positions)
      => (float[b, 2, 8, 8] y, float[b, n, 4] z) {
      y = Conv(x, filters) words = Gather(table, ids) places = Gather(table, positions)
      z = Add(words, places) }"""
    rng = np.random.default_rng(0)
    found = tinsmith.verify(
        parse(text, filters=rng.random((2, 5, 1, 1), "f"), table=rng.random((20, 4), "f"))
    )
    assert found and found.data.startswith("x [1, 5, 8, 8] (generated), ids [1, 20]")


def bench(*words):
    result = run_tinsmith("bench", *words, "--runs", 2, "--json")
    assert result.returncode == 0, result.stderr
    return {x["name"]: x["shape"] for x in json.loads(result.stdout)["inputs"]}


def test_an_artifact_is_timed_at_the_sizes_it_was_compiled_for(tmp_path):
    model = parse("g (float[b, n] x) => (float[b, n] y) { y = Neg(x) }")
    tinsmith.compile(model, dims={"b": 3, "n": (10, 20)}).save(tmp_path / "m.tin")
    assert bench(tmp_path / "m.tin") == {"x": [3, 10]}


@pytest.mark.parametrize("model", [decoder, models.merged])
def test_a_decoder_is_verified_after_a_past(model):
    found = tinsmith.verify(model(), states="auto")
    assert found and "[1, 2, 24, " in found.data


def test_both_branches_of_a_merged_decoder_are_verified(monkeypatch):
    branches, run_whole = [], reference.run_whole

    def noting(graph, feeds):
        branches.append(bool(feeds["use_cache_branch"][0]))
        return run_whole(graph, feeds)

    monkeypatch.setattr(reference, "run_whole", noting)
    assert tinsmith.verify(models.merged()) and branches == [False, True]


def test_a_decoder_with_states_is_timed_on_one_token_or_on_a_prompt(tmp_path):
    tinsmith.compile(decoder(), states="auto").save(path := tmp_path / "m.tin")
    for flags, (fresh, total, past) in {
        (): (1, 32, 31),
        ("--shape", "input_ids=1,40"): (40, 40, 0),
        ("--shape", "attention_mask=1,100"): (1, 100, 99),
    }.items():
        shapes = bench(path, *flags)
        assert (shapes["input_ids"], shapes["attention_mask"]) == ([1, fresh], [1, total])
        assert shapes["past.key"] == [1, 2, past, 32]


@tinsmith.module_pass
def off_by_a_tenth(module):
    logits = module.outputs["logits"]
    logits.replace_uses(tinsmith.Builder(module).op("tin.mul", logits, 1.1))


def test_int8_activations_are_allowed_their_rounding_and_no_more(tmp_path):
    sizes = dict(hidden_size=64, intermediate_size=96, num_hidden_layers=1, vocab_size=64)
    heads = dict(num_attention_heads=4, num_key_value_heads=2)
    seeded.save(tmp_path / "llama", seeded.LLAMA_1B | sizes | heads)
    found = tinsmith.verify(tmp_path / "llama" / "model.onnx")
    assert found and 1e-4 < found.tolerance <= 0.05
    assert "past_key_values.* [1, 2, 24, 16]" in found.data

    text = """g (float[8, 64] x) => (float[8, 32] logits) { logits = com.microsoft.MatMulNBits
      <K = 64, N = 32, bits = 4, block_size = 32, accuracy_level = 4>(x, w, s) }"""
    rng = np.random.default_rng(0)
    layer = parse(text, w=rng.integers(0, 256, (32, 2, 16), "u1"), s=rng.random(64, "f"))
    assert tinsmith.verify(layer)
    assert tinsmith.verify(layer, passes=[off_by_a_tenth]).cause.name == "off-by-a-tenth"


def test_a_fault_does_not_hide_in_the_loss_of_four_bits():
    weight = np.random.default_rng(0).standard_normal((256, 256), "f")
    layer = parse(
        "g (float[8, 256] x) => (float[8, 256] logits) { logits = MatMul(x, w) }", w=weight
    )
    found = tinsmith.verify(layer, quantize="int4")
    assert found and found.tolerance < 0.06 and 0 < found.loss < 0.2
    found = tinsmith.verify(layer, quantize="int4", passes=[off_by_a_tenth])
    assert not found and found.cause.name == "off-by-a-tenth"


def test_a_text_gives_the_first_sample(tmp_path):
    (tmp_path / "text.txt").write_text("Some words to calibrate with")
    options = dict(tokenizer=models.save_tokenizer(tmp_path), max_error=np.inf)
    found = tinsmith.verify(
        models.plain(), quantize="int4", samples=tmp_path / "text.txt", quantize_options=options
    )
    assert found and "input_ids [1, 28] (the first sample)" in found.data
