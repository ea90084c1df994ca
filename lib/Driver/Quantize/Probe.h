// Shows the inner tensors of a compiled model, also those inside its Ifs and Loops.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Equalization.h"
#include "tinsmith/Driver/Quantize.h"

namespace tinsmith::quantization {

/// Holds a copy of a module.
class Probe {
public:
  explicit Probe(const Module &original) : module(original.clone()) {}

  mlir::func::FuncOp function() const;

  /// Gives the tensor's position among those that are watched.
  size_t watch(ChannelAxis channels);

  /// Gets a position, and the tensor with its channels last, each time that it is computed.
  using Visitor = llvm::function_ref<llvm::Error(size_t, const tin::Array &)>;
  /// Spends the module.
  llvm::Error run(llvm::StringRef activity, const Samples &samples, const Progress &progress,
                  Visitor visit);

private:
  Module module;
  llvm::MapVector<std::pair<mlir::Value, int64_t>, size_t> positions;
};

} // namespace tinsmith::quantization
