"""Small graphs through `optimize`: which nodes come out, and that they compute the same."""

from collections import Counter

import pytest
import tinsmith
from round_trips import assert_equivalent, exported, operators, optimized, parse_model

SIZES = ({"n": 1, "h": 7, "w": 8}, {"n": 3, "h": 10, "w": 13})


def case(graph, nodes, opset=17, **weights):
    return pytest.param(parse_model(graph, opset, **weights), nodes, id=graph.split()[0])


CASES = [
    case(
        """heads (float[n,h,8] x) => (float[n,h,2,4] y) <int64[2] tail = {2, 4}> {
             lead = Shape<end = 2>(x) shape = Concat<axis = 0>(lead, tail) y = Reshape(x, shape)
           }""",
        "Reshape",
    ),
    case(
        """unmerge (float[n,h,4] x) => (float[n,h,4] y) <int64[2] rows = {-1, 4}> {
             flat = Reshape(x, rows) p = MatMul(flat, m) s = Shape(x) y = Reshape(p, s)
           }""",
        "Flatten MatMul Shape Reshape",
        m=(4, 4),
    ),
    case(
        """bias (float[n,h,4] x) => (float[n,h,4] y) {
             s = Shape(x) wide = Expand(b, s) y = Add(x, wide)
           }""",
        "Add",
        b=(4,),
    ),
    case(
        """fill (float[n,h] x) => (float[n,h] y) {
             s = Shape(x) y = ConstantOfShape<value = float[1] {2}>(s)
           }""",
        "Shape Expand",
    ),
    case(
        """head (float[n,3,h,w] x) => (float[n,5] y) {
             p = GlobalAveragePool(x) f = Flatten(p) m = MatMul(f, k) y = Add(m, b)
           }""",
        "ReduceMean Gemm",
        k=(3, 5),
        b=(5,),
    ),
    case(
        """excite (float[n,3,h,w] x) => (float[n,3,h,w] y) {
             p = ReduceMean<axes = [2, 3]>(x) y = Mul(x, p)
           }""",
        "GlobalAveragePool Mul",
    ),
    case(
        """transposed (float[4,n] a, float[h,4] b) => (float[n,h] y) {
             p = Transpose(a) q = Transpose(b) y = MatMul(p, q)
           }""",
        "Gemm",
    ),
    case(
        """last (float[n,h,4] x) => (float[n,4] y) {
             i = Constant<value = int64 {-1}>() y = Gather<axis = 1>(x, i)
           }""",
        "Gather",
    ),
    case(
        """halves (float[n,6] x) => (float[n,3] y)
             <int64[1] zero = {0}, int64[1] three = {3}, int64[1] six = {6}, int64[1] axis = {1}> {
             a = Slice(x, zero, three, axis) b = Slice(x, three, six, axis) y = Sub(b, a)
           }""",
        "Split Sub",
    ),
    case(
        """strides (float[n,h] x) => (float[n,?] y, float[n,?] z, float[n,h] r)
             <int64[1] one = {1}, int64[1] end = {2000000000}, int64[1] two = {2},
              int64[1] back = {-1}, int64[1] front = {-2000000000}> {
             y = Slice(x, one, end, one, two) z = Slice(x, one, back, one)
             r = Slice(x, back, front, one, back)
           }""",
        "Slice Slice Slice",
    ),
    case(
        """positions (float[n,h] x) => (int64[h] y) <int64 zero = {0}, int64 one = {1}> {
             s = Shape(x) length = Gather(s, one) y = Range(zero, length, one)
           }""",
        "Shape Gather Range",
    ),
    case(
        """same (float[n,2,h,w] x) => (float[n,3,?,?] y) {
             c = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, k)
             b = BatchNormalization(c, g, t, m, v)
             y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(b)
           }""",
        "Conv MaxPool",
        k=(3, 2, 3, 3),
        **dict.fromkeys("gtmv", (3,)),
    ),
    case(
        """decoder (float[n,4,h,w] x) => (float[n,6,?,?] y) <float[4] scales = {1, 1, 2, 2}> {
             c = ConvTranspose<strides = [2, 2], group = 2>(x, k)
             b = BatchNormalization(c, g, t, m, v) i = InstanceNormalization(b, g, t)
             p = PRelu(i, slope) y = Resize<mode = "linear">(p, "", scales)
           }""",
        "ConvTranspose InstanceNormalization PRelu Resize",
        k=(4, 3, 3, 3),
        slope=(6, 1, 1),
        **dict.fromkeys("gtmv", (6,)),
    ),
    case(
        """upsample (float[n,2,h,w] x) => (float[n,2,?,?] y) <float[4] scales = {1, 1, 2, 3}> {
             y = Upsample<mode = "linear">(x, scales)
           }""",
        "Upsample",
        opset=9,
    ),
    case(
        """recurrent (float[h,n,3] x) => (float[h,1,n,2] y)
             <int64[1] one = {1}, int64[1] two = {2}> {
             b = Shape<start = 1, end = 2>(x) s = Concat<axis = 0>(one, b, two)
             z = ConstantOfShape(s) y = LSTM<hidden_size = 2>(x, k, r, "", "", z, z)
           }""",
        "LSTM",
        k=(1, 8, 3),
        r=(1, 8, 2),
    ),
    case(
        """einsum (float[n,h,4] a, float[n,w,4] b) => (float[w,h] y) {
             y = Einsum<equation = "nhk,nwk->wh">(a, b)
           }""",
        "Einsum",
    ),
    case(
        """norm (float[n,h,8] x) => (float[n,h,8] y) <float two = {2}, float e = {0.001}> {
             m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) p = Pow(d, two)
             v = ReduceMean<axes = [-1]>(p) q = Add(v, e) s = Sqrt(q) z = Div(d, s)
             t = Mul(z, g) y = Add(t, b)
           }""",
        "LayerNormalization",
        g=(8,),
        b=(8,),
    ),
    case(
        """gelu (float[n,h] x) => (float[n,h] y)
             <float root = {1.41421356}, float one = {1}, float half = {0.5}> {
             a = Div(x, root) e = Erf(a) s = Add(e, one) m = Mul(x, s) y = Mul(m, half)
           }""",
        "Gelu",
        opset=20,
    ),
    case(
        """attention (float[n,2,h,4] q, float[n,2,w,4] k, float[n,2,w,4] v, float[h,w] mask)
             => (float[n,2,h,4] y) <float scale = {0.5}> {
             t = Transpose<perm = [0, 1, 3, 2]>(k) p = MatMul(q, t) s = Mul(p, scale)
             m = Add(s, mask) a = Softmax(m) y = MatMul(a, v)
           }""",
        "Attention",
        opset=23,
    ),
    case(
        """projections (float[2,5,8] x) => (float[2,5,2,4] y) <int64[4] s = {2, 5, 2, 4}> {
             p = MatMul(x, u) q = Add(p, b) r = Reshape(q, s) a = Softmax(r)
             d = MatMul(x, v) e = Add(d, b) f = Reshape(e, s) g = Softmax(f) y = Mul(a, g)
           }""",
        "Flatten Gemm Gemm Reshape Reshape Softmax Softmax Mul",
        u=(8, 8),
        v=(8, 8),
        b=(8,),
    ),
    case(
        """quantized (float[n,2,h,w] x) => (float[n,h,w,2] y) <float s = {0.1}, uint8 z = {7}> {
             q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
             y = Transpose<perm = [0, 2, 3, 1]>(d)
           }""",
        "QuantizeLinear DequantizeLinear Transpose",
    ),
    case(
        """found (float[n,h] x) => (float[?] y) <int64[1] one = {1}> {
             r = Relu(x) i = NonZero(r) s = Shape<start = 1>(i) y = ConstantOfShape(s)
           }""",
        "Relu NonZero Shape Expand",
    ),
    case(
        """ports (float[n] x) => (float[n] a, float[n] b, float[n] c, float[n] x, float[2] k2) {
             a = Relu(x) b = Relu(x) c = Identity(x) k2 = Neg(k)
           }""",
        "Relu Identity Identity",
        k=(2,),
    ),
]


