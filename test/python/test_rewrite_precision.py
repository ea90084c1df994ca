"""Graphs on which a rewrite that looks like rounding would cost much more."""

import numpy as np
import onnx.reference
import pytest
import tinsmith
from onnx import numpy_helper
from onnx_engines import in_onnxruntime, named
from round_trips import operators, optimized, parse_model

RNG = np.random.default_rng(0)


def with_constants(graph, opset=21, **constants):
    model = parse_model(graph, opset)
    for name, value in constants.items():
        array = value if isinstance(value, np.ndarray) else np.array(value, "f4")
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def compiled(model, inputs, target="cpu", **options):
    artifact = tinsmith.compile(model, target, **options)
    return tinsmith.Session(artifact, 1).run(None, named(model, inputs))


def assert_kept(model, *inputs, rtol=1e-5):
    """Element by element, compiled and optimized."""
    [expected] = in_onnxruntime(model, inputs)
    for [actual] in (compiled(model, inputs), in_onnxruntime(optimized(model), inputs)):
        np.testing.assert_allclose(actual, expected, rtol, strict=True)


def error(actual, expected):
    return np.linalg.norm(actual.astype("f8") - expected) / np.linalg.norm(expected.astype("f8"))


@pytest.mark.parametrize(
    "ending", ["y = Log(g)", "y = Div(x, g)", "y = Reciprocal(g)", "y = Identity(g)"]
)
@pytest.mark.parametrize(
    "start",
    [
        "a = Add(x, one)",
        "h = Mul(x, half) a = Add(h, half)",
        "a = Conv(x, kernel, ones)",
        "a = ConvTranspose(x, kernel, ones)",
        "m = MatMul(x, same) a = Add(m, ones)",
    ],
)
def test_an_epsilon_is_not_merged_away(start, ending):
    same = np.eye(2, dtype="f4")
    model = with_constants(
        f"g (float[1,2,2] x) => (float[1,2,2] y) {{ {start} g = Add(a, eps) {ending} }}",
        **{"one": 1, "half": 0.5, "eps": 1e-8, "ones": [1, 1]},
        **{"same": same, "kernel": same[..., None]},
    )
    assert_kept(model, np.float32([[[-1, 0.5], [3, -1]]]))


def test_rounding_by_a_huge_number_stays_out_of_a_bias():
    model = with_constants(
        """g (float[1,1,4] x) => (float[1,1,4] y) {
             c = Conv(x, w) up = Add(c, huge) y = Sub(up, huge)
           }""",
        w=[[[1.1]]],
        huge=1.5 * 2**23,
    )
    assert_kept(model, np.float32([[[0.3, 1.2, -2.9, 7.1]]]))


_BODY = "body = b (int64 i, bool c, float[6] v) => (bool e, float[6] w) { e = Identity(c) %s }"
_BRANCHES = "then_branch = t () => (float[6] a) { %s }, else_branch = e () => (float[6] b) { %s }"


@pytest.mark.parametrize(
    "nodes",
    [
        "q = If<%s>(flag) y = Floor(q)" % (_BRANCHES % ("a = Div(x, d)", "b = Neg(x)")),
        "q = Div(x, d) y = If<%s>(flag)" % (_BRANCHES % ("a = Floor(q)", "b = Neg(q)")),
        "q = Loop<%s>(once, flag, x) y = Floor(q)" % (_BODY % "w = Div(v, d)"),
        # Only the second trip's Floor reads the quotient.
        "y = Loop<%s>(twice, flag, x)" % (_BODY % "f = Floor(v) w = Div(f, d)"),
        "q = Div(x, d) r = Reshape(q, row) m = MatMul(r, same) s = Squeeze(m) y = Floor(s)",
        "r = Reshape(x, row) m = MatMul(r, same) s = Squeeze(m) q = Div(s, d) y = Floor(q)",
        "s = Add(x, d) c = Clip(s, zero, wide) q = Div(c, wide) h = Add(q, q) y = Floor(h)",
        "q = Div(x, d) s = Sub(q, one) a = Abs(s) y = Sqrt(a)",
    ],
)
def test_a_quotient_is_exact_where_its_last_bit_is_read(nodes):
    model = with_constants(
        f"g (float[6] x, bool flag) => (float[6] y) {{ {nodes} }}",
        **{"d": 41, "wide": 82, "zero": 0, "one": 1, "same": np.eye(6, dtype="f4")},
        **{"once": np.array(1), "twice": np.array(2), "row": np.array([1, 6])},
    )
    assert_kept(model, np.float32([41, 82, 164, 287, 0, 40]), np.array(True))


def test_a_clamp_far_from_zero_is_no_hard_sigmoid():
    model = with_constants(
        "g (float[3] x) => (float[3] y) { s = Sub(x, far) c = Clip(s, zero, top) y = Div(c, top) }",
        **{"far": 1e6, "zero": 0, "top": 3},
    )
    assert_kept(model, np.float32([1e6, 1e6 + 1, 1e6 + 2.5]))


def test_a_batch_norm_far_from_zero_keeps_its_digits():
    model = with_constants(
        "g (float[4,1] x) => (float[4,1] y) { y = BatchNormalization<epsilon=0.0>(x, g, b, m, v) }",
        **{"g": [1], "b": [0], "m": [1e5], "v": [0.09]},
    )
    x = np.float32([[0.125], [-0.25], [0.5], [0]])
    np.testing.assert_allclose(compiled(model, [x + np.float32(1e5)])[0], x / 0.3, 1e-6)


