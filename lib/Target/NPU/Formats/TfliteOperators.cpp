// The built-in operator of TFLite that each op is, with its version and its options.
#include "TfliteOperators.h"

using namespace mlir;

namespace tinsmith::npu {

namespace fb = tflite;
using fb::Op;

namespace {

/// An op, and the versions in which it learned int8 and int16.
struct Builtin {
  Kind kind;
  Op op;
  int int8 = 1, int16 = 1;
};

constexpr Builtin kBuiltins[] = {
    {Kind::Conv, Op::CONV_2D, 3, 4},
    {Kind::Depthwise, Op::DEPTHWISE_CONV_2D, 3, 5},
    {Kind::FullyConnected, Op::FULLY_CONNECTED, 4, 7},
    {Kind::MatMul, Op::BATCH_MATMUL, 2, 3},
    {Kind::MaxPool, Op::MAX_POOL_2D, 2, 3},
    {Kind::AveragePool, Op::AVERAGE_POOL_2D, 2, 3},
    {Kind::Mean, Op::MEAN, 2, 3},
    {Kind::Sum, Op::SUM, 2, 2},
    {Kind::Product, Op::REDUCE_PROD},
    {Kind::Largest, Op::REDUCE_MAX, 2, 3},
    {Kind::Smallest, Op::REDUCE_MIN, 2, 3},
    {Kind::ArgMax, Op::ARG_MAX, 2},
    {Kind::ArgMin, Op::ARG_MIN, 2},
    {Kind::CumulativeSum, Op::CUMSUM},
    {Kind::Softmax, Op::SOFTMAX, 2, 3},
    {Kind::LogSoftmax, Op::LOG_SOFTMAX, 2},
    {Kind::TopK, Op::TOPK_V2},
    {Kind::Suppress, Op::NON_MAX_SUPPRESSION_V4},
    {Kind::Segment, Op::UNSORTED_SEGMENT_SUM},
    {Kind::Reshape, Op::RESHAPE},
    {Kind::Transpose, Op::TRANSPOSE, 2, 5},
    {Kind::Concat, Op::CONCATENATION, 2, 3},
    {Kind::Slice, Op::SLICE, 2, 4},
    {Kind::StridedSlice, Op::STRIDED_SLICE, 2, 2},
    {Kind::Reverse, Op::REVERSE_V2, 3},
    {Kind::Pad, Op::PAD, 2, 3},
    {Kind::PadWith, Op::PADV2, 2, 3},
    {Kind::MirrorPad, Op::MIRROR_PAD, 2, 3},
    {Kind::Tile, Op::TILE, 3},
    {Kind::Gather, Op::GATHER, 2, 4},
    {Kind::SpaceToDepth, Op::SPACE_TO_DEPTH, 2},
    {Kind::DepthToSpace, Op::DEPTH_TO_SPACE, 2},
    {Kind::ResizeNearest, Op::RESIZE_NEAREST_NEIGHBOR, 3, 4},
    {Kind::ResizeLinear, Op::RESIZE_BILINEAR, 3, 4},
    {Kind::Quantize, Op::QUANTIZE},
    {Kind::Dequantize, Op::DEQUANTIZE, 2, 3},
    {Kind::Requantize, Op::QUANTIZE},
    {Kind::Cast, Op::CAST},
    {Kind::BitCast, Op::BITCAST},
    {Kind::Clamp, Op::RELU, 2, 3},
    {Kind::Add, Op::ADD, 2, 3},
    {Kind::Sub, Op::SUB, 2, 5},
    {Kind::Mul, Op::MUL, 3, 4},
    {Kind::Div, Op::DIV},
    {Kind::Pow, Op::POW},
    {Kind::Mod, Op::FLOOR_MOD},
    {Kind::Min, Op::MINIMUM, 2, 4},
    {Kind::Max, Op::MAXIMUM, 2, 4},
    {Kind::PRelu, Op::PRELU},
    {Kind::Equal, Op::EQUAL},
    {Kind::Less, Op::LESS},
    {Kind::LessEqual, Op::LESS_EQUAL},
    {Kind::And, Op::LOGICAL_AND},
    {Kind::Or, Op::LOGICAL_OR},
    {Kind::Xor, Op::BITWISE_XOR},
    {Kind::Select, Op::SELECT_V2},
    {Kind::Not, Op::LOGICAL_NOT},
    {Kind::Abs, Op::ABS, 2, 3},
    {Kind::Neg, Op::NEG},
    {Kind::Sign, Op::SIGN},
    {Kind::Floor, Op::FLOOR},
    {Kind::Ceil, Op::CEIL},
    {Kind::Round, Op::ROUND},
    {Kind::Sqrt, Op::SQRT},
    {Kind::Rsqrt, Op::RSQRT, 2, 3},
    {Kind::Exp, Op::EXP, 2, 2},
    {Kind::Log, Op::LOG, 2, 2},
    {Kind::Sin, Op::SIN},
    {Kind::Cos, Op::COS},
    {Kind::Tanh, Op::TANH, 2, 3},
    {Kind::Sigmoid, Op::LOGISTIC, 2, 3},
    {Kind::HardSwish, Op::HARD_SWISH},
    {Kind::LeakyRelu, Op::LEAKY_RELU, 1, 2},
    {Kind::Elu, Op::ELU},
    {Kind::Gelu, Op::GELU, 2},
};

} // namespace

fb::Activation activationOf(ops::ClampOp clamp) {
  return clamp.getLow() < 0     ? fb::Activation::RELU_N1_TO_1
         : clamp.getHigh() == 6 ? fb::Activation::RELU6
                                : fb::Activation::RELU;
}

std::pair<Op, int> codeOf(Kind kind, Encoding input) {
  const Builtin *builtin =
      llvm::find_if(kBuiltins, [&](const Builtin &one) { return one.kind == kind; });
  expect(builtin != std::end(kBuiltins), "TFLite has no ", nameOf(kind));
  Type type = input.element;
  return {builtin->op, type.isSignlessInteger(8) ? builtin->int8
                       : type.isInteger(16)      ? builtin->int16
                                                 : 1};
}

std::pair<Op, int> codeOf(Operation *op) {
  Tensor x = op->getOperand(0);
  auto [code, version] = codeOf(kindOf(op), x.encoding());
  auto needs = [&](bool applies, int least) { version = std::max(version, applies ? least : 1); };
  needs(isa<ops::ConvOp>(op) && Tensor(op->getOperand(1)).extent(3) != x.extent(3), 6);
  needs(isa<ops::DepthwiseOp>(op) && windowOf(op).dilations != Ints{1, 1}, 2);
  needs(gridOf(op) != Grid::Asymmetric, 3);
  constexpr Op kClamps[] = {Op::RELU, Op::RELU, Op::RELU_N1_TO_1, Op::RELU6};
  if (auto clamp = dyn_cast<ops::ClampOp>(op))
    code = kClamps[int(activationOf(clamp))];
  if (auto segment = dyn_cast<ops::SegmentOp>(op); segment && segment.getKind() != Kind::Sum)
    code = segment.getKind() == Kind::Product   ? Op::UNSORTED_SEGMENT_PROD
           : segment.getKind() == Kind::Largest ? Op::UNSORTED_SEGMENT_MAX
                                                : Op::UNSORTED_SEGMENT_MIN;
  return {code, code == Op::RELU_N1_TO_1 ? 1 : version};
}

std::pair<fb::Kind, Offset<void>> optionsOf(FlatWriter &file, Operation *op,
                                            fb::Activation activation) {
  Kind kind = kindOf(op);
  Tensor x = op->getOperand(0), y = op->getResult(0);
  Geometry w = windowOf(op);
  auto padding = w.isPadded() ? fb::Padding::SAME : fb::Padding::VALID;
  auto number = [&](int64_t value) { return fb::CreateIntOptions(file, int(value)).Union(); };
  auto flags = [&](bool first, bool second = false) {
    return fb::CreateFlagOptions(file, first, second).Union();
  };
  bool corners = gridOf(op) == Grid::Corners, halfPixel = gridOf(op) == Grid::HalfPixel;
  switch (kind) {
  case Kind::Conv:
    return {fb::Kind::Conv, fb::CreateConvOptions(file, padding, w.strides[1], w.strides[0],
                                                  activation, w.dilations[1], w.dilations[0])
                                .Union()};
  case Kind::Depthwise:
    return {fb::Kind::Depthwise,
            fb::CreateDepthwiseOptions(file, padding, w.strides[1], w.strides[0],
                                       y.extent(3) / x.extent(3), activation, w.dilations[1],
                                       w.dilations[0])
                .Union()};
  case Kind::MaxPool:
  case Kind::AveragePool:
    return {fb::Kind::Pool, fb::CreatePoolOptions(file, padding, w.strides[1], w.strides[0],
                                                  w.kernel[1], w.kernel[0])
                                .Union()};
  case Kind::FullyConnected:
  case Kind::Mul:
  case Kind::Div:
    return {kind == Kind::Mul   ? fb::Kind::Mul
            : kind == Kind::Div ? fb::Kind::Div
                                : fb::Kind::FullyConnected,
            fb::CreateActivationOptions(file, activation).Union()};
  case Kind::Add:
  case Kind::Sub:
    return {kind == Kind::Add ? fb::Kind::Add : fb::Kind::Sub,
            fb::CreateSumOptions(file, activation, false).Union()};
  case Kind::MatMul:
    return {fb::Kind::BatchMatMul, flags(false)};
  case Kind::Mean:
  case Kind::Sum:
  case Kind::Product:
  case Kind::Largest:
  case Kind::Smallest:
    return {fb::Kind::Reducer, flags(/*keeps the axes*/ true)};
  case Kind::ArgMax:
  case Kind::ArgMin:
    return {kind == Kind::ArgMax ? fb::Kind::ArgMax : fb::Kind::ArgMin,
            fb::CreateTypeOptions(file, fb::Type::INT32).Union()};
  case Kind::CumulativeSum: {
    auto sums = cast<ops::CumulativeSumOp>(op);
    return {fb::Kind::Cumsum, flags(sums.getExclusive(), sums.getReverse())};
  }
  case Kind::Softmax:
    return {fb::Kind::Softmax, fb::CreateFloatOptions(file, 1).Union()};
  case Kind::LeakyRelu:
    return {fb::Kind::LeakyRelu,
            fb::CreateFloatOptions(file, float(cast<ops::UnaryOp>(op).getAlpha())).Union()};
  case Kind::Gelu:
    return {fb::Kind::Gelu, flags(cast<ops::UnaryOp>(op).getAlpha() != 0)};
  case Kind::Concat:
    return {fb::Kind::Concat, number(cast<ops::ConcatOp>(op).getAxis())};
  case Kind::Gather:
    return {fb::Kind::Gather, number(x.rank() - 2)};
  case Kind::SpaceToDepth:
    return {fb::Kind::SpaceToDepth, number(cast<ops::ReorgOp>(op).getBlock())};
  case Kind::DepthToSpace:
    return {fb::Kind::DepthToSpace, number(cast<ops::ReorgOp>(op).getBlock())};
  case Kind::StridedSlice:
    return {fb::Kind::StridedSlice, fb::CreateOptions(file).Union()};
  case Kind::MirrorPad:
    return {fb::Kind::MirrorPad, fb::CreateOptions(file).Union()};
  case Kind::ResizeNearest:
    return {fb::Kind::ResizeNearest, flags(corners, halfPixel)};
  case Kind::ResizeLinear:
    return {fb::Kind::ResizeBilinear, fb::CreateBilinearOptions(file, corners, halfPixel).Union()};
  default:
    return {};
  }
}

} // namespace tinsmith::npu
