// What the shader generators may assume of a GPU.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <vector>

namespace tinsmith::vulkan {

/// A shape of cooperative matrices, and the size of the subgroups that share one.
struct Matrices {
  int64_t rows, columns, depth, subgroup;

  /// Reads "16x16x16/32".
  static llvm::Expected<Matrices> parse(llvm::StringRef text);
  std::string feature() const;
};

/// By default, no more than Vulkan 1.1 promises.
struct Variant {
  /// Whether the graph keeps its tensors in f16.
  bool f16Storage = false;
  /// Integers and floats of 8, 16 and 64 bits.
  bool allTypes = false;
  bool subgroups = false;
  bool dotProducts = false;
  bool largeWorkgroups = false;
  bool floatControls = false;
  /// Whether the device's f16 rounds to nearest and keeps subnormal numbers, if asked to. Otherwise
  /// shaders only store that type, and convert it by its bits.
  bool f16Controls = false;
  std::optional<Matrices> matrices;

  static Variant of(tin::GpuAttr attribute);
  tin::GpuAttr toAttribute(mlir::MLIRContext *context) const;

  int64_t mostThreads() const { return largeWorkgroups ? 256 : 128; }
  int64_t sharedBytes() const { return largeWorkgroups ? 32 << 10 : 16 << 10; }
};

struct DeviceOptions {
  /// "f32" or "f16".
  std::string precision = "f32";
  /// With f16, the nodes whose operands, weights and results stay f32.
  std::vector<std::string> keepF32;
  /// With f16, each gets a variant.
  std::vector<std::string> cooperativeMatrices{"16x16x16/32"};
  /// Whether to add variants for devices with fewer features, down to plain Vulkan 1.1 in f32.
  bool portable = true;
};

/// Best first.
llvm::Expected<std::vector<Variant>> variantsFor(const DeviceOptions &options);

} // namespace tinsmith::vulkan
