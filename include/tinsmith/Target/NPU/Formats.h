// The files that NPU tool chains take. Each of these functions may throw a `Refusal`.
#pragma once

#include "tinsmith/Target/NPU/Legalize.h"

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::npu {

/// With `storesF16`, float weights are stored in f16 wherever that can hold them.
std::string writeTflite(ops::GraphOp graph, llvm::StringRef producer, bool storesF16);

/// A module of upstream's TOSA dialect, which has passed `tosa-validate`.
mlir::OwningOpRef<mlir::ModuleOp> convertToTosa(ops::GraphOp graph);
/// As TOSA 1.0. It takes the ops that `convertToTosa` makes.
std::string writeTosa(mlir::ModuleOp module);

struct PortDescription {
  std::string name;
  Ints shape;
  Encoding encoding;
};

struct FileDescription {
  /// "tflite", "tosa", or "ethos-u" for a TFLite file that Vela has compiled.
  llvm::StringRef format;
  std::vector<PortDescription> inputs, outputs;
  /// In order, by the format's own names, without constants.
  std::vector<std::string> operators;
  /// How far the tensors reach that Vela has placed in the interpreter's arena.
  int64_t arenaBytes = 0;
};

bool isTflite(llvm::StringRef bytes);
bool isTosa(llvm::StringRef bytes);
/// A TOSA file has no scales. Its bytes are unsigned where a rescale says so.
FileDescription describeTosa(llvm::StringRef bytes, mlir::MLIRContext &context);
FileDescription describeTflite(llvm::StringRef bytes, mlir::MLIRContext &context);

} // namespace tinsmith::npu
