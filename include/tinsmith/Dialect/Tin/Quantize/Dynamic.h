// Quantization by a range that is found at run time.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

namespace tinsmith::quantization {

struct DynamicallyQuantized {
  mlir::Value stored;
  /// These two keep the input's rank, and have an extent of 1 on the axes that share them.
  mlir::Value scale, zero;

  mlir::Value dequantize(tin::GraphBuilder &graph) const;
};

/// The extremes along `axes`, widened to hold zero, are spread over eight bits. Over all axes and
/// unsigned, this is ONNX's DynamicQuantizeLinear.
DynamicallyQuantized quantizeDynamically(tin::GraphBuilder &graph, mlir::Value real,
                                         llvm::ArrayRef<int64_t> axes, bool isSigned);

/// Finds again what `quantizeDynamically` built for DynamicQuantizeLinear.
std::optional<DynamicallyQuantized> matchDynamicQuantizeLinear(tin::QuantizeOp op);

} // namespace tinsmith::quantization
