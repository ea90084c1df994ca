"""Models of one layer each, in floats and quantized, and the tools that run an NPU's files."""

import re
import zlib
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.parser
import tinsmith
from onnx import helper, numpy_helper
from onnx_engines import in_onnxruntime
from tinsmith.drivers import LiteRT, TosaReference

IMAGE = (1, 4, 9, 10)
REFERENCE = {"tflite": LiteRT(reference=True), "tosa": TosaReference()}


@dataclass(frozen=True)
class Layer:
    """Nodes from `x` and `z` to `y`. `w[4,3]` is a random weight, and `c[4]` a random constant."""

    nodes: str
    x: tuple = IMAGE
    z: tuple | None = None
    positive: bool = False
    #: The scale and the zero point that NPUs prescribe for an int8 result.
    fixed: tuple | None = None
    #: The quantized targets that cannot run it.
    lacking: str = ""
    #: That of the weight's output channels.
    axis: int = 0

    def random(self, name, shape):
        return np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape).astype("f4")

    def inputs(self):
        shapes = {"x": self.x} | ({} if self.z is None else {"z": self.z})
        arrays = [2 * self.random(name, shape) for name, shape in shapes.items()]
        return [np.asarray(abs(x) + 0.5 if self.positive else x + 0.3, "f4") for x in arrays]

    def model(self):
        constants = {}

        def constant(match):
            name = f"{match[1]}{len(constants)}"
            values = [float(part) for part in match[2].split(",") if part]
            constants[name] = (
                np.array(values, "i8")
                if match[1] == "i"
                else np.array(values, "f4").reshape(() if match[1] == "s" else -1)
                if match[1] in "fs"
                else self.random(name, [int(extent) for extent in values])
            )
            return name

        nodes = re.sub(r"\b([wcifs])\[(.*?)\]", constant, self.nodes)
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["" : 21]> g () => () {{ {nodes} }}'
        )
        for name, x in zip("xz", self.inputs(), strict=False):
            model.graph.input.append(helper.make_tensor_value_info(name, 1, x.shape))
        model.graph.output.add(name="y")
        model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
        return onnx.shape_inference.infer_shapes(model)

    def quantized(self, dtype, by_channel=True):
        """The model in QDQ form, with integer inputs and output, and inputs for it."""
        dtype, model, inputs = np.dtype(dtype), self.model(), self.inputs()
        [result] = in_onnxruntime(model, inputs)
        graph, code = model.graph, helper.np_dtype_to_tensor_dtype(dtype)
        before, feeds = [], []

        def convert(op, source, name, scale, zero, **attributes):
            parts = {f"{name}_scale": np.asarray(scale, "f4"), f"{name}_zero": zero}
            graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in parts.items())
            return helper.make_node(op, [source, *parts], [name], **attributes)

        for value, x in zip(graph.input, inputs, strict=True):
            scale, zero = covering(x, dtype)
            before.append(convert("DequantizeLinear", f"q{value.name}", value.name, scale, zero))
            value.name, value.type.tensor_type.elem_type = f"q{value.name}", code
            feeds.append(rounded(x, scale, zero))
        for tensor in [tensor for tensor in graph.initializer if re.match(r"w\d", tensor.name)]:
            name, weight = tensor.name, numpy_helper.to_array(tensor)
            others = tuple(i for i in range(weight.ndim) if i != self.axis or not by_channel)
            scale = abs(weight).max(others, keepdims=True) / 127
            zero = np.zeros(scale.squeeze().shape, "i1")
            if dtype == np.uint8 and not by_channel:
                scale, zero = covering(weight, dtype)
            levels = rounded(weight, scale, zero.flat[0])
            tensor.CopyFrom(numpy_helper.from_array(levels, f"q{name}"))
            before.append(
                convert("DequantizeLinear", f"q{name}", name, scale.squeeze(), zero, axis=self.axis)
            )
        after = []
        if result.dtype == np.float32:
            scale, zero = covering(result, dtype)
            if self.fixed:
                scale, zero = (2**-15, 0) if dtype == np.int16 else self.fixed
                zero = np.array(zero + (128 if dtype == np.uint8 else 0), dtype)
            after = [convert("QuantizeLinear", "y", "qy", scale, zero)]
            graph.output[0].name, graph.output[0].type.tensor_type.elem_type = "qy", code
        nodes = [*before, *graph.node, *after]
        del graph.node[:], graph.value_info[:]
        graph.node.extend(nodes)
        return model, feeds


