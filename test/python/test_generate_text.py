"""The steps around a language model: templates, sampling, drafts, and the stream of text."""

import json

import language_models as models
import numpy as np
import pytest
import tinsmith
from tinsmith.generation import memory
from tinsmith.generation.chat import ChatTemplate
from tinsmith.generation.lookup import PromptLookup
from tinsmith.generation.options import Request
from tinsmith.generation.sampling import Sampler
from tinsmith.generation.text import StopStrings, Tokenizer


def render(source, content="<é>", **variables):
    template = ChatTemplate(source, {"bos_token": "<s>"}, "model")
    return template.render([dict(role="user", content=content)], variables)


def test_a_template_has_what_transformers_gives_it():
    source = """{% for x in messages + messages %}
        {% generation %}{{ bos_token + x | tojson }}{% endgeneration %}
        {% break %}
    {% endfor %}
    {{- strftime_now("%%") }}{{ tools is none }}{{ add_generation_prompt }}{{ thinking }}"""
    assert render(source, thinking=7) == '<s>{"role": "user", "content": "<é>"}%TrueTrue7'
    assert render("{{ messages[0].content }}", "{{ 1 + 1 }}") == "{{ 1 + 1 }}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% if %}", "Expected an expression"),
        ("{{ 1 / 0 }}", "division by zero"),
    ],
)
def test_a_template_fails_with_one_message(source, message):
    with pytest.raises(tinsmith.Error, match=f"model: its chat template failed: .*{message}"):
        render(source)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        (dict(temperature=1), [8, 6, 4, 2]),
        (dict(temperature=0.5), [64, 36, 16, 4]),
        (dict(temperature=1, top_k=3), [8, 6, 4, 0]),
        (dict(temperature=1, top_p=0.75), [8, 6, 4, 0]),
        (dict(temperature=1, top_k=3, top_p=0.75), [8, 6, 0, 0]),
        (dict(temperature=1e-300), [1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_by_their_probabilities(options, weights):
    places, logits = [700, 3, 255, 256], np.full(701, -np.inf, np.float32)
    logits[places] = np.log([8, 6, 4, 2])
    sampler = Sampler(Request(seed=0, **options), [])
    counts = np.bincount([sampler.choose(logits) for _ in range(2000)], minlength=701)
    np.testing.assert_allclose(counts[places] / 2000, np.divide(weights, sum(weights)), atol=0.03)
    assert set(np.flatnonzero(counts)) == set(np.compress(weights, places))


def test_the_penalty_lowers_the_tokens_of_the_text_once():
    sampler = Sampler(Request(repetition_penalty=2), [0, 0])
    assert [sampler.choose(np.float32([5, 4, 3])) for _ in range(4)] == [1, 2, 0, 0]
    assert sampler.choose(np.float32([-2, -9, -9, -3])) == 3
    with pytest.raises(tinsmith.Error, match="the model gave nan"):
        sampler.choose(np.float32([1, np.nan]))


def test_a_draft_is_what_followed_the_longest_ending():
    lookup, tokens = PromptLookup(7), [1, 2, 3, 4, 5, 9, 2, 3, 7, 8, 1, 2, 3]
    assert lookup.draft(tokens[:5], 7) == []
    assert lookup.draft(tokens, 7) == [4, 5]
    lookup.note(2, 2)
    assert lookup.draft([*tokens, 6, 0, 6, 0], 3) == [6, 0, 6]
    lookup.note(3, 0)
    assert lookup.draft([*tokens, 6, 0, 6, 0, 6], 7) == [0]


def test_characters_that_span_tokens_come_whole(tmp_path):
    tokenizer = Tokenizer(models.save_tokenizer(tmp_path))
    ids = [*"a€".encode(), models.START, *"🙂é".encode(), 0xFF, *b"b", 0xE2]
    pieces = tokenizer.pieces(ids, before=list("€".encode()))
    assert list(pieces) == ["a", "€", "🙂", "é", "\ufffdb", "\ufffd"]


def test_a_word_keeps_the_space_that_its_token_starts_with(tmp_path):
    spaces = dict(type="Metaspace", replacement="▁", prepend_scheme="always")
    words = dict(type="WordLevel", vocab={"▁a": 0, "▁b": 1, "c": 2}, unk_token="c")
    description = dict(version="1.0", decoder=spaces, model=words)
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    assert list(Tokenizer(tmp_path).pieces([0, 1, 2, 0])) == ["a", " b", "c", " a"]
    assert list(Tokenizer(tmp_path).pieces([1], before=[0])) == [" b"]


@pytest.mark.parametrize(
    ("pieces", "expected", "is_found"),
    [
        (["one E", "N", "D two"], ["one "], True),
        (["one E", "N", "O", "EN"], ["one ", "ENO", "EN"], False),
        (["EE", "ND"], ["E"], True),
        (["a!b END"], ["a"], True),
    ],
)
def test_stop_strings_may_span_pieces(pieces, expected, is_found):
    stops = StopStrings(["END", "!"])
    assert (list(stops.cut(pieces)), stops.was_found) == (expected, is_found)


def test_the_compiler_works_after_its_pages_are_released():
    def mapped_kilobytes():
        with open("/proc/self/status") as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith("RssFile"))

    first = tinsmith.compile(models.without_cache()).info()
    before = mapped_kilobytes()
    memory.release_unused()
    assert mapped_kilobytes() < before - 20_000
    assert tinsmith.compile(models.without_cache()).info() == first
