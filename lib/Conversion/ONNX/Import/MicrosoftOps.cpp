// The operators of com.microsoft that ONNX Runtime's quantizers write for int8.
#include "GraphImporter.h"
#include "Operators.h"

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

/// The weights' scale and zero point have one value, or one for each column.
Results importQAttention(Node &n) {
  Value x = dequantize(n, 0, 3, 6),
        weight = dequantize(n, 1, 4, 7, rankOf(n.inputOfRank(1, 2, 2)) - 1);
  return asMicrosoft(n, "Attention",
                     {n.cast(x, elementTypeOf(floats(n, 2))), weight, n.input(2),
                      n.optionalInput(5), n.optionalInput(8)});
}

Results importQEmbedLayerNorm(Node &n) {
  constexpr size_t kFirstTable = 2, kMask = 7, kToScale = 6, kToZeroPoint = 11;
  SmallVector<Value> inputs{n.input(0), n.optionalInput(1)};
  for (size_t i = kFirstTable; i < kMask; ++i)
    inputs.push_back(n.hasInput(i) ? dequantize(n, i, i + kToScale, i + kToZeroPoint) : Value());
  inputs.push_back(n.optionalInput(kMask));
  return asMicrosoft(n, "EmbedLayerNormalization", inputs);
}

Results importDynamicQuantizeLstm(Node &n) {
  constexpr size_t kLstmInputs = 8, kLengths = 4;
  SmallVector<Value> inputs;
  for (size_t i = 0; i < kLstmInputs; ++i) {
    if (i != 1 && i != 2) {
      inputs.push_back(!n.hasInput(i)  ? Value()
                       : i == kLengths ? n.cast(indexInput(n, i), n.builder.getI32Type())
                                       : n.cast(floats(n, i), n.builder.getF32Type()));
      continue;
    }
    // `[directions, depth, gates]`, with parameters for each direction, or for each gate too.
    Shape shape = shapeOf(n.inputOfRank(i, 3, 3));
    size_t scale = kLstmInputs + 2 * (i - 1);
    auto spread = [&](size_t at, Value x) {
      Shape own{shape[0], rankOf(n.inputOfRank(at, 1, 2)) == 1 ? Dim(1) : shape[2]};
      x = n.conform(x, ArrayRef(own).take_front(rankOf(x)), "a scale or a zero point");
      return n.broadcast(n.reshape(x, {own[0], 1, own[1]}), shape);
    };
    expect(elementTypeOf(bytes(n, i)) == elementTypeOf(n.input(scale + 1)),
           "the weights and their zero points must have one element type");
    Value scales = spread(scale, n.cast(floats(n, scale), n.builder.getF32Type()));
    inputs.push_back(n.swapLastAxes(n.create<DequantizeOp>(scales.getType(), n.input(i), scales,
                                                           spread(scale + 1, n.input(scale + 1)))));
  }
  return importRoundingLstm(n, inputs);
}

Value channelsFirst(Node &n, Value x) { return n.moveAxis(x, rankOf(x) - 1, 1); }
Value channelsLast(Node &n, Value x) { return n.moveAxis(x, 1, rankOf(x) - 1); }

Results importNhwcMaxPool(Node &n) {
  n.inputOfRank(0, 3);
  return channelsLast(n, asStandard(n, "MaxPool", channelsFirst(n, bytes(n, 0))));
}

Results importMicrosoftQLinearConv(Node &n) {
  n.inputOfRank(0, 3);
  SmallVector<Value> inputs{bytes(n, 0), floats(n, 1), bytes(n, 2), bytes(n, 3),       floats(n, 4),
                            bytes(n, 5), floats(n, 6), bytes(n, 7), n.optionalInput(8)};
  expect(elementTypeOf(inputs[0]) == elementTypeOf(inputs[2]) &&
             elementTypeOf(inputs[3]) == elementTypeOf(inputs[5]) &&
             (!inputs[8] || elementTypeOf(inputs[8]).isSignlessInteger(32)),
         "a zero point must have the type of its tensor, and the bias int32");
  if (!n.getInt("channels_last"))
    return asStandard(n, "QLinearConv", inputs);
  inputs[0] = channelsFirst(n, inputs[0]);
  return channelsLast(n, asStandard(n, "QLinearConv", inputs));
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
      {"DynamicQuantizeLSTM", 1, importDynamicQuantizeLstm},
      {"DynamicQuantizeMatMul", 1, importDynamicQuantizeMatMul},
      {"MatMulIntegerToFloat", 1, importMatMulIntegerToFloat},
      {"NhwcMaxPool", 1, importNhwcMaxPool},
      {"QAttention", 1, importQAttention, "no rotation or shared past"},
      {"QEmbedLayerNormalization", 1, importQEmbedLayerNorm},
      {"QGemm", 1, importQLinearGemm},
      {"QLinearAdd", 1, importOfTwo},
      {"QLinearAveragePool", 1, importQLinearPool},
      {"QLinearConcat", 1, importQLinearConcat},
      {"QLinearConv", 1, importMicrosoftQLinearConv},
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
