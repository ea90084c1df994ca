"""Measures the answers that a sentiment model and a voice detector keep in int8 for an NPU."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tinsmith
from huggingface_hub import hf_hub_download
from tinsmith._arrays import Array
from tinsmith._samples import Feed
from tinsmith.cli import reports
from tinsmith.verification.conversion import Conversion
from tokenizers import Tokenizer

from bench import cache, feeds
from bench.errors import report_failures
from bench.models import PIPER, SENTIMENT, SILERO
from bench.peers import load_oracle

COLUMNS = ("model", "target", ">kept", ">stated", "raised")
LEAST_KEPT = 0.98
TOKENIZER = "distilbert/distilbert-base-uncased"
SUBJECTS = ("The film", "This hotel", "The second act", "Her new album", "The soup", "My phone")
VERDICTS = (
    "is a delight",
    "was a waste of money",
    "is not bad at all",
    "could have been worse",
    "never quite works",
    "is slow, but rewarding",
    "looks lovely and bores me",
    "has its moments",
    "is hardly a masterpiece",
    "kept surprising us",
    "does what it should",
)
REMARKS = (".", ", sadly.", ", and I would try it again.", ", whatever the critics say.")
RATE, PIPER_RATE, FRAME, CONTEXT = 16000, 22050, 512, 64


def _sentences(length: int) -> list[Feed]:
    """Many are lukewarm, so that answers can change."""
    encode = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile().encode
    texts = [f"{a} {b}{c}" for a, b, c in itertools.product(SUBJECTS, VERDICTS, REMARKS)]
    np.random.default_rng(0).shuffle(texts)
    rows = [np.pad([x.ids], ((0, 0), (0, length - len(x.ids)))) for x in map(encode, texts)]
    return [{"input_ids": ids, "attention_mask": np.sign(ids)} for ids in rows]


def _frames(seed: int, utterances: int) -> list[Feed]:
    """Piper's speech at several speeds and levels, with pauses, over noise."""
    rng, speak = np.random.default_rng(seed), load_oracle(cache.model_path(PIPER))
    parts = []
    for _ in range(utterances):
        feed = feeds.piper({"phonemes": int(rng.integers(20, 63))})
        feed["scales"][1] = rng.uniform(0.8, 1.3)
        speech = speak(feed)[0].ravel()
        times = np.arange(0, len(speech), PIPER_RATE / RATE * rng.uniform(0.8, 1.1))
        speech = np.interp(times, np.arange(len(speech)), speech) * rng.uniform(0.2, 1)
        part = np.pad(speech, (0, int(rng.integers(RATE // 2, 2 * RATE))))
        parts.append(part + rng.normal(0, 10 ** rng.uniform(-3.5, -2), len(part)))
    sound = np.concatenate(parts, dtype=np.float32)
    starts = range(0, len(sound) - FRAME - CONTEXT, FRAME)
    return [{"input": sound[None, start : start + FRAME + CONTEXT]} for start in starts]


def _row(found: tinsmith.Quantization, kept: Array) -> list[str]:
    raised = [layer.precision for layer in found.layers if layer.reason]
    count = f"{len(raised)} of {len(found.layers)} to {raised[0]}" if raised else "none"
    return [f"{kept.mean():.1%} of {kept.size}", f"{found.error:.4f}", count]


def sentiment(target: str) -> tuple[tinsmith.Quantization, Array]:
    module = tinsmith.load(path := cache.model_path(SENTIMENT))
    sentences = _sentences(int(module.inputs["input_ids"].shape[1]))
    found = module.quantize(sentences[200:], target=target)
    conversion = Conversion(target, {}, (), None, None, {}, {})
    ours, theirs = (
        np.array([run(feed)[0].argmax() for feed in sentences[:200]])
        for run in (conversion.runner(module, conversion.compile(module)), load_oracle(path))
    )
    return found, ours == theirs


def voice(target: str) -> tuple[tinsmith.Quantization, Array]:
    """Each engine carries its own state from frame to frame."""
    path, rate, states = cache.model_path(SILERO), {"sr": np.array(RATE)}, {"state": "stateN"}
    shapes = {"input": (1, FRAME + CONTEXT), "state": (2, 1, 128)}
    module = tinsmith.load(path, shapes=shapes, constants=rate)
    found = module.quantize(_frames(0, 6), target=target, states=states)
    conversion = Conversion(target, {}, (), None, None, {}, {})
    frames = _frames(1, 20)

    def decisions(run: Callable[[Feed], Sequence[Array]], fixed: Feed) -> Iterator[bool]:
        state = np.zeros(shapes["state"], np.float32)
        for frame in frames:
            probability, state = run({**frame, **fixed, "state": state})
            yield probability.item() > 0.5

    ours = list(decisions(conversion.runner(module, conversion.compile(module)), {}))
    return found, np.equal(ours, list(decisions(load_oracle(path), rate)))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.edge_accuracy", description=__doc__)
    measures = {"sentiment": sentiment, "voice": voice}
    parser.add_argument("--models", nargs="+", default=list(measures), choices=measures)
    parser.add_argument("--targets", nargs="+", default=["tflite"])
    args = parser.parse_args(argv)
    rows, failures = [], []
    for model, target in itertools.product(args.models, args.targets):
        try:
            found, kept = measures[model](target)
        except tinsmith.Error as error:
            failures.append(str(error))
            continue
        rows.append([model, target, *_row(found, kept)])
        if kept.mean() < LEAST_KEPT:
            failures.append(f"{model} keeps under {LEAST_KEPT:.0%} of its answers in {target}")
    reports.show_table(COLUMNS, rows)
    return report_failures(failures)


if __name__ == "__main__":
    sys.exit(main())
