// From generated MLIR to SPIR-V.
#pragma once

#include "Shaders/ShaderBuilder.h"

#include "mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h"
#include "mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h"

namespace tinsmith::vulkan {

/// The first function in a module that SPIR-V has for no float64. Empty if there is none.
std::string missingFunction(mlir::spirv::ModuleOp module);

/// Lowers one shader after another with the same patterns.
class Lowering {
public:
  explicit Lowering(mlir::MLIRContext *context);
  /// Leaves only SPIR-V ops, and records the types and capabilities that they need.
  mlir::LogicalResult run(ShaderCode &shader, const Variant &variant);

private:
  mlir::SPIRVTypeConverter types;
};

mlir::FailureOr<std::vector<uint32_t>> serialize(mlir::spirv::ModuleOp module);

} // namespace tinsmith::vulkan
