// All that calibration finds, and its text form.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Types.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace tinsmith::quantization {

/// Keeps the order of the graph.
template <typename T>
using ByName = llvm::MapVector<std::string, T, llvm::StringMap<unsigned>>;

/// A number for each channel of a tensor.
using ChannelValues = ByName<std::vector<float>>;

struct TensorRange {
  /// What eight bits are to cover.
  Range chosen;
  /// The extremes of the samples. They are only shown.
  Range seen;
};

struct RangeTable {
  /// By tensor. One without a range stays in float.
  ByName<std::optional<TensorRange>> ranges;
  /// By tensor: what equalisation multiplies its channels by. The rest is of the equalised graph.
  ChannelValues factors;
  /// By layer: the means of its input, for bias correction.
  ChannelValues means;

  static llvm::Expected<RangeTable> load(llvm::StringRef path);
  /// As JSON, with one entry a line. Loading it gives the same floats.
  std::string str() const;
};

} // namespace tinsmith::quantization
