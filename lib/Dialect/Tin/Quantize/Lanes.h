// What the loops over weights share: a GEMM's inner loop, vectors and threads.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Guidance.h"

#include "llvm/Support/ThreadPool.h"

#include <atomic>

/// Compiles a function for each vector width. What it calls with `Lanes` must be inlined, and take
/// them by reference.
#ifdef __x86_64__
#define TINSMITH_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define TINSMITH_VECTORIZED
#endif

namespace tinsmith::quantization {

constexpr int64_t kTileRows = 4;
using Tile = std::array<Lanes, kTileRows>;

inline float &laneOf(Lanes &lanes, int64_t lane) { return reinterpret_cast<float *>(&lanes)[lane]; }
inline float laneOf(const Lanes &lanes, int64_t lane) {
  return reinterpret_cast<const float *>(&lanes)[lane];
}

/// NaN if there are none.
inline float meanOf(llvm::ArrayRef<float> values) {
  return float(llvm::sum_of(values, 0.0) / double(values.size()));
}

/// `tile[r]` becomes the sum of `lhs[i][lane + r] * rhs[i]` for each `i` below `depth`.
[[gnu::always_inline]] inline void multiplyPanels(Tile &tile, const Lanes *lhs, int64_t lane,
                                                  const Lanes *rhs, int64_t depth) {
  Lanes first = 0, second = 0, third = 0, fourth = 0;
  for (int64_t i = 0; i < depth; ++i) {
    first += laneOf(lhs[i], lane) * rhs[i];
    second += laneOf(lhs[i], lane + 1) * rhs[i];
    third += laneOf(lhs[i], lane + 2) * rhs[i];
    fourth += laneOf(lhs[i], lane + 3) * rhs[i];
  }
  tile = {first, second, third, fourth};
}

/// Calls `work` for each index below `count`. Unlike LLVM's `parallelFor`, it leaves no thread
/// behind, so the process may fork.
inline void forEachOnThreads(int64_t count, llvm::function_ref<void(int64_t)> work) {
  std::atomic<int64_t> next = 0;
  auto drain = [&] {
    for (int64_t i = next++; i < count; i = next++)
      work(i);
  };
  llvm::DefaultThreadPool pool;
  for (int64_t i = 1; i < std::min<int64_t>(count, pool.getMaxConcurrency()); ++i)
    pool.async(drain);
  drain();
  pool.wait();
}

} // namespace tinsmith::quantization
