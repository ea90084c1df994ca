// Writes a graph as a TFLite file of built-in ops.
#include "FlatFile.h"
#include "tflite_generated.h"

#include "tinsmith/Dialect/Tin/IR/Float16Range.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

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
    {Kind::Clamp, Op::RELU, 2, 3},
    {Kind::Add, Op::ADD, 2, 3},
    {Kind::Sub, Op::SUB, 2, 5},
    {Kind::Mul, Op::MUL, 3, 4},
    {Kind::Div, Op::DIV},
    {Kind::Pow, Op::POW},
    {Kind::Min, Op::MINIMUM, 2, 4},
    {Kind::Max, Op::MAXIMUM, 2, 4},
    {Kind::PRelu, Op::PRELU},
    {Kind::Equal, Op::EQUAL},
    {Kind::Less, Op::LESS},
    {Kind::LessEqual, Op::LESS_EQUAL},
    {Kind::And, Op::LOGICAL_AND},
    {Kind::Or, Op::LOGICAL_OR},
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
constexpr int64_t kLeastHalfWeights = 256;

std::vector<std::pair<fb::Type, Type>> typesIn(MLIRContext *context) {
  Builder b(context);
  return {{fb::Type::FLOAT32, b.getF32Type()}, {fb::Type::FLOAT16, b.getF16Type()},
          {fb::Type::INT32, b.getI32Type()},   {fb::Type::UINT8, b.getIntegerType(8, false)},
          {fb::Type::INT64, b.getI64Type()},   {fb::Type::BOOL, b.getI1Type()},
          {fb::Type::INT16, b.getI16Type()},   {fb::Type::INT8, b.getI8Type()}};
}

fb::Activation activationOf(const Node &clamp) {
  return clamp.bounds.low < 0     ? fb::Activation::RELU_N1_TO_1
         : clamp.bounds.high == 6 ? fb::Activation::RELU6
                                  : fb::Activation::RELU;
}

std::pair<Op, int> codeOf(const Node &node) {
  const Builtin *builtin =
      llvm::find_if(kBuiltins, [&](const Builtin &one) { return one.kind == node.kind; });
  expect(builtin != std::end(kBuiltins), "TFLite has no ", nameOf(node.kind));
  const Node &x = *node.inputs[0];
  Type type = x.encoding.element;
  int version = type.isSignlessInteger(8) ? builtin->int8 : type.isInteger(16) ? builtin->int16 : 1;
  auto needs = [&](bool applies, int least) { version = std::max(version, applies ? least : 1); };
  needs(node.kind == Kind::Conv && node.inputs[1]->shape[3] != x.shape[3], 6);
  needs(node.kind == Kind::Depthwise && node.window.dilations != Ints{1, 1}, 2);
  needs(node.grid != Grid::Asymmetric, 3);
  constexpr Op kClamps[] = {Op::RELU, Op::RELU, Op::RELU_N1_TO_1, Op::RELU6};
  Op op = node.kind == Kind::Clamp ? kClamps[int(activationOf(node))] : builtin->op;
  return {op, op == Op::RELU_N1_TO_1 ? 1 : version};
}

bool mayWorkInPlace(const Node &node) {
  return node.size() > 1 && llvm::is_contained({Kind::Reshape, Kind::Add, Kind::Sub, Kind::Mul,
                                                Kind::Div, Kind::Clamp, Kind::Softmax},
                                               node.kind);
}

class Writer {
public:
  Writer(const Graph &graph, bool halfWeights) : graph(graph), halfWeights(halfWeights) {}

