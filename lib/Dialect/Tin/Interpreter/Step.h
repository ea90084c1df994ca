// The evaluation of one op, and the op families that carry it out.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

namespace tinsmith::tin::interpreter {

using Sizes = llvm::SmallVector<int64_t>;

struct Step {
  mlir::Operation *op;
  llvm::ArrayRef<Array> operands;
  const Bindings &bindings;
  /// Starts as zeros. The families never see one that is empty.
  Array result;
  /// Why there is no result.
  std::string error;

  void fail(const llvm::Twine &reason) {
    if (error.empty())
      error = reason.str();
  }
  /// The values of expressions. Fails, and gives zeros, where a symbol has none.
  Sizes resolve(llvm::ArrayRef<Dim> dims);
};

/// Each says whether the op belongs to its family.
bool evaluateElementwise(Step &step);
bool evaluateMovement(Step &step);
bool evaluateReduction(Step &step);
bool evaluateComposite(Step &step);
bool evaluateLayer(Step &step);
bool evaluateOrdering(Step &step);
bool evaluateTrees(Step &step);

/// These fail after a diagnostic. A control op adds the dimensions that it defines.
mlir::FailureOr<llvm::SmallVector<Array>> runBlock(mlir::Block &block, llvm::ArrayRef<Array> inputs,
                                                   Bindings bindings);
mlir::FailureOr<llvm::SmallVector<Array>>
runControl(mlir::Operation *op, llvm::ArrayRef<Array> operands, Bindings &bindings);

inline int64_t countOf(llvm::ArrayRef<int64_t> shape) { return llvm::product_of(shape); }

/// Visits each index of a shape in row-major order.
void forEachIndex(llvm::ArrayRef<int64_t> shape,
                  llvm::function_ref<void(llvm::ArrayRef<int64_t>)> visit);

/// A tensor seen as the lines that run along one axis.
struct Lines {
  Lines(llvm::ArrayRef<int64_t> shape, int64_t axis)
      : length(shape[axis]), stride(countOf(shape.drop_front(axis + 1))),
        count(countOf(shape.take_front(axis)) * stride) {}

  /// Where element `i` of a line lies.
  int64_t position(int64_t line, int64_t i) const {
    return (line / stride * length + i) * stride + line % stride;
  }

  int64_t length, stride, count;
};

} // namespace tinsmith::tin::interpreter
