// Writes a graph of the npu dialect as a TFLite file of built-in ops.
#include "TfliteTypes.h"

#include "tinsmith/Dialect/Tin/IR/Float16Range.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

namespace fb = tflite;
using fb::Op;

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

/// Smaller constants are not worth an op that widens them.
constexpr int64_t kLeastF16Weights = 256;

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

bool isOfKind(Operation *op, ArrayRef<Kind> kinds) {
  return op && llvm::is_contained(kinds, kindOf(op));
}

bool mayWorkInPlace(Operation *op) {
  return isOfKind(op, {Kind::Reshape, Kind::Add, Kind::Sub, Kind::Mul, Kind::Div, Kind::Clamp,
                       Kind::Softmax}) &&
         Tensor(op->getResult(0)).size() > 1;
}

/// An op that reads it twice is there twice.
SmallVector<Operation *> readersOf(Value x) {
  return llvm::filter_to_vector(x.getUsers(), std::not_fn(llvm::IsaPred<ops::ReturnOp>));
}

/// Whether an operand is a bias that TFLite wants scales for.
bool isScaledBias(OpOperand &use) {
  return isWeighted(use.getOwner()) && use.getOperandNumber() == 2 &&
         dataEncodingOf(use.getOwner()).isQuantized();
}

/// A tensor of the file.
struct Entry {
  Ints shape;
  Encoding encoding;
  std::string name;
  Array data;
  std::vector<float> scales;
  int64_t scaledAxis = 0;
};

class Writer {
public:
  Writer(ops::GraphOp graph, bool storesF16) : graph(graph), storesF16(storesF16) {}

  std::string run(StringRef producer) {
    buffers.push_back(fb::CreateBuffer(file));
    for (auto [i, input] : llvm::enumerate(graph.inputValues()))
      portNames[input] = file.claim(graph.inputName(i));
    for (auto [i, output] : llvm::enumerate(graph.outputValues()))
      portNames[output] = file.claim(graph.outputName(i));
    for (Value input : graph.inputValues())
      positions[input] = tensor(entryOf(input));
    for (Operation &op : graph.getBody()->without_terminator())
      if (!positions.contains(op.getResult(0)))
        add(&op);

    auto [inputs, inputPorts] = ports(graph.inputValues(), &ops::GraphOp::inputName);
    auto [outputs, outputPorts] = ports(graph.outputValues(), &ops::GraphOp::outputName);
    std::vector subgraphs{
        fb::CreateSubgraphDirect(file, &tensors, &inputs, &outputs, &operators, "main")};
    std::vector signatures{
        fb::CreateSignatureDirect(file, &inputPorts, &outputPorts, "serving_default")};
    std::vector<Offset<fb::Metadata>> metadata;
    auto note = [&](StringRef key, StringRef text) {
      metadata.push_back(fb::CreateMetadataDirect(file, key.data(), uint32_t(buffers.size())));
      buffers.push_back(fb::CreateBuffer(file, file.aligned(text.data(), text.size())));
    };
    if (std::string roles = PortRoles::of(graph).str(); !roles.empty())
      note(PortRoles::kKey, roles);
    if (Target target = targetOf(graph); target.npu.isMicro || target.npu.isEthos())
      note(kForMicroKey, "1");
    std::vector<Offset<fb::Code>> table;
    table.reserve(codes.size());
    for (auto [op, version] : codes)
      table.push_back(fb::CreateCode(file, int8_t(std::min(int(op), INT8_MAX)), 0, version, op));
    fb::FinishModelBuffer(
        file, fb::CreateModelDirect(file, 3, &table, &subgraphs, producer.str().c_str(), &buffers,
                                    metadata.empty() ? nullptr : &metadata, &signatures));
    return file.bytes();
  }

private:
  /// The clamp that is written as the op's fused activation, or null.
  static ops::ClampOp activationAfter(Operation *op) {
    bool fuses =
        op->hasOneUse() && (isWeighted(op) || isOfKind(op, {Kind::Add, Kind::Sub, Kind::Mul}));
    return fuses ? dyn_cast<ops::ClampOp>(*op->user_begin()) : nullptr;
  }

