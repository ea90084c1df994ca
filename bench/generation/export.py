"""Makes the files that are compared. Runs in the export environment, on its own."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

# A block of Q4_0 is an f16 scale and 32 levels.
Q4_0_BLOCK = np.dtype([("scale", "<f2"), ("levels", "u1", 16)])


def optimum(source: Path, output: Path) -> None:
    from optimum.exporters.onnx import main_export

    main_export(str(source), output, task="text-generation-with-past", do_validation=False)


def genai(precision: str, source: Path, output: Path) -> None:
    """The builder is run as a script, since its package would load a runtime that is not needed."""
    package: Any = importlib.util.find_spec("onnxruntime_genai")
    builder = Path(package.origin).parent / "models" / "builder.py"
    flags: list[str | Path] = ["-i", source, "-o", output, "-c", output.with_name("scratch")]
    flags += ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
    subprocess.run([sys.executable, builder, *flags], check=True)


def _llama_writer(output: Path, config: dict[str, Any]) -> Any:
    import gguf

    writer = gguf.GGUFWriter(output, "llama")
    for key, add in {
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_hidden_layers": writer.add_block_count,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
        "vocab_size": writer.add_vocab_size,
    }.items():
        add(config[key])
    writer.add_tokenizer_model("none")
    return writer


def _finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _gguf_parameters(source: Path) -> tuple[Any, dict[str, tuple[Any, Any]]]:
    """The model, and by GGUF's names each parameter with the order in which that has its rows."""
    import gguf
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(source).float().requires_grad_(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    parameters = {}
    for name, parameter in model.named_parameters():
        rows = np.arange(len(parameter))
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers rotates a head's halves against each other, and llama.cpp neighbours.
            rows = rows.reshape(-1, 2, model.config.head_dim // 2).transpose(0, 2, 1).ravel()
        parameters[names.get_name(name, try_suffixes=[".weight"])] = parameter.numpy(), rows
    return model, parameters


def gguf_f32(source: Path, output: Path) -> None:
    writer = _llama_writer(output, json.loads((source / "config.json").read_text()))
    for name, (values, rows) in _gguf_parameters(source)[1].items():
        writer.add_tensor(name, values[rows])
    _finish(writer)


def gguf_seeded(config_file: Path, output: Path) -> None:
    """A Llama with tied embeddings, all of whose matrices are random blocks of Q4_0."""
    import gguf

    config, rng = json.loads(config_file.read_text()), np.random.default_rng(0)
    width, inner = config["hidden_size"], config["intermediate_size"]
    narrow = width * config["num_key_value_heads"] // config["num_attention_heads"]
    layer = dict(attn_q=(width, width), attn_k=(narrow, width), attn_v=(narrow, width))
    layer |= dict(attn_output=(width, width), ffn_down=(width, inner))
    layer |= dict(ffn_gate=(inner, width), ffn_up=(inner, width))
    matrices, norms = {"token_embd": (config["vocab_size"], width)}, ["output_norm"]
    for number in range(config["num_hidden_layers"]):
        matrices |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
        norms += [f"blk.{number}.attn_norm", f"blk.{number}.ffn_norm"]
    writer = _llama_writer(output, config)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name, (rows, columns) in matrices.items():
        content = bytearray(rng.bytes(rows * columns // 32 * Q4_0_BLOCK.itemsize))
        blocks = np.frombuffer(content, Q4_0_BLOCK)
        blocks["scale"] = rng.choice([-(2.0**-8), 2.0**-8], len(blocks))
        as_bytes = blocks.view(np.uint8).reshape(rows, -1)
        writer.add_tensor(f"{name}.weight", as_bytes, raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    _finish(writer)


def gguf_perplexity(source: Path, file: Path, windows: Path, output: Path) -> None:
    """Of a GGUF's weights in PyTorch, so without llama.cpp's rounding of activations."""
    import gguf
    import torch

    model, parameters = _gguf_parameters(source)
    for tensor in gguf.GGUFReader(file).tensors:
        values, rows = parameters[tensor.name]
        values[rows] = gguf.dequantize(tensor.data, tensor.tensor_type)
    ids = torch.from_numpy(np.load(windows))
    output.write_text(str(float(model(ids, labels=ids).loss.exp())))


STEPS: dict[str, Callable[..., None]] = {
    "optimum": optimum,
    "genai-f32": partial(genai, "fp32"),
    "genai-int4": partial(genai, "int4"),
    "gguf-f32": gguf_f32,
    "gguf-seeded": gguf_seeded,
    "gguf-perplexity": gguf_perplexity,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", help="a folder of packages that go before the environment's")
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("paths", type=Path, nargs="+", help="the step's inputs, then its output")
    args = parser.parse_args()
    sys.path.insert(0, args.packages)
    os.environ["PYTHONPATH"] = args.packages
    STEPS[args.step](*args.paths)


if __name__ == "__main__":
    main()
