// Weights of four bits, with a scale for each block along the summed axis.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

namespace tinsmith::quantization {

struct Guidance;

struct BlockFormat {
  /// The summed one.
  int64_t axis = 0;
  int64_t block = 32;
  /// Unsigned levels are 0 to 15 and have zero points. Signed ones are -8 to 7.
  bool isUnsigned = false;
};

struct BlockWeight {
  BlockFormat format;
  /// A byte for each weight.
  tin::Array levels;
  /// With one element for each block. Scales are f32 of either sign that are exact in bf16. Signed
  /// levels have one zero point, of rank 0.
  tin::Array scales, zeros;

  /// The floats that it stands for.
  tin::Array restored() const;
  uint32_t checksum() const;
  /// Of a matrix.
  BlockWeight transposed() const;

  mlir::Value dequantize(tin::GraphBuilder &graph) const;
  /// Dequantizes only these rows of a matrix whose blocks lie along its rows. With `packs`, two
  /// levels share a byte of the constant, for which the rows' length must be even.
  mlir::Value lookUp(tin::GraphBuilder &graph, mlir::Value indices, bool packs) const;
};

/// Searches each block's scale and rounds, on all threads.
BlockWeight roundInBlocks(const tin::Array &weight, const BlockFormat &format,
                          const Guidance &guidance);

} // namespace tinsmith::quantization
