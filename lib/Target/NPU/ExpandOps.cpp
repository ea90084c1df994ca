// The pass that writes ops which no NPU has in terms of others.
#include "Patterns.h"
#include "Ranges.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"
#include "tinsmith/Target/NPU/Passes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

#define GEN_PASS_DEF_EXPANDOPSPASS
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

/// Floats hold every integer up to this.
constexpr double kLargestExactSum = 1 << 24;
/// Of a matmul that is computed in parts, or product by product.
constexpr int64_t kMostParts = 256, kMostProducts = 1 << 24;

bool hasStaticShapes(Operation *op) {
  return llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                      [](Value x) { return constantShape(shapeOf(x)).has_value(); });
}

Value foldEmpty(GraphBuilder &graph, Operation *op) {
  Value result = op->getResult(0);
  if (isa<ConstantOp>(op) || isControl(op) || !hasStaticShapes(op))
    return {};
  if (product(shapeOf(result)) == 0)
    return graph.constant(Array(extentsOf(result), elementTypeOf(result)));
  return isa<MatMulOp>(op) && product(shapeOf(op->getOperand(0))) == 0 ? graph.splat(0, result)
                                                                       : Value();
}

Window withoutFirstAxis(Window window) {
  for (Ints *list : {&window.kernel, &window.strides, &window.dilations})
    list->erase(list->begin());
  for (Shape *pads : {&window.padsLow, &window.padsHigh})
    pads->erase(pads->begin());
  return window;
}

/// From `[batch, channels, planes, rest...]` to `[batch * planes, channels, rest...]`, and back.
Value planesAsBatch(GraphBuilder &graph, Value x) {
  Shape shape = shapeOf(x);
  shape[0] *= shape[2];
  shape.erase(shape.begin() + 2);
  return graph.reshape(graph.moveAxis(x, 2, 1), shape);
}

Value batchAsPlanes(GraphBuilder &graph, Value x, const Dim &batch) {
  Shape shape = shapeOf(x);
  shape[0] = floorDiv(shape[0], batch);
  shape.insert(shape.begin(), batch);
  return graph.moveAxis(graph.reshape(x, shape), 1, 2);
}

/// The taps along the first axis become channels.
Value convolveInPlanes(GraphBuilder &graph, ConvOp op) {
  Window window = op.getWindow();
  if (window.size() <= 2 || window.channelsLast || !hasStaticShapes(op))
    return {};
  Shape shape = shapeOf(op), low(shape.size(), 0), high = low, weights = shapeOf(op.getWeight());
  std::tie(low[2], high[2]) = std::pair(window.padsLow[0], window.padsHigh[0]);
  Value padded = graph.pad(op.getInput(), low, high), weight = op.getWeight();
  // A group's channels must stay together.
  int64_t tapAxis = op.getGroups() > 1 ? 2 : 1;
  SmallVector<Value> taps;
  for (int64_t tap = 0; tap < window.kernel[0]; ++tap) {
    Value planes = planesAsBatch(
        graph, graph.sliceAxis(padded, 2, tap * window.dilations[0], shape[2], window.strides[0]));
    Shape apart = shapeOf(planes);
    if (tapAxis == 2)
      apart.insert(apart.begin() + 2, 1);
    taps.push_back(graph.reshape(planes, apart));
  }
  Shape stacked = shapeOf(op.getInput());
  stacked[0] *= shape[2];
  stacked[1] *= window.kernel[0];
  stacked.erase(stacked.begin() + 2);
  weights[1] *= weights[2];
  weights.erase(weights.begin() + 2);
  Value sums = graph.conv(graph.reshape(graph.concat(taps, tapAxis), stacked),
                          graph.reshape(graph.moveAxis(weight, 2, tapAxis), weights), op.getBias(),
                          withoutFirstAxis(window), int64_t(op.getGroups()));
  return batchAsPlanes(graph, sums, shape[0]);
}

