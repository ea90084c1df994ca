// What the simplifying passes share.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/IR/PatternMatch.h"

namespace tinsmith::tin {

inline const llvm::fltSemantics &semanticsOf(mlir::Type floatType) {
  return mlir::cast<mlir::FloatType>(floatType).getFloatSemantics();
}

/// Up to this many elements, a new constant is made even where it frees no other.
constexpr int64_t kSmallConstant = 1 << 18;

/// Builds what replaces the one result of an op. If it gives null, what it built is erased.
using Rule = std::function<mlir::Value(GraphBuilder &, mlir::Operation *)>;

/// A rule for one kind of op, or for the ops of one interface.
template <typename Op>
Rule rule(mlir::Value (*build)(GraphBuilder &, Op)) {
  return [build](GraphBuilder &graph, mlir::Operation *op) {
    auto typed = mlir::dyn_cast<Op>(op);
    return typed ? build(graph, typed) : mlir::Value();
  };
}

/// Applies the rules and the ops' folders until none fits, and erases dead code. An op takes the
/// first rule that fits. The new ops take the names of all the nodes that they replace.
void applyRules(mlir::Operation *root, llvm::ArrayRef<Rule> rules);

/// The input of the broadcast that makes a value, or else the value.
mlir::Value beforeBroadcast(mlir::Value value);

/// A copy of an elementwise op that works on fewer elements, and whose result broadcasts to the
/// op's. Null unless all of the operands are broadcast along some axis.
mlir::Value computeBeforeBroadcasts(GraphBuilder &graph, ElementwiseOp op);

bool isFinite(const Array &array);

inline bool isFloat(mlir::Value value) { return mlir::isa<mlir::FloatType>(elementTypeOf(value)); }

} // namespace tinsmith::tin
