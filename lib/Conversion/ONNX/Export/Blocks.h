// Constant weights whose scales vary by blocks.
#pragma once

#include "Writer.h"

namespace tinsmith::exporter {

/// DequantizeLinear of a constant by blocks, in four bits where its values fit them. Empty if its
/// parameters have no blocks.
Tensor writeBlocks(Writer &w, tin::DequantizeOp op);

/// Whether these weights, whose matmuls may round their input, go into MatMulNBits. Then they are
/// noted in `Writer::blockMatMuls`.
bool prepareMatMulNBits(Writer &w, tin::DequantizeOp op);
/// Empty for other weights.
Tensor writeMatMulNBits(Writer &w, tin::MatMulOp op);

} // namespace tinsmith::exporter
