"""A tiny decoder with the inputs and outputs of a real one."""

import numpy as np
import onnx
from kernel_models import in_onnxruntime
from onnx import numpy_helper

from examples.generate import step_inputs

TEXT = """
<ir_version: 10, opset_import: ["" : 21]>
decoder (int64[batch, length] input_ids, int64[batch, total] attention_mask,
         int64[batch, length] position_ids, float[batch, 2, past, 32] past_key,
         float[batch, 2, past, 32] past_value)
     => (float[batch, length, 50] logits, float[batch, 2, total, 32] present_key,
         float[batch, 2, total, 32] present_value)
    <int64[4] heads = {0, 0, 2, 32}, int64[3] joined = {0, 0, 64}, int64[2] middle = {1, 2}> {
  words = Gather(word_table, input_ids)
  places = Gather(place_table, position_ids)
  x = Add(words, places)
  %s
  present_key = Concat<axis = 2>(past_key, key)
  present_value = Concat<axis = 2>(past_value, value)
  keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
  scores = MatMul(query, keys)
  seen = Cast<to = 1>(attention_mask)
  penalty = Log(seen)
  mask = Unsqueeze(penalty, middle)
  masked = Add(scores, mask)
  shares = Softmax(masked)
  mixed = MatMul(shares, present_value)
  by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
  flat = Reshape(by_token, joined)
  y = Add(flat, x)
  logits = MatMul(y, head)
}"""
PROJECTION = """
  {0}_flat = MatMul(x, {0}_weight)
  {0}_split = Reshape({0}_flat, heads)
  {0} = Transpose<perm = [0, 2, 1, 3]>({0}_split)"""


def decoder():
    parts = "query", "key", "value"
    model = onnx.parser.parse_model(TEXT % "".join(map(PROJECTION.format, parts)))
    shapes = dict(word_table=(50, 64), place_table=(200, 64), head=(64, 50))
    rng = np.random.default_rng(0)
    for name, shape in (shapes | {f"{part}_weight": (64, 64) for part in parts}).items():
        weight = rng.standard_normal(shape, np.float32) / 3
        model.graph.initializer.append(numpy_helper.from_array(weight, name))

    def dotted(name):
        return name.replace("past_", "past.").replace("present_", "present.")

    for tensor in (*model.graph.input, *model.graph.output):
        tensor.name = dotted(tensor.name)
    for node in model.graph.node:
        node.input[:], node.output[:] = [*map(dotted, node.input)], [*map(dotted, node.output)]
    return model


def greedy_in_onnxruntime(model, prompt, count):
    """The tokens, and the keys at the end."""
    key = value = np.zeros((1, 2, 0, 32), np.float32)
    tokens, fresh = [], prompt
    while len(tokens) < count:
        feeds = step_inputs(fresh, key.shape[2]) | {"past.key": key, "past.value": value}
        logits, key, value = in_onnxruntime(model, feeds)
        tokens += (fresh := [int(logits[0, -1].argmax())])
    return tokens, key
