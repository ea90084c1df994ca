"""Tiny seeded language models in the forms that exporters write, with a tokenizer of bytes."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

START, END, VOCABULARY, CONTEXT = 256, 257, 260, 600
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{{ message.role[0] }}:{{ message.content }}"
    "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}a:{% endif %}"
)

PASTS = "float[b, 2, p, 16] past_key_values_0_key, float[b, 2, p, 16] past_key_values_0_value"
RESULTS = (
    "float[b, n, 260] logits{0}, float[b, 2, t, 16] present_0_key{0}, "
    "float[b, 2, t, 16] present_0_value{0}"
)
PROJECTION = """
  {0}_flat = MatMul(x, {0}_weight)
  {0}_split = Reshape({0}_flat, heads)
  {0} = Transpose<perm = [0, 2, 1, 3]>({0}_split)"""
LAYER = (
    """
  words = Gather(word_table, input_ids)
  counts = CumSum(attention_mask, one)
  length = Shape<start = 1>(input_ids)
  first = Neg(length)
  own = Slice(counts, first, end, axis1)
  places = Gather(place_table, own)
  x = Add(words, places)"""
    + "".join(map(PROJECTION.format, ("query", "key", "value")))
    + """
  present_0_key{0} = {keys}
  present_0_value{0} = {values}
  keys = Transpose<perm = [0, 1, 3, 2]>(present_0_key{0})
  scores = MatMul(query, keys)
  key_places = Unsqueeze(counts, middle)
  query_places = Unsqueeze(own, outer)
  seen = LessOrEqual(key_places, query_places)
  masked = Where(seen, scores, hidden)
  shares = Softmax(masked)
  mixed = MatMul(shares, present_0_value{0})
  by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
  flat = Reshape(by_token, joined)
  y = Add(flat, {residual})
  logits{0} = MatMul(y, head)"""
)
CONSTANTS = dict(
    heads=[0, 0, 2, 16],
    joined=[0, 0, 32],
    middle=[1, 2],
    outer=[1, 3],
    one=1,
    axis1=[1],
    end=[9999],
)
CACHED = dict(
    keys="Concat<axis = 2>(past_key_values_0_key, key)",
    values="Concat<axis = 2>(past_key_values_0_value, value)",
)
UNCACHED = dict(keys="Identity(key)", values="Identity(value)")
TOKENS = 'int64[b, n] input_ids, int64[b, "p + n"] attention_mask'


def _with_dots(graph):
    def dotted(name):
        return name.replace("_0_", ".0.")

    for tensor in (*graph.input, *graph.output):
        tensor.name = dotted(tensor.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(dotted, node.input)], [*map(dotted, node.output)]
        for attribute in node.attribute:
            _with_dots(attribute.g)


def _model(text, seed=0):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    _with_dots(model.graph)
    shapes = dict(word_table=(VOCABULARY, 32), place_table=(CONTEXT + 1, 32), head=(32, VOCABULARY))
    shapes |= {f"{part}_weight": (32, 32) for part in ("query", "key", "value")}
    rng = np.random.default_rng(seed)
    weights = {name: rng.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    # The text is then mostly ASCII, and repeats itself now and then.
    weights["head"][:, 128:] /= 4
    weights["place_table"] /= 4
    weights |= {name: np.array(x) for name, x in CONSTANTS.items()} | {"hidden": np.float32("-inf")}
    model.graph.initializer.extend(
        numpy_helper.from_array(x, name) for name, x in weights.items() if name in text
    )
    return model


def plain(seed=0):
    layer = LAYER.format("", residual="x", **CACHED)
    return _model(f"g ({TOKENS}, {PASTS}) => ({RESULTS.format('')}) {{ {layer} }}", seed)


def without_cache():
    inputs = "int64[b, n] input_ids, int64[b, n] attention_mask"
    layer = LAYER.format("", residual="x", **UNCACHED)
    return _model(f"g ({inputs}) => (float[b, n, 260] logits) {{ {layer} }}")


def merged(is_causal_after_a_past=True):
    """Old exports were traced with one token after a past, and so have no causal mask there."""
    later = LAYER.format("_a", residual="x", **CACHED)
    if not is_causal_after_a_past:
        later = later.replace("Softmax(masked)", "Softmax(scores)")
    first = LAYER.format("_b", residual="x", **UNCACHED)
    return _model(f"""g ({TOKENS}, {PASTS}, bool[1] use_cache_branch) => ({RESULTS.format("")}) {{
      logits, present_0_key, present_0_value = If(use_cache_branch) <
        then_branch = later () => ({RESULTS.format("_a")}) {{ {later} }},
        else_branch = start () => ({RESULTS.format("_b")}) {{ {first} }}> }}""")


def encoder_and_decoder():
    encoder = """g (int64[b, m] input_ids, int64[b, m] attention_mask)
      => (float[b, m, 32] states) { states = Gather(word_table, input_ids) }"""
    layer = LAYER.format("", residual="informed", **CACHED).replace(
        "y = Add",
        "gist = ReduceSum(encoder_hidden_states, axis1) informed = Add(x, gist) y = Add",
    )
    inputs = f"{TOKENS}, {PASTS}, float[b, m, 32] encoder_hidden_states"
    return _model(encoder, 1), _model(f"g ({inputs}) => ({RESULTS.format('')}) {{ {layer} }}")


def _byte_characters():
    """The printable stand-ins that byte-level tokenizers have for bytes."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = iter(range(256, 512))
    return [chr(byte if byte in printable else next(others)) for byte in range(256)]


def save_tokenizer(folder, template=TEMPLATE, **config):
    """A token's id is its byte."""
    folder.mkdir(exist_ok=True)
    flags = dict(single_word=False, lstrip=False, rstrip=False, normalized=False, special=True)
    byte_level = dict(type="ByteLevel", add_prefix_space=False, trim_offsets=True, use_regex=True)
    vocabulary = {character: byte for byte, character in enumerate(_byte_characters())}
    files = {
        "tokenizer": dict(
            version="1.0",
            added_tokens=[
                dict(flags, id=START, content="<s>"),
                dict(flags, id=END, content="</s>"),
            ],
            pre_tokenizer=byte_level,
            decoder=byte_level,
            model=dict(type="BPE", vocab=vocabulary, merges=[]),
        ),
        "tokenizer_config": dict(
            bos_token={"content": "<s>"}, eos_token="</s>", chat_template=template
        ),
        "config": dict(max_position_embeddings=CONTEXT, bos_token_id=START, **config),
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def save(folder, model, name="model.onnx", **options):
    path = save_tokenizer(folder, **options) / name
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return folder


def greedy(prompt, count, model=None, **constants):
    """From ONNX Runtime, which reads the whole text for each token."""
    session = onnxruntime.InferenceSession((model or plain()).SerializeToString())
    empty = np.zeros((1, 2, 0, 16), np.float32)
    constants |= {f"past_key_values.0.{part}": empty for part in ("key", "value")}
    tokens = list(prompt)
    for _ in range(count):
        ids = np.array([tokens])
        feeds = dict(constants, input_ids=ids, attention_mask=np.ones_like(ids))
        tokens.append(int(session.run(["logits"], feeds)[0][0, -1].argmax()))
    return tokens[len(prompt) :]


def text_of(ids):
    return bytes(x for x in ids if x < START).decode(errors="replace")
