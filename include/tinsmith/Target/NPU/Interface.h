// The layouts and types of a graph's inputs and outputs.
#pragma once

#include "tinsmith/Target/NPU/Capabilities.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::npu {

struct Interface {
  /// "model", or "nhwc" for every tensor of four axes.
  std::string inputLayout = "model", outputLayout = "model";
  /// For the model's float tensors: "float32", "int8", "uint8" or "int16". With "auto" they are
  /// floats where the target has those, and otherwise the integers that the graph computes in.
  std::string inputType = "auto", outputType = "auto";
  /// Whether int64 becomes int32 even where its values are not known to fit.
  bool narrowsInt64 = false;
  bool narrowsFloat64 = false;

  bool operator==(const Interface &) const = default;
  llvm::Error check(const Target &target) const;
};

/// Before the layout passes, which cancel the transposes that this adds.
void setLayouts(mlir::func::FuncOp function, const Interface &interface);
/// Gives each state one scale as an input and as an output. It too comes before those passes.
void unifyStateScales(mlir::func::FuncOp function);
/// After them. Throws a `Refusal`.
void setTypes(mlir::func::FuncOp function, const Interface &interface, const Target &target);
/// Throws a `Refusal` that names the flag to pass.
void expectStaticShapes(mlir::func::FuncOp function, const Capabilities &npu);

} // namespace tinsmith::npu
