// The steps from generated MLIR to machine code.
#pragma once

#include "tinsmith/Target/CPU/Target.h"

#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace tinsmith::cpu {

/// Lowers one module after another with the same patterns.
class Lowering {
public:
  /// Code that `isLinked` calls the C library itself, and not through the host.
  Lowering(mlir::MLIRContext *context, const Target &target, bool isLinked);
  std::unique_ptr<llvm::Module> run(mlir::ModuleOp module, llvm::LLVMContext &context);

private:
  const Target &target;
  bool isLinked;
  mlir::LLVMTypeConverter types;
  mlir::LLVMConversionTarget legal;
  mlir::FrozenRewritePatternSet expand, convert;
};

std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target, bool isHot,
                                                   bool isLinked = false);
/// Fits a module to the machine, and if it `isHot`, optimises it.
void prepare(llvm::Module &module, llvm::TargetMachine &machine, const Target &target, bool isHot);
/// A function that calls `function` if the processor has the target's features, and else returns
/// TIN_ERROR_UNSUPPORTED. It is `function` itself where there is nothing to ask, or no way to.
llvm::Function *addProcessorCheck(llvm::Function *function, const Target &target);
std::string emit(llvm::Module &module, llvm::TargetMachine &machine, llvm::CodeGenFileType type);

} // namespace tinsmith::cpu
