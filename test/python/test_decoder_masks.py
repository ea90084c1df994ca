"""The masks, repeated heads and rotations of exported decoders, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from onnx import numpy_helper

LOWEST = np.finfo(np.float32).min
HEADS, KEY_HEADS, SIZE, LONGEST = 4, 2, 16, 400

# Each part is spelt as some version of transformers exports it.
FRAME = """
<ir_version: 10, opset_import: ["" : 23]>
layer (float[b, 4, m, 16] x, float[b, 2, m, 16] k, float[b, 2, m, 16] v, float[b, 2, p, 16] past_k,
       float[b, 2, p, 16] past_v, int64[b, total] padding, int64[b, m] positions)
    => (float[b, 4, m, 16] y) {{
  keys_once = Concat<axis = 2>(past_k, k)
  values_once = Concat<axis = 2>(past_v, v)
  batch = Shape<end = 1>(x)
  length = Shape<start = 2, end = 3>(keys_once)
  past = Shape<start = 2, end = 3>(past_k)
  split = Concat<axis = 0>(batch, c2, c2, length, c16)
  merged = Concat<axis = 0>(batch, c4, length, c16)
  keys = Reshape(Expand(Unsqueeze(keys_once, c2), split), merged)
  values = Reshape(Expand(Unsqueeze(values_once, c2), split), merged)
  j = Range(Squeeze(c0), Squeeze(length), Squeeze(c1))
  i = Unsqueeze(Range(Squeeze(past), Squeeze(length), Squeeze(c1)), c1)
  real = Unsqueeze(Cast<to = 9>(Slice(padding, c0, length, c1)), middle)
  {rotation}
  scores = Mul(MatMul(q, Transpose<perm = [0, 1, 3, 2]>(keys)), quarter)
  {attention}
}}"""
GUARDED = "w = Softmax(Add(scores, mask)) y = MatMul(Where(IsNaN(w), zero, w), values)"
PLAIN = "y = MatMul(Softmax(Add(scores, mask)), values)"
CAUSAL = "And(LessOrEqual(j, i), real)"
WINDOW = f"And({CAUSAL}, Greater(j, Sub(i, c8)))"
TRIANGLE = "Slice(Slice(triangle, past, length, c2), c0, length, c3)"
# A square of the lowest float is cut twice, and the padding is assigned to a slice of all of it.
ASSIGNED = """
  width = Shape<start = 1>(padding)
  queries = Shape<start = 2, end = 3>(x)
  columns = Range(Squeeze(c0), Squeeze(width), Squeeze(c1))
  upper = Trilu(Expand(lowest, Concat<axis = 0>(queries, width)), Squeeze(c1))
  whole = Concat<axis = 0>(batch, c1, queries, width)
  future = Expand(Mul(upper, Cast<to = 1>(Greater(columns, i))), whole)
  sum = Add(future, Cast<to = 1>(Unsqueeze(padding, middle)))
  filled = Where(Equal(sum, zero), lowest, future)
  items = Unsqueeze(Range(Squeeze(c0), Squeeze(batch), Squeeze(c1)), inner)
  rows = Unsqueeze(Range(Squeeze(c0), Squeeze(queries), Squeeze(c1)), c1)
  places = Concat<axis = 4>(
      Unsqueeze(Expand(items, whole), c4), Unsqueeze(Expand(c0, whole), c4),
      Unsqueeze(Expand(rows, whole), c4), Unsqueeze(Expand(columns, whole), c4))
  mask = Slice(ScatterND(future, places, filled), c0, length, c3)
