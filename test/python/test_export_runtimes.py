"""ONNX Runtime, with its defaults, runs what the exporter writes, also on empty tensors."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tinsmith
from onnx import numpy_helper
from onnx_engines import assert_same, in_onnxruntime, named
from round_trips import exported, operators, optimized, parse_model, random_inputs


def with_its_optimiser(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, named(model, inputs))


INTEGERS = ["i8", "ui8", "i16", "ui16", "i32", "ui32", "i64"]
# `T` is the type of `%a` and `%b`, `E` its element type, and `%c` holds booleans.
OPS = [
    *(f"tin.{op} %a : T" for op in ("abs", "neg", "sign", "relu")),
    *(f"tin.{op} %a, %b : T" for op in ("add", "sub", "mul", "min", "max")),
    "tin.clamp %a, %low, %high : T",
    "tin.select %c, %a, %b : (tensor<6xi1>, T, T) -> T",
    "tin.less_equal %a, %b : (T, T) -> tensor<6xi1>",
    "tin.scan <sum> %a axis 0 : T",
    "tin.pad <constant> %a, %one low <1> : (T, tensor<E>) -> tensor<8xE>",
    "tin.arg_reduce <max> %a axis 0 : T -> tensor<1xi64>",
    *(f"tin.reduce <{x}> %a axes [0] : T -> tensor<1xE>" for x in ("sum", "mean", "max", "min")),
]
OF_INTEGERS = [f"tin.{op} %a, %b : T" for op in ("shift_left", "shift_right", "div", "mod")]
OF_DOUBLES = [
    *("tin.hard_swish %a : T", "tin.silu %a : T", "tin.gelu %a {tanh} : T"),
    "tin.hard_sigmoid %a {alpha = 0.25 : f32, beta = 0.5 : f32} : T",
]


@pytest.mark.parametrize("opset", [13, 17, 24])
@pytest.mark.parametrize("element", [*INTEGERS, "f64"])
def test_each_op_runs_in_each_type(element, opset):
    ops = OPS + (OF_DOUBLES if element == "f64" else OF_INTEGERS)
    results = ", ".join(op.replace("->", ":").split(": ")[-1] for op in ops)
    point = ".0" if element == "f64" else ""
    lines = [
        f"func.func @main(%a: T, %b: T, %c: tensor<6xi1>) -> ({results}) {{",
        *(
            f"%{x} = tin.constant dense<{n}{point}> : tensor<E>"
            for x, n in (("one", 1), ("two", 2))
        ),
        "%low = tin.broadcast %one : tensor<E> -> T",
        "%high = tin.broadcast %two : tensor<E> -> T",
        *(f"%y{i} = {op}" for i, op in enumerate(ops)),
        f"return {', '.join(f'%y{i}' for i in range(len(ops)))} : {results} }}",
    ]
    module = tinsmith.parse("\n".join(lines).replace("T", "tensor<6xE>").replace("E", element))
    model = exported(module, opset)
    a, b, c = random_inputs(model)
    inputs = [a if element.startswith("u") else a - 2, b + 1, c]
    assert_same(
        with_its_optimiser(model, inputs), module.interpret(named(model, inputs)), atol=1e-7
    )


@pytest.mark.parametrize("opset", [12, 13, 17])
@pytest.mark.parametrize("node", ["Max(x, zero)", "Clip(x, zero)"])
def test_an_int64_is_clamped_at_zero(node, opset):
    graph = f"g (int64[3] x) => (int64[3] y) <int64 zero = {{0}}> {{ y = {node} }}"
    [y] = with_its_optimiser(optimized(parse_model(graph, opset)), [np.array([-2, 0, 2**40 + 1])])
    assert y.tolist() == [0, 0, 2**40 + 1]


@pytest.mark.parametrize("source", ["int32", "double", "float16"])
@pytest.mark.parametrize("norm", ["LayerNormalization(c, g, g)", "RMSNormalization(c, g)"])
def test_a_long_norm_may_follow_a_cast(norm, source):
    graph = f"g ({source}[2,8] x) => (float[2,8] y) {{ c = Cast<to=1>(x) y = {norm} }}"
    model = parse_model(graph, 23, g=(8,))
    inputs, written = random_inputs(model), exported(tinsmith.load(model), 13)
    assert_same(with_its_optimiser(written, inputs), in_onnxruntime(model, inputs), atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 64), (1, 64), (2, 8, 64)])
@pytest.mark.parametrize("scheme", ["int8-dynamic", "int8-weights", "int8-static"])
def test_a_quantized_model_runs_at_any_batch(scheme, shape):
    rng, sizes = np.random.default_rng(0), ",".join(["n", *map(str, shape[1:])])
    model = parse_model(
        f"""g (float[{sizes}] x) => (float[{sizes}] y) {{
              a = MatMul(x, w) c = Add(a, b) r = Relu(c) y = MatMul(r, w)
            }}""",
        b=(64,),
    )
    model.graph.initializer.append(
        numpy_helper.from_array(rng.standard_normal((64, 64), "f4"), "w")
    )
    x, module = rng.standard_normal(shape, "f4"), tinsmith.load(model)
    module.quantize([{"x": x}] if scheme == "int8-static" else None, scheme)
    [actual], [expected] = with_its_optimiser(exported(module), [x]), module.interpret({"x": x})
    if scheme == "int8-static" and "vnni" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("it runs, but without VNNI ONNX Runtime's int8 saturates")
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("graph", "sizes"),
    [
        ("(float[n,0,3] x) <int64[3] s = {2, 0, 3}> { y = Reshape<allowzero=1>(x, s) }", {"n": 5}),
        (
            """(float[n,0,3] x) <int64[2] t = {0, 5}> {
                 l = Shape<end=1>(x) s = Concat<axis=0>(l, t) y = Reshape<allowzero=1>(x, s) }""",
            {"n": 2},
        ),
        (
            """(float[n,h,w] x) <int64[3] order = {2, 0, 1}> {
                 a = Shape(x) s = Gather(a, order) y = Reshape<allowzero=1>(x, s) }""",
            {"n": 0, "h": 3, "w": 4},
        ),
        (
            """(float[n,h,4] x) <int64[3] f = {1, 2, 1}, int64[3] d = {1, 1, 2}> {
                 a = Shape(x) b = Mul(a, f) s = Div(b, d) y = Reshape(x, s) }""",
            {"n": 0, "h": 3},
        ),
        # The computed 0 copies `h`.
        (
            """(float[n,h,w] x) <int64[1] rest = {-1}, int64[1] one = {1}> {
                 l = Shape<start=2>(x) s = Concat<axis=0>(rest, l, one) y = Reshape(x, s) }""",
            {"n": 2, "h": 3, "w": 0},
        ),
    ],
)
def test_an_empty_tensor_keeps_its_shape(graph, sizes):
    model = parse_model("g " + graph.replace(" x) ", " x) => (float[?,?,?] y) ", 1))
    inputs = random_inputs(model, **sizes)
    assert_same(with_its_optimiser(optimized(model), inputs), in_onnxruntime(model, inputs))


def test_a_reshape_with_minus_one_needs_no_shape_arithmetic():
    model = parse_model(
        """g (float[n,3,h,w] x) => (float[n,3,?] y) <int64[3] s = {0, 3, -1}> {
             r = Reshape(x, s) y = Relu(r)
           }"""
    )
    assert operators(optimized(model)) == {"Reshape": 1, "Relu": 1}


def test_no_norm_is_left_to_read_an_empty_constant():
    """ONNX Runtime crashes on that."""
    model = parse_model("""g (float[1, 2, 0] x) => (float[1, 2, 0] y) <float[2] w = {1, 2}> {
        both = Concat<axis=2>(x, x) y = InstanceNormalization(both, w, w) }""")
    written = optimized(model)
    assert "InstanceNormalization" not in operators(written)
    assert in_onnxruntime(written, random_inputs(model))[0].shape == (1, 2, 0)
