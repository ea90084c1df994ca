"""Calibrating a language model: from a text, without its states, and judged by its tokens."""

import json
import sys

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from quantization_models import (
    VOCABULARY,
    language_model,
    prompt,
    quantized,
    run,
    weight_bytes,
    with_weights,
)
from tinsmith.cli.commands import app
from typer.testing import CliRunner

IDS = np.random.default_rng(0).integers(0, VOCABULARY, 300)
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {
        "type": "WordLevel",
        "vocab": {f"w{i:04}": i for i in range(VOCABULARY)},
        "unk_token": "w0000",
    },
}


@pytest.fixture
def folder(tmp_path):
    """As a repository on the Hub has it."""
    (tmp_path / "onnx").mkdir()
    onnx.save(language_model(), tmp_path / "onnx/model.onnx")
    (tmp_path / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (tmp_path / "text.txt").write_text(" ".join(f"w{i:04}" for i in IDS[:100]))
    return tmp_path


def roots_of_softmax(logits):
    powers = np.exp(np.float64(logits) - logits.max(-1, keepdims=True))
    return np.sqrt(powers / powers.sum(-1, keepdims=True))


def test_token_ids_are_enough_and_only_the_next_tokens_are_judged():
    model, feeds = language_model(), prompt(IDS)
    module, found = quantized(model, [IDS], "int4")
    assert module.to_onnx() == quantized(model, [feeds], "int4")[0].to_onnx()
    [part] = found.parts
    ours, theirs = (
        roots_of_softmax(run(module, feeds)),
        roots_of_softmax(in_onnxruntime(model, feeds)[0]),
    )
    assert part.output == "logits"
    assert part.error == pytest.approx(np.sqrt(((ours - theirs) ** 2).sum(-1).mean()), rel=0.01)


def test_a_tied_head_is_raised_with_its_table():
    text = f"""g (int64[n] ids) => (float[n, {VOCABULARY}] y) {{
        [embed] x = Gather(table, ids) h = LayerNormalization(x, gains)
        w = Transpose(table) [head] y = MatMul(h, w) }}"""
    table = np.random.default_rng(1).standard_normal((VOCABULARY, 64)) / 8
    model = with_weights(text, table=table, gains=np.ones(64))
    module, found = quantized(model, [IDS[:20]], "int4", max_error=0.02)
    assert found.error <= 0.02
    assert [one.four_bit_weights for one in found.layers] == [0, 0]
    assert weight_bytes(tinsmith.compile(module)) < 1.5 * VOCABULARY * 64


def test_a_state_of_any_name_starts_empty(tmp_path):
    model = with_weights(
        """g (float[n, 32] x, float[p, 32] memory) => (float[t, 32] more) {
            k = MatMul(x, w) more = Concat<axis = 0>(memory, k) }""",
        w=np.eye(32),
    )
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "0.npz", x=np.ones((8, 32), np.float32))
    words = ["compile", f"{tmp_path}/m.onnx", "-o", f"{tmp_path}/m.tin", "--quantize", "int8"]
    result = CliRunner().invoke(
        app, [*words, "--calibration", f"{tmp_path}/0.npz", "--state", "memory=more"]
    )
    assert result.exit_code == 0, result.output
    with pytest.raises(tinsmith.Error, match="lacks 'memory'"):
        quantized(model, tmp_path / "0.npz")


def test_a_text_gives_the_model_that_its_tokens_give(folder):
    pytest.importorskip("tokenizers")
    module, found = quantized(folder / "onnx/model.onnx", folder / "text.txt", "int4")
    assert found.data.endswith("text.txt, with 100 tokens")
    assert module.to_onnx() == quantized(language_model(), [IDS[:100]], "int4")[0].to_onnx()


def test_a_text_that_cannot_serve_is_refused(folder, monkeypatch):
    path, text = folder / "onnx/model.onnx", folder / "text.txt"

    def refused(match, source=path, samples=text, **options):
        with pytest.raises(tinsmith.Error, match=match):
            quantized(source, samples, "int4", **options)

    refused("needs a tokenizer.json beside the model", language_model())
    refused("nowhere.json: there is no such file", tokenizer=folder / "nowhere.json")
    refused("a tokenizer is for samples in a .txt file", samples=[IDS], tokenizer=folder)
    refused("none.txt: cannot read the file", samples=folder / "none.txt")
    floats = with_weights("g (float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", w=np.eye(4))
    refused("a text gives only token ids", floats)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "tokenizers", None)
        refused("pip install tokenizers")
    text.write_bytes(b"\xff\xfe")
    refused("text.txt: is not text in UTF-8")
    text.write_text(" \n")
    refused("text.txt: holds no text")
