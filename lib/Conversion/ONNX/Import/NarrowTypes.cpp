// The floats of 8 and 4 bits and the integers of 4 and 2.
#include "NarrowTypes.h"

#include "GraphImporter.h"
#include "Labels.h"
#include "RunTimeSizes.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

using namespace mlir;
using namespace tinsmith::tin;
using onnx::TensorProto;

namespace tinsmith::importer {
namespace {

Type byteType(MLIRContext *context) { return IntegerType::get(context, 8, IntegerType::Unsigned); }

const llvm::fltSemantics &semanticsOf(Type type) {
  return cast<FloatType>(type).getFloatSemantics();
}

double bitsOf(const APFloat &value) { return double(value.bitcastToAPInt().getZExtValue()); }

Value decodeFloats(Node &n, Value bits, Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  Array table({int64_t(1) << width}, n.builder.getF32Type());
  for (auto [code, value] : llvm::enumerate(table.mutableValues<float>()))
    value = APFloat(semanticsOf(type), APInt(width, code)).convertToFloat();
  return n.gather(n.constant(table), n.cast(bits, n.builder.getI32Type()), 0);
}

/// The type is an exponent alone, with the bias of an f32.
Value encodePowers(Node &n, Expr x) {
  constexpr int kFraction = 23, kNan = 255;
  int carry = n.getChoice<int>(
      "round_mode", {{"up", (1 << kFraction) - 1}, {"down", 0}, {"nearest", 1 << (kFraction - 1)}});
  Expr size = x.abs(), bits(n, n.bitCast(size, n.builder.getIntegerType(32, /*isSigned=*/false)));
  // The smallest power is a subnormal f32.
  Expr code = ((bits + carry) >> kFraction).unless(size <= 0x1p-127, 0);
  code =
      n.getInt("saturate", 1) ? code.min(kNan - 1) : code.min(kNan).unless(size < 0x1p-127, kNan);
  return code.unless(x.isNan(), kNan);
}

/// Rounds to the nearest even.
Value encodeFloats(Node &n, Expr x, Type type) {
  const llvm::fltSemantics &format = semanticsOf(type);
  int fraction = int(APFloat::semanticsPrecision(format)) - 1, dropped = 23 - fraction;
  int lowestExponent = APFloat::semanticsMinExponent(format);
  Type word = n.builder.getIntegerType(32, /*isSigned=*/false);
  Expr size = x.abs(), bits(n, n.bitCast(size, word));
  Expr normal = (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >> dropped;
  normal = normal - ((126 + lowestExponent) << fraction);
  Expr subnormal = (size * std::ldexp(1, fraction - lowestExponent)).apply<RoundOp>().as(word);
  Expr code = subnormal.where(size < std::ldexp(1, lowestExponent), normal);

  double largest = bitsOf(APFloat::getLargest(format));
  double signBit = std::ldexp(1, int(type.getIntOrFloatBitWidth()) - 1);
  bool hasNan = APFloat::semanticsHasNaN(format);
  double nan = hasNan ? bitsOf(APFloat::getNaN(format)) : signBit;
  // The infinity, or else the NaN, follows the largest number.
  code = code.min(n.getInt("saturate", 1) || !hasNan ? largest : largest + 1);
  Expr withSign = code | ((Expr(n, n.bitCast(x, word)) >> 31) * signBit);
  bool lacksNegativeZero = hasNan && nan == signBit;
  return (lacksNegativeZero ? withSign.unless(code.equals(0), 0) : withSign).unless(x.isNan(), nan);
}

/// ONNX leaves a float outside the range undefined, and its own tools wrap it or give 0.
Expr truncateChecked(Node &n, Expr x, Type type) {
  int values = 1 << type.getIntOrFloatBitWidth();
  int lowest = type.isUnsignedInteger() ? 0 : -values / 2;
  checkAll(n, (x > lowest - 1) & (x < lowest + values),
           sentence("a float is outside the range from ", lowest, " to ", lowest + values - 1,
                    ", where ONNX does not define the cast; clip it first"));
  return x.as(n.builder.getI32Type());
}

} // namespace

Type findNarrowType(int64_t onnxType, MLIRContext *context) {
  switch (onnxType) {
  case TensorProto::FLOAT8E4M3FN:
    return Float8E4M3FNType::get(context);
  case TensorProto::FLOAT8E4M3FNUZ:
    return Float8E4M3FNUZType::get(context);
  case TensorProto::FLOAT8E5M2:
    return Float8E5M2Type::get(context);
  case TensorProto::FLOAT8E5M2FNUZ:
    return Float8E5M2FNUZType::get(context);
  case TensorProto::FLOAT8E8M0:
    return Float8E8M0FNUType::get(context);
  case TensorProto::FLOAT4E2M1:
    return Float4E2M1FNType::get(context);
  case TensorProto::INT4:
    return IntegerType::get(context, 4);
  case TensorProto::UINT4:
    return IntegerType::get(context, 4, IntegerType::Unsigned);
  case TensorProto::INT2:
    return IntegerType::get(context, 2);
  case TensorProto::UINT2:
    return IntegerType::get(context, 2, IntegerType::Unsigned);
  default:
    return {};
  }
}

bool isNarrow(Type type) {
  return type.isIntOrFloat() && (isa<FloatType>(type) ? type.getIntOrFloatBitWidth() <= 8
                                                      : type.isInteger(2) || type.isInteger(4));
}

int64_t onnxTypeOf(Type type) {
  for (int number = TensorProto::DataType_MIN; number <= TensorProto::DataType_MAX; ++number)
    if (findNarrowType(number, type.getContext()) == type)
      return number;
  return toOnnxType(type);
}

Type storageType(Type type) {
  if (!isNarrow(type))
    return type;
  return type.isSignlessInteger() ? IntegerType::get(type.getContext(), 8)
                                  : byteType(type.getContext());
}

Value withElementType(GraphBuilder &graph, Value storage, Type type) {
  if (!isNarrow(type))
    return storage;
  return UnrealizedConversionCastOp::create(graph.builder, graph.location,
                                            tensorType(shapeOf(storage), type), storage)
      .getResult(0);
}

Value storageOf(Value tensor) {
  return isNarrow(elementTypeOf(tensor)) ? tensor.getDefiningOp()->getOperand(0) : tensor;
}

Array readNarrow(const TensorProto &tensor, GraphImporter &importer) {
  MLIRContext *context = importer.builder.getContext();
  Type type = findNarrowType(tensor.data_type(), context);
  return unpackBits(tensor, type.getIntOrFloatBitWidth(), type.isSignlessInteger(),
                    importer.model.external, context);
}

Value importTensor(Node &n, const TensorProto &tensor) {
  if (tensor.data_type() == TensorProto::STRING)
    return importStrings(n, tensor);
  if (Type narrow = findNarrowType(tensor.data_type(), n.builder.getContext()))
    return withElementType(n, n.constant(readNarrow(tensor, n.importer)), narrow);
  return n.constant(toArray(tensor, n.importer.model.external, n.builder.getContext()));
}

Value fromLowBits(Node &n, Value bytes, Type type) {
  int width = int(type.getIntOrFloatBitWidth());
  Expr low = Expr(n, bytes).as(storageType(type));
  if (width < 8)
    low = low & ((1 << width) - 1);
  if (type.isSignlessInteger())
    low = (low ^ (1 << (width - 1))) - (1 << (width - 1));
  return withElementType(n, low, type);
}

Value toLowBits(Node &n, Value tensor) {
  Type type = elementTypeOf(tensor);
  Expr bytes = Expr(n, storageOf(tensor)).as(byteType(type.getContext()));
  return type.isSignlessInteger() ? bytes & ((1 << type.getIntOrFloatBitWidth()) - 1) : bytes;
}

Value expandNarrow(Node &n, Value tensor) {
  Type type = elementTypeOf(tensor);
  return isNarrow(type) && isa<FloatType>(type) ? decodeFloats(n, storageOf(tensor), type)
                                                : storageOf(tensor);
}

Value convert(Node &n, Value tensor, Type type) {
  if (elementTypeOf(tensor) == type)
    return tensor;
  Expr x(n, expandNarrow(n, tensor));
  if (!isNarrow(type))
    return x.as(type);
  if (type.isInteger())
    return fromLowBits(n, x.type().isInteger() ? x : truncateChecked(n, x, type), type);
  x = x.as(n.builder.getF32Type());
  Value codes = isa<Float8E8M0FNUType>(type) ? encodePowers(n, x) : encodeFloats(n, x, type);
  return withElementType(n, n.cast(codes, storageType(type)), type);
}

} // namespace tinsmith::importer