  std::string run(StringRef producer) {
    buffers.push_back(fb::CreateBuffer(file));
    for (const Port &port : llvm::concat<const Port>(graph.inputs, graph.outputs))
      portNames[port.node] = file.claim(port.name);
    for (const Node &node : graph.nodes)
      for (const Node *input : node.inputs)
        readers[input].push_back(&node);
    findActivations();
    for (const Node &node : graph.nodes)
      if (!positions.contains(&node))
        add(node);

    auto [inputs, inputPorts] = ports(graph.inputs);
    auto [outputs, outputPorts] = ports(graph.outputs);
    std::vector subgraphs{
        fb::CreateSubgraphDirect(file, &tensors, &inputs, &outputs, &operators, "main")};
    std::vector signatures{
        fb::CreateSignatureDirect(file, &inputPorts, &outputPorts, "serving_default")};
    std::vector<Offset<fb::Code>> table;
    table.reserve(codes.size());
    for (auto [op, version] : codes)
      table.push_back(fb::CreateCode(file, int8_t(std::min(int(op), INT8_MAX)), 0, version, op));
    fb::FinishModelBuffer(file,
                          fb::CreateModelDirect(file, 3, &table, &subgraphs, producer.str().c_str(),
                                                &buffers, /*metadata=*/nullptr, &signatures));
    return file.bytes();
  }

private:
  void findActivations() {
    for (const Node &node : graph.nodes)
      if (const Node *input = node.kind == Kind::Clamp ? node.inputs[0] : nullptr;
          input && readers[input].size() == 1 && !portNames.contains(input) &&
          llvm::is_contained(
              {Kind::Conv, Kind::Depthwise, Kind::FullyConnected, Kind::Add, Kind::Sub, Kind::Mul},
              input->kind))
        activations[input] = &node;
  }

  /// Before it lets an op overwrite its input, LiteRT counts the readers of that tensor and of the
  /// first that had its memory, but not of those in between. It would overwrite this one's input.
  bool needsCopy(const Node &node) {
    if (node.kind != Kind::Reshape || portNames.contains(&node) || readers[&node].size() != 1)
      return false;
    const Node *input = node.inputs[0], *reader = readers[&node].front();
    while (input->kind == Kind::Reshape && readers[input].size() == 1)
      input = input->inputs[0];
    return readers[input].size() > 1 && mayWorkInPlace(*input) && mayWorkInPlace(*reader) &&
           reader->kind != Kind::Reshape;
  }

  std::pair<std::vector<int32_t>, std::vector<Offset<fb::Port>>> ports(ArrayRef<Port> side) {
    std::vector<int32_t> indices;
    std::vector<Offset<fb::Port>> named;
    for (const Port &port : side) {
      indices.push_back(positions[port.node]);
      named.push_back(fb::CreatePort(file, file.CreateString(port.name), indices.back()));
    }
    return {indices, named};
  }

  std::string nameFor(const Node &node) {
    if (portNames.contains(&node))
      return portNames[&node];
    auto nodes = node.location ? tin::nodeNames(node.location) : SmallVector<StringRef>();
    return file.claim(nodes.empty()       ? nameOf(node.kind).str()
                      : node.isConstant() ? (nodes.front() + "/constant").str()
                                          : nodes.back().str());
  }

  int32_t tensor(const Node &node) {
    uint32_t buffer = 0;
    if (const Array &data = node.data) {
      StringRef bytes(reinterpret_cast<const char *>(data.bytes()), data.byteSize());
      auto [entry, isNew] = bufferOf.try_emplace(bytes, buffers.size());
      if (isNew)
        buffers.push_back(fb::CreateBuffer(file, file.aligned(bytes.data(), bytes.size())));
      stored.push_back(data);
      buffer = entry->second;
    }
    Offset<fb::Quantization> quantization;
    if (node.encoding.isQuantized()) {
      bool byChannel = !node.channelScales.empty();
      auto scales = byChannel ? node.channelScales : std::vector{node.encoding.scale};
      std::vector<int64_t> zeros(scales.size(), node.encoding.zeroPoint);
      quantization =
          fb::CreateQuantizationDirect(file, &scales, &zeros, byChannel ? int(node.ints[0]) : 0);
    }
    auto types = typesIn(node.encoding.element.getContext());
    auto type = llvm::find_if(types, [&](auto one) { return one.second == node.encoding.element; });
    expect(type != types.end(), "TFLite has no ", nameOf(node.encoding.element));
    auto shape = file.integers(node.shape);
    tensors.push_back(fb::CreateTensor(file, shape, type->first, buffer,
                                       file.CreateString(nameFor(node)), quantization));
    return int32_t(tensors.size()) - 1;
  }

