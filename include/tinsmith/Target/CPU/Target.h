// What the code generators know about a processor.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace tinsmith::cpu {

/// Of the products with constant weights, whose sums are f32 in any case.
enum class Precision {
  F32,
  /// Weights are stored in 16 bits.
  F16Weights,
  /// Both operands are rounded, where the processor has a dot product for that.
  BF16
};

struct Target {
  static constexpr int64_t kCacheLine = 64;

  std::string triple;
  /// LLVM's name for the processor or level.
  std::string cpu;
  /// The features that code may use, by LLVM's names. The runtime checks each before it runs any.
  std::vector<std::string> features;
  int64_t vectorBytes = 0;
  int64_t vectorRegisters = 0;
  int64_t level1Bytes = 0;
  int64_t level2Bytes = 0;
  /// What was asked for, if the processor can do it, and else f32.
  Precision precision = Precision::F32;

  /// An empty triple means this machine's, and the processor "native" this machine's too.
  static llvm::Expected<Target> lookUp(llvm::StringRef triple, llvm::StringRef cpu,
                                       Precision precision = Precision::F32);
  /// The same tiles as `other`, in this target's instructions. So a machine can run and test the
  /// loops that are generated for wider vectors than it has.
  Target withTilesOf(const Target &other) const;

  bool has(llvm::StringRef feature) const;
  /// Whether one instruction multiplies groups of four bytes and adds them to 32-bit sums.
  bool hasByteProducts() const { return has("avx512vnni") || has("avxvnni"); }
  int64_t floatLanes() const { return vectorBytes / 4; }
};

} // namespace tinsmith::cpu
