"""Continues a text with a decoder whose keys and values never leave the session."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tinsmith
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

STATES = {"past.*": "present.*"}


def compile_decoder(path: Path, int4: bool = False) -> tinsmith.Artifact:
    module = tinsmith.load(path)
    if int4:
        module.quantize(scheme="int4-weights")
    return tinsmith.compile(module, states=STATES)


def step_inputs(fresh: Sequence[int], seen: int) -> dict[str, NDArray[Any]]:
    total = seen + len(fresh)
    return {
        "input_ids": np.array([fresh], np.int64),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(seen, total)[None],
    }


def greedy(session: tinsmith.Session, prompt: Sequence[int], count: int) -> Iterator[int]:
    session.reset_state()
    fresh, seen = prompt, 0
    for _ in range(count):
        [logits] = session.run(["logits"], step_inputs(fresh, seen))
        fresh, seen = [int(logits[0, -1].argmax())], seen + len(fresh)
        yield fresh[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.generate", description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX decoder with past.* and present.*")
    parser.add_argument("text")
    parser.add_argument("--tokenizer", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--int4", action="store_true", help="store the weights in four bits")
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(args.tokenizer, "tokenizer.json")).compile()
    prompt = tokenizer.encode(args.text).ids
    artifact = compile_decoder(args.model, args.int4)
    session = tinsmith.Session(artifact, state_capacity=len(prompt) + args.tokens)
    print(tokenizer.decode([*prompt, *greedy(session, prompt, args.tokens)]))


if __name__ == "__main__":
    main()
