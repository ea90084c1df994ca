// The operators of com.microsoft that ONNX Runtime's quantizers write.
#include "GraphImporter.h"
#include "Operators.h"

#include "onnx/defs/schema.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

constexpr StringLiteral kDomain = "com.microsoft";
/// The standard operators that these are defined by have not changed in meaning since.
constexpr int64_t kStandardOpset = 19;

// No schema has checked these nodes, so each input is checked where it is read.

Value floats(Node &n, size_t i) {
  expect(isa<FloatType>(elementTypeOf(n.input(i))), "input ", i, " must hold floats");
  return n.input(i);
}

Value bytes(Node &n, size_t i) {
  expect(elementTypeOf(n.input(i)).isInteger(8), "input ", i, " must hold int8 or uint8");
  return n.input(i);
}

/// Imports the node's attributes as those of a standard operator, on other inputs.
Value asStandard(Node &n, StringRef opType, ArrayRef<Value> inputs,
                 int64_t opset = kStandardOpset) {
  const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(opType.str(), int(opset), "");
  Node standard(n.importer, n.scope, n.proto, schema, opset, inputs);
  return findOperator("", opType, opset)->import(standard).front();
}

/// One value, or with an `axis` one for each of its indices.
Value parameter(Node &n, Value x, ArrayRef<Dim> shape, std::optional<int64_t> axis) {
  if (product(shapeOf(x)) == 1)
    return n.broadcast(n.reshape(x, {}), shape);
  expect(axis.has_value(), "a scale or a zero point must be one number, but has the shape ",
         shapeOf(x));
  return n.broadcastAlong(n.conform(x, shape[*axis], "a scale or a zero point"), *axis, shape);
}

Value dequantize(Node &n, size_t data, size_t scale, size_t zero,
                 std::optional<int64_t> axis = std::nullopt) {
  Value x = bytes(n, data);
  Value zeroPoint = n.hasInput(zero) ? n.input(zero) : n.scalar(0, elementTypeOf(x));
  expect(elementTypeOf(zeroPoint) == elementTypeOf(x), "the inputs ", data, " and ", zero,
         " must have one element type");
  Value scales = parameter(n, n.cast(floats(n, scale), n.builder.getF32Type()), shapeOf(x), axis);
  return n.create<DequantizeOp>(scales.getType(), x, scales,
                                parameter(n, zeroPoint, shapeOf(x), axis));
}

/// For an input that its scale and its zero point follow.
Value dequantize(Node &n, size_t data) { return dequantize(n, data, data + 1, data + 2); }

/// The zero point follows the scale. Without one, the result has the type of the input `like`.
Value quantize(Node &n, Value x, size_t scale, size_t like = 0) {
  Value zero =
      n.hasInput(scale + 1) ? bytes(n, scale + 1) : n.scalar(0, elementTypeOf(n.input(like)));
  zero = parameter(n, zero, shapeOf(x), std::nullopt);
  Value scales = parameter(n, n.cast(floats(n, scale), elementTypeOf(x)), shapeOf(x), std::nullopt);
  return n.create<QuantizeOp>(zero.getType(), x, scales, zero);
}

StringRef withoutPrefix(Node &n) { return n.opType().drop_front(StringRef("QLinear").size()); }

Results importOfOne(Node &n) {
  return quantize(n, asStandard(n, withoutPrefix(n), dequantize(n, 0)), 3);
}

Results importOfTwo(Node &n) {
  return quantize(n, asStandard(n, withoutPrefix(n), {dequantize(n, 0), dequantize(n, 3)}), 6);
}

Results importPool(Node &n) {
  Ints order = axisRange(0, rankOf(n.inputOfRank(0, 3)));
  if (n.getInt("channels_last"))
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  Value pooled = asStandard(n, withoutPrefix(n), n.transpose(dequantize(n, 0), order));
  return quantize(n, n.transpose(pooled, invertPermutationVector(order)), 3);
}

Results importSoftmax(Node &n) {
  // Before opset 13, the axes from `axis` on count as one.
  int64_t opset = n.getInt("opset") < 13 ? 11 : 13;
  return quantize(n, asStandard(n, "Softmax", dequantize(n, 0), opset), 3);
}

Results importConcat(Node &n) {
  SmallVector<Value> parts{dequantize(n, 2)};
  for (size_t i = 5; i < n.inputs.size(); i += 3)
    parts.push_back(dequantize(n, i));
  return quantize(n, asStandard(n, "Concat", parts), 0, 2);
}

Results importWhere(Node &n) {
  expect(elementTypeOf(n.input(0)).isInteger(1), "the condition must hold booleans");
  return quantize(n, asStandard(n, "Where", {n.input(0), dequantize(n, 1), dequantize(n, 4)}), 7,
                  1);
}

