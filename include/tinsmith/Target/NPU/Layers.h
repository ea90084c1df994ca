// A tin graph as the layers that an NPU runs, with the reason for each that it cannot.
#pragma once

#include "tinsmith/Target/NPU/Legalize.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <deque>

namespace tinsmith::npu {

/// On a function's result that is filled up: its axis, and the result that says how much counts.
constexpr llvm::StringLiteral kCountAttr = "npu.count";

/// The ops that compute one tensor from others.
struct Layer {
  mlir::Value result;
  llvm::SmallVector<mlir::Value> inputs;
  /// Legal ops of the npu dialect, whose arguments stand for `inputs`. Null if it cannot be
  /// lowered.
  std::unique_ptr<mlir::Block> body;
  /// Whether those are for the CPU kernels of the file's interpreter.
  bool isInterpreted = false;
  /// Why it is not for the NPU. With a body, it is in the file all the same.
  std::string reason;
  mlir::LocationAttr location;

  static constexpr llvm::StringLiteral kAtBorder =
      "it moves or converts data at a border of the NPU's part";

  /// Whether it only converts between floats and integers.
  bool isConversion() const;
  int64_t operations() const;
};

/// Something of the model that does not run on the NPU.
struct Finding {
  std::vector<std::string> nodes;
  /// Such as "conv".
  std::string op;
  std::string reason;
};

/// How the NPU holds each tensor of a function.
class Encodings {
public:
  Encodings(mlir::func::FuncOp function, const Target &target);

  /// As an input or output has it.
  Encoding atPort(mlir::Value value) const;
  /// Inside the graph, all bytes have one signedness.
  Encoding inside(Encoding encoding) const;
  Encoding inside(mlir::Value value) const { return inside(atPort(value)); }
  /// Why an NPU does not take a tensor that is held in this type.
  std::string whyLacking(mlir::Type element, const Capabilities &npu) const;
  /// Whether it is a float in which an infinity must not become the largest float.
  bool keepsInfinity(mlir::Value value) const { return infinities.contains(value); }
  /// What is known of the values of a tensor of integers.
  Bounds boundsOf(mlir::Value value) const { return bounds.lookup(value); }

private:
  /// Of the integers that are quantized or dequantized, and of all that they are moved to or from.
  llvm::DenseMap<mlir::Value, Encoding> known;
  /// The tensors of int64 that are held as int32.
  llvm::DenseSet<mlir::Value> narrowed;
  llvm::DenseSet<mlir::Value> infinities;
  llvm::DenseMap<mlir::Value, Bounds> bounds;
  bool isUnsigned = false, changesTypes = false, narrowsLongs = false, narrowsDoubles = false;
};

/// It holds for as long as the function is not changed.
class Layers {
public:
  /// The function has been through `buildLayoutPipeline`, and has fixed shapes.
  Layers(mlir::func::FuncOp function, const Target &target);

  /// Each node of the model once. Conversions count only where they are at a port of a file.
  /// `onlyMissing` leaves out what the file's interpreter can do.
  std::vector<Finding> findings(bool onlyMissing = false) const;
  /// Throws a `Refusal` that lists the layers that no file can have. Without `trustsScales`, it
  /// leaves out those that other scales might mend.
  void expectWhole(bool trustsScales = true) const;

  /// The whole function, as a legal graph. Throws a `Refusal` that lists the layers that it cannot
  /// have.
  ops::GraphOp link(mlir::OpBuilder &builder) const;
  using Ports = llvm::ArrayRef<std::pair<std::string, mlir::Value>>;
  /// The layers from some tensors to others. They must all have been lowered.
  ops::GraphOp link(mlir::OpBuilder &builder, Ports inputs, Ports outputs) const;

  mlir::func::FuncOp function;
  Target target;
  /// Each after those that it reads.
  std::deque<Layer> all;

private:
  Encodings encodings;
};

/// The graph that `buildLowerPipeline` leaves. Throws a `Refusal` if the module has none.
ops::GraphOp loweredGraphOf(mlir::ModuleOp module);
/// What of it does not run in the NPU's integers.
std::vector<Finding> leftoversOf(ops::GraphOp graph);

bool isQuantized(mlir::func::FuncOp function);
std::string inputName(mlir::func::FuncOp function, unsigned index);
std::string outputName(mlir::func::FuncOp function, unsigned index);

} // namespace tinsmith::npu
