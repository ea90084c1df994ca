// The operators of com.microsoft that ONNX Runtime's quantizers write.
#include "GraphImporter.h"
#include "NarrowTypes.h"
#include "Operators.h"

#include "tinsmith/Dialect/Tin/IR/BlockWeights.h"

#include "onnx/defs/schema.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

// No schema gives these nodes' element types, so each input is checked where it is read.

Value floats(Node &n, size_t i) {
  expect(isa<FloatType>(elementTypeOf(n.input(i))), "input ", i, " must hold floats");
  return n.input(i);
}

Value bytes(Node &n, size_t i) {
  expect(elementTypeOf(n.input(i)).isInteger(8), "input ", i, " must hold int8 or uint8");
  return n.input(i);
}

/// One value, or with an `axis` one for each of its indices.
Value quantizationParameter(Node &n, Value x, ArrayRef<Dim> shape, std::optional<int64_t> axis) {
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
  Value scales =
      quantizationParameter(n, n.cast(floats(n, scale), n.builder.getF32Type()), shapeOf(x), axis);
  return n.create<DequantizeOp>(scales.getType(), x, scales,
                                quantizationParameter(n, zeroPoint, shapeOf(x), axis));
}

/// For an input that its scale and its zero point follow.
Value dequantize(Node &n, size_t data) { return dequantize(n, data, data + 1, data + 2); }

/// The zero point follows the scale. Without one, the result has the type of the input `like`.
Value quantize(Node &n, Value x, size_t scale, size_t like = 0) {
  Value zero =
      n.hasInput(scale + 1) ? bytes(n, scale + 1) : n.scalar(0, elementTypeOf(n.input(like)));
  zero = quantizationParameter(n, zero, shapeOf(x), std::nullopt);
  Value scales = quantizationParameter(n, n.cast(floats(n, scale), elementTypeOf(x)), shapeOf(x),
                                       std::nullopt);
  return n.create<QuantizeOp>(zero.getType(), x, scales, zero);
}

StringRef withoutPrefix(Node &n) { return n.opType().drop_front(StringRef("QLinear").size()); }

Results importOfOne(Node &n) {
  return quantize(n, asStandard(n, withoutPrefix(n), dequantize(n, 0)), 3);
}

Results importOfTwo(Node &n) {
  return quantize(n, asStandard(n, withoutPrefix(n), {dequantize(n, 0), dequantize(n, 3)}), 6);
}

Results importQLinearPool(Node &n) {
  Ints order = axisRange(0, rankOf(n.inputOfRank(0, 3)));
  if (n.getInt("channels_last"))
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  Value pooled = asStandard(n, withoutPrefix(n), n.transpose(dequantize(n, 0), order));
  return quantize(n, n.transpose(pooled, invertPermutationVector(order)), 3);
}

Results importQLinearSoftmax(Node &n) {
  // Before opset 13, the axes from `axis` on count as one. The default is the last in any opset.
  int64_t opset = n.getInt("opset") < 13 && n.attribute("axis") ? 11 : 13;
  return quantize(n, asStandard(n, "Softmax", dequantize(n, 0), opset), 3);
}

Results importQLinearConcat(Node &n) {
  SmallVector<Value> parts{dequantize(n, 2)};
  for (size_t i = 5; i < n.inputs.size(); i += 3)
    parts.push_back(dequantize(n, i));
  return quantize(n, asStandard(n, "Concat", parts), 0, 2);
}

Results importQLinearWhere(Node &n) {
  expect(elementTypeOf(n.input(0)).isInteger(1), "the condition must hold booleans");
  return quantize(n, asStandard(n, "Where", {n.input(0), dequantize(n, 1), dequantize(n, 4)}), 7,
                  1);
}