Results importGemm(Node &n) {
  n.inputOfRank(3, 2, 2);
  SmallVector<Value> operands{dequantize(n, 0), dequantize(n, 3, 4, 5, !n.getInt("transB"))};
  if (n.hasInput(6)) {
    // The bias is in the unit of the sums.
    Type real = n.builder.getF32Type();
    SmallVector<Value> factors = n.broadcastTogether(
        {n.cast(n.input(6), real), n.cast(n.scalarInput(1), real), n.cast(n.input(4), real)});
    Value unit = n.binary<MulOp>(n.binary<MulOp>(factors[1], factors[2]), n.getFloat("alpha", 1));
    operands.push_back(n.binary<MulOp>(factors[0], unit));
  }
  Value result = asStandard(n, "Gemm", operands);
  return n.hasInput(7) ? quantize(n, result, 7) : result;
}

Value affine(Node &n, Value x, Value weight, size_t bias) {
  Type real = n.builder.getF32Type();
  Value result = asStandard(n, "MatMul", {n.cast(x, real), weight});
  if (!n.hasInput(bias))
    return result;
  return n.binary<AddOp>(result, n.broadcastTo(n.cast(floats(n, bias), real), shapeOf(result)));
}

Results importMatMulIntegerToFloat(Node &n) {
  Value weight = dequantize(n, 1, 3, 5, rankOf(n.inputOfRank(1, 1)) - 1);
  return n.cast(affine(n, dequantize(n, 0, 2, 4), weight, 6), elementTypeOf(n.input(2)));
}

/// The first `columns` values of each row of a constant, whose bytes hold them from the low end.
Value unpackRows(Node &n, size_t i, int64_t bits, int64_t rows, int64_t columns, int64_t rowBytes) {
  Array packed = n.knownArray(i);
  expect(packed.elementType().isUnsignedInteger(8) && packed.size() == rows * rowBytes, "input ", i,
         " must hold ", rows * rowBytes, " bytes of uint8");
  Array transposed({columns, rows}, packed.elementType());
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      transposed.mutableValues<uint8_t>()[column * rows + row] =
          packed.values<uint8_t>()[row * rowBytes + column * bits / 8] >> (column * bits % 8) &
          llvm::maxUIntN(bits);
  return n.constant(transposed);
}

Results importMatMulNBits(Node &n) {
  int64_t depth = n.getInt("K"), width = n.getInt("N"), bits = n.getInt("bits", 4);
  int64_t block = n.getInt("block_size");
  expect(llvm::is_contained({2, 4, 8}, bits), "the weights must have 2, 4 or 8 bits");
  expect(depth > 0 && width > 0 && block > 0 && block % 8 == 0 &&
             llvm::isInt<30>(std::max({depth, width, block})),
         "K, N or the block size is out of range");
  expect(!n.hasInput(4), "g_idx is not supported");
  int64_t blocks = llvm::divideCeilSigned(depth, block);
  Value weight = unpackRows(n, 1, bits, width, depth, blocks * block * bits / 8);
  auto spread = [&](Value x) { return n.sliceAxis(repeatEach(n, x, 0, block), 0, 0, depth); };
  expect(product(shapeOf(floats(n, 2))) == width * blocks, "there must be ", width * blocks,
         " scales");
  Value scale = n.reshape(n.cast(n.input(2), n.builder.getF32Type()), {width, blocks});
  scale = spread(swapLastAxes(n, scale));
  Value zero = n.hasInput(3)
                   ? spread(unpackRows(n, 3, bits, width, blocks, (blocks * bits + 7) / 8))
                   : n.splat(1 << (bits - 1), weight);
  weight = n.create<DequantizeOp>(scale.getType(), weight, scale, zero);
  return n.cast(affine(n, floats(n, 0), weight, 5), elementTypeOf(n.input(0)));
}

Results importQuantize(Node &n) {
  SmallVector<Value> inputs{floats(n, 0), floats(n, 1), n.optionalInput(2)};
  expect(!inputs[2] || elementTypeOf(inputs[2]).isInteger(), "the zero point must be an integer");
  return asStandard(n, n.opType(), inputs);
}

Results importDequantize(Node &n) {
  Type type = elementTypeOf(n.input(0));
  expect(type.isInteger() && (!n.hasInput(2) || elementTypeOf(n.input(2)) == type),
         "the input and the zero point must be integers of one type");
  return asStandard(n, n.opType(), {n.input(0), floats(n, 1), n.optionalInput(2)});
}

} // namespace

Operators microsoftOperators() {
  Operators operators{
      {"DequantizeLinear", 1, importDequantize},
      {"MatMulIntegerToFloat", 1, importMatMulIntegerToFloat},
      {"MatMulNBits", 1, importMatMulNBits, "constant weights; packed zero points; no g_idx"},
      {"QGemm", 1, importGemm},
      {"QLinearAdd", 1, importOfTwo},
      {"QLinearAveragePool", 1, importPool},
      {"QLinearConcat", 1, importConcat},
      {"QLinearGlobalAveragePool", 1, importPool},
      {"QLinearLeakyRelu", 1, importOfOne},
      {"QLinearMul", 1, importOfTwo},
      {"QLinearSigmoid", 1, importOfOne},
      {"QLinearSoftmax", 1, importSoftmax},
      {"QLinearWhere", 1, importWhere},
      {"QuantizeLinear", 1, importQuantize},
  };
  for (Operator &entry : operators)
    entry.domain = kDomain;
  return operators;
}

} // namespace tinsmith::importer
