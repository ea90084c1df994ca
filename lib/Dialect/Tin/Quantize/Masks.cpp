// Keeps the huge numbers of attention masks out of the ranges.
#include "tinsmith/Dialect/Tin/Quantize/Masks.h"

#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// It hides any score that eight or sixteen bits could resolve.
constexpr double kMask = 256;
/// A factor from which on a product is taken for a mask. Exporters use 10,000 and more.
constexpr double kLeastMaskFactor = 9999;
/// All of a row's elements together, if they are this far below its largest, weigh less than a
/// level.
constexpr double kLevels = 256;

SoftmaxOp plainSoftmaxOf(Operation *op) {
  auto softmax = dyn_cast<SoftmaxOp>(op);
  return softmax && !softmax.getLog() ? softmax : nullptr;
}

/// Null unless it is a constant with an element beyond `least` in size, which then has `kMask`.
Value shrunk(GraphBuilder &graph, Value value, double least, bool eitherSign) {
  std::optional<Array> given = evaluateCheaply(beforeBroadcast(value));
  if (!given || !given->elementType().isF32())
    return {};
  Array array = given->copy();
  bool changes = false;
  for (float &x : array.mutableValues<float>())
    if (x <= -least || (eitherSign && x >= least)) {
      x = float(std::copysign(kMask, x));
      changes = true;
    }
  return changes ? graph.broadcast(graph.constant(array), shapeOf(value)) : Value();
}

} // namespace

Logits::Logits(func::FuncOp function) {
  auto passesOn = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    return plainSoftmaxOf(user) ||
           ((isView(user) || isa<AddOp, SelectOp, MaxOp, MinOp, ConcatOp>(user)) &&
            contains(user->getResult(0)));
  };
  auto visit = [&](Value value) {
    if (hasKnownShape(value.getType()) && elementTypeOf(value).isF32() && !value.use_empty() &&
        llvm::all_of(value.getUses(), passesOn))
      all.insert(value);
  };
  for (Operation &op : llvm::reverse(function.front()))
    llvm::for_each(op.getResults(), visit);
  llvm::for_each(function.getArguments(), visit);
}

Value Logits::withoutMasks(GraphBuilder &graph, Value value) const {
  Expr x(graph, value);
  Operation *op = value.getDefiningOp();
  SoftmaxOp softmax = value.hasOneUse() ? plainSoftmaxOf(*value.user_begin()) : nullptr;
  std::optional<int64_t> length = softmax ? x.shape()[softmax.getAxis()].constant() : std::nullopt;
  if (!length || !isa_and_present<AddOp, SelectOp, MaxOp>(op))
    return x.max(-kMask);
  Expr largest = x.reduce(ReduceKind::Max, int64_t(softmax.getAxis()));
  // A row that is all masked says nothing.
  return x.max(largest - std::log(kLevels * double(*length))).where(largest > -kMask * 0.75, 0);
}

void Logits::shrinkMasks() const {
  for (Value value : all) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<AddOp, SelectOp, MulOp, MaxOp>(op))
      continue;
    OpBuilder builder(op);
    GraphBuilder graph(builder, op->getLoc());
    bool multiplies = isa<MulOp>(op);
    for (OpOperand &operand : op->getOpOperands())
      if (Value smaller =
              shrunk(graph, operand.get(), multiplies ? kLeastMaskFactor : 2 * kMask, multiplies))
        operand.set(smaller);
  }
}

} // namespace tinsmith::quantization
