// What the code generators know about a processor.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace tinsmith::cpu {

/// Of the products with constant weights.
enum class Precision {
  F32,
  /// Weights are stored in 16 bits.
  F16Weights,
  /// Both operands are rounded, and short runs of their products are summed in float16.
  F16,
  /// Both operands are rounded, and summed in f32.
  BF16
};

struct Target {
  static constexpr int64_t kCacheLine = 64;

  enum class Family { X86, AArch64, RiscV, CortexM };

  std::string triple;
  /// LLVM's name for the processor or level.
  std::string cpu;
  /// The features that code may use, by LLVM's names. The runtime checks each before it runs any.
  std::vector<std::string> features;
  int64_t vectorBytes = 0;
  int64_t vectorRegisters = 0;
  int64_t level1Bytes = 0;
  int64_t level2Bytes = 0;
  /// What was asked for, if the processor can do it, and else the nearest that is more precise.
  Precision precision = Precision::F32;
  Family family = Family::X86;
  /// LLVM's names of the processor to add `features` to, and of the one to schedule for.
  std::string baseCpu, tuneCpu;

  /// An empty triple means this machine's. So does the processor "native", which for another
  /// architecture is its most modest one.
  static llvm::Expected<Target> lookUp(llvm::StringRef triple, llvm::StringRef cpu,
                                       Precision precision = Precision::F32);
  /// The same tiles as `other`, in this target's instructions. So a machine can run and test the
  /// loops that are generated for wider vectors than it has.
  Target withTilesOf(const Target &other) const;

  bool has(llvm::StringRef feature) const;
  /// Whether one instruction multiplies groups of four bytes and adds them to 32-bit sums.
  bool hasByteProducts() const { return has("avx512vnni") || has("avxvnni") || has("dotprod"); }
  /// Those bytes are all signed, instead of unsigned on the left.
  bool multipliesSignedBytes() const { return has("dotprod"); }
  /// A product can take one factor from any lane of a register.
  bool multipliesByLane() const { return family == Family::AArch64; }
  bool convertsFloat16() const {
    return family == Family::X86 ? has("f16c") : family != Family::RiscV;
  }
  /// Whether the runtime exists for it.
  bool hasRuntime() const;
  int64_t floatLanes() const { return vectorBytes / 4; }
};

} // namespace tinsmith::cpu
