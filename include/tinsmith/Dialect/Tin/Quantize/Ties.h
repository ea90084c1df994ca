// Finds the layers that have the same weights, so that these are quantized and stored once.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Layers.h"

namespace tinsmith::quantization {

/// For each layer, the position of its *owner*: the first layer of its kind with equal weights.
/// That of a table is a matmul, if there is one whose weights are the table's transpose.
std::vector<size_t> findWeightOwners(llvm::ArrayRef<Layer> layers);

/// Where a scale of its input was folded into a matmul's copy of a table, takes it out again.
void restoreTies(mlir::func::FuncOp function);

} // namespace tinsmith::quantization
