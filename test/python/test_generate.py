"""`Generator` and `tinsmith generate`, on tiny models."""

import json
import subprocess
import sys

import language_models as models
import numpy as np
import onnx
import pytest
import tinsmith
from forked_commands import run_tinsmith
from language_models import CONTEXT, END, START, greedy, text_of

from bench.generation import seeded

HELLO = list(b"Hello")
LONG = [int(x) for x in np.random.default_rng(0).integers(32, 127, 530)]


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TINSMITH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return models.save(tmp_path_factory.mktemp("model"), models.plain())


@pytest.fixture(scope="module")
def compiled(folder, cache):
    return tinsmith.Generator(folder).path


@pytest.fixture
def generator(folder, compiled):
    return tinsmith.Generator(folder, threads=2)


def chat(*turns):
    said = [x for role, text in turns for x in (*f"{role}:{text}".encode(), END)]
    return [START, *said, *b"a:"]


def ids(generator, prompt, count, **options):
    return list(generator.tokens(prompt, max_tokens=count, ignore_eos=True, **options))


def test_greedy_text_is_the_oracles(generator):
    assert generator.generate("Hello", raw=True, max_tokens=30) == text_of(greedy(HELLO, 30))
    assert (generator.stats.tokens, generator.stats.finish) == (30, "max_tokens")
    expected = text_of(greedy(chat(("s", "Be brief"), ("u", "Hé")), 9))
    assert generator.generate("Hé", system="Be brief", max_tokens=9) == expected
    messages = [dict(role="system", content="Be brief"), dict(role="user", content="Hé")]
    assert "".join(generator.stream(messages, max_tokens=9)) == expected
    assert ids(generator, [], 3) == greedy([START], 3)


def test_only_the_last_logits_are_computed(compiled):
    assert tinsmith.Artifact(compiled).info()["outputs"][0]["shape"] == ["b", "logit_rows", 260]


def test_a_long_prompt_is_read_in_chunks_which_stay_cached(generator):
    for prompt, cached in (LONG, 0), (LONG, 512), (LONG[:512], 384), (LONG[:99] + LONG[:300], 0):
        assert ids(generator, prompt, 4) == greedy(prompt, 4)
        assert generator.stats.cached_tokens == cached


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (models.plain(), dict(states="auto")),
        (models.merged(), dict(states="auto")),
        (models.merged(is_causal_after_a_past=False), dict(states="auto")),
        (models.without_cache(), {}),
    ],
    ids=["plain", "merged", "traced-with-one-token", "without-cache"],
)
def test_a_compiled_file_with_all_logits(model, options, folder, tmp_path):
    tinsmith.compile(model, **options).save(tmp_path / "own.tin")
    generator = tinsmith.Generator(tmp_path / "own.tin", tokenizer=folder)
    for prompt in LONG[:150], LONG[:150] + HELLO, HELLO:
        assert ids(generator, prompt, 12) == greedy(prompt, 12)
    conversation = generator.conversation()
    first = conversation.send("Hi", max_tokens=3)
    expected = greedy(chat(("u", "Hi"), ("a", first), ("u", "Why?")), 8)
    assert conversation.send("Why?", max_tokens=8) == text_of(expected)


def test_a_merged_decoder_in_a_repositorys_layout(tmp_path):
    models.save(tmp_path, models.merged(), "onnx/decoder_model_merged.onnx")
    (tmp_path / "onnx" / "decoder_model.onnx").write_text("not chosen")
    assert ids(tinsmith.Generator(tmp_path), LONG[:300], 8) == greedy(LONG[:300], 8)


def test_an_encoder_and_its_decoder(tmp_path):
    encoder, decoder = models.encoder_and_decoder()
    models.save(tmp_path, decoder, "decoder_model_merged.onnx", decoder_start_token_id=START)
    onnx.save(encoder, tmp_path / "encoder_model.onnx")
    generator = tinsmith.Generator(tmp_path)
    table = onnx.numpy_helper.to_array(encoder.graph.initializer[0])
    for prompt in HELLO, HELLO[::-1][:3]:
        expected = greedy([START], 8, decoder, encoder_hidden_states=table[None, prompt])
        assert ids(generator, prompt, 8) == expected


@pytest.fixture(scope="module")
def four_bit_llama(tmp_path_factory, folder, cache):
    sizes = dict(hidden_size=64, intermediate_size=96, num_hidden_layers=2, vocab_size=260)
    heads = dict(num_attention_heads=4, num_key_value_heads=2)
    seeded.save(
        model := tmp_path_factory.mktemp("llama") / "model", seeded.LLAMA_1B | sizes | heads
    )
    return tinsmith.Generator(model, tokenizer=folder, threads=2)


@pytest.mark.parametrize("options", [dict(repetition_penalty=1.2), dict(temperature=0.02, seed=3)])
def test_drafts_change_no_token(four_bit_llama, options):
    generator = four_bit_llama
    plain = ids(generator, LONG[:200], 350, draft_tokens=0, **options)
    assert generator.stats.drafted_tokens == 0
    assert ids(generator, LONG[:200], 350, **options) == plain
    assert 0 < generator.stats.accepted_tokens < generator.stats.drafted_tokens


def test_a_seed_repeats_a_sampled_text(generator):
    first, again, other = (ids(generator, HELLO, 20, temperature=1, seed=x) for x in (1, 1, 2))
    assert first == again != other
    assert (
        ids(generator, HELLO, 20, top_k=1)
        == ids(generator, HELLO, 20, top_p=0)
        == greedy(HELLO, 20)
    )