@pytest.mark.parametrize(("model", "nodes"), CASES)
def test_nodes_at_its_own_opset(model, nodes):
    result = optimized(model)
    assert operators(result) == Counter(nodes.split())
    assert result.opset_import == model.opset_import
    for sizes in SIZES:
        assert_equivalent(result, model, **sizes)


@pytest.mark.parametrize("opset", [11, 13, 18, 24])
@pytest.mark.parametrize(("model", "nodes"), CASES)
def test_other_opsets(model, nodes, opset):
    result = optimized(model, opset=opset)
    assert result.opset_import[0].version == opset
    for sizes in SIZES:
        assert_equivalent(result, model, **sizes)


@pytest.mark.parametrize(("model", "nodes"), CASES)
def test_without_whole_nodes_or_passes(model, nodes):
    if "NonZero" in nodes or "LSTM" in nodes:
        module = tinsmith.optimize(model, passes=())
    else:
        module = tinsmith.load(model)
    result = exported(module, opset=18)
    for sizes in SIZES:
        assert_equivalent(result, model, **sizes)


def test_squeeze_without_axes_still_depends_on_the_batch():
    model = parse_model("g (float[n,1,4] x) => (int64[?] y) { s = Squeeze(x) y = Shape(s) }")
    for n in (1, 2):
        assert_equivalent(optimized(model), model, n=n)
