// How Winograd's method along one axis cuts a convolution into tiles.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::cpu {

struct RowTiling {
  /// The results of a tile.
  static constexpr int64_t kTile = 4;

  /// Its channels are last.
  explicit RowTiling(tin::ConvOp conv)
      : chunkTaps(std::min(conv.getWindow().kernel.back(), kTile)),
        chunks(llvm::divideCeil(conv.getWindow().kernel.back(), chunkTaps)),
        points(kTile + chunkTaps - 1), slots(tin::shapeOf(conv)) {
    slots.pop_back();
    int64_t dilation = conv.getDilations().back();
    tin::Dim length = std::exchange(slots.back(), dilation);
    slots.push_back(ceilDiv(length, kTile * dilation) + chunks - 1);
  }

  /// The slots that are multiplied: all but the last line's further ones.
  tin::Dim tiles() const { return max(product(slots) - (chunks - 1), 0); }

  int64_t chunkTaps, chunks, points;
  /// Along the batch, the other axes and the dilation's phases, and then along a line. That has a
  /// slot for each tile, and further ones for the inputs that its last tile's later chunks read.
  tin::Shape slots;
};

} // namespace tinsmith::cpu
