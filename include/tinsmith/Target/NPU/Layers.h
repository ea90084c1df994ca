// A tin graph as the layers that an NPU runs, with the reason for each that it cannot.
#pragma once

#include "tinsmith/Target/NPU/Capabilities.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::npu {

/// The ops that compute one tensor from others.
struct Layer {
  mlir::Value result;
  llvm::SmallVector<mlir::Value> inputs;
  /// The nodes of kind `Input` stand for `inputs`, in order.
  std::deque<Node> nodes;
  /// Null if it cannot be lowered.
  Node *output = nullptr;
  /// Why it is not for the NPU. With an output, it is left to the interpreter's CPU.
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

private:
  /// Of the integers that are quantized or dequantized, and of all that they are moved to or from.
  llvm::DenseMap<mlir::Value, Encoding> known;
  /// The tensors of int64 that are held as int32.
  llvm::DenseSet<mlir::Value> narrowed;
  llvm::DenseSet<mlir::Value> infinities;
  bool isUnsigned = false, widensHalves = false, narrowsLongs = false;
};

/// It holds for as long as the function is not changed.
class Layers {
public:
  /// The function has been through `buildLayoutPipeline`, and has fixed shapes.
  Layers(mlir::func::FuncOp function, const Target &target);

  /// Each node of the model once. Conversions count only where they are at a port of a file.
  /// `onlyMissing` leaves out what the file's interpreter can do.
  std::vector<Finding> findings(bool onlyMissing = false) const;
  /// The whole function. Throws a `Refusal` that lists the layers that it cannot have.
  Graph link() const;
  using Ports = llvm::ArrayRef<std::pair<std::string, mlir::Value>>;
  /// The layers from some tensors to others. They must all have been lowered.
  Graph link(Ports inputs, Ports outputs) const;

  mlir::func::FuncOp function;
  Target target;
  /// Each after those that it reads.
  std::deque<Layer> all;

private:
  Encodings encodings;
};

bool isQuantized(mlir::func::FuncOp function);
std::string inputName(mlir::func::FuncOp function, unsigned index);
std::string outputName(mlir::func::FuncOp function, unsigned index);

} // namespace tinsmith::npu
