"""Exports a model with optimum, or runs it there on both engines. Runs in its own environment.

optimum_runs.py PACKAGES TINSMITH export REPOSITORY TASK FOLDER
optimum_runs.py PACKAGES TINSMITH run NAME FOLDER RESULTS.npz
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

TEXTS = ["Translate to German: The house is small.", "Why is the sky blue?"]
NEW_TOKENS = 5
SAMPLE_RATE = 16_000

#: Results, each with its name.
Results = Iterator[tuple[str, Any]]


def export(repository: str, task: str, folder: str) -> None:
    from optimum.exporters.onnx import main_export

    main_export(repository, folder, task=task, do_validation=False, library_name="transformers")


def _tokens(folder: str, side: str = "right") -> Any:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side=side)
    return tokenizer(TEXTS, padding=True, return_tensors="pt")


def _bindings(model: Any) -> Iterator[str]:
    for name, binds in ("unbound", False), ("bound", True):
        model.use_io_binding = binds
        yield name


def _generate(model: Any, variant: str, inputs: Any, **options: Any) -> Results:
    import torch

    options |= dict(max_new_tokens=NEW_TOKENS, min_new_tokens=NEW_TOKENS, do_sample=False)
    output = model.generate(**inputs, return_dict_in_generate=True, output_logits=True, **options)
    yield f"{variant}/tokens", output["sequences"]
    yield f"{variant}/logits", torch.stack(output["logits"])


def minilm(classes: Any, folder: str) -> Results:
    model = classes.ORTModelForFeatureExtraction.from_pretrained(folder)
    for variant in _bindings(model):
        yield f"{variant}/states", model(**_tokens(folder)).last_hidden_state


def smollm2(classes: Any, folder: str) -> Results:
    model = classes.ORTModelForCausalLM.from_pretrained(folder, file_name="model.onnx")
    for variant in _bindings(model):
        yield from _generate(model, variant, _tokens(folder, "left"))


def _with_each_decoder(kind: Any, folder: str, inputs: Any, **options: Any) -> Results:
    for decoder, is_merged in ("merged", True), ("separate", False):
        model = kind.from_pretrained(folder, use_merged=is_merged)
        assert model.decoder.is_merged == is_merged
        # optimum takes a head to be a share of the width, which T5's need not be.
        for part in filter(None, [model.decoder, model.decoder_with_past]):
            part.embed_size_per_head = getattr(model.config, "d_kv", part.embed_size_per_head)
        for variant in _bindings(model):
            yield from _generate(model, f"{decoder} {variant}", inputs, **options)


def flan_t5_small(classes: Any, folder: str) -> Results:
    return _with_each_decoder(classes.ORTModelForSeq2SeqLM, folder, _tokens(folder), num_beams=2)


def whisper_tiny(classes: Any, folder: str) -> Results:
    import transformers

    seconds = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    chirp = np.sin(2 * np.pi * 220 * seconds * (1 + seconds))
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    inputs = extractor(chirp, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    return _with_each_decoder(classes.ORTModelForSpeechSeq2Seq, folder, inputs, language="en")


MODELS = {
    "minilm": minilm,
    "smollm2": smollm2,
    "flan-t5-small": flan_t5_small,
    "whisper-tiny": whisper_tiny,
}


def run(name: str, folder: str, path: str) -> None:
    import onnxruntime
    import optimum.onnxruntime as classes
    import tinsmith
    from optimum.onnxruntime import modeling, modeling_decoder, modeling_seq2seq

    arrays = {}
    for engine in onnxruntime, tinsmith:
        for module in modeling, modeling_decoder, modeling_seq2seq:
            module.InferenceSession = engine.InferenceSession
        for key, tensor in MODELS[name](classes, folder):
            arrays[f"{engine.__name__}/{key}"] = tensor.numpy().copy()
    np.savez(path, **arrays)


def main() -> None:
    packages, tinsmith, step, *arguments = sys.argv[1:]
    sys.path.insert(0, packages)
    sys.path.append(tinsmith)
    # It brings the environment's libstdc++, before ONNX Runtime would load the system's older one.
    import torch  # noqa: F401

    (export if step == "export" else run)(*arguments)


if __name__ == "__main__":
    main()
