// What is known of a layer's input, in the form that guides the rounding of its weights.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"

#include <vector>

namespace tinsmith::quantization {

constexpr int64_t kLaneCount = 16;
using Lanes = float __attribute__((ext_vector_type(kLaneCount)));

struct Guidance {
  /// Input channels whose weights make up for each other's rounding errors, as in GPTQ.
  struct Section {
    /// The channels, which are rounded from last to first. Entries of -1 fill a multiple of
    /// `kLaneCount`.
    std::vector<int64_t> order;
    /// The unit lower triangle `L` of the channels' second moments `L D L^T`, in panels of
    /// `kLaneCount` columns. `L[j][k]` of the error at `j` is added to the weight at `k`.
    std::vector<Lanes> factors;
  };

  /// How much an error counts in each input channel. If it is empty, all count the same.
  std::vector<float> importance;
  /// None, or so many that each channel is in one.
  std::vector<Section> sections;
};

/// The mean square of each channel on the last axis, going by the norm and the weights before it.
/// Empty where they do not tell.
std::vector<float> estimatePowers(mlir::Value tensor);
/// Without samples.
Guidance estimateGuidance(mlir::Value input);
/// Likewise for a language model's head. Its input is largest in the directions that its weights
/// all but ignore, whereas their rounding errors do not.
Guidance estimateGuidanceOfHead(mlir::Value input, const tin::Array &weight);

/// A factor for each row, which is 1 but for rows that dwarf the usual one. A language model gives
/// its first token activations that are thousands of times those of the others, and any sum over
/// the tokens would be of that one alone.
std::vector<float> tameOutlierRows(llvm::ArrayRef<float> rows, int64_t width);

/// Adds up the products of a matmul's input channels, which are the Hessian of its squared error.
/// A wide input is cut into sections, so that memory and work grow only linearly with its width.
class InputMoments {
public:
  explicit InputMoments(int64_t channels);

  void add(llvm::ArrayRef<float> rows);
  /// Frees the sums. Empty if there was no row, or if all were zero or too large to square.
  Guidance finish();
  /// How much each channel lies in the directions in which the rows are smallest. The mean is 1.
  std::vector<float> sharesOfWeakDirections();

private:
  struct Section {
    int64_t first, count;
    /// Both are in panels of `kLaneCount` channels. Only the lower triangle of the sums is kept.
    std::vector<Lanes> waiting, sums;
  };

  void flush();
  std::vector<float> diagonal();

  int64_t channels, rowCount = 0, waitingRows = 0;
  std::vector<Section> sections;
};

} // namespace tinsmith::quantization
