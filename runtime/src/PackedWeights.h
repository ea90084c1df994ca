// The weights that a variant's recipes make from the stored ones.
#pragma once

#include "Memory.h"

#include <atomic>

namespace tinsmith::runtime {

class ThreadPool;

/// A model has one, which all of its sessions read.
class PackedWeights {
public:
  /// Any number of threads may call it. One packs, on its pool, and the others wait. After a
  /// failure, the next call tries again.
  tin_status prepare(const tin_model &model, ThreadPool &pool);
  /// Null for a variant without recipes.
  const unsigned char *data() const { return block.data(); }

private:
  tin_status pack(const tin_model &model, ThreadPool &pool);

  Block block;
  std::atomic<size_t> followedRecipes{0};
  /// The process in which a thread is packing, or 0. A mutex would stay locked in the child of a
  /// fork, which instead carries on where its parent was.
  std::atomic<uint32_t> packer{0};
};

} // namespace tinsmith::runtime
