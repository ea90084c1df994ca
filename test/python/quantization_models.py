"""Small seeded networks to quantize, and their samples."""

import numpy as np
import onnx
import tinsmith
from kernel_models import Graph
from onnx import numpy_helper
from small_models import model_of


class Network(Graph):
    def weight(self, *shape, summed):
        return self.constant(self.normal(*shape) / np.float32(np.sqrt(summed)))

    def named(self, name, output):
        self.nodes[-1].name = name
        return output

    def conv(self, name, x, inputs, outputs, size=1, groups=1):
        shape = (outputs, inputs // groups, size, size)
        operands = self.weight(*shape, summed=np.prod(shape[1:])), self.weight(outputs, summed=16)
        return self.named(name, self.op("Conv", x, *operands, pads=[size // 2] * 4, group=groups))

    def dense(self, name, x, inputs, outputs):
        product = self.named(
            name, self.op("MatMul", x, self.weight(inputs, outputs, summed=inputs))
        )
        return self.op("Add", product, self.weight(outputs, summed=16))

    def norm(self, x, width):
        return self.op("LayerNormalization", x, self.constant(1 + self.normal(width) / 8))

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.constant(np.array(shape)))


def convolutional():
    """With a residual, a gate, a concat and a pool, on `x0` of [batch, 3, 12, 12]."""
    g = Network(1)
    x = g.input(g.normal(2, 3, 12, 12))
    g.inputs[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    x = g.op("Relu", g.conv("stem", x, 3, 16, 3))
    x = g.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = g.op("HardSwish", g.conv("block/depthwise", x, 16, 16, 3, groups=16))
    gate = g.op("Sigmoid", g.conv("block/gate", g.op("GlobalAveragePool", y), 16, 16))
    x = g.op("Add", g.conv("block/project", g.op("Mul", y, gate), 16, 16), x)
    sides = [g.op("Relu", g.conv(name, x, 16, 20)) for name in ("left", "right")]
    x = g.op("Relu", g.conv("mix", g.op("Concat", *sides, axis=1), 40, 40, 3))
    return g.model(g.dense("head", g.op("Flatten", g.op("GlobalAveragePool", x)), 40, 10))


def images(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x0": rng.standard_normal((1, 3, 12, 12), np.float32)} for _ in range(count)]


def transformer():
    """One encoder layer on the token numbers `x0` of [batch, length]."""
    g = Network(2)
    table = g.weight(1100, 64, summed=1)
    x = g.norm(g.named("embed", g.op("Gather", table, g.input(np.zeros((2, 9), int), [0, 1]))), 64)
    query, key, value = (
        g.op("Transpose", g.reshape(g.dense(name, x, 64, 64), 0, 0, 2, 32), perm=order)
        for name, order in [("query", [0, 2, 1, 3]), ("key", [0, 2, 3, 1]), ("value", [0, 2, 1, 3])]
    )
    scores = g.op("Mul", g.op("MatMul", query, key), g.constant(np.float32(0.125)))
    heads = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores), value), perm=[0, 2, 1, 3])
    x = g.norm(g.op("Add", g.dense("out", g.reshape(heads, 0, 0, 64), 64, 64), x), 64)
    y = g.dense("down", g.op("Gelu", g.dense("up", x, 64, 80)), 80, 64)
    return g.model(g.norm(g.op("Add", y, x), 64))


def sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x0": rng.integers(0, 1100, (1, rng.integers(5, 20)))} for _ in range(count)]


def chain(*layers, between="Relu"):
    """Matmuls named fc0, fc1 and so on, each from a weight and a bias, on `x0` of [rows, n]."""
    g = Network(0)
    x = g.input(np.zeros((1, len(layers[0][0])), np.float32), [0])
    for number, (weight, bias) in enumerate(layers):
        x = g.named(f"act{number}", g.op(between, x)) if number else x
        x = g.named(f"fc{number}", g.op("MatMul", x, g.constant(np.float32(weight))))
        x = g.op("Add", x, g.constant(np.float32(bias)))
    return g.model(x)


def quantized(model, *arguments, **options):
    module = tinsmith.load(model)
    return module, module.quantize(*arguments, **options)


def exported(module):
    model = onnx.load_from_string(module.to_onnx())
    onnx.checker.check_model(model, full_check=True)
    return model


def initializers(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def run(source, feeds):
    return tinsmith.Session(tinsmith.compile(source), 1).run(None, feeds)[0]


def weight_bytes(artifact):
    return artifact.info()["variants"][0]["weight_bytes"]


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def with_weights(text, **weights):
    model = model_of(text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(array), name) for name, array in weights.items()
    )
    return model


VOCABULARY = 8192


def language_model(gain=1.0, head="table", scale=1.0):
    """A gated MLP over the mean of the tokens so far, with a cache, a mask and positions.

    `gain` is the last norm's largest, and `scale` multiplies the head's input. The head's weights
    are the transpose of the `table`, a transposed `copy` of it, or its `own`.
    """
    rng = np.random.default_rng(3)
    table = rng.standard_normal((VOCABULARY, 64)) / 8
    weights = {
        "table": table,
        "places": rng.standard_normal((512, 64)) / 32,
        "ones": np.ones(64),
        "gains": np.r_[gain, np.ones(63)],
        "scale": np.array(scale),
        **{name: rng.standard_normal((64, 64)) / 8 for name in ("wv", "wg", "wu", "wd")},
    }
    if head != "table":
        weights["head"] = table.T if head == "copy" else rng.standard_normal(table.T.shape) / 8
    return with_weights(
        f"""g (int64[batch, n] input_ids, int64[batch, total] attention_mask,
               int64[batch, n] position_ids, float[batch, 1, past, 64] past_values)
            => (float[batch, n, {VOCABULARY}] logits, float[batch, 1, all, 64] present_values)
            <int64[1] one = {{1}}, int64[1] two = {{2}}> {{
          [embed] tokens = Gather(table, input_ids)
          place = Gather(places, position_ids)
          x = Add(tokens, place)
          [value] v = MatMul(x, wv)
          fresh = Unsqueeze(v, one)
          present_values = Concat<axis = 2>(past_values, fresh)
          context = ReduceMean<keepdims = 0>(present_values, two)
          mixed = Add(x, context)
          h = LayerNormalization(mixed, ones)
          [gate] g = MatMul(h, wg)
          [up] u = MatMul(h, wu)
          open = Relu(g)
          gated = Mul(open, u)
          [down] d = MatMul(gated, wd)
          y = Add(d, mixed)
          last = LayerNormalization(y, gains)
          scaled = Mul(last, scale)
          {"head = Transpose(table)" if head == "table" else ""}
          [head] logits = MatMul(scaled, head)
        }}""",
        **weights,
    )


def prompt(ids):
    """All inputs of `language_model` at the start of a text."""
    return {
        "input_ids": np.array([ids]),
        "attention_mask": np.ones((1, len(ids)), np.int64),
        "position_ids": np.arange(len(ids))[None],
        "past_values": np.zeros((1, 1, 0, 64), np.float32),
    }
