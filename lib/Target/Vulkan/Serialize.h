// From lowered shaders to SPIR-V's binary form.
#pragma once

#include "tinsmith/Conversion/Kernels/Variants.h"
#include "tinsmith/Conversion/Program.h"

#include "llvm/ADT/SetVector.h"

namespace tinsmith::vulkan {

/// The shaders of one variant.
struct DeviceCode {
  kernels::Functions functions;
  llvm::SetVector<mlir::StringAttr> names;
  std::vector<Shader> shaders;
  /// Those that the shaders really use, sorted.
  std::vector<std::string> features;
};

/// For each of the module's variants. Where `listing` is set, it receives the shaders as text.
mlir::FailureOr<std::vector<DeviceCode>> serializeShaders(mlir::ModuleOp module,
                                                          llvm::raw_ostream *listing = nullptr);

} // namespace tinsmith::vulkan
