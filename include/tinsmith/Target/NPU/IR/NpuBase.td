// The npu dialect, its types and attributes, and the classes that its ops share.
#ifndef NPU_BASE
#define NPU_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Npu_Dialect : Dialect {
  let name = "npu";
  // Many of its ops have the names of tin's.
  let cppNamespace = "::tinsmith::npu::ops";
  let summary = "Graphs as NPUs take them";
  let description = [{
    Shapes are static, images have their channels last, and integers of 8 and 16 bits carry their
    scale and zero point: `tensor<1x8x8x3x!quant.uniform<i8:f32, 0.5:-3>>`. An op computes on the
    real numbers that its operands stand for, and rounds to its result's type, which saturates.

    A *tensor* holds f32, i1, i32 or i64, or quantized i8, u8 or i16. *Weights* are f32 or quantized
    to 8 bits, and may have a scale for each output. *Numbers* are f32, f64, i32 or i64.

    The dialect holds more than any one target takes: any rank, any padding, any activation.
    `npu-legalize` rewrites a graph until its target takes every op. Five unit attributes steer it,
    and pass from an op to those that replace it:

    | attribute | meaning |
    |---|---|
    | `npu.robust` | The result must be right even where the target's kernel is not: for a NaN, a huge angle, a negative root, or between the entries of a coarse table. |
    | `npu.keeps_infinity` | With `npu.robust`: an infinite result must not become the largest float. |
    | `npu.exact` | A quotient, mean or root must be exact where it is a whole number. |
    | `npu.small` | Its integers are below 2^22 in size, so floats hold them, and their quotients, exactly. |
    | `npu.on_cpu` | The op is left to the CPU kernels of the TFLite interpreter. Only this one stays on a legal op. |

    In a graph for dynamic shapes, the types have one set of sizes, and `npu.extents` has the formulas:
    on each op for its result, and on the graph for the inputs.
  }];
  let dependentDialects = ["::mlir::quant::QuantDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

// Each case is a name in C++ and a keyword.
class Npu_Enum<string name, string summary, list<list<string>> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::tinsmith::npu";
}

// The rows of the table of capabilities, in its order. The kinds of one op are neighbours.
def Npu_Kind : Npu_Enum<"Kind", "an operator of an NPU", [
  ["Constant", "constant"], ["Conv", "conv"], ["Depthwise", "depthwise"],
  ["FullyConnected", "fully_connected"], ["MatMul", "matmul"], ["MaxPool", "max_pool"],
  ["AveragePool", "average_pool"],
  ["Mean", "mean"], ["Sum", "sum"], ["Product", "product"], ["Largest", "largest"],
  ["Smallest", "smallest"], ["ArgMax", "arg_max"], ["ArgMin", "arg_min"],
  ["CumulativeSum", "cumulative_sum"], ["Softmax", "softmax"], ["LogSoftmax", "log_softmax"],
  ["LayerNorm", "layer_norm"], ["TopK", "top_k"], ["Suppress", "suppress"], ["Segment", "segment"],
  ["Reshape", "reshape"], ["Transpose", "transpose"], ["Concat", "concat"], ["Slice", "slice"],
  ["StridedSlice", "strided_slice"], ["Reverse", "reverse"], ["Pad", "pad"],
  ["PadWith", "pad_with"], ["MirrorPad", "mirror_pad"], ["Tile", "tile"], ["Gather", "gather"],
  ["Take", "take"], ["SpaceToDepth", "space_to_depth"], ["DepthToSpace", "depth_to_space"],
  ["ResizeNearest", "resize_nearest"], ["ResizeLinear", "resize_linear"], ["Resample", "resample"],
  ["Quantize", "quantize"], ["Dequantize", "dequantize"], ["Requantize", "requantize"],
  ["Cast", "cast"], ["BitCast", "bit_cast"], ["Table", "table"], ["Clamp", "clamp"],
  ["Add", "add"], ["Sub", "sub"], ["Mul", "mul"], ["Div", "div"], ["Pow", "pow"], ["Mod", "mod"],
  ["Rem", "rem"], ["Min", "min"], ["Max", "max"], ["PRelu", "prelu"], ["Equal", "equal"], ["Less", "less"],
  ["LessEqual", "less_equal"], ["And", "and"], ["Or", "or"], ["Xor", "xor"],
  ["ShiftLeft", "shift_left"], ["ShiftRight", "shift_right"],
  ["Select", "select"],
  ["Not", "not"], ["Abs", "abs"], ["Neg", "neg"], ["Sign", "sign"], ["Floor", "floor"],
  ["Ceil", "ceil"], ["Round", "round"], ["Sqrt", "sqrt"], ["Rsqrt", "rsqrt"],
  ["Reciprocal", "reciprocal"], ["Exp", "exp"], ["Log", "log"], ["Erf", "erf"], ["Sin", "sin"],
  ["Cos", "cos"], ["Tan", "tan"], ["Tanh", "tanh"], ["Sigmoid", "sigmoid"], ["Silu", "silu"],
  ["Softplus", "softplus"], ["HardSwish", "hard_swish"], ["LeakyRelu", "leaky_relu"],
  ["HardSigmoid", "hard_sigmoid"], ["Elu", "elu"], ["Gelu", "gelu"],
  ["Asin", "asin"], ["Acos", "acos"], ["Atan", "atan"],
  ["Sinh", "sinh"], ["Cosh", "cosh"], ["Asinh", "asinh"], ["Acosh", "acosh"], ["Atanh", "atanh"]]>;