  /// Before it lets an op overwrite its input, LiteRT counts the readers of that tensor and of the
  /// first that had its memory, but not of those in between. It would overwrite this one's input.
  static bool needsCopy(Operation *op) {
    Operation *reader = op->hasOneUse() ? *op->user_begin() : nullptr;
    if (!isa<ops::ReshapeOp>(op) || !reader || isa<ops::ReturnOp, ops::ReshapeOp>(reader))
      return false;
    Value input = op->getOperand(0);
    while (input.getDefiningOp<ops::ReshapeOp>() && readersOf(input).size() == 1)
      input = input.getDefiningOp()->getOperand(0);
    return readersOf(input).size() > 1 && mayWorkInPlace(input.getDefiningOp()) &&
           mayWorkInPlace(reader);
  }

  std::pair<std::vector<int32_t>, std::vector<Offset<fb::Port>>>
  ports(ValueRange side, std::string (ops::GraphOp::*nameAt)(size_t)) {
    std::vector<int32_t> indices;
    std::vector<Offset<fb::Port>> named;
    for (auto [i, port] : llvm::enumerate(side)) {
      indices.push_back(positions[port]);
      named.push_back(fb::CreatePort(file, file.CreateString((graph.*nameAt)(i)), indices.back()));
    }
    return {indices, named};
  }

  std::string claimName(Kind kind, Location location) {
    SmallVector<StringRef> nodes = tin::nodeNames(location);
    return file.claim(nodes.empty()            ? nameOf(kind).str()
                      : kind == Kind::Constant ? (nodes.front() + "/constant").str()
                                               : nodes.back().str());
  }

  Entry entryOf(Tensor x) {
    return {Ints(x.shape()),
            x.encoding(),
            portNames.contains(x) ? portNames[x] : claimName(kindOf(x.getDefiningOp()), x.getLoc()),
            x.isConstant() ? x.data() : Array(),
            x.scales(),
            x.scaledAxis().value_or(0)};
  }

  int32_t bias(Operation *reader) {
    Entry entry = entryOf(reader->getOperand(2));
    entry.scales = biasScalesOf(reader);
    return tensor(entry);
  }

  int32_t tensor(const Entry &entry) {
    uint32_t buffer = 0;
    if (const Array &data = entry.data) {
      StringRef bytes(reinterpret_cast<const char *>(data.bytes()), data.byteSize());
      auto [known, isNew] = bufferOf.try_emplace(bytes, buffers.size());
      if (isNew)
        buffers.push_back(fb::CreateBuffer(file, file.aligned(bytes.data(), bytes.size())));
      stored.push_back(data);
      buffer = known->second;
    }
    Offset<fb::Quantization> quantization;
    if (!entry.scales.empty()) {
      std::vector<int64_t> zeros(entry.scales.size(), entry.encoding.zeroPoint);
      quantization =
          fb::CreateQuantizationDirect(file, &entry.scales, &zeros, int(entry.scaledAxis));
    }
    Type element = entry.encoding.element;
    auto types = typesIn(element.getContext());
    auto type = llvm::find_if(types, [&](auto one) { return one.second == element; });
    expect(type != types.end(), "TFLite has no ", nameOf(element));
    auto shape = file.integers(entry.shape);
    tensors.push_back(fb::CreateTensor(file, shape, type->first, buffer,
                                       file.CreateString(entry.name), quantization));
    return int32_t(tensors.size()) - 1;
  }

  int32_t parameter(Location owner, ArrayRef<int64_t> values, ArrayRef<int64_t> shape) {
    Array data(shape, IntegerType::get(graph.getContext(), 32));
    llvm::copy(values, data.mutableValues<int32_t>().begin());
    return tensor({Ints(shape), {data.elementType()}, claimName(Kind::Constant, owner), data});
  }

  int32_t fillOf(ops::PadOp pad) {
    Tensor y = pad.getResult();
    Encoding encoding = y.encoding();
    Array fill({}, encoding.element);
    fill.setFloat(0,
                  encoding.isQuantized() ? double(encoding.level(pad.getFill())) : pad.getFill());
    return tensor({{}, encoding, file.claim("constant"), fill, y.scales()});
  }