def test_the_models_own_sampling_is_the_default(compiled, tmp_path):
    models.save_tokenizer(tmp_path)
    expected = greedy(HELLO, 20)
    own = dict(do_sample=True, temperature=2, eos_token_id=[expected[3], 259])
    (tmp_path / "generation_config.json").write_text(json.dumps(own))
    generator = tinsmith.Generator(compiled, tokenizer=tmp_path)
    sampled = ids(generator, HELLO, 20, seed=0)
    assert sampled == ids(generator, HELLO, 20, seed=0, temperature=2, top_k=50) != expected
    assert list(generator.tokens(HELLO, temperature=0)) == expected[: expected.index(expected[3])]


def test_stop_tokens_and_strings_end_the_text(generator):
    expected = greedy(HELLO, 30)
    assert (
        ids(generator, HELLO, 30, stop_tokens=[expected[5]])
        == expected[: expected.index(expected[5])]
    )
    assert generator.stats.finish == "stop"
    text = text_of(expected)
    assert generator.generate("Hello", raw=True, stop=text[7:10]) == text.partition(text[7:10])[0]
    assert generator.stats.finish == "stop"


def test_the_context_is_respected(generator, folder):
    assert len(ids(generator, (LONG + LONG)[: CONTEXT - 3], 50)) == 3
    assert generator.stats.finish == "context"
    with pytest.raises(tinsmith.Error, match="the prompt has 600 tokens, and the context of 600"):
        generator.stream("x" * CONTEXT, raw=True)
    with pytest.raises(tinsmith.Error, match="at most 600 tokens, not 601"):
        tinsmith.Generator(folder, context=601)


def test_a_conversation_keeps_its_cache_and_forgets_its_oldest_turns(folder, compiled):
    generator = tinsmith.Generator(folder, context=60)
    conversation, turns = generator.conversation("Hm"), []
    for question, kept in ("One?", 0), ("Two?", 2), ("Three?", 4), ("A fourth question?", 2):
        prompt = chat(("s", "Hm"), *turns[len(turns) - kept :], ("u", question))
        answer = conversation.send(question, max_tokens=4)
        assert answer == text_of(greedy(prompt, 4))
        assert generator.stats.prompt_tokens == len(prompt)
        if kept == len(turns) > 0:
            assert generator.stats.cached_tokens >= len(chat(("s", "Hm"), *turns[:-1]))
        turns += [("u", question), ("a", answer)]
    assert [x["content"] for x in conversation.messages[1:]] == [text for _, text in turns]


def test_streams_of_one_generator_may_take_turns(generator):
    streams = [generator.tokens(x, max_tokens=10, ignore_eos=True) for x in (HELLO, LONG[:9])]
    first, second = map(list, zip(*zip(*streams, strict=True), strict=True))
    assert (first, second) == (greedy(HELLO, 10), greedy(LONG[:9], 10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(temperature=float("nan")), "temperature must be 0 or more"),
        (dict(top_p=2), "top_p must be from 0 to 1"),
        (dict(max_tokens=1.5), "max_tokens must be a count"),
        (dict(stop=[""]), "stop must be strings that are not empty"),
        (dict(stop_tokens="x"), "stop_tokens must be a list of token ids"),
        (dict(prompt=[1, 2]), "a list of messages with a role and a content"),
        (dict(prompt="\udcff"), "not valid Unicode"),
        (dict(raw=True, system="x"), "a raw prompt is one text"),
    ],
)
def test_a_bad_request_is_refused_at_once(generator, options, message):
    with pytest.raises(tinsmith.Error, match=message):
        generator.stream(**{"prompt": "Hello"} | options)


def test_a_file_whose_cache_is_no_state_names_the_remedy(folder, tmp_path):
    tinsmith.compile(models.plain()).save(tmp_path / "own.tin")
    with pytest.raises(tinsmith.Error, match="is no state; compile with --state auto"):
        tinsmith.Generator(tmp_path / "own.tin", tokenizer=folder)
    with pytest.raises(tinsmith.Error, match=r"no tokenizer\.json; .* --tokenizer"):
        tinsmith.Generator(tmp_path / "own.tin")


def test_the_command_streams_the_answer(folder, compiled):
    result = run_tinsmith("generate", folder, "Hello", "--raw", "-n", 12, "--stats")
    assert (result.returncode, result.stdout) == (
        0,
        text_of(greedy(HELLO, 12)).replace("\r", "\n") + "\n",
    )
    assert result.stderr.startswith("prompt: 5 tokens, 0 cached")
    result = run_tinsmith("generate", folder / "absent", "Hello")
    assert (result.returncode, result.stderr) == (
        1,
        f"error: {folder}/absent: there is no such file or folder\n",
    )


def test_the_command_converses_with_its_standard_input(generator, folder):
    command = [sys.executable, "-m", "tinsmith", "generate", folder, "-n", "5"]
    result = subprocess.run(command, input=b"Hi\n\nWhy?\n", capture_output=True, check=True)
    conversation = generator.conversation()
    expected = "".join(conversation.send(x, max_tokens=5) + "\n" for x in ("Hi", "Why?"))
    assert (result.stdout.decode(), result.stderr) == (expected, b"")


def test_the_command_quantizes_with_a_text_as_samples(folder, compiled, tmp_path):
    (tmp_path / "text.txt").write_text(text_of(LONG[:100]))
    flags = ["--quantize", "int4", "--calibration", tmp_path / "text.txt", "-n", 4]
    result = run_tinsmith("generate", folder, "Hello", *flags)
    assert result.returncode == 0, result.stderr
    [path] = [x for x in compiled.parent.glob("*.tin") if str(x) in result.stderr]
    assert "int4" in str(tinsmith.Artifact(path).info()["kernels"])
