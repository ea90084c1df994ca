// The passes that quantize a graph, and that spell quantization in types.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tinsmith::quantization {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tinsmith/Dialect/Tin/Quantize/Passes.h.inc"

/// What the pass `lower-quant-types` does.
mlir::LogicalResult lowerQuantTypes(mlir::func::FuncOp function);

/// Upstream's dialect of quantized types.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace tinsmith::quantization
