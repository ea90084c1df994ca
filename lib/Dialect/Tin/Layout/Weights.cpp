// Folds the reordering of channels or columns into the weights of a neighbour.
#include "Weights.h"

#include "Views.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// A constant operand, and the axis of it that is to be reordered.
using Parameter = std::pair<OpOperand *, int64_t>;

void reorder(const Parameter &parameter, const Rearrangement &line) {
  auto [operand, axis] = parameter;
  Value old = operand->get();
  operand->set(rearrange(old, line.along(shapeOf(old), axis), old.getLoc()));
}

/// The one operand that is computed, which may occur twice. The others join `parameters`.
Value findComputedOperand(Operation *op, int64_t axis, SmallVectorImpl<Parameter> &parameters) {
  Value computed;
  for (OpOperand &operand : op->getOpOperands()) {
    if (isConstantExpression(operand.get()))
      parameters.emplace_back(&operand, axis);
    else if (!computed || computed == operand.get())
      computed = operand.get();
    else
      return {};
  }
  return computed;
}

/// Adds the operands that decide the order along `axis` of a convolution's or a matmul's result.
LogicalResult addWeights(Operation *op, int64_t axis, SmallVectorImpl<Parameter> &parameters) {
  if (auto matmul = dyn_cast_if_present<MatMulOp>(op); matmul && axis == rankOf(matmul) - 1) {
    parameters.emplace_back(&matmul.getRhsMutable(), rankOf(matmul.getRhs()) - 1);
    return success();
  }
  auto conv = dyn_cast_if_present<ConvOp>(op);
  if (!conv || conv.getGroups() != 1 || axis != conv.getWindow().channelAxis())
    return failure();
  for (OpOperand &operand : conv->getOpOperands().drop_front())
    parameters.emplace_back(&operand, 0);
  return success();
}

/// `reorder(x) * w` is `x * unorder(w)`, by the rows of `w`.
bool foldIntoRows(MatMulOp matmul) {
  ViewChain chain = traceViews(matmul.getLhs());
  std::optional<Rearrangement> row = chain.map.withinRows(chain.map.to());
  if (!row || !isConstantExpression(matmul.getRhs()) || isConstantExpression(chain.source))
    return false;
  reorder({&matmul.getRhsMutable(), rankOf(matmul.getRhs()) - 2}, row->inverse());
  Rearrangement flatten = Rearrangement::reshape(chain.map.from(), chain.map.to());
  matmul.getLhsMutable().set(rearrange(chain.source, flatten, chain.location()));
  return true;
}

/// `reorder(x * w)` is `x * reorder(w)`, by the columns of `w`.
bool foldIntoColumns(TransposeOp transpose) {
  if (transpose->use_empty())
    return false;
  ViewChain chain = traceViews(transpose);
  std::optional<Rearrangement> row = chain.map.withinRows(chain.map.from());
  if (!row ||
      !llvm::all_of(llvm::drop_begin(chain.ops), [](Operation *op) { return op->hasOneUse(); }) ||
      failed(reorderInProducer(chain.source, rankOf(chain.source) - 1, *row)))
    return false;
  Rearrangement split = Rearrangement::reshape(chain.map.from(), chain.map.to());
  transpose.replaceAllUsesWith(rearrange(chain.source, split, chain.location()));
  return true;
}

} // namespace

LogicalResult reorderInProducer(Value value, int64_t axis, const Rearrangement &line) {
  SmallVector<Parameter> parameters;
  while (value && llvm::all_equal(value.getUsers()) && value.getDefiningOp<ElementwiseOp>())
    value = findComputedOperand(value.getDefiningOp(), axis, parameters);
  if (!value || !llvm::all_equal(value.getUsers()) ||
      failed(addWeights(value.getDefiningOp(), axis, parameters)) ||
      !llvm::all_of(parameters, [](const Parameter &entry) {
        return isConstantExpression(entry.first->get());
      }))
    return failure();
  for (const Parameter &parameter : parameters)
    reorder(parameter, line);
  return success();
}

bool foldViewsIntoMatrices(Operation *root) {
  // Collected first, as the folds add transposes of their own.
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa<MatMulOp, TransposeOp>(op))
      ops.push_back(op);
  });
  bool changed = false;
  for (Operation *op : ops)
    changed |= isa<MatMulOp>(op) ? foldIntoRows(cast<MatMulOp>(op))
                                 : foldIntoColumns(cast<TransposeOp>(op));
  return changed;
}

} // namespace tinsmith::tin