"""
CAUSAL_FORMS = {
    "sdpa": f"mask = Where({CAUSAL}, zero, never) {GUARDED}",
    "eager": f"mask = Where({CAUSAL}, zero, lowest) {PLAIN}",
    "billion": f"mask = Where({CAUSAL}, zero, billion) {PLAIN}",
    "window": f"mask = Where({WINDOW}, zero, lowest) {PLAIN}",
    "assigned": f"{ASSIGNED} {PLAIN}",
    "where": f"""mask = Where(real, zero, lowest)
        y = MatMul(Softmax(Add(Where({TRIANGLE}, scores, lowest), mask)), values)""",
    "masked_fill": f"y = MatMul(Softmax(Where(Not({TRIANGLE}), never, scores)), values)",
    "softcap": f"""mask = Where({WINDOW}, zero, lowest)
        y = MatMul(Softmax(Add(Mul(Tanh(Div(scores, cap)), cap), mask)), values)""",
}
OTHER_FORMS = {
    "small_penalty": f"mask = Where({CAUSAL}, zero, Neg(cap)) {PLAIN}",
    "prefix": f"mask = Where(Or({CAUSAL}, Less(j, c8)), zero, lowest) {PLAIN}",
    "only_future": f"mask = Where(GreaterOrEqual(j, i), zero, lowest) {PLAIN}",
    "twice_as_far": f"mask = Where(LessOrEqual(j, Mul(i, c2)), zero, lowest) {PLAIN}",
    "selected_padding": f"y = MatMul(Softmax(Where({CAUSAL}, scores, lowest)), values)",
}

ANGLES = "angles = Mul(Unsqueeze(Cast<to = 1>(positions), around), frequencies)"
HALVES = "turned = Concat<axis = 3>(Neg(Slice(x, c8, c16, c3)), Slice(x, c0, c8, c3))"
PAIRS = """turned = Reshape(Concat<axis = 4>(Unsqueeze(Neg(Slice(x, c1, c16, c3, c2)), c4),
                                             Unsqueeze(Slice(x, c0, c16, c3, c2), c4)), Shape(x))"""
TWICE = "both = Concat<axis = 3>(angles, angles)"
EACH_TWICE = "both = Reshape(Expand(Unsqueeze(angles, c4), c2), last_flat)"
TURN = "q = Add(Mul(x, Cos(both)), Mul(turned, Sin(both)))"
ROTATIONS = {
    "halves": (f"{ANGLES} {TWICE} {HALVES} {TURN}", True),
    "interleaved": (f"{ANGLES} {EACH_TWICE} {PAIRS} {TURN}", True),
    "table": (f"both = Unsqueeze(Gather(table, positions), c1) {HALVES} {TURN}", True),
    "unequal_angles": (f"{ANGLES} {EACH_TWICE} {HALVES} {TURN}", False),
    "no_negation": (f"{ANGLES} {TWICE} {HALVES.replace('Neg', 'Identity')} {TURN}", False),
}


def flattened(text):
    """ONNX's syntax has no nested calls, so each inner one gets a line and a name."""
    head, body = text.split("{", 1)
    lines, stack, word = [], [[]], ""
    for letter in body[:-1].replace(" = ", "="):
        is_attribute = word.count("<") > word.count(">")
        if is_attribute or letter not in "(), \n":
            word += letter
        elif letter == "(":
            stack.append([word])
            word = ""
        elif letter in ",)":
            stack[-1] += [word] if word else []
            word = ""
            if letter == ")":
                call, *operands = stack.pop()
                if len(stack) > 1:
                    stack[-1].append(f"t{len(lines)}")
                    call = f"t{len(lines)}={call}"
                lines.append(f"{call}({', '.join(operands)})")
    return head + "{\n" + "\n".join(lines) + "\n}"


def layer(attention, rotation="q = Identity(x)"):
    model = onnx.parser.parse_model(flattened(FRAME.format(attention=attention, rotation=rotation)))
    frequencies = np.float32(0.5) ** np.arange(8, dtype=np.float32)
    constants = {f"c{n}": np.array([n]) for n in (0, 1, 2, 3, 4, 8, 16)}
    axes = dict(middle=[1, 2], inner=[1, 2, 3], around=[1, 3], last_flat=[0, 0, 0, 16])
    numbers = dict(zero=0, quarter=0.25, cap=3, billion=-1e9, lowest=LOWEST, never=-np.inf)
    constants |= {name: np.array(x) for name, x in axes.items()}
    constants |= {name: np.float32(x) for name, x in numbers.items()}
    constants["frequencies"] = frequencies
    constants["table"] = np.tile(np.arange(50, dtype=np.float32)[:, None] * frequencies, 2)
    constants["triangle"] = np.tri(LONGEST, dtype=bool)[None, None]
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
    return model