/// First within each plane, and then across them.
Value poolInPlanes(GraphBuilder &graph, PoolOp op) {
  Window window = op.getWindow();
  if (window.size() <= 2 || window.channelsLast || !hasStaticShapes(op))
    return {};
  Shape shape = shapeOf(op), inPlanes = shape;
  Dim planes = shapeOf(op.getInput())[2], pixels = product(ArrayRef(shape).drop_front(3));
  inPlanes[0] *= planes;
  inPlanes.erase(inPlanes.begin() + 2);
  Value x = graph.pool(op.getKind(), planesAsBatch(graph, op.getInput()), withoutFirstAxis(window),
                       op.getCountPadding(), inPlanes);
  if (std::optional<Encoding> encoding = encodingOf(op.getInput().getDefiningOp<DequantizeOp>());
      encoding && op.getKind() != ReduceKind::Sum)
    x = dequantizeFrom(graph, quantizeTo(graph, x, *encoding), *encoding, elementTypeOf(x));
  x = graph.reshape(batchAsPlanes(graph, x, shape[0]), {shape[0], shape[1], planes, pixels});
  Window across{{window.kernel[0], 1},
                {window.strides[0], 1},
                {window.dilations[0], 1},
                {window.padsLow[0], 0},
                {window.padsHigh[0], 0}};
  return graph.reshape(graph.pool(op.getKind(), x, across, op.getCountPadding(),
                                  {shape[0], shape[1], shape[2], pixels}),
                       shape);
}

Value padByComputedFill(GraphBuilder &graph, PadOp op) {
  if (op.getMode() != PadMode::Constant || isConstant(op.getFill()))
    return {};
  Value ones = graph.broadcast(graph.scalar(1, graph.builder.getI1Type()), shapeOf(op.getInput()));
  return graph.select(graph.pad(ones, op.getLow(), op.getHigh()),
                      graph.pad(op.getInput(), op.getLow(), op.getHigh()), op.getFill());
}

/// Whether it is the integers of a tensor with one scale, as NPUs hold them.
bool hasNpuEncoding(Operation *op) {
  std::optional<Encoding> encoding = encodingOf(op);
  return encoding && (encoding->is8Bit() || encoding->zeroPoint == 0);
}

Value quantizeInFloats(GraphBuilder &graph, QuantizeOp op) {
  Type stored = elementTypeOf(op), f32 = graph.builder.getF32Type();
  if (hasNpuEncoding(op) || isConstant(op) || stored.getIntOrFloatBitWidth() > 16)
    return {};
  Expr steps = (Expr(graph, op.getInput()) / op.getScale()).as(f32).apply<RoundOp>();
  return (steps.unless(steps.isNan(), 0) + graph.cast(op.getZeroPoint(), f32)).as(stored);
}

Value dequantizeInFloats(GraphBuilder &graph, DequantizeOp op) {
  Type f32 = graph.builder.getF32Type();
  if (hasNpuEncoding(op) || isConstant(op) || elementTypeOf(op).isF64())
    return {};
  Expr steps = Expr(graph, op.getInput()).as(f32) - graph.cast(op.getZeroPoint(), f32);
  return (steps * graph.cast(op.getScale(), f32)).as(elementTypeOf(op));
}

/// An NPU's narrow integers saturate, where the model's wrap around.
Value computeWider(GraphBuilder &graph, Operation *op) {
  Type element = elementTypeOf(op->getResult(0));
  bool isUnsigned32 = element.isUnsignedInteger(32);
  bool computes = (isa<ElementwiseOp, ReduceOp, ScanOp, MatMulOp, ScatterOp>(op) &&
                   !isa<CastOp, BitCastOp, QuantizeOp>(op)) &&
                  selectedOperands(op).empty() &&
                  (!isa<ShiftRightOp>(op) || element.isUnsignedInteger());
  if (!(element.isInteger(8) || element.isInteger(16) || isUnsigned32) || !computes ||
      isConstant(op->getResult(0)))
    return {};
  Type wide = graph.builder.getIntegerType(isUnsigned32 ? 64 : 32);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
    return elementTypeOf(x) == element ? graph.cast(x, wide) : x;
  });
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(tensorType(shapeOf(op->getResult(0)), wide));
  return graph.cast(copy->getResult(0), element);
}

bool fitsFloat32(Value doubles) {
  if (std::optional<Array> constant = compactConstant(doubles))
    return llvm::all_of(constant->values<double>(),
                        [](double x) { return std::isnan(x) || double(float(x)) == x; });
  auto cast = doubles.getDefiningOp<CastOp>();
  Type source = cast ? elementTypeOf(cast.getInput()) : elementTypeOf(doubles);
  return source.isF32() || source.getIntOrFloatBitWidth() <= 16;
}

