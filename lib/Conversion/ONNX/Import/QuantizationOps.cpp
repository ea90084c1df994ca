// Conversions between floats and quantized integers.
#include "NarrowTypes.h"
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Spreads a scale or a zero point, which is for the whole tensor, an axis or blocks, over input 0.
Value spread(Node &n, Value parameter) {
  Shape shape = shapeOf(n.input(0));
  if (product(shapeOf(parameter)) == 1)
    return n.broadcast(n.reshape(parameter, {}), shape);
  int64_t axis = normalizeAxis(n.getInt("axis", 1), shape.size()), block = n.getInt("block_size");
  StringRef what = "the scale and the zero point";
  if (block == 0)
    return n.broadcastAlong(n.conform(parameter, shape[axis], what), axis, shape);

  expect(block > 0 && llvm::isInt<32>(block), "the block size ", block, " is out of range");
  Shape blocks = shape;
  blocks[axis] = ceilDiv(shape[axis], block);
  parameter = n.conform(parameter, blocks, what);
  return n.sliceAxis(n.repeatEach(parameter, axis, block), axis, 0, shape[axis]);
}

Value zeroPoint(Node &n, Type type) {
  return spread(n, n.hasInput(2) ? n.cast(expandNarrow(n, n.input(2)), type) : n.scalar(0, type));
}

Results importQuantize(Node &n) {
  Type type = n.hasInput(2) ? elementTypeOf(n.input(2))
                            : n.getElementType("output_dtype", n.builder.getIntegerType(8, false));
  expect(n.getElementType("output_dtype", type) == type,
         "output_dtype is not the zero point's type");
  Value scale = expandNarrow(n, n.input(1));
  Type scaleType = elementTypeOf(scale);
  Type precision =
      n.getElementType("precision", scaleType.isInteger() ? n.builder.getF32Type() : scaleType);
  Expr x(n, n.cast(n.input(0), precision));
  scale = spread(n, n.cast(scale, precision));
  if (isa<FloatType>(type))
    return convert(n, n.hasInput(2) ? x / scale + zeroPoint(n, precision) : x / scale, type);
  Type stored = storageType(type);
  Expr y(n, n.create<QuantizeOp>(tensorType(shapeOf(x), stored), x, scale, zeroPoint(n, stored)));
  if (!isNarrow(type))
    return Value(y);
  int values = 1 << type.getIntOrFloatBitWidth(),
      lowest = type.isUnsignedInteger() ? 0 : -values / 2;
  return withElementType(n, y.max(lowest).min(lowest + values - 1), type);
}

Results importDequantize(Node &n) {
  Value x = expandNarrow(n, n.input(0)), given = expandNarrow(n, n.input(1));
  Value scale = spread(n, n.widen(given)), zero = zeroPoint(n, elementTypeOf(x));
  Value result = isa<FloatType>(elementTypeOf(x))
                     ? Value((Expr(n, x) - zero) * scale)
                     : n.create<DequantizeOp>(scale.getType(), x, scale, zero);
  return n.cast(result, n.getElementType("output_dtype", elementTypeOf(given)));
}

} // namespace

Operators quantizationOperators() {
  return taking(
      Takes::Anything,
      {{"DequantizeLinear", 10, importDequantize}, {"QuantizeLinear", 10, importQuantize}},
      {{"DynamicQuantizeLinear", 11, importFunctionBody}});
}

} // namespace tinsmith::importer
