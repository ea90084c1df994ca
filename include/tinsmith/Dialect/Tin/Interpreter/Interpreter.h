// The executable meaning of the dialect, in plain C++. Floats are computed in double precision and
// rounded once to each op's type.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"

namespace tinsmith::tin {

/// The values of named dimensions.
using Bindings = llvm::StringMap<int64_t>;

/// The result of one op, or failure after a diagnostic. It may share the bytes of an operand.
mlir::FailureOr<Array> evaluate(mlir::Operation *op, llvm::ArrayRef<Array> operands,
                                const Bindings &bindings = {});

/// Computes a value that depends only on constants and static shapes, and reports nothing if it
/// cannot. Like `Array::ofConstant`, the result may share the bytes of a weight.
std::optional<Array> evaluateConstant(mlir::Value value);
/// The same, unless an op on the way is past the limits in Cost.h.
std::optional<Array> evaluateCheaply(mlir::Value value);

/// Runs a function, whose named dimensions take their values from the inputs. The results own
/// their bytes. Fails after a diagnostic.
mlir::FailureOr<llvm::SmallVector<Array>> interpret(mlir::func::FuncOp function,
                                                    llvm::ArrayRef<Array> inputs);

} // namespace tinsmith::tin