def padded_feeds(queries, past):
    """The second item is padded so far that some queries have no key, and the third at its end."""
    rng = np.random.default_rng(queries)
    padding = np.ones((3, past + queries), np.int64)
    padding[1, : past + queries // 2] = padding[2, -3:] = 0
    lengths = dict(k=queries, v=queries, past_k=past, past_v=past)
    feeds = {x: rng.standard_normal((3, KEY_HEADS, n, SIZE), "f") for x, n in lengths.items()}
    feeds["x"] = rng.standard_normal((3, HEADS, queries, SIZE), "f")
    return feeds | {"padding": padding, "positions": rng.integers(50, size=(3, queries))}


def recognized(model):
    module = tinsmith.load(model)
    module.run_passes("simplify,recognize-decoders")
    return module


def check(model, sizes=((40, 0), (1, 300), (4, 9), (21, 150))):
    session = tinsmith.Session(tinsmith.compile(model), threads=2)
    for size in sizes:
        feeds = padded_feeds(*size)
        [result], [expected] = session.run(None, feeds), in_onnxruntime(model, feeds)
        np.testing.assert_allclose(result, expected, atol=1e-5, err_msg=str(size))
    return session


def computed_masks(module):
    """The ops, other than views, that have a number for each query and key."""
    ops = [x for x in module.walk() if x.results and x.name not in ("tin.broadcast", "tin.reshape")]
    shapes = [(op.name, op.results[0].shape[-2:]) for op in ops]
    return [
        name
        for name, shape in shapes
        if shape[:1] == ("m",) and isinstance(shape[-1], str) and len(shape) == 2
    ]


@pytest.mark.parametrize("form", CAUSAL_FORMS)
def test_a_causal_mask_becomes_limits(form):
    model = layer(CAUSAL_FORMS[form])
    assert computed_masks(tinsmith.load(model))
    module = recognized(model)
    [attention] = module.walk("tin.attention")
    assert attention.attributes["causal"]
    assert attention.attributes.get("window") == (8 if form in ("window", "softcap") else None)
    assert attention.operands[1].shape[1] == KEY_HEADS
    assert computed_masks(module) == []
    check(model)


@pytest.mark.parametrize("form", OTHER_FORMS)
def test_another_mask_stays(form):
    model = layer(OTHER_FORMS[form])
    assert not any(op.attributes["causal"] for op in recognized(model).walk("tin.attention"))
    check(model, [(21, 5), (2, 30)])


def test_a_mask_of_one_column_is_still_broadcast():
    model, feeds = layer(CAUSAL_FORMS["assigned"]), padded_feeds(3, 6)
    feeds["padding"] = np.array([[1], [0], [1]])
    # The frame's own use of the padding needs all of its columns.
    model = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(
        [name for name in feeds if name != "positions"], ["y"]
    )
    del feeds["positions"]
    [result] = tinsmith.Session(tinsmith.compile(model)).run(None, feeds)
    np.testing.assert_allclose(result, in_onnxruntime(model, feeds)[0], atol=1e-5)


def test_the_mask_of_a_window_must_have_all_its_columns():
    windowed = ASSIGNED.replace("Mul(upper, ", "Mul(lowest, ").replace(
        "Greater(columns, i)", "Or(Greater(columns, i), LessOrEqual(columns, Sub(i, c8)))"
    )
    model = layer(f"{windowed} {PLAIN}")
    [attention] = recognized(model).walk("tin.attention")
    assert attention.attributes["window"] == 8
    with pytest.raises(tinsmith.Error, match="a column for each of the 9 keys, but has 1"):
        check(model).run(None, padded_feeds(3, 6) | {"padding": np.ones((3, 1), np.int64)})


def test_a_constant_mask_becomes_limits():
    model, feeds = layer(CAUSAL_FORMS["window"]), padded_feeds(21, 5)
    for tensor in model.graph.input:
        for dim, extent in zip(
            tensor.type.tensor_type.shape.dim, feeds[tensor.name].shape, strict=True
        ):
            dim.dim_value = extent
    [attention] = recognized(model).walk("tin.attention")
    assert (attention.attributes["window"], attention.attributes["offset"]) == (8, (5,))
    check(model, [(21, 5)])


@pytest.mark.parametrize("seen", [CAUSAL, WINDOW], ids=["causal", "window"])
def test_the_attention_operator_finds_its_empty_rows_without_a_mask(seen):
    model = layer(f"y = Attention(q, keys, values, {seen})")
    assert computed_masks(recognized(model)) == []
    session = tinsmith.Session(tinsmith.compile(model))
    # The operator gives zeros for a row without keys, which ONNX Runtime's does not.
    spelt_out = layer(f"mask = Where({seen}, zero, never) {GUARDED}")
    for size in (30, 4), (2, 20):
        feeds = padded_feeds(*size)
        [expected] = in_onnxruntime(spelt_out, feeds)
        np.testing.assert_allclose(session.run(None, feeds)[0], expected, atol=1e-5)


@pytest.mark.parametrize("form", ROTATIONS)
def test_a_rotation_is_one_kernel(form):
    rotation, is_rotary = ROTATIONS[form]
    model = layer(CAUSAL_FORMS["sdpa"], rotation)
    found = [op.attributes["interleaved"] for op in recognized(model).walk("tin.rotary_embedding")]
    assert found == [form == "interleaved"] * is_rotary
    kernels = [kernel["name"] for kernel in check(model, [(9, 2)]).info()["kernels"]]
    assert not is_rotary or sum("neg" in name for name in kernels) == 1
