// The constants of a convolution or a fully connected layer, in the form that rewrites work on.
#pragma once

#include "tinsmith/Target/NPU/Capabilities.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"

namespace tinsmith::npu {

using llvm::ArrayRef;

/// Of one output's weights, so that no int8 accumulator overflows.
constexpr int64_t kLargestWeightSum = 127 << 16;
/// By how many levels a result may move, at worst, when weights are rounded again.
constexpr double kHarmlessError = 0.9;

struct Filter {
  /// Whether a weighted op's weights and bias are constants.
  static bool isConstantIn(mlir::Operation *op);
  static Filter of(mlir::Operation *op);

  /// `[outputs, height, width, inputs / groups]`, of f32 or i8.
  tin::Array values;
  /// For i8: one, or one for each output.
  std::vector<float> scales;
  int64_t zeroPoint = 0;
  /// One for each output.
  std::vector<double> bias;
  /// The constant whose blob `values` may still be.
  mlir::Value origin;

  int64_t outputs() const { return values.shape()[0]; }
  int64_t inputs() const { return values.shape()[3]; }
};

/// Weights of another shape. `sourceOf` takes an output, a row, a column and an input, and gives
/// the position in the old weights, or -1 for a zero.
template <typename Source>
tin::Array rearranged(const Filter &filter, ArrayRef<int64_t> shape, Source sourceOf) {
  tin::Array result(shape, filter.values.elementType());
  auto fill = [&]<typename T>(T zero) {
    ArrayRef<T> from = filter.values.values<T>();
    T *to = result.mutableValues<T>().data();
    for (int64_t o = 0; o < shape[0]; ++o)
      for (int64_t y = 0; y < shape[1]; ++y)
        for (int64_t x = 0; x < shape[2]; ++x)
          for (int64_t i = 0; i < shape[3]; ++i) {
            int64_t position = sourceOf(o, y, x, i);
            *to++ = position < 0 ? zero : from[position];
          }
  };
  filter.scales.empty() ? fill(0.0F) : fill(int8_t(filter.zeroPoint));
  return result;
}

inline int64_t positionIn(const Filter &filter, int64_t o, int64_t y, int64_t x, int64_t i) {
  ArrayRef<int64_t> shape = filter.values.shape();
  return ((o * shape[1] + y) * shape[2] + x) * shape[3] + i;
}

/// Whether weights break LiteRT's kernels for Arm, which need them within [-127, 127].
bool hasExcess(const Capabilities &npu, Encoding in, Tensor weights);
/// Holds such weights to that range. If that could move a result by a level, it gives the weights
/// that make up the difference.
tin::Array takeExcess(Filter &filter, Encoding in, Encoding out);

} // namespace tinsmith::npu
