// The rewrites of lower-to-integers. Each gives null where it does not apply.
#pragma once

#include "Operands.h"

namespace tinsmith::integer {

/// A conv or matmul of quantized operands, as one of widened int8.
mlir::Value multiplyIntegers(GraphBuilder &graph, mlir::Operation *op);
/// A quantize whose input is a function of one int8 tensor, as that tensor or a look-up in it.
mlir::Value tabulate(GraphBuilder &graph, tin::QuantizeOp op);
/// A quantize of what came from integers, with the sums and clamps before it, as a requantize.
mlir::Value requantize(GraphBuilder &graph, tin::QuantizeOp op);

} // namespace tinsmith::integer