@pytest.mark.parametrize("target", ["cpu", "tflite", "vulkan"])
@pytest.mark.parametrize(
    ("nodes", "white"),
    [
        ("a = Div(x, white) y = MatMul(a, w)", 32768),
        ("a = Div(x, white) y = MatMul(a, w)", np.geomspace(1, 32768, 64, dtype="f4")),
        ("a = MatMul(x, w) y = Div(a, white)", 32768),
    ],
)
def test_a_scale_leaves_weights_that_f16_holds(nodes, white, target, lavapipe):
    w, x = RNG.standard_normal((64, 64), "f4") / 500, RNG.random((8, 64), "f4") * white
    model = with_constants(f"g (float[8,64] x) => (float[8,64] y) {{ {nodes} }}", w=w, white=white)
    [actual] = compiled(model, [x], target, precision="f16")
    assert error(actual, in_onnxruntime(model, [x])[0]) < 3e-3


def test_a_small_output_keeps_its_digits_in_f16():
    w, x = RNG.standard_normal((64, 64), "f4") / 8, RNG.random((8, 64), "f4")
    model = with_constants(
        "g (float[8,64] x) => (float[8,64] y) { a = MatMul(x, w) y = Mul(a, units) }",
        w=w,
        units=np.geomspace(1e-8, 1, 64, dtype="f4"),
    )
    [actual] = compiled(model, [x], "tflite", precision="f16")
    assert error(actual[:, 0], in_onnxruntime(model, [x])[0][:, 0]) < 3e-3


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_a_scale_leaves_the_weights_of_an_f16_model_normal(operator):
    model = with_constants(
        f"g (float16[1,4,4] x) => (float16[1,4,4] y) {{ c = {operator}(x, w) y = Mul(c, s) }}",
        w=(RNG.standard_normal((4, 4, 1)) / 200).astype("f2"),
        s=np.array(2**-14, "f2"),
    )
    x = (RNG.random((1, 4, 4)) * 3e4).astype("f2")
    assert error(in_onnxruntime(optimized(model), [x])[0], in_onnxruntime(model, [x])[0]) < 3e-3


def test_ordinary_scales_and_dead_channels_still_fold():
    gamma = np.float32([1, 1e-9, 0.5, 0])
    model = with_constants(
        """g (float[1,4,5,5] x) => (int64[1,1,5,5] y) {
             a = Div(x, white) c = Conv(a, w, b) n = BatchNormalization(c, gamma, b, b, v)
             r = Relu(n) d = Conv(r, w) m = BatchNormalization(d, v, b, b, v) y = ArgMax<axis=1>(m)
           }""",
        **{"w": RNG.standard_normal((4, 4, 1, 1), "f4"), "b": RNG.standard_normal(4, "f4")},
        **{"white": 255, "gamma": gamma, "v": [1, 2, 3, 4]},
    )
    assert operators(optimized(model)) == {"Conv": 2, "Relu": 1, "ArgMax": 1}


def test_a_quantized_mask_leaves_the_other_term_alone():
    model = with_constants(
        """g (uint8[64] a, uint8[64] m) => (uint8[64] y) {
             x = DequantizeLinear(a, step, middle) fill = DequantizeLinear(m, huge, top)
             s = Add(x, fill) y = QuantizeLinear(s, step, middle)
           }""",
        **{"step": 0.05, "huge": 1e9 / 255},
        **{"middle": np.array(100, "u1"), "top": np.array(255, "u1")},
    )
    assert_kept(model, np.arange(0, 256, 4, "u1"), np.tile(np.uint8([255, 255, 255, 0]), 16))


def in_strict_f16(model, *inputs):
    """ONNX Runtime's CPU provider computes f16 in f32, and so would hide an overflow."""
    with np.errstate(all="ignore"):
        return onnx.reference.ReferenceEvaluator(model).run(None, named(model, inputs))[0]


def test_a_norm_that_is_spelt_out_does_not_overflow_f16():
    model = with_constants(
        "g (float16[1,4] x) => (float16[1,4] y) { y = LayerNormalization(x, g) }",
        g=np.ones(4, "f2"),
    )
    actual = in_strict_f16(optimized(model, opset=13), np.float16([[-900, 900, -900, 900]]))
    np.testing.assert_allclose(actual, [[-1, 1, -1, 1]], 1e-3)


def test_attention_that_is_spelt_out_does_not_overflow_f16():
    model = with_constants(
        """g (float16[1,2,4] q, float16[1,4,2] k, float16[1,2,4] v) => (float16[1,2,4] y) {
             a = Mul(q, s) b = Mul(k, s) p = MatMul(a, b) w = Softmax(p) y = MatMul(w, v)
           }""",
        s=np.array(0.25, "f2"),
    )
    q, v = np.full((1, 2, 4), 200, "f2"), np.ones((1, 2, 4), "f2")
    np.testing.assert_array_equal(in_strict_f16(optimized(model), q, q.reshape(1, 4, 2), v), v)


_QUANT_TYPES = """!q = tensor<4x!quant.uniform<i8:f32, 1.0>>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = quant.qcast %x : tensor<4xf32> to !q
  %y = quant.dcast %q : !q to tensor<4xf32>
  return %y : tensor<4xf32>
}"""


@pytest.mark.parametrize(
    "passes",
    [
        *("simplify-algebra", "recognize-ops", "canonicalize"),
        "func.func(lower-quant-types,raise-quant-types,canonicalize)",
    ],
)
def test_no_pass_drops_the_rounding_of_quantized_types(passes):
    module = tinsmith.parse(_QUANT_TYPES)
    module.run_passes(passes)
    [y] = module.interpret({"input0": np.float32([0.3, 1.7, 500, -500])})
    assert y.tolist() == [0, 2, 127, -128]
