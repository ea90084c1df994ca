// From generated loops to the LLVM dialect.
#pragma once

#include "tinsmith/Target/CPU/Target.h"

#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace tinsmith::cpu {

/// Lowers any number of modules in place, also at the same time, with the same patterns.
class LlvmLowering {
public:
  LlvmLowering(mlir::MLIRContext *context, bool isLinked);
  mlir::LogicalResult run(mlir::ModuleOp module, const Target &target) const;

private:
  bool isLinked;
  mlir::LLVMTypeConverter types;
  mlir::LLVMConversionTarget legal;
  mlir::FrozenRewritePatternSet expand, convert;
};

bool isLowered(mlir::ModuleOp code);

} // namespace tinsmith::cpu
