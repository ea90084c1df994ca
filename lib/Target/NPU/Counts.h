// Dimensions that count the true elements of a mask, as `truePositions` of the importer has it.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::npu {

/// Stands for a count without a limit.
constexpr int64_t kAnyCount = INT32_MAX;

void fixDimension(mlir::func::FuncOp function, llvm::StringRef name, int64_t value);

/// How many of the first rows matter to the outputs.
int64_t neededRows(tin::MeasureOp count);
/// The most rows that `tensor` can have, if they are what is counted.
std::optional<int64_t> mostRows(tin::MeasureOp count, mlir::Value tensor);
/// Gives the dimension its largest value, unless further rows would change those that count.
bool boundCount(tin::MeasureOp count);

} // namespace tinsmith::npu
