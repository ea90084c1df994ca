// From generated MLIR to SPIR-V.
#pragma once

#include "Shaders/ShaderBuilder.h"

#include "mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h"
#include "mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h"

namespace tinsmith::vulkan {

/// The first function in a module that SPIR-V has for no float64. Empty if there is none.
std::string missingFunction(mlir::ModuleOp shader);

/// Lowers any number of shaders in place, also at the same time.
class SpirvLowering {
public:
  explicit SpirvLowering(mlir::MLIRContext *context);
  /// Leaves one `spirv.module`, and adds the features that it needs to the shader's. Those that are
  /// for types other than 32-bit ones also go to `typeFeatures`.
  mlir::LogicalResult run(mlir::ModuleOp shader, const Variant &variant,
                          Features &typeFeatures) const;

private:
  mlir::SPIRVTypeConverter types;
};

/// Null before a shader is lowered.
mlir::spirv::ModuleOp spirvOf(mlir::ModuleOp shader);

} // namespace tinsmith::vulkan