def covering(array, dtype):
    limits = np.iinfo(dtype)
    low, high = min(array.min(), 0), max(array.max(), 0)
    if dtype == np.int16:
        return np.float32(max(high, -low) / limits.max), np.array(0, dtype)
    scale = np.float32((high - low) / 255)
    return scale, np.array(limits.min - round(low / scale), dtype)


def rounded(array, scale, zero):
    limits = np.iinfo(zero.dtype)
    return np.array(np.clip(np.rint(array / scale) + zero, limits.min, limits.max), zero.dtype)


def content(artifact):
    return artifact._file.content


def run_file(artifact, inputs):
    """In the reference kernels of the file's format."""
    return REFERENCE[artifact.info()["npu"]["format"]](content(artifact))(list(inputs))


def run_in_session(artifact, feeds):
    return tinsmith.Session(artifact, 1, drivers=REFERENCE).run(None, feeds)


def pool(op, attributes, **options):
    return Layer(f"y = {op}<{attributes}>(x)", **options)


def resize(mode, grid, factors, **options):
    attributes = f'mode="{mode}", coordinate_transformation_mode="{grid}"'
    return Layer(f"y = Resize<{attributes}>(x, , f[1,1,{factors}])", **options)


GATE = (2**-8, -128)
# Those without a table have only the activations that they list.
NO_TABLE = "verisilicon-int8 verisilicon-uint8 u55 int16"
PADS = "pads=[1,1,1,1]"
LAYERS = {
    "conv": Layer(f"y = Conv<{PADS}>(x, w[6,4,3,3], c[6])"),
    "conv-strided": Layer(f"y = Conv<{PADS}, strides=[2,2]>(x, w[6,4,3,3])"),
    "conv-uneven": Layer("y = Conv<pads=[0,2,1,0], strides=[3,1]>(x, w[6,4,2,4], c[6])"),
    "conv-dilated": Layer("y = Conv<pads=[2,3,2,3], dilations=[2,3]>(x, w[6,4,3,3], c[6])"),
    "conv-long-stride": Layer("y = Conv<pads=[2,2,2,2], strides=[4,4]>(x, w[6,4,5,5], c[6])"),
    "conv-grouped": Layer(f"y = Conv<{PADS}, group=2>(x, w[6,2,3,3], c[6])"),
    "conv-wide-groups": Layer("y = Conv<group=3>(x, w[6,20,1,1], c[6])", (1, 60, 3, 3)),
    "conv-1d": Layer("y = Conv<pads=[2,0], strides=[2]>(x, w[6,4,3], c[6])", (2, 4, 11)),
    "conv-relu6": Layer("a = Conv(x, w[6,4,1,1], c[6]) y = Clip(a, s[0], s[6])"),
    "conv-transposed": Layer(
        f"y = ConvTranspose<{PADS}, strides=[2,2]>(x, w[4,3,4,4], c[3])", axis=1
    ),
    "conv-after-pad": Layer(
        "a = Pad(x, i[0,0,2,2,0,0,2,2]) y = Conv<strides=[4,4]>(a, w[6,4,5,5])"
    ),
    "depthwise": Layer(f"a = Conv<{PADS}, group=4>(x, w[4,1,3,3], c[4]) y = Relu(a)"),
    "depthwise-multiplied": Layer("y = Conv<group=4>(x, w[8,1,3,3], c[8])"),
    "depthwise-long-stride": Layer("y = Conv<group=4, strides=[4,5]>(x, w[4,1,3,3])"),
    "gemm": Layer("y = Gemm<transB=1>(x, w[5,12], c[5])", (3, 12)),
    "matmul-weights": Layer("a = MatMul(x, w[10,7]) y = Add(a, c[7])", axis=1),
    "matmul": Layer("y = MatMul(x, z)", z=(1, 4, 10, 3), lacking="verisilicon-uint8"),
    "max-pool": pool("MaxPool", f"kernel_shape=[3,3], strides=[2,2], {PADS}"),
    "max-pool-ceil": pool("MaxPool", "kernel_shape=[3,3], strides=[2,2], ceil_mode=1"),
    "max-pool-dilated": pool("MaxPool", "kernel_shape=[3,2], dilations=[2,3]"),
    "max-pool-large": pool("MaxPool", "kernel_shape=[300,1]", x=(1, 2, 303, 2)),
    "average-pool": pool("AveragePool", "kernel_shape=[2,2], strides=[2,2]"),
    "average-pool-padded": pool("AveragePool", f"kernel_shape=[3,3], {PADS}"),
    "average-pool-uneven": pool("AveragePool", f"kernel_shape=[3,3], strides=[2,2], {PADS}"),
    "average-pool-counted": pool("AveragePool", f"kernel_shape=[3,3], {PADS}, count_include_pad=1"),
    "average-pool-large": pool("AveragePool", "kernel_shape=[9,9], pads=[4,4,4,4]"),
    "average-pool-long-stride": pool(
        "AveragePool", f"kernel_shape=[4,4], strides=[4,4], {PADS}, count_include_pad=1"
    ),
    "global-pool": Layer("y = GlobalAveragePool(x)"),
    "mean-last": Layer("y = ReduceMean(x, i[-1])"),
    "mean-long": Layer("y = ReduceMean(x, i[1])", (2, 5000)),
    "sum": Layer("y = ReduceSum<keepdims=0>(x, i[1,3])", lacking="verisilicon-uint8"),
    "largest": Layer("y = ReduceMax(x, i[2])"),
    "smallest": Layer("y = ReduceMin(x, i[0,1])"),
    "arg-max": Layer("y = ArgMax<axis=1>(x)", lacking="int16"),
    "arg-min": Layer("y = ArgMin<axis=3, keepdims=0>(x)", lacking="int16"),
    "softmax": Layer("y = Softmax(x)", (3, 1000), fixed=GATE, lacking="int16"),
    "softmax-channels": Layer("y = Softmax<axis=1>(x)", fixed=GATE),
    "add": Layer("y = Add(x, z)", z=IMAGE),
    "add-relu": Layer("a = Add(x, z) y = Relu(a)", z=(4, 1, 10)),
    "add-high-rank": Layer("y = Add(x, z)", (2, 3, 1, 4, 5), (2, 1, 6, 4, 1)),
    "sub": Layer("y = Sub(x, z)", z=(1, 4, 1, 1)),
    "mul": Layer("y = Mul(x, z)", z=(1, 4, 1, 1)),
    "mul-number": Layer("y = Mul(x, s[-0.37])"),
    "normalize": Layer("a = Sub(x, c[4,1,1]) y = Div(a, c[4,1,1])"),
    "min": Layer("y = Min(x, z)", z=IMAGE),
    "max-constant": Layer("y = Max(x, c[10])"),
    "prelu": Layer("y = PRelu(x, s[0.25])"),
    "prelu-channels": Layer("y = PRelu(x, c[4,1,1])"),
    "relu": Layer("y = Relu(x)"),
    "clip": Layer("y = Clip(x, s[0.5], s[2.5])"),
    "leaky-relu": Layer("y = LeakyRelu<alpha=0.1>(x)"),
    "sigmoid": Layer("y = Sigmoid(x)", fixed=GATE),
    "tanh": Layer("y = Tanh(x)", fixed=(2**-7, 0)),
    "silu": Layer("a = Sigmoid(x) y = Mul(x, a)"),
    "hard-swish": Layer("y = HardSwish(x)"),
    "hard-sigmoid": Layer("y = HardSigmoid(x)"),
    "gelu": Layer("y = Gelu(x)", lacking="verisilicon-int8 verisilicon-uint8 int16"),
    "elu": Layer("y = Elu(x)", lacking="verisilicon-uint8 int16"),
    "abs": Layer("y = Abs(x)", lacking="verisilicon-uint8"),
    "neg": Layer("y = Neg(x)"),
    "exp": Layer("y = Exp(x)", lacking="verisilicon-uint8"),
    "log": Layer("y = Log(x)", positive=True, lacking="verisilicon-uint8"),
    "rsqrt": Layer("a = Sqrt(x) y = Reciprocal(a)", positive=True, lacking="verisilicon-uint8"),
    "softplus": Layer("y = Softplus(x)", lacking=NO_TABLE),
    "erf": Layer("y = Erf(x)", lacking=NO_TABLE),
    "requantize": Layer("y = Identity(x)", fixed=GATE),
    "reshape": Layer("y = Reshape(x, i[2,3,2,3,10])"),
    "transpose": Layer("y = Transpose<perm=[3,1,0,2]>(x)"),
    "transpose-high-rank": Layer("y = Transpose<perm=[4,2,0,3,1]>(x)", (2, 3, 4, 5, 6)),
    "concat": Layer("y = Concat<axis=1>(x, z, x)", z=(1, 2, 9, 10)),
    "slice": Layer("y = Slice(x, i[1,2], i[3,9], i[1,3])"),
    "slice-strided": Layer("y = Slice(x, i[0,1,8], i[4,9,0], i[1,2,3], i[2,3,-2])"),
    "pad": Layer("y = Pad(x, i[0,1,2,0,0,0,1,3])"),
    "pad-number": Layer("y = Pad(x, i[0,0,2,0,0,0,1,3], s[1.5])"),
    "pad-reflect": Layer('y = Pad<mode="reflect">(x, i[0,2,3,0,0,1,2,0])'),
    "pad-edge": Layer('y = Pad<mode="edge">(x, i[0,0,2,1,0,0,1,3])'),
    "tile": Layer("y = Tile(x, i[1,2,3,1])"),
    "expand": Layer("y = Expand(x, i[3,4,5,6])", (1, 4, 1, 6)),
    "gather": Layer("y = Gather<axis=2>(x, i[3,0,-1,7,7,2])"),
    "space-to-depth": Layer("y = SpaceToDepth<blocksize=2>(x)", (1, 3, 4, 6)),
    "depth-to-space": Layer('y = DepthToSpace<blocksize=2, mode="CRD">(x)', (1, 8, 3, 5)),
    "resize-nearest": resize("nearest", "half_pixel", "2,2"),
    "resize-nearest-odd": resize("nearest", "half_pixel", "3,1.5"),
    "resize-linear": resize("linear", "half_pixel", "2,2"),
    "resize-asymmetric": resize("linear", "asymmetric", "4,4"),
    "resize-corners": resize("linear", "align_corners", "2,3"),
    "resize-cubic": resize("cubic", "half_pixel", "1,2"),
}

