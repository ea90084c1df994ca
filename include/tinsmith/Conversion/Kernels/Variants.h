// The copies of a module's functions, one for each device that it is compiled for.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Codegen.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::kernels {

using Functions = llvm::SmallVector<mlir::func::FuncOp>;

/// The functions that have the same devices. Either of those may be null.
struct DeviceVariant {
  tin::CpuAttr cpu;
  tin::GpuAttr gpu;
  Functions functions;
};

/// In the module's order, which is the runtime's order of preference.
llvm::SmallVector<DeviceVariant> variantsOf(mlir::ModuleOp module);
/// Adds copies to the end of the module. They have names of their own, and call each other.
Functions copyFunctions(llvm::ArrayRef<mlir::func::FuncOp> functions);
/// Gives the functions a device, under the attribute `name`, and makes them the module's last.
void assignDevice(llvm::ArrayRef<mlir::func::FuncOp> functions, llvm::StringRef name,
                  mlir::Attribute device);

/// Takes a module back to how `fuse` left it. Fails, after a diagnostic, where its tensors have
/// been narrowed for a device.
mlir::LogicalResult forgetDevices(mlir::ModuleOp module);

/// Of the function around an op. Null until `select-lowering` has assigned it.
tin::CpuAttr cpuOf(mlir::Operation *op);
tin::GpuAttr gpuOf(mlir::Operation *op);

} // namespace tinsmith::kernels
