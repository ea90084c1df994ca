"""One layer of a decoder in each of the forms in which exporters keep its cache."""

import numpy as np
import onnx
from kernel_models import in_onnxruntime
from onnx import numpy_helper


def parse(text, opset=21, **weights):
    opsets = f'["" : {opset}, "com.microsoft" : 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> {text}")
    rng = np.random.default_rng(0)
    for name, shape in weights.items():
        weight = rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[0]))
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def grouped(element="float", attributes=""):
    """Four heads of 16 share two of keys and values."""
    return parse(
        f"""g (float[b, n, 64] x, {element}[b, 2, p, 16] past_k, {element}[b, 2, p, 16] past_v,
              int32[b] last, int32 total)
          => ({element}[b, n, 64] y, {element}[b, 2, t, 16] present_k,
              {element}[b, 2, t, 16] present_v) <{element} like = {{0}}> {{
          keys = MatMul(x, wk)
          values = MatMul(x, wv)
          q = CastLike(x, like)
          k = CastLike(keys, like)
          v = CastLike(values, like)
          y, present_k, present_v = com.microsoft.GroupQueryAttention
              <num_heads = 4, kv_num_heads = 2 {attributes}>(q, k, v, past_k, past_v, last, total)
        }}""",
        wk=(64, 32),
        wv=(64, 32),
    )


PAIR = """g (float[b, n, 32] x, float[b, 2, p, 16] past_k, float[b, 2, p, 16] past_v)
  => (float[b, n, 32] y, float[b, 2, t, 16] present_k, float[b, 2, t, 16] present_v) {
  k = MatMul(x, wk)
  v = MatMul(x, wv)
  y, present_k, present_v = %s
}"""
STACK = """g (float[b, n, 32] x, float[2, b, 2, p, 16] past_0)
  => (float[b, n, 32] y, float[2, b, 2, t, 16] present_0) %s"""
SPLIT_AND_STACKED = """<int64[4] heads = {0, 0, 2, 16}, int64[3] joined = {0, 0, 32},
    int64[1] front = {0}, int64 zero = {0}, int64 one = {1}> {
  split = Reshape(x, heads)
  q = Transpose<perm = [0, 2, 1, 3]>(split)
  old_k = Gather(past_0, zero)
  k = Tanh(q)
  all_k = Concat<axis = 2>(old_k, k)
  across = Transpose<perm = [0, 1, 3, 2]>(all_k)
  scores = MatMul(q, across)
  shares = Softmax(scores)
  old_v = Gather(past_0, one)
  v = Sin(q)
  all_v = Concat<axis = 2>(old_v, v)
  mixed = MatMul(shares, all_v)
  by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
  y = Reshape(by_token, joined)
  first = Unsqueeze(all_k, front)
  second = Unsqueeze(all_v, front)
  present_0 = Concat<axis = 0>(first, second)
}"""
APPENDING = {
    "Attention": lambda: parse(
        PAIR % 'Attention<q_num_heads = 2, kv_num_heads = 2>(x, k, v, "", past_k, past_v)',
        opset=23,
        wk=(32, 32),
        wv=(32, 32),
    ),
    "MultiHeadAttention": lambda: parse(
        PAIR
        % 'com.microsoft.MultiHeadAttention<num_heads = 2>(x, k, v, "", "", "", past_k, past_v)',
        wk=(32, 32),
        wv=(32, 32),
    ),
    "com.microsoft.Attention": lambda: parse(
        STACK
        % """{ y, present_0 = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(
                 x, w, bias, "", past_0) }""",
        w=(32, 96),
        bias=(96,),
    ),
    "stacked": lambda: parse(STACK % SPLIT_AND_STACKED),
}

MERGED = """g (float[b, 2, n, 16] x, float[b, 2, e, 16] encoded, bool[1] use_cache_branch,
    float[b, 2, p, 16] past_self, float[b, 2, kept, 16] past_cross)
  => (float[b, 2, n, 16] y, float[b, 2, t, 16] present_self, float[c, 2, f, 16] present_cross) {
  y, present_self, present_cross = If(use_cache_branch) <
    then_branch = later ()
        => (float[b, 2, n, 16] y1, float[b, 2, t, 16] all, float[c, 2, f, 16] old)
        <float[0, 2, 1, 16] empty = {}> {
      new = MatMul(x, w)
      all = Concat<axis = 2>(past_self, new)
      a1 = Attention(x, all, all)
      y1 = Attention(a1, past_cross, past_cross)
      old = Identity(%s)
    },
    else_branch = first ()
        => (float[b, 2, n, 16] y2, float[b, 2, n, 16] own, float[b, 2, e, 16] cross) {
      own = MatMul(x, w)
      cross = MatMul(encoded, w)
      a2 = Attention(x, own, own)
      y2 = Attention(a2, cross, cross)
    }>
}"""


def merged(cross="empty"):
    """As optimum merges a decoder with and without a past. `cross` is what the former returns."""
    return parse(MERGED % cross, opset=23, w=(16, 16))


class Oracle:
    """ONNX Runtime, with the states handed back in by hand."""

    def __init__(self, model, **states):
        self.model, self.states = model, states

    def run(self, feeds):
        y, *presents = in_onnxruntime(self.model, self.states | feeds)
        self.states = dict(zip(self.states, presents, strict=True))
        return [y, *presents]


STORED = """g (float[2, 1] x, int64[2] at, float[2, p] past_history, float[2, 3] past_slots)
  => (float[2, t] present_history, float[2, 3] present_slots) {
  present_history = Concat<axis = 1>(past_history, x)
  present_slots = TensorScatter<axis = 1>(past_slots, x, at)
}"""
