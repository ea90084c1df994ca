// What `generate-kernels` does on any device: each distinct kernel's code is made once.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Codegen.h"

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::kernels {

struct GeneratedCode {
  /// The one that the launch names, and then those that it calls.
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> modules;
  tin::LaunchAttr launch;
  /// Why the device cannot run the kernel after all. It then moves to the host.
  std::string refusal;
};

struct KernelGenerator {
  /// What the names of the modules start with.
  llvm::StringRef stem;
  /// The name of the function's attribute that describes the device.
  llvm::StringRef deviceAttribute;
  llvm::function_ref<bool(tin::KernelOp)> takes;
  /// What the code depends on besides the device, the lowering, and the kernel's ops and strides.
  llvm::function_ref<std::string(tin::KernelOp)> extraKey;
  /// It may be called from several threads.
  llvm::function_ref<GeneratedCode(tin::KernelOp, tin::LoweringAttr, llvm::StringRef name)>
      generate;
};

/// Gives launches to the kernels that lack them, and adds their code as nested modules. The code
/// does not depend on what the dynamic dimensions are called.
mlir::LogicalResult generateKernels(mlir::ModuleOp module, const KernelGenerator &generator);

/// The nested module that a launch names. Null, after a diagnostic, if there is none for the
/// device.
mlir::ModuleOp findCode(const mlir::SymbolTable &symbols, mlir::StringAttr name,
                        llvm::StringRef deviceAttribute, mlir::Attribute device);

/// On the context's threads, if it has any. It stops at a failure or an interruption.
mlir::LogicalResult forEachInParallel(mlir::Location location, size_t count,
                                      llvm::function_ref<mlir::LogicalResult(size_t)> work);

} // namespace tinsmith::kernels
