// A depthwise convolution of int8 by dot products, whose words hold the taps of one column.
#pragma once

#include "KernelBuilder.h"

namespace tinsmith::cpu {

/// Up to four rows of the input are interleaved, once for all the pixels of a tile that read them.
/// Each tap along the row then takes one instruction, where it would take one for each row.
class DepthwiseDots {
public:
  /// Absent unless the processor has dot products, and the convolution suits them.
  static std::optional<PackedOperand> plan(const kernels::Accesses &accesses, const Target &target);

  /// It goes outside the kernel's loops.
  DepthwiseDots(KernelBuilder &builder, const PackedOperand &weights, int64_t mostPixels);

  /// Computes and stores some pixels of a row. Unless `clipsAtRunTime`, each column that they read
  /// is either inside the input or provably outside.
  void emitTile(llvm::ArrayRef<Dim> row, const Dim &firstPixel, int64_t count, bool clipsAtRunTime);

private:
  /// The rows of the window that share a word.
  struct Group {
    /// Of the packed weights of a column.
    int64_t word;
    /// Where a word holds two int16, whether they are the odd bytes of that.
    bool isOdd;
    llvm::SmallVector<int64_t, 4> rows;
  };
  /// A column of the input, with the pixels that read it and their taps.
  struct Column {
    llvm::SmallVector<std::pair<int64_t, int64_t>> uses;
    /// For each row of the window. Empty in the padding.
    Values pointers;
  };

  void preparePadding(int64_t mostPixels);
  std::map<int64_t, Column> columnsOf(llvm::ArrayRef<Dim> row, const Dim &firstPixel, int64_t count,
                                      bool clipsAtRunTime);
  mlir::Value zeroPoints(const Lanes &lanes);
  mlir::Value interleave(const Values &rows);
  mlir::Value packedWords(int64_t step, const Dim &channel, const Lanes &lanes);
  int64_t spilledPerPixel() const;
  mlir::Value start(const Dim &channel, const Lanes &lanes);

  KernelBuilder &builder;
  const PackedOperand &weights;
  tin::ConvOp conv;
  tin::WidenOp input;
  tin::Window window;
  /// The instruction's.
  const struct DotProduct &dot;
  int64_t pixelStride, wordsPerTap;
  llvm::SmallVector<Group> groups;
  /// Zero points, which rows and columns in the padding read.
  mlir::Value padding;
  /// A tile's sums for all channels, before a long epilogue. Else null.
  mlir::Value spilled;
};

} // namespace tinsmith::cpu