# What only targets with floats have.
FLOAT_LAYERS = {
    "div": Layer("y = Div(x, z)", z=(10,), positive=True),
    "pow": Layer("y = Pow(x, z)", z=IMAGE, positive=True),
    "sqrt": Layer("y = Sqrt(x)", positive=True),
    "waves": Layer("a = Sin(x) b = Cos(x) t = Tan(a) y = Sum(a, b, t)"),
    "rounding": Layer("a = Floor(x) b = Ceil(x) r = Round(x) g = Sign(x) y = Sum(a, b, r, g)"),
    "gelu-tanh": Layer('y = Gelu<approximate="tanh">(x)'),
    "log-softmax": Layer("y = LogSoftmax<axis=2>(x)"),
    "product": Layer("y = ReduceProd(x, i[1])"),
    "layer-norm": Layer("y = LayerNormalization(x, c[10], c[10])"),
    "instance-norm": Layer("y = InstanceNormalization(x, c[4], c[4])"),
    # LiteRT would compute the softmax in the memory of `b`.
    "overwritten": Layer(
        "a = Abs(x) b = Add(a, z) r = Reshape(b, i[4,90]) m = Softmax(r) "
        "t = Reshape(m, i[1,4,9,10]) y = Sub(t, b)",
        z=IMAGE,
    ),
    "where": Layer(
        "a = Less(x, z) b = GreaterOrEqual(x, s[1]) k = Xor(a, b) y = Where(k, x, z)", z=(10,)
    ),
    "casts": Layer("a = Cast<to=6>(x) b = Cast<to=9>(a) y = Cast<to=1>(b)"),
    "integers": Layer("a = Cast<to=6>(x) b = Mul(a, a) d = Max(b, a) y = Sub(d, a)"),
    "look-up": Layer("a = Cast<to=7>(z) y = Gather<axis=3>(x, a)", z=(2, 3)),
    "last-arg-max": Layer("a = Floor(x) y = ArgMax<axis=2, select_last_index=1>(a)"),
    "scalars": Layer("a = Mul(x, z) y = Relu(a)", (), ()),
    "constant": Layer("y = Identity(c[2,3])"),
}
