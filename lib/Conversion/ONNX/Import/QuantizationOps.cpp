// Conversions between floats and quantized integers.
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
  return n.sliceAxis(repeatEach(n, parameter, axis, block), axis, 0, shape[axis]);
}

Value zeroPoint(Node &n, Type type) {
  return spread(n, n.hasInput(2) ? n.input(2) : n.scalar(0, type));
}

Results importQuantize(Node &n) {
  Type type = n.hasInput(2) ? elementTypeOf(n.input(2))
                            : n.getElementType("output_dtype", n.builder.getIntegerType(8, false));
  expect(n.getElementType("output_dtype", type) == type,
         "output_dtype is not the zero point's type");
  Type scaleType = elementTypeOf(n.input(1));
  Type precision =
      n.getElementType("precision", scaleType.isInteger() ? n.builder.getF32Type() : scaleType);
  Value x = n.cast(n.input(0), precision), scale = spread(n, n.cast(n.input(1), precision));
  return n.create<QuantizeOp>(tensorType(shapeOf(x), type), x, scale, zeroPoint(n, type));
}

Results importDequantize(Node &n) {
  Value x = n.input(0);
  Value scale = spread(n, widen(n, n.input(1)));
  Value result = n.create<DequantizeOp>(scale.getType(), x, scale, zeroPoint(n, elementTypeOf(x)));
  return n.cast(result, n.getElementType("output_dtype", elementTypeOf(n.input(1))));
}

} // namespace

Operators quantizationOperators() {
  return {
      {"DequantizeLinear", 10, importDequantize, "`int4` and `uint4` only as initializers"},
      {"DynamicQuantizeLinear", 11, importFunctionBody},
      {"QuantizeLinear", 10, importQuantize},
  };
}

} // namespace tinsmith::importer