  /// What TFLite takes as further inputs.
  std::vector<int32_t> parameters(Operation *op) {
    using List = std::vector<int32_t>;
    Tensor x = op->getOperand(0), y = op->getResult(0);
    auto list = [&](ArrayRef<int64_t> values) {
      return parameter(op->getLoc(), values, values.size());
    };
    auto byAxis = [&](auto each) { return list(Ints(llvm::map_range(llvm::seq(x.rank()), each))); };
    auto pads = [&](auto pad) {
      Ints both;
      for (auto [low, high] : llvm::zip_equal(pad.getLow(), pad.getHigh()))
        both.append({low, high});
      return parameter(op->getLoc(), both, {x.rank(), 2});
    };
    return llvm::TypeSwitch<Operation *, List>(op)
        .Case([&](ops::ReduceOp reduce) { return List{list(reduce.getAxes())}; })
        .Case([&](ops::TransposeOp transpose) { return List{list(transpose.getPermutation())}; })
        .Case([&](ops::ReverseOp reverse) { return List{list(reverse.getAxis())}; })
        .Case([&](ops::ArgReduceOp choice) {
          return List{parameter(op->getLoc(), choice.getAxis(), {})};
        })
        .Case([&](ops::CumulativeSumOp) { return List{parameter(op->getLoc(), 1, {})}; })
        .Case<ops::TopKOp, ops::SegmentOp>([&](Operation *) {
          return List{parameter(op->getLoc(), y.extent(isa<ops::TopKOp>(op)), {})};
        })
        .Case([&](ops::ReshapeOp) { return List{list(y.shape())}; })
        .Case([&](ops::SliceOp slice) {
          ArrayRef<int64_t> starts = slice.getStarts(), steps = slice.getSteps();
          auto end = [&](int64_t i) { return starts[i] + (y.extent(i) - 1) * steps[i] + 1; };
          return kindOf(op) == Kind::Slice ? List{list(starts), list(y.shape())}
                                           : List{list(starts), byAxis(end), list(steps)};
        })
        .Case([&](ops::PadOp pad) {
          return kindOf(op) == Kind::Pad ? List{pads(pad)} : List{pads(pad), fillOf(pad)};
        })
        .Case([&](ops::MirrorPadOp pad) { return List{pads(pad)}; })
        .Case([&](ops::TileOp) {
          return List{byAxis([&](int64_t i) { return y.extent(i) / x.extent(i); })};
        })
        .Case<ops::ResizeNearestOp, ops::ResizeLinearOp>(
            [&](Operation *) { return List{list(y.shape().slice(1, 2))}; })
        .Default(List());
  }

