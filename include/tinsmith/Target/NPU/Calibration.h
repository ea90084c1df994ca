// What a quantizer must know of an NPU.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Plan.h"
#include "tinsmith/Target/NPU/Capabilities.h"

namespace tinsmith::npu {

/// Whether a float tensor lies inside what is one op to an NPU, so that it needs no scale.
bool isInsideLayer(mlir::Value value);

/// Makes a static scheme quantize every op as the NPU takes it, or says why it cannot.
llvm::Error fitScheme(quantization::Scheme &scheme, const Capabilities &npu);

/// Spends no level on what the next op ignores, and meets the scales that NPUs prescribe.
void fitRanges(const quantization::Plan &plan, quantization::RangeTable &table);
/// The same for the stages that are raised to int16.
void fitWideRanges(const quantization::Plan &plan, quantization::RangeTable &table);

/// Quantizes with ranges that are made up, which is enough to tell what will run.
llvm::Error quantizeWithoutData(mlir::func::FuncOp function, const Capabilities &npu);

} // namespace tinsmith::npu
