// Constant weights whose scales vary by blocks.
#include "Blocks.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"
#include "tinsmith/Dialect/Tin/IR/BlockWeights.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"

#include <cstring>
#include <numeric>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// The powers of two that ONNX Runtime's integer kernels take as blocks.
constexpr int64_t kShortestNBitsBlock = 16, kLongestNBitsBlock = 128;
constexpr int64_t kAccuracyOfInt8 = 4;

/// The longest runs along an axis, from its start, inside which no element changes.
int64_t blockAlong(const Array &array, int64_t axis) {
  int64_t extent = array.shape()[axis], block = 0;
  int64_t slice =
      llvm::product_of(array.shape().drop_front(axis + 1)) * elementBytes(array.elementType());
  for (int64_t i = 1; i < array.byteSize() / slice && block != 1; ++i)
    if (std::memcmp(array.bytes() + i * slice, array.bytes() + (i - 1) * slice, slice) != 0)
      block = std::gcd(block, i % extent);
  return block;
}

/// The first element of each block.
Array thinOut(const Array &array, int64_t axis, int64_t block) {
  auto shape = llvm::to_vector(array.shape());
  int64_t extent = std::exchange(shape[axis], llvm::divideCeilSigned(shape[axis], block));
  int64_t slice =
      llvm::product_of(array.shape().drop_front(axis + 1)) * elementBytes(array.elementType());
  Array thin(shape, array.elementType());
  for (int64_t i = 0; i < thin.byteSize() / slice; ++i)
    std::memcpy(thin.mutableBytes() + i * slice,
                array.bytes() + (i / shape[axis] * extent + i % shape[axis] * block) * slice,
                slice);
  return thin;
}

/// A matrix of bytes, each plus `offset`, as rows of `bits` each that are its columns.
Array packColumns(const Array &matrix, uint8_t offset, int64_t bits) {
  int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  int64_t rowBytes = llvm::divideCeilSigned(rows * bits, 8);
  Array packed({columns, rowBytes},
               IntegerType::get(matrix.type().getContext(), 8, IntegerType::Unsigned));
  const uint8_t *source = matrix.values<uint8_t>().data();
  uint8_t *target = packed.mutableValues<uint8_t>().data();
  for (int64_t column = 0; column < columns; ++column, target += rowBytes)
    for (int64_t row = 0; row < rows; ++row)
      target[row * bits / 8] |= uint8_t(source[row * columns + column] + offset)
                                << (row * bits % 8);
  return packed;
}

bool isWeightsOfMatMul(OpOperand &use) {
  return isa<MatMulOp>(use.getOwner()) && use.getOperandNumber() == 1;
}

} // namespace

Tensor writeBlocks(Writer &w, DequantizeOp op) {
  std::optional<Array> values = Array::ofConstant(op.getInput());
  if (!values || values->size() == 0 || w.opset < 21)
    return {};
  std::optional<Array> scale = evaluateConstant(op.getScale());
  std::optional<Array> zero = evaluateConstant(op.getZeroPoint());
  int64_t axis = 0, block = 1;
  for (int64_t i = 0; i < rankOf(op) && scale && zero; ++i) {
    int64_t length = std::gcd(blockAlong(*scale, i), blockAlong(*zero, i));
    length = length ? length : values->shape()[i];
    if (length > block)
      std::tie(axis, block) = std::pair(i, length);
  }
  if (block == 1)
    return {};
  Array zeros = thinOut(*zero, axis, block);
  std::optional<onnx::TensorProto> packed[] = {packNibbles(*values), packNibbles(zeros)};
  auto stored = [&](const Array &array, std::optional<onnx::TensorProto> &nibbles) {
    if (!packed[0] || !packed[1])
      return w.constant(array);
    Tensor tensor = w.newEdge(array.type());
    tensor.edge->foreign = nibbles;
    return tensor;
  };
  Tensors inputs{stored(*values, packed[0]), w.constant(thinOut(*scale, axis, block)),
                 stored(zeros, packed[1])};
  return w.add("DequantizeLinear", inputs, shapeOf(op), elementTypeOf(op),
               {{"axis", axis}, {"block_size", block}});
}

bool prepareMatMulNBits(Writer &w, DequantizeOp op) {
  std::optional<Array> values = Array::ofConstant(op.getInput());
  if (!allowsInt8Inputs(op) || !values || rankOf(op) != 2 || values->size() == 0 ||
      !values->elementType().isInteger(8) || !elementTypeOf(op).isF32() ||
      !llvm::all_of(op->getUses(), isWeightsOfMatMul))
    return false;
  std::optional<Array> scale = evaluateConstant(op.getScale());
  std::optional<Array> zero = evaluateConstant(op.getZeroPoint());
  if (!scale || !zero)
    return false;
  int64_t depth = values->shape()[0], width = values->shape()[1];
  int64_t block = std::gcd(std::gcd(depth, kLongestNBitsBlock),
                           std::gcd(blockAlong(*scale, 0), blockAlong(*zero, 0)));
  if (block < kShortestNBitsBlock)
    return false;

  Array zeros = thinOut(*zero, 0, block);
  bool isSigned = !values->elementType().isUnsignedInteger();
  auto offsetFor = [&](int64_t bits) { return uint8_t(isSigned ? 1 << (bits - 1) : 0); };
  auto fitsNibbles = [&, offset = offsetFor(4)](const Array &array) {
    return llvm::all_of(array.values<uint8_t>(),
                        [&](uint8_t x) { return uint8_t(x + offset) < 16; });
  };
  int64_t bits = fitsNibbles(*values) && fitsNibbles(zeros) ? 4 : 8;
  uint8_t offset = offsetFor(bits);
  Array packed = packColumns(*values, offset, bits);
  Node &node = w.blockMatMuls[op];
  node.inputs = {Tensor(), w.constant(packed.reshaped({width, depth / block, block * bits / 8})),
                 w.constant(quantization::transposeMatrix(thinOut(*scale, 0, block)))};
  auto isDefault = [&](uint8_t point) { return uint8_t(point + offset) == 1 << (bits - 1); };
  if (!llvm::all_of(zeros.values<uint8_t>(), isDefault))
    node.inputs.push_back(w.constant(packColumns(zeros, offset, bits)));
  node.proto.set_domain("com.microsoft");
  node.proto.set_op_type("MatMulNBits");
  for (const NodeAttribute &attribute : NodeAttributes{{"K", depth},
                                                       {"N", width},
                                                       {"accuracy_level", kAccuracyOfInt8},
                                                       {"bits", bits},
                                                       {"block_size", block}})
    *node.proto.add_attribute() = attribute.proto;
  return true;
}

Tensor writeMatMulNBits(Writer &w, MatMulOp op) {
  auto found = w.blockMatMuls.find(op.getRhs());
  if (found == w.blockMatMuls.end())
    return {};
  Node node = found->second;
  node.inputs.front() = w.full(op.getLhs());
  return w.insert(std::move(node), {op.getType()}).front();
}

} // namespace tinsmith::exporter
