// Weights in the order in which a kernel reads them.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tinsmith::cpu {

/// Rearranges weights into 32-bit words, as `[batch][panel][steps...][column in panel]`. The last
/// panel of a batch is only as wide as it has to be, in whole vectors, and is filled up with zeros.
struct Packing {
  enum class Format {
    Floats,
    /// In place of each word there is a float16.
    ShortFloats,
    /// A word holds two bfloat16, or two float16, along the last step axis.
    BrainPairs,
    ShortPairs,
    /// Each byte, extended to 16 bits, is the lower half of a word.
    Halves,
    /// A word holds four signed bytes along the last step axis; unsigned ones are 128 lower. After
    /// a panel's steps come two more: each column's sum, and the sum of the products of its pairs.
    Quads,
    /// What Winograd's points lack to give the taps back: for each channel, a word with the centre
    /// tap and a word of corrections.
    TapCorrections,
    /// No panels, but a float for each channel: its weights' sum of squares, over the largest such.
    ChannelEnergies
  };
  struct Axis {
    int64_t extent, stride;
    auto operator<=>(const Axis &) const = default;
  };
  /// The source, in elements.
  int64_t start = 0;
  Axis batch{1, 0};
  std::vector<Axis> steps;
  Axis columns{1, 0};

  int64_t panelWidth = 1;
  int64_t lanes = 1;
  Format format = Format::Floats;
  bool isUnsigned = false;
  /// Unless it is 0, the 3x3 taps become the points of Winograd's transform for this tile.
  int64_t winogradTile = 0;

  auto operator<=>(const Packing &) const = default;

  bool holdsPairs() const { return format == Format::BrainPairs || format == Format::ShortPairs; }
  int64_t wordsPerColumn() const;
  /// The words of one batch's panels.
  int64_t batchSize() const;
  int64_t wordBytes() const { return format == Format::ShortFloats ? 2 : 4; }
  int64_t byteSize() const { return batch.extent * batchSize() * wordBytes(); }
  /// `packed` starts as zeros.
  void apply(const std::byte *source, std::byte *packed) const;
};

} // namespace tinsmith::cpu
