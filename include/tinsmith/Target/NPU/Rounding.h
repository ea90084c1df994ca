// Quantizes and dequantizes tin's tensors by an NPU's encodings.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"
#include "tinsmith/Target/NPU/IR/Encoding.h"

namespace tinsmith::npu {

mlir::Value quantizeTo(tin::GraphBuilder &graph, mlir::Value real, Encoding encoding);
mlir::Value dequantizeFrom(tin::GraphBuilder &graph, mlir::Value levels, Encoding encoding,
                           mlir::Type element);

} // namespace tinsmith::npu
