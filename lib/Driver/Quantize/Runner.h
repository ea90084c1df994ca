// Compiles variants of a graph, and runs them on samples.
#pragma once

#include "tinsmith/Backend/ArtifactWriter.h"
#include "tinsmith/Driver/Quantize.h"
#include "tinsmith/runtime.h"

namespace tinsmith::quantization {

/// The main function of a module that is known to have one.
mlir::func::FuncOp functionOf(const Module &module);
/// Leaves one entry point, with these outputs and without unknown ops. Its random tensors are the
/// same in every run, so that two variants can be compared.
void cutOff(Module &module, llvm::ArrayRef<mlir::Value> outputs);

class Runner {
public:
  /// Compiles the part of `module` that computes `outputs`. A clone of the module must outlive
  /// the runner.
  static llvm::Expected<Runner> compile(Module module, llvm::ArrayRef<mlir::Value> outputs,
                                        llvm::ArrayRef<tin_custom_op> customOps = {});

  /// `switches` are the inputs after the sample's. The results last until the next run.
  llvm::Expected<llvm::SmallVector<tin::Array>> run(const Sample &sample,
                                                    llvm::ArrayRef<bool> switches = {});

private:
  explicit Runner(ArtifactBuffer artifact) : artifact(std::move(artifact)) {}

  ArtifactBuffer artifact;
  std::unique_ptr<tin_model, decltype(&tin_model_destroy)> model{nullptr, tin_model_destroy};
  std::unique_ptr<tin_session, decltype(&tin_session_destroy)> session{nullptr,
                                                                       tin_session_destroy};
  llvm::SmallVector<mlir::Type> outputTypes;
};

} // namespace tinsmith::quantization