  int32_t parameter(const Node &owner, ArrayRef<int64_t> values, ArrayRef<int64_t> shape) {
    Array data(shape, IntegerType::get(owner.encoding.element.getContext(), 32));
    llvm::copy(values, data.mutableValues<int32_t>().begin());
    return tensor({.kind = Kind::Constant,
                   .shape = Ints(shape),
                   .encoding = {data.elementType()},
                   .data = data,
                   .location = owner.location});
  }

  /// What TFLite takes as further inputs.
  std::vector<int32_t> parameters(const Node &node) {
    const Node &x = *node.inputs[0];
    auto list = [&](ArrayRef<int64_t> values) { return parameter(node, values, values.size()); };
    auto byAxis = [&](auto each) { return Ints(llvm::map_range(llvm::seq(x.rank()), each)); };
    auto pads = [&] {
      Ints both;
      for (auto [low, before, after] : llvm::zip_equal(node.ints, x.shape, node.shape))
        both.append({low, after - before - low});
      return parameter(node, both, {x.rank(), 2});
    };
    switch (node.kind) {
    case Kind::Mean:
    case Kind::Sum:
    case Kind::Product:
    case Kind::Largest:
    case Kind::Smallest:
    case Kind::Transpose:
    case Kind::Reverse:
      return {list(node.ints)};
    case Kind::ArgMax:
    case Kind::ArgMin:
    case Kind::CumulativeSum:
      return {parameter(node, node.ints, {})};
    case Kind::Reshape:
      return {list(node.shape)};
    case Kind::Slice:
      return {list(node.ints), list(node.shape)};
    case Kind::StridedSlice: {
      auto end = [&](int64_t i) { return node.ints[i] + (node.shape[i] - 1) * node.steps[i] + 1; };
      return {list(node.ints), list(byAxis(end)), list(node.steps)};
    }
    case Kind::Pad:
    case Kind::MirrorPad:
      return {pads()};
    case Kind::PadWith: {
      Array fill({}, node.encoding.element);
      fill.setFloat(0, node.encoding.isQuantized() ? double(node.encoding.level(node.number))
                                                   : node.number);
      return {pads(), tensor({.kind = Kind::Constant, .encoding = node.encoding, .data = fill})};
    }
    case Kind::Tile:
      return {list(byAxis([&](int64_t i) { return node.shape[i] / x.shape[i]; }))};
    case Kind::ResizeNearest:
    case Kind::ResizeLinear:
      return {list({node.shape[1], node.shape[2]})};
    default:
      return {};
    }
  }