  std::pair<fb::Kind, Offset<void>> options(Operation *op, fb::Activation activation) {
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
      return {fb::Kind::ResizeBilinear,
              fb::CreateBilinearOptions(file, corners, halfPixel).Union()};
    default:
      return {};
    }
  }

  void addOperator(std::pair<Op, int> code, const std::vector<int32_t> &inputs,
                   const std::vector<int32_t> &outputs,
                   std::pair<fb::Kind, Offset<void>> table = {}) {
    if (!llvm::is_contained(codes, code))
      codes.push_back(code);
    operators.push_back(fb::CreateOperatorDirect(file, llvm::find(codes, code) - codes.begin(),
                                                 &inputs, &outputs, table.first, table.second.o));
  }

  /// Other constants are few, and a sum does not average their rounding away.
  static bool fitsInF16(Tensor x) {
    auto takesAsWeight = [](Operation *reader) {
      return isa<ops::ConvOp, ops::FullyConnectedOp, ops::MatMulOp, ops::GatherOp>(reader);
    };
    if (!x.isConstant() || !x.encoding().isFloat() || x.size() < kLeastF16Weights || x.rank() < 2 ||
        !llvm::all_of(x.getUsers(), takesAsWeight))
      return false;
    // Each output has its own row, which must keep its digits whatever the others hold.
    Array data = x.data();
    int64_t each = x.size() / x.extent(0);
    return llvm::all_of(llvm::seq(x.extent(0)), [&](int64_t row) {
      return tin::fitsFloat16(
          Array({each}, data.elementType(), &data.values<float>()[row * each], nullptr));
    });
  }

  void addInF16(Tensor weight) {
    Entry narrow = entryOf(weight);
    Array data =
        std::exchange(narrow.data, Array(weight.shape(), Float16Type::get(graph.getContext())));
    narrow.encoding = {narrow.data.elementType()};
    for (auto [i, value] : llvm::enumerate(data.values<float>()))
      narrow.data.setFloat(int64_t(i), value);
    int32_t input = tensor(narrow);
    positions[weight] =
        tensor({narrow.shape, weight.encoding(), claimName(Kind::Constant, weight.getLoc())});
    addOperator({Op::DEQUANTIZE, 3}, {input}, {positions[weight]});
  }

  /// As a slice of all of it.
  void addCopy(Tensor x) {
    Location unknown = UnknownLoc::get(graph.getContext());
    std::vector inputs{positions[x], parameter(unknown, Ints(x.rank(), 0), x.rank()),
                       parameter(unknown, x.shape(), x.rank())};
    positions[x] =
        tensor({Ints(x.shape()), x.encoding(), claimName(Kind::Slice, unknown), {}, x.scales()});
    addOperator(codeOf(Kind::Slice, x.encoding()), inputs, {positions[x]});
  }

  void addConstant(Tensor x) {
    if (storesF16 && fitsInF16(x))
      addInF16(x);
    else if (x.hasOneUse() && isScaledBias(*x.use_begin()))
      positions[x] = bias(*x.user_begin());
    else
      positions[x] = tensor(entryOf(x));
  }

  void add(Operation *op) {
    if (isa<ops::ConstantOp>(op))
      return addConstant(op->getResult(0));
    ops::ClampOp clamp = activationAfter(op);
    Tensor y = (clamp ? clamp : op)->getResult(0);
    int32_t result = positions[y] = tensor(entryOf(y));
    std::vector<int32_t> inputs;
    // A bias that is shared has other scales for each reader.
    for (OpOperand &use : op->getOpOperands())
      inputs.push_back(isScaledBias(use) && !use.get().hasOneUse() ? bias(op)
                                                                   : positions[use.get()]);
    llvm::append_range(inputs, parameters(op));
    std::vector outputs{result};
    // These two have a further result, which nothing reads.
    auto unread = [&](ArrayRef<int64_t> shape, Encoding encoding) {
      return tensor({Ints(shape), encoding, claimName(kindOf(op), op->getLoc())});
    };
    if (isa<ops::TopKOp>(op))
      outputs.insert(outputs.begin(), unread(y.shape(), dataEncodingOf(op)));
    if (isa<ops::SuppressOp>(op)) {
      Array zero({}, dataEncodingOf(op).element);
      inputs.insert(inputs.begin() + 2, parameter(op->getLoc(), y.size(), {}));
      inputs.push_back(tensor({{}, dataEncodingOf(op), file.claim("constant"), zero}));
      outputs.push_back(unread({}, y.encoding()));
    }
    addOperator(codeOf(op), inputs, outputs,
                options(op, clamp ? activationOf(clamp) : fb::Activation::NONE));
    if (needsCopy(op))
      addCopy(y);
  }

  ops::GraphOp graph;
  bool storesF16;
  FlatWriter file;
  DenseMap<Value, std::string> portNames;
  DenseMap<Value, int32_t> positions;
  /// Keeps the keys of `bufferOf` alive.
  std::vector<Array> stored;
  DenseMap<StringRef, uint32_t> bufferOf;
  std::vector<std::pair<Op, int>> codes;
  std::vector<Offset<fb::Buffer>> buffers;
  std::vector<Offset<fb::Tensor>> tensors;
  std::vector<Offset<fb::Operator>> operators;
};

} // namespace

std::string writeTflite(ops::GraphOp graph, StringRef producer, bool storesF16) {
  expect(targetOf(graph).npu.isWrittenAsTflite(), "the graph is for ", graph.getTarget(),
         "; run npu-legalize with another target");
  expectWritable(graph);
  return Writer(graph, storesF16).run(producer);
}

} // namespace tinsmith::npu