Results importQLinearGemm(Node &n) {
  n.inputOfRank(3, 2, 2);
  SmallVector<Value> operands{dequantize(n, 0), dequantize(n, 3, 4, 5, !n.getInt("transB"))};
  if (n.hasInput(6)) {
    // The bias is in the unit of the accumulators.
    Type real = n.builder.getF32Type();
    SmallVector<Value> factors = n.broadcastTogether(
        {n.cast(n.input(6), real), n.cast(n.scalarInput(1), real), n.cast(n.input(4), real)});
    Value unit = n.binary<MulOp>(n.binary<MulOp>(factors[1], factors[2]), n.getFloat("alpha", 1));
    operands.push_back(n.binary<MulOp>(factors[0], unit));
  }
  Value result = asStandard(n, "Gemm", operands);
  return n.hasInput(7) || n.hasInput(8) ? quantize(n, result, 7) : result;
}

Value matMulPlusBias(Node &n, Value x, Value weight, size_t bias) {
  Type real = n.builder.getF32Type();
  Value result = asStandard(n, "MatMul", {n.cast(x, real), weight});
  if (!n.hasInput(bias))
    return result;
  return n.binary<AddOp>(result, n.broadcastTo(n.cast(floats(n, bias), real), shapeOf(result)));
}

Results importMatMulIntegerToFloat(Node &n) {
  Value weight = dequantize(n, 1, 3, 5, rankOf(n.inputOfRank(1, 1)) - 1);
  return n.cast(matMulPlusBias(n, dequantize(n, 0, 2, 4), weight, 6), elementTypeOf(n.input(2)));
}

Results importDynamicQuantizeMatMul(Node &n) {
  const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema("DynamicQuantizeLinear", 11, "");
  onnx::NodeProto proto;
  for (const char *name : {"bytes", "scale", "zero"})
    proto.add_output(name);
  Value x = n.cast(floats(n, 0), n.builder.getF32Type());
  Node inner(n.importer, n.scope, proto, schema, 11, x);
  Results quantized = importFunctionBody(inner);
  x = asStandard(n, "DequantizeLinear", quantized);
  Value weight = dequantize(n, 1, 2, 3, rankOf(n.inputOfRank(1, 1)) - 1);
  return n.cast(matMulPlusBias(n, x, weight, 4), elementTypeOf(n.input(0)));
}

Results importReduceMean(Node &n) {
  return quantize(n, asStandard(n, "ReduceMean", dequantize(n, 0), 13), 3);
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
  auto spread = [&](Value x) { return n.sliceAxis(n.repeatEach(x, 0, block), 0, 0, depth); };
  expect(product(shapeOf(floats(n, 2))) == width * blocks, "there must be ", width * blocks,
         " scales");
  Value scale = n.reshape(n.cast(n.input(2), n.builder.getF32Type()), {width, blocks});
  scale = spread(n.swapLastAxes(scale));
  Value zero = n.hasInput(3)
                   ? spread(unpackRows(n, 3, bits, width, blocks, (blocks * bits + 7) / 8))
                   : n.splat(1 << (bits - 1), weight);
  weight = n.create<DequantizeOp>(scale.getType(), weight, scale, zero);
  constexpr int64_t kInt8Accuracy = 4;
  if (n.getInt("accuracy_level") == kInt8Accuracy)
    allowInt8Inputs(weight);
  return n.cast(matMulPlusBias(n, floats(n, 0), weight, 5), elementTypeOf(n.input(0)));
}

/// Bytes hold their values from the low end, along the last axis.
Expr unpackLastAxis(Node &n, Expr bytes, int64_t bits) {
  Shape shape = bytes.shape(), spread = shape;
  spread.push_back(1);
  shape.back() *= 8 / bits;
  Expr shifts = indicesAlong(n, 8 / bits).as(bytes.type()) * bits;
  return ((bytes.reshape(spread) >> shifts) & llvm::maxUIntN(bits)).reshape(shape);
}

