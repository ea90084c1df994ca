// All that calibration finds, and its text form.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Blocks.h"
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
  /// The extremes of the samples.
  Range seen;
  /// What sixteen bits are to cover in a stage that is raised to them. It follows from `seen`.
  Range wide;
};

/// How a stage is made more exact than its scheme. `Wider` is int16 for the activations of an NPU,
/// and int8 for weights of four bits.
enum class Raise { Wider, Float };

/// For each weight of a layer, by how many levels it differs from the nearest: -1, 0 or 1.
using Nudges = std::vector<int8_t>;

struct RangeTable {
  /// Whether it names the tensors inside attention, and those of an NPU's unrolled loops.
  bool isUnrolled = false;
  /// By tensor. One without a range stays in float.
  ByName<std::optional<TensorRange>> ranges;
  /// By tensor: what equalisation multiplies its channels by. The rest is of the equalised graph.
  ChannelValues factors;
  /// By layer: the means of its input, for bias correction.
  ChannelValues means;
  /// By stage: those that were raised to meet the error budget.
  ByName<Raise> raised;
  /// By layer: how its int8 weights are rounded.
  ByName<Nudges> nudges;
  /// By layer: the checksum of four-bit weights whose errors were compensated on the samples.
  ByName<uint32_t> compensated;
  /// By layer: four-bit weights that are rounded already. They are not stored.
  ByName<BlockWeight> rounded;

  static llvm::Expected<RangeTable> load(llvm::StringRef path);
  /// As JSON, with one entry a line. Loading it gives the same floats.
  std::string str() const;
};

} // namespace tinsmith::quantization
