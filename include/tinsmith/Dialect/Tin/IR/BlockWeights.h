// Quantized weights whose matmuls may be computed in integers, block by block.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

namespace tinsmith::tin {

/// Marks the result of a `tin.dequantize`. A target may then round the left operand of its matmuls
/// to int8 by blocks, as `accuracy_level=4` lets MatMulNBits do. It may also stay in floats.
void allowInt8Inputs(mlir::Value weights);
bool allowsInt8Inputs(mlir::Value weights);

/// The weights of a `tin.block_matmul` as the matrix `[K, columns]` of their levels, in uint8.
mlir::Value unpackLevels(GraphBuilder &graph, mlir::Value packed, int64_t bits, int64_t columns);

} // namespace tinsmith::tin