Results importGatherBlockQuantized(Node &n) {
  expect(llvm::all_of(n.inputs, [](Value x) { return !x || isa<TensorType>(x.getType()); }) &&
             !isStandIn(n.input(1)) && !isStandIn(n.input(2)),
         "its inputs must be tensors");
  Type type = elementTypeOf(n.inputOfRank(0, 2));
  int64_t rank = rankOf(n.input(0)), block = n.getInt("block_size", 128);
  int64_t along = normalizeAxis(n.getInt("gather_axis"), rank), bits = n.getInt("bits", 4);
  int64_t axis = normalizeAxis(n.getInt("quantize_axis", 1), rank);
  bool isPacked = type.isUnsignedInteger(8);
  expect(isPacked ? llvm::is_contained({2, 4, 8}, bits) && axis == rank - 1
                  : type.isInteger(4) && bits == 4,
         "the data must have 4 bits, or be uint8 with 2, 4 or 8 bits along its last axis");
  expect(block > 0 && llvm::isInt<30>(block), "the block size ", block, " is out of range");
  expect(along != axis, "it must gather along another axis than that of the blocks");
  Shape blocks = shapeOf(n.input(0));
  Dim extent = blocks[axis] * (isPacked ? 8 / bits : 1);
  blocks[axis] = ceilDiv(extent, block);
  Value indices = indexInput(n, 1);
  auto picked = [&](Value x) {
    Expr rows = Expr(n, storageOf(x)).gather(indices, along);
    return isPacked && !isa<FloatType>(rows.type()) ? unpackLastAxis(n, rows, bits) : rows;
  };
  int64_t moved = axis + (axis > along ? rankOf(indices) - 1 : 0);
  auto spread = [&](Value x) {
    return Expr(n, n.repeatEach(x, moved, block)).slice(moved, 0, extent);
  };
  Expr scale = spread(picked(n.conform(floats(n, 2), blocks, "the scales")));
  Expr zero = scale.like(isPacked ? 1 << (bits - 1) : 0);
  if (n.hasInput(3)) {
    expect(elementTypeOf(n.input(3)) == type, "the data and the zero points must have one type");
    blocks[axis] = ceilDiv(blocks[axis], isPacked ? 8 / bits : 1);
    zero = spread(picked(n.conform(storageOf(n.input(3)), blocks, "the zero points")));
  }
  return Value((picked(n.input(0)).as(scale.type()) - zero.as(scale.type())) * scale);
}

Results importMicrosoftQuantize(Node &n) {
  SmallVector<Value> inputs{floats(n, 0), floats(n, 1), n.optionalInput(2)};
  expect(!inputs[2] || elementTypeOf(inputs[2]).isInteger(), "the zero point must be an integer");
  return asStandard(n, n.opType(), inputs);
}

Results importMicrosoftDequantize(Node &n) {
  Type type = elementTypeOf(n.input(0));
  expect(type.isInteger() && (!n.hasInput(2) || elementTypeOf(n.input(2)) == type),
         "the input and the zero point must be integers of one type");
  return asStandard(n, n.opType(), {n.input(0), floats(n, 1), n.optionalInput(2)});
}

} // namespace

Operators microsoftOperators() {
  return inMicrosoftDomain({
      {"DequantizeLinear", 1, importMicrosoftDequantize},
      {"DynamicQuantizeMatMul", 1, importDynamicQuantizeMatMul},
      {.name = "GatherBlockQuantized",
       .firstOpset = 1,
       .import = importGatherBlockQuantized,
       .limits = "not along the blocks' axis",
       .takes = Takes::Anything},
      {"MatMulIntegerToFloat", 1, importMatMulIntegerToFloat},
      {"MatMulNBits", 1, importMatMulNBits, "constant weights; packed zero points; no g_idx"},
      {"QGemm", 1, importQLinearGemm},
      {"QLinearAdd", 1, importOfTwo},
      {"QLinearAveragePool", 1, importQLinearPool},
      {"QLinearConcat", 1, importQLinearConcat},
      {"QLinearGlobalAveragePool", 1, importQLinearPool},
      {"QLinearLeakyRelu", 1, importOfOne},
      {"QLinearMul", 1, importOfTwo},
      {"QLinearReduceMean", 1, importReduceMean},
      {"QLinearSigmoid", 1, importOfOne},
      {"QLinearSoftmax", 1, importQLinearSoftmax},
      {"QLinearWhere", 1, importQLinearWhere},
      {"QuantizeLinear", 1, importMicrosoftQuantize},
  });
}

} // namespace tinsmith::importer