/// Ops that round nothing give the same for doubles that are floats.
Value computeWithoutDoubles(GraphBuilder &graph, Operation *op) {
  auto isDouble = [](Value x) { return elementTypeOf(x).isF64(); };
  Value result = op->getResult(0);
  if (!isa<CastOp, AbsOp, NegOp, SignOp, FloorOp, CeilOp, RoundOp, MinOp, MaxOp, SelectOp, IsNanOp,
           EqualOp, LessOp, LessEqualOp>(op) ||
      isConstant(result) || llvm::none_of(op->getOperands(), isDouble) ||
      !llvm::all_of(op->getOperands(), [&](Value x) { return !isDouble(x) || fitsFloat32(x); }))
    return {};
  Type f32 = graph.builder.getF32Type();
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
    return !isDouble(x) ? x : graph.cast(isConstant(x) ? x : x.getDefiningOp()->getOperand(0), f32);
  });
  if (isa<CastOp>(op))
    return graph.cast(operands.front(), elementTypeOf(result));
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  if (isDouble(result))
    copy->getResult(0).setType(tensorType(shapeOf(result), f32));
  return graph.cast(copy->getResult(0), elementTypeOf(result));
}

/// In floats, as many terms at a time as they sum exactly.
Value contractIntegers(GraphBuilder &graph, Operation *op, Ranges &ranges) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  Type element = elementTypeOf(lhs), f32 = graph.builder.getF32Type();
  auto conv = dyn_cast<ConvOp>(op);
  auto largest = [&](Value x) { return std::max({-ranges.of(x).low, ranges.of(x).high, 1.0}); };
  Ints weights = extentsOf(rhs);
  int64_t rank = rankOf(lhs), weightAxis = conv ? 1 : rankOf(rhs) - 2, depth = weights[weightAxis];
  int64_t taps = conv ? llvm::product_of(ArrayRef(weights).drop_front(2)) : 1;
  auto most = int64_t(kLargestExactSum / (largest(lhs) * largest(rhs) * double(taps)));
  if (most * kMostParts < depth || (conv && conv.getGroups() > 1 && most < depth)) {
    if (conv || llvm::product_of(extentsOf(lhs)) * weights.back() > kMostProducts)
      return {};
    Shape left = shapeOf(lhs), right = shapeOf(rhs);
    left.push_back(1);
    right.insert(right.end() - 2, 1);
    Expr products = Expr(graph, lhs).reshape(left) * graph.reshape(rhs, right);
    return products.sum(rank - 1).reshape(shapeOf(op->getResult(0)));
  }
  std::optional<Expr> sum;
  for (int64_t first = 0; first < depth; first += most) {
    auto part = [&](Value x, int64_t axis) {
      return graph.cast(
          most < depth ? graph.sliceAxis(x, axis, first, std::min(most, depth - first)) : x, f32);
    };
    Value left = part(lhs, conv ? int64_t(conv.getWindow().channelAxis()) : rank - 1);
    Value right = part(rhs, weightAxis);
    Expr term(graph, conv ? graph.conv(left, right, {}, conv.getWindow(), int64_t(conv.getGroups()))
                          : graph.matmul(left, right));
    sum = sum ? *sum + term.as(element) : term.as(element);
  }
  if (conv && conv.getBias())
    sum = *sum + graph.broadcastAlong(conv.getBias(), int64_t(conv.getWindow().channelAxis()),
                                      sum->shape());
  return *sum;
}

void expandIntegerContractions(func::FuncOp function) {
  auto found =
      llvm::filter_to_vector(llvm::make_pointer_range(function.front()), [](Operation *op) {
        return isa<ConvOp, MatMulOp>(op) && !isFloat(op->getResult(0)) && hasStaticShapes(op);
      });
  if (found.empty())
    return;
  Ranges ranges(function);
  for (Operation *op : found) {
    OpBuilder builder(op);
    GraphBuilder graph(builder, op->getLoc());
    if (Value result = contractIntegers(graph, op, ranges))
      op->getResult(0).replaceAllUsesWith(result);
  }
}

struct ExpandOpsPass : impl::ExpandOpsPassBase<ExpandOpsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (hasFloats) {
      applyRules(getOperation(), {foldEmpty, rule(quantizeInFloats), rule(dequantizeInFloats),
                                  computeWider, computeWithoutDoubles});
      expandIntegerContractions(getOperation());
    }
    applyRules(getOperation(),
               {foldEmpty, rule(convolveInPlanes), rule(poolInPlanes), rule(padByComputedFill)});
  }
};

} // namespace
} // namespace tinsmith::npu
