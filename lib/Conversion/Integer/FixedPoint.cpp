// The pass that requantizes integers without floats.
#include "Operands.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {

#define GEN_PASS_DEF_RESCALEINFIXEDPOINTPASS
#include "tinsmith/Conversion/Integer/Passes.h.inc"

namespace {

/// Bits of the fraction. A further term's factor is rounded to them, and then multiplies a byte.
constexpr int kLeastFraction = 8, kLeastFractionWithTerms = 13, kMostFraction = 20;
/// The product takes the other half of 32 bits.
constexpr double kLargestOffset = 0x1p30;

double largestIn(Value constant) {
  Array array = *Array::ofConstant(constant);
  double largest = 0;
  for (float x : array.values<float>())
    largest = std::max<double>(largest, std::abs(x));
  return largest;
}

/// By how many bits its integers can be shifted up.
int headroomOf(Value integers) {
  if (holdsInt8(integers))
    return 31 - 8;
  Operation *op = integers.getDefiningOp();
  if (!isa_and_present<ConvOp, MatMulOp>(op) || op->getNumOperands() != 2 ||
      !llvm::all_of(op->getOperands(), [](Value x) { return x.getDefiningOp<WidenOp>(); }))
    return 0;
  Shape weights = shapeOf(op->getOperand(1));
  Dim terms = isa<ConvOp>(op) ? product(ArrayRef(weights).drop_front()) : weights.end()[-2];
  return terms.isConstant() ? std::max(0, 31 - 16 - int(llvm::Log2_64_Ceil(*terms.constant()))) : 0;
}

/// `round((constant + bias) * 2^bits)`, in the shape of `like`.
Value inFixedPoint(GraphBuilder &graph, Value constant, int bits, Value like, double bias = 0) {
  Array reals = *Array::ofConstant(constant), integers(reals.shape(), graph.builder.getI32Type());
  for (auto [integer, real] :
       llvm::zip_equal(integers.mutableValues<int32_t>(), reals.values<float>()))
    integer = int32_t(std::llround(std::ldexp(real + bias, bits)));
  return graph.broadcast(graph.constant(integers), shapeOf(like));
}

Value rescale(GraphBuilder &graph, RequantizeOp op) {
  Value input = op.getInput(), multiplier = constantWithoutRepeats(graph, op.getMultiplier());
  if (isFloat(input) || !multiplier)
    return {};
  // As `requantize` leaves them: bytes and their factors, and then a constant.
  SmallVector<std::pair<Value, Value>> terms;
  Value rest = op.getOffset();
  double reach = UINT8_MAX;
  while (auto sum = rest.getDefiningOp<AddOp>()) {
    auto product = sum.getLhs().getDefiningOp<MulOp>();
    auto cast = product ? product.getLhs().getDefiningOp<CastOp>() : nullptr;
    Value factor = cast ? constantWithoutRepeats(graph, product.getRhs()) : nullptr;
    if (!factor || !holdsInt8(cast.getInput()))
      return {};
    terms.emplace_back(cast.getInput(), factor);
    reach += UINT8_MAX * largestIn(factor);
    rest = sum.getRhs();
  }
  Value offset = constantWithoutRepeats(graph, rest);
  if (!offset)
    return {};
  reach += largestIn(offset) + 1;

  // The multiplier must stay below a half.
  int least = terms.empty() ? kLeastFraction : kLeastFractionWithTerms;
  int natural = -2 - std::ilogb(std::max(largestIn(multiplier), 0x1p-32));
  int up = std::max(0, least - natural);
  int shift = std::min({natural + up, kMostFraction, std::ilogb(kLargestOffset / reach)});
  if (up > headroomOf(input) || shift < least)
    return {};

  Type i32 = graph.builder.getI32Type();
  Value offsets = inFixedPoint(graph, offset, shift, op, double(int64_t(op.getZeroPoint())) + 0.5);
  for (auto [bytes, factor] : terms)
    offsets = graph.binary<AddOp>(
        graph.binary<MulOp>(graph.cast(bytes, i32), inFixedPoint(graph, factor, shift, op)),
        offsets);
  input = graph.cast(input, i32);
  if (up > 0)
    input = graph.binary<MulOp>(input, std::ldexp(1, up));
  return graph.create<RescaleOp>(op.getType(), input,
                                 inFixedPoint(graph, multiplier, 32 + shift - up, op), offsets,
                                 shift, op.getLow(), op.getHigh());
}

struct RescaleInFixedPointPass : impl::RescaleInFixedPointPassBase<RescaleInFixedPointPass> {
  void runOnOperation() override {
    if (!getOperation().getOps<RequantizeOp>().empty())
      applyRules(getOperation(), rule(rescale));
  }
};

} // namespace
} // namespace tinsmith::integer
