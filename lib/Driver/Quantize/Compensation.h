// Rounds the weights of four bits, guided by what the samples show of each matmul's input.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Guidance.h"
#include "tinsmith/Driver/Quantize.h"

#include <map>

namespace tinsmith::quantization {

/// Matmuls that share an input or their weights pool their moments. So the branch of a merged
/// decoder that no sample takes is served by the other one.
class Compensator {
public:
  /// The plan must outlive this.
  Compensator(const Plan &plan, const llvm::BitVector &excluded);

  bool needsSamples() const { return !moments.empty(); }
  /// For one of the matmuls that read the tensor, each time that it is computed.
  void add(size_t layer, const tin::Array &input);
  /// Fills in `rounded` and `compensated`.
  void round(RangeTable &table, const Progress &progress);

private:
  const Plan &plan;
  /// The owners of the weights that take four bits.
  std::vector<size_t> owners;
  /// For each layer, one that stands for its pool.
  std::vector<size_t> pools;
  /// By pool.
  std::map<size_t, InputMoments> moments;
};

} // namespace tinsmith::quantization
