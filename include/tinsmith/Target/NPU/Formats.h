// The files that NPU tool chains take. Each of these functions may throw a `Refusal`.
#pragma once

#include "tinsmith/Target/NPU/Legalize.h"

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::npu {

/// With `storesF16`, float weights are stored in f16 wherever that can hold them.
std::string writeTflite(ops::GraphOp graph, llvm::StringRef producer, bool storesF16);

/// As an ONNX model whose every op stands between DequantizeLinear and QuantizeLinear nodes.
std::string writeQdq(ops::GraphOp graph, llvm::StringRef producer);

/// A module of upstream's TOSA dialect, which has passed `tosa-validate`.
mlir::OwningOpRef<mlir::ModuleOp> convertToTosa(ops::GraphOp graph);
/// As TOSA 1.0. It takes the ops that `convertToTosa` makes.
std::string writeTosa(mlir::ModuleOp module);

struct PortDescription {
  std::string name;
  Ints shape;
  Encoding encoding;
};

/// What the format has no place for. It is in the file's metadata, as JSON.
struct PortRoles {
  static constexpr llvm::StringLiteral kKey = "tinsmith";

  static PortRoles of(ops::GraphOp graph);
  /// Refuses what does not fit the ports.
  static PortRoles parse(llvm::StringRef text, llvm::ArrayRef<PortDescription> inputs,
                         llvm::ArrayRef<PortDescription> outputs);
  /// Empty if there is nothing to say.
  std::string str() const;

  struct State {
    int64_t input, output;
  };
  /// The output `count` says how much of an axis of `output` counts.
  struct Count {
    int64_t output, axis, count;
  };
  /// A dynamic one, which is its size in the file times the symbols. Outputs follow the inputs.
  struct Extent {
    int64_t port, axis;
    std::vector<std::string> symbols;
  };
  std::vector<Extent> extents;
  std::vector<State> states;
  std::vector<Count> counts;
};

struct FileDescription {
  /// "tflite", "tosa", "qnn", or "ethos-u" for a TFLite file that Vela has compiled.
  llvm::StringRef format;
  std::vector<PortDescription> inputs, outputs;
  /// In order, by the format's own names, without constants.
  std::vector<std::string> operators;
  PortRoles roles;
  /// Of an input or, after those, an output.
  tin::Shape shapeOf(size_t port) const;
  /// How far the tensors reach that Vela has placed in the interpreter's arena.
  int64_t plannedBytes = 0;
  /// All that TFLite Micro needs of its arena, or 0 for a file that is not meant for it.
  int64_t microArenaBytes = 0;
};

bool isTflite(llvm::StringRef bytes);
bool isTosa(llvm::StringRef bytes);
/// Whether it starts as those of `writeQdq` do.
bool isQdq(llvm::StringRef bytes);
/// A TOSA file has no scales. Its bytes are unsigned where a rescale says so.
FileDescription describeTosa(llvm::StringRef bytes, mlir::MLIRContext &context);
FileDescription describeTflite(llvm::StringRef bytes, mlir::MLIRContext &context);
FileDescription describeQdq(llvm::StringRef bytes, mlir::MLIRContext &context);

} // namespace tinsmith::npu
