// Compiles variants of a graph, runs them on samples, and compares what they give.
#pragma once

#include "tinsmith/Driver/ArtifactWriter.h"
#include "tinsmith/Driver/Quantize.h"
#include "tinsmith/runtime.h"

namespace tinsmith::quantization {

/// The main function of a module that is known to have one.
mlir::func::FuncOp functionOf(const Module &module);
/// The outputs that no unknown op comes before.
llvm::SmallVector<mlir::Value> computableOutputs(mlir::func::FuncOp function);

class Runner {
public:
  /// Compiles the part of `module` that computes `outputs`.
  static llvm::Expected<Runner> compile(Module module, llvm::ArrayRef<mlir::Value> outputs);
  /// For the computable outputs of a module, which stays as it is.
  static llvm::Expected<Runner> compileCopy(const Module &module);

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

/// Adds up `Report::error` over samples.
class ErrorMeter {
public:
  void add(llvm::ArrayRef<tin::Array> actual, llvm::ArrayRef<tin::Array> expected);
  double worst() const;

private:
  struct Sums {
    double distance = 0, size = 0;
    bool isExact = false;
  };
  std::vector<Sums> outputs;
};

/// `sqrt(distance / size)` for two sums of squares, and 0 if there is no distance.
double relativeError(double distance, double size);

} // namespace tinsmith::quantization
