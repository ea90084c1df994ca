"""A Llama with seeded 4-bit weights, in the operators of onnxruntime-genai's exports."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper
from tinsmith._arrays import Array

LLAMA_1B = dict(
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    vocab_size=128256,
    max_position_embeddings=4096,
    rms_norm_eps=1e-5,
    rope_theta=500000.0,
)
BLOCK = 32
# Tokens share the rows of a short table. Reading a row costs the same, and the file stays small.
EMBEDDING_ROWS = 1024
MICROSOFT = "com.microsoft"


class _Graph:
    def __init__(self, data: BinaryIO) -> None:
        self.proto = onnx.GraphProto(name="llama")
        self.rng = np.random.default_rng(0)
        self._data = data

    def weight(self, array: Array) -> str:
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        name = f"w{len(self.proto.initializer)}"
        tensor = self.proto.initializer.add(name=name, dims=array.shape, data_type=element)
        tensor.data_location = TensorProto.EXTERNAL
        place = dict(location="model.onnx.data", offset=self._data.tell(), length=array.nbytes)
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._data.write(array.tobytes())
        return name

    def op(self, operator: str, *inputs: str, more: tuple[str, ...] = (), **keywords: Any) -> str:
        name = f"t{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(operator, inputs, [name, *more], **keywords))
        return name

    def number(self, value: int) -> str:
        return self.op("Constant", value_int=value)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        levels = np.frombuffer(self.rng.bytes(inputs * outputs // 2), np.uint8)
        scales = self.rng.choice(np.array([-(2.0**-8), 2.0**-8], "f"), inputs * outputs // BLOCK)
        weights = self.weight(levels.reshape(outputs, -1, BLOCK // 2)), self.weight(scales)
        sizes = dict(K=inputs, N=outputs, bits=4, block_size=BLOCK, accuracy_level=4)
        return self.op("MatMulNBits", x, *weights, more=(), domain=MICROSOFT, **sizes)


def save(folder: Path, config: Mapping[str, Any] = LLAMA_1B) -> None:
    folder.mkdir()
    with (folder / "model.onnx.data").open("wb") as data:
        graph = _Graph(data)
        _build(graph, config)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    onnx.save(
        helper.make_model(graph.proto, opset_imports=opsets, ir_version=10), folder / "model.onnx"
    )


def _build(g: _Graph, config: Mapping[str, Any]) -> None:
    width, inner = config["hidden_size"], config["intermediate_size"]
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    size, described = width // heads, helper.make_tensor_value_info
    g.proto.input.append(described("input_ids", TensorProto.INT64, ["batch", "length"]))
    g.proto.input.append(described("attention_mask", TensorProto.INT64, ["batch", "total"]))
    g.proto.output.append(
        described("logits", TensorProto.FLOAT, ["batch", "length", config["vocab_size"]])
    )

    def norm(x: str) -> str:
        scale = g.weight(np.ones(width, np.float32))
        return g.op("SimplifiedLayerNormalization", x, scale, epsilon=config["rms_norm_eps"])

    counts = g.op("ReduceSum", "attention_mask", g.op("Constant", value_ints=[1]), keepdims=0)
    total = g.op("Gather", g.op("Shape", "attention_mask"), g.number(1))
    lengths = [
        g.op("Cast", x, to=TensorProto.INT32) for x in (g.op("Sub", counts, g.number(1)), total)
    ]
    rates = config["rope_theta"] ** (-np.arange(0, size, 2) / size)
    angles = np.outer(np.arange(config["max_position_embeddings"]), rates)
    rotations = [g.weight(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]
    table = g.weight(g.rng.standard_normal((EMBEDDING_ROWS, width), np.float32))
    x = g.op("Gather", table, g.op("Mod", "input_ids", g.number(EMBEDDING_ROWS)))
    for layer in range(config["num_hidden_layers"]):
        pasts = [f"past_key_values.{layer}.{part}" for part in ("key", "value")]
        presents = tuple(f"present.{layer}.{part}" for part in ("key", "value"))
        for ports, names, length in (
            (g.proto.input, pasts, "past"),
            (g.proto.output, presents, "total"),
        ):
            shape = ["batch", kv_heads, length, size]
            ports.extend(described(name, TensorProto.FLOAT, shape) for name in names)
        packed = g.linear(norm(x), width, (heads + 2 * kv_heads) * size)
        mixed = g.op(
            "GroupQueryAttention",
            *(packed, "", "", *pasts, *lengths, *rotations),
            more=presents,
            domain=MICROSOFT,
            num_heads=heads,
            kv_num_heads=kv_heads,
            do_rotary=1,
        )
        x = g.op("Add", x, g.linear(mixed, width, width))
        normed = norm(x)
        gate, up = g.linear(normed, width, inner), g.linear(normed, width, inner)
        gated = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
        x = g.op("Add", x, g.linear(gated, inner, width))
    g.linear(norm(x), width, config["vocab_size"])
    g.proto.node[-1].output[0] = "logits"
