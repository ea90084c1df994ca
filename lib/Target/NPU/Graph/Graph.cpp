// The encodings of tensors, and a graph as text.
#include "tinsmith/Target/NPU/Graph.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/Quantize/Types.h"

#include "llvm/Support/Format.h"

using namespace mlir;

namespace tinsmith::npu {

int64_t Encoding::lowest() const {
  return element.isUnsignedInteger() ? 0 : llvm::minIntN(element.getIntOrFloatBitWidth());
}

int64_t Encoding::highest() const {
  return lowest() + int64_t(llvm::maxUIntN(element.getIntOrFloatBitWidth()));
}

int64_t Encoding::level(double real) const {
  double steps = std::isnan(real) ? 0 : std::nearbyint(real / scale);
  return int64_t(std::clamp(steps + double(zeroPoint), double(lowest()), double(highest())));
}

Encoding Encoding::flipped() const {
  bool isUnsigned = element.isUnsignedInteger();
  return {IntegerType::get(element.getContext(), 8,
                           isUnsigned ? IntegerType::Signless : IntegerType::Unsigned),
          scale, zeroPoint + (isUnsigned ? -128 : 128)};
}

Encoding Encoding::covering(double low, double high) const {
  auto type =
      quantization::activationType(element.getContext(), {float(low), float(high)},
                                   !element.isUnsignedInteger(), element.getIntOrFloatBitWidth());
  return {element, float(type.getScale()), type.getZeroPoint()};
}

int64_t Node::operations() const {
  if (kind == Kind::Conv || kind == Kind::Depthwise || kind == Kind::FullyConnected)
    return 2 * size() * (inputs[1]->size() / shape.back());
  if (kind == Kind::MatMul)
    return 2 * size() * inputs[0]->shape.back();
  if (kind == Kind::MaxPool || kind == Kind::AveragePool)
    return size() * llvm::product_of(window.kernel);
  bool onlyMoves = inputs.empty() || (kind >= Kind::Reshape && kind <= Kind::ResizeNearest);
  return onlyMoves ? 0 : std::max(size(), inputs[0]->size());
}

std::string nameOf(Type element) {
  if (element.isInteger(1) || element.isBF16())
    return element.isBF16() ? "bfloat16" : "bool";
  const char *stem = isa<FloatType>(element)       ? "float"
                     : element.isUnsignedInteger() ? "uint"
                                                   : "int";
  return stem + std::to_string(element.getIntOrFloatBitWidth());
}

static void printFields(const Node &node, raw_ostream &stream) {
  const Geometry &window = node.window;
  if (node.kind == Kind::Conv || node.kind == Kind::Depthwise || node.kind == Kind::MaxPool ||
      node.kind == Kind::AveragePool)
    stream << sentence(" kernel ", window.kernel, " strides ", window.strides, " dilations ",
                       window.dilations, " pads ", window.low, " ", window.high);
  for (const Ints &list : {node.ints, node.steps})
    if (!list.empty())
      stream << sentence(" ", list);
  if (node.kind == Kind::Clamp)
    stream << llvm::format(" [%g, %g]", node.bounds.low, node.bounds.high);
  if (node.number != 0)
    stream << llvm::format(" %g", node.number);
  stream << sentence(" : ", nameOf(node.encoding.element), node.shape);
  if (!node.channelScales.empty())
    stream << " by channel";
  else if (node.encoding.isQuantized())
    stream << llvm::format(" %g:", node.encoding.scale) << node.encoding.zeroPoint;
}

void Graph::print(raw_ostream &stream) const {
  DenseMap<const Node *, size_t> numbers;
  for (const Node &node : nodes) {
    stream << '%' << numbers.size() << " = " << nameOf(node.kind);
    numbers.try_emplace(&node, numbers.size());
    for (const Node *input : node.inputs)
      stream << " %" << numbers[input];
    printFields(node, stream);
    stream << (node.reason.empty() ? "\n" : " on the CPU\n");
  }
  for (auto [side, ports] : {std::pair("input", &inputs), std::pair("output", &outputs)})
    for (const Port &port : *ports)
      stream << side << " '" << port.name << "' %" << numbers[port.node] << '\n';
}

} // namespace tinsmith::npu