def Npu_Grid : Npu_Enum<"Grid", "where the pixels of a resized image lie in the original", [
  ["Asymmetric", "asymmetric"], ["HalfPixel", "half_pixel"], ["Corners", "corners"]]>;

def Npu_FindingAttr : AttrDef<Npu_Dialect, "Finding"> {
  let mnemonic = "finding";
  let summary = "A part of the model that does not run on the NPU, and why";
  let description = [{
    `#npu.finding<"erf", ["gelu/Erf"], "ethos-u55-128 has no erf of int8">` has the tin op, the
    model's nodes and the reason.
  }];
  let parameters = (ins "::mlir::StringAttr":$op, "::mlir::ArrayAttr":$nodes,
                        "::mlir::StringAttr":$reason);
  let assemblyFormat = "`<` $op `,` $nodes `,` $reason `>`";
  let genVerifyDecl = 1;
}

def Npu_Int : TypedSignlessIntegerAttrBase<I64, "int64_t", "integer"> {
  let convertFromStorage = "$_self.getInt()";
}
def Npu_Real : FloatAttrBase<F64, "real number"> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

class Npu_TensorOf<string role, string what>
    : Type<CPred<"::tinsmith::npu::canServeAs($_self, ::tinsmith::npu::Role::" # role # ")">,
           "static tensor of " # what>;

def Npu_Tensor : Npu_TensorOf<"Activation", "f32, f64, i1, i32, i64, or i8, u8 or i16 with one scale">;
def Npu_Weights : Npu_TensorOf<"Weights", "f32, or 8 bits with one scale or one for each output">;
def Npu_Numbers : Npu_TensorOf<"Numbers", "f32, f64, i32 or i64">;

class Npu_Op<string mnemonic, list<Trait> traits = []> : Op<Npu_Dialect, mnemonic, traits>;

// A pure op with one result. `before` and `after` are what its text has around the operands.
class Npu_TensorOp<string mnemonic, dag inputs, string after = "", string before = "">
    : Npu_Op<mnemonic, [Pure]> {
  let arguments = inputs;
  let results = (outs Npu_Tensor:$result);
  let assemblyFormat =
    before # " operands " # after # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

// An op of one tensor.
class Npu_MapOp<string mnemonic, dag attributes = (ins), string after = "">
    : Npu_TensorOp<mnemonic, !con((ins Npu_Tensor:$input), attributes), after>;

// Several rows of the table, which differ only in their kind.
class Npu_FamilyOp<string mnemonic, dag inputs, string after = "">
    : Npu_TensorOp<mnemonic, !con((ins Npu_Kind:$kind), inputs), after, "$kind">;

def Npu_Window {
  dag attributes = (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                        DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high);
  string format = "`strides` $strides `dilations` $dilations `pads` $low $high";
}

class Npu_WeightedOp<string mnemonic, dag attributes = (ins), string after = "">
    : Npu_TensorOp<mnemonic,
                   !con((ins Npu_Tensor:$input, Npu_Weights:$weights, Npu_Numbers:$bias), attributes),
                   after>;

class Npu_ConvolutionOp<string mnemonic>
    : Npu_WeightedOp<mnemonic, Npu_Window.attributes, Npu_Window.format>;

class Npu_PoolOp<string mnemonic, dag attributes = (ins), string after = "">
    : Npu_MapOp<mnemonic, !con((ins DenseI64ArrayAttr:$kernel), Npu_Window.attributes, attributes),
                !strconcat("`kernel` $kernel ", Npu_Window.format, after)>;

#endif