  std::pair<fb::Kind, Offset<void>> options(const Node &node, fb::Activation activation) {
    const Geometry &w = node.window;
    auto padding = w.isPadded() ? fb::Padding::SAME : fb::Padding::VALID;
    auto number = [&](int64_t value) { return fb::CreateIntOptions(file, int(value)).Union(); };
    auto flags = [&](bool first, bool second = false) {
      return fb::CreateFlagOptions(file, first, second).Union();
    };
    bool corners = node.grid == Grid::Corners, halfPixel = node.grid == Grid::HalfPixel;
    switch (node.kind) {
    case Kind::Conv:
      return {fb::Kind::Conv, fb::CreateConvOptions(file, padding, w.strides[1], w.strides[0],
                                                    activation, w.dilations[1], w.dilations[0])
                                  .Union()};
    case Kind::Depthwise:
      return {fb::Kind::Depthwise,
              fb::CreateDepthwiseOptions(file, padding, w.strides[1], w.strides[0],
                                         node.shape[3] / node.inputs[0]->shape[3], activation,
                                         w.dilations[1], w.dilations[0])
                  .Union()};
    case Kind::MaxPool:
    case Kind::AveragePool:
      return {fb::Kind::Pool, fb::CreatePoolOptions(file, padding, w.strides[1], w.strides[0],
                                                    w.kernel[1], w.kernel[0])
                                  .Union()};
    case Kind::FullyConnected:
    case Kind::Mul:
    case Kind::Div:
      return {node.kind == Kind::Mul   ? fb::Kind::Mul
              : node.kind == Kind::Div ? fb::Kind::Div
                                       : fb::Kind::FullyConnected,
              fb::CreateActivationOptions(file, activation).Union()};
    case Kind::Add:
    case Kind::Sub:
      return {node.kind == Kind::Add ? fb::Kind::Add : fb::Kind::Sub,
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
      return {node.kind == Kind::ArgMax ? fb::Kind::ArgMax : fb::Kind::ArgMin,
              fb::CreateTypeOptions(file, fb::Type::INT32).Union()};
    case Kind::CumulativeSum:
      return {fb::Kind::Cumsum, flags(node.steps[0], node.steps[1])};
    case Kind::Softmax:
      return {fb::Kind::Softmax, fb::CreateFloatOptions(file, 1).Union()};
    case Kind::LeakyRelu:
      return {fb::Kind::LeakyRelu, fb::CreateFloatOptions(file, float(node.number)).Union()};
    case Kind::Gelu:
      return {fb::Kind::Gelu, flags(node.number != 0)};
    case Kind::Concat:
      return {fb::Kind::Concat, number(node.ints[0])};
    case Kind::Gather:
      return {fb::Kind::Gather, number(node.ints[0])};
    case Kind::SpaceToDepth:
      return {fb::Kind::SpaceToDepth, number(node.ints[0])};
    case Kind::DepthToSpace:
      return {fb::Kind::DepthToSpace, number(node.ints[0])};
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

  void addOperator(std::pair<Op, int> code, const std::vector<int32_t> &inputs, int32_t result,
                   std::pair<fb::Kind, Offset<void>> table = {}) {
    if (!llvm::is_contained(codes, code))
      codes.push_back(code);
    std::vector outputs{result};
    operators.push_back(fb::CreateOperatorDirect(file, llvm::find(codes, code) - codes.begin(),
                                                 &inputs, &outputs, table.first, table.second.o));
  }

  /// Other constants are few, and a sum does not average their rounding away.
  bool fitsInHalves(const Node &node) {
    auto takesAsWeight = [](const Node *reader) {
      return llvm::is_contained({Kind::Conv, Kind::FullyConnected, Kind::MatMul, Kind::Gather},
                                reader->kind);
    };
    if (!node.isConstant() || !node.encoding.isFloat() || node.size() < kLeastHalfWeights ||
        node.rank() < 2 || !llvm::all_of(readers[&node], takesAsWeight))
      return false;
    // Each output has its own row, which must keep its digits whatever the others hold.
    int64_t each = node.size() / node.shape[0];
    return llvm::all_of(llvm::seq(node.shape[0]), [&](int64_t row) {
      return tin::fitsFloat16(
          Array({each}, node.encoding.element, &node.data.values<float>()[row * each], nullptr));
    });
  }

  void addInHalves(const Node &weight) {
    Node half = weight;
    half.encoding = {Float16Type::get(weight.encoding.element.getContext())};
    half.data = Array(weight.shape, half.encoding.element);
    for (auto [i, value] : llvm::enumerate(weight.data.values<float>()))
      half.data.setFloat(int64_t(i), value);
    int32_t input = tensor(half);
    half.encoding = weight.encoding;
    half.data = {};
    addOperator({Op::DEQUANTIZE, 3}, {input}, positions[&weight] = tensor(half));
  }

  void addCopy(const Node &node) {
    Node whole{Kind::Slice, {node.inputs[0]}, node.shape, node.encoding, Ints(node.rank(), 0)};
    std::vector<int32_t> inputs = parameters(whole);
    inputs.insert(inputs.begin(), positions[&node]);
    addOperator(codeOf(whole), inputs, positions[&node] = tensor(whole));
  }

  void add(const Node &node) {
    if (halfWeights && fitsInHalves(node))
      return addInHalves(node);
    const Node *clamp = activations.lookup(&node);
    int32_t result = positions[clamp ? clamp : &node] = tensor(clamp ? *clamp : node);
    if (node.inputs.empty())
      return;
    std::vector<int32_t> inputs;
    for (const Node *input : node.inputs)
      inputs.push_back(positions[input]);
    llvm::append_range(inputs, parameters(node));
    addOperator(codeOf(node), inputs, result,
                options(node, clamp ? activationOf(*clamp) : fb::Activation::NONE));
    if (needsCopy(node))
      addCopy(node);
  }

  const Graph &graph;
  bool halfWeights;
  FlatWriter file;
  DenseMap<const Node *, std::string> portNames;
  DenseMap<const Node *, SmallVector<const Node *>> readers;
  DenseMap<const Node *, const Node *> activations;
  DenseMap<const Node *, int32_t> positions;
  /// Keeps the keys of `bufferOf` alive.
  std::vector<Array> stored;
  DenseMap<StringRef, uint32_t> bufferOf;
  std::vector<std::pair<Op, int>> codes;
  std::vector<Offset<fb::Buffer>> buffers;
  std::vector<Offset<fb::Tensor>> tensors;
  std::vector<Offset<fb::Operator>> operators;
};

/// Vela lists each tensor's offset in the arena, after three words of header. Others have -1.
int64_t plannedArena(const fb::Model &model, const fb::Subgraph &graph, MLIRContext &context) {
  constexpr size_t kHeader = 3;
  int64_t end = 0;
  for (const fb::Metadata *entry : elementsOf(model.metadata())) {
    const auto *plan = elementOf(model.buffers(), entry->buffer())->data();
    if (flatbuffers::GetString(entry->name()) != "OfflineMemoryAllocation" || !plan)
      continue;
    for (auto [i, tensor] : llvm::enumerate(elementsOf(graph.tensors()))) {
      if (4 * (kHeader + i + 1) > plan->size())
        break;
      auto offset = int32_t(llvm::support::endian::read32le(plan->data() + 4 * (kHeader + i)));
      uint32_t bytes = 0;
      for (auto [number, type] : typesIn(&context))
        if (number == tensor->type())
          bytes = llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
      for (int32_t extent : elementsOf(tensor->shape()))
        bytes = llvm::SaturatingMultiply(bytes, uint32_t(extent));
      end = std::max(end, offset < 0 ? 0 : int64_t(offset) + bytes);
    }
  }
  return end;
}

} // namespace

std::string writeTflite(const Graph &graph, StringRef producer, bool halfWeights) {
  return Writer(graph, halfWeights).run(producer);
}

bool isTflite(StringRef bytes) { return bytes.substr(4).starts_with(fb::ModelIdentifier()); }

FileDescription describeTflite(StringRef bytes, MLIRContext &context) {
  const auto &model = verifiedRoot<fb::Model>(bytes, fb::ModelIdentifier());
  const fb::Subgraph *graph = elementOf(model.subgraphs(), 0);
  FileDescription file{.format = "tflite", .arenaBytes = plannedArena(model, *graph, context)};
  auto describe = [&](int32_t index) {
    const fb::Tensor *tensor = elementOf(graph->tensors(), index);
    PortDescription port{flatbuffers::GetString(tensor->name())};
    llvm::append_range(port.shape, elementsOf(tensor->shape()));
    for (auto [number, type] : typesIn(&context))
      if (number == tensor->type())
        port.encoding.element = type;
    if (const fb::Quantization *q = tensor->quantization(); q && q->scale() && q->scale()->size())
      port.encoding = {port.encoding.element, q->scale()->Get(0), elementOf(q->zero_point(), 0)};
    return port;
  };
  llvm::append_range(file.inputs, llvm::map_range(elementsOf(graph->inputs()), describe));
  llvm::append_range(file.outputs, llvm::map_range(elementsOf(graph->outputs()), describe));
  for (const fb::Operator *op : elementsOf(graph->operators())) {
    const fb::Code *code = elementOf(model.codes(), op->code());
    Op number = std::max(code->op(), Op(code->short_op()));
    std::string name =
        number == Op::CUSTOM ? flatbuffers::GetString(code->custom()) : fb::EnumNameOp(number);
    file.format = name == "ethos-u" ? "ethos-u" : file.format;
    file.operators.push_back(name.empty() ? "BUILTIN_" + std::to_string(int(number)) : name);
  }
  return file;
}

} // namespace tinsmith::npu
