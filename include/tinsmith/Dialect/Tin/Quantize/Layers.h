// The layers of a float graph that can be quantized, and names for them and for its tensors.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::quantization {

/// A convolution or a matmul with constant f32 weights, or a look-up in a large table of them.
struct Layer {
  mlir::Operation *op;
  /// The addition that holds a matmul's bias, or null.
  mlir::Operation *biasOp = nullptr;
  /// Unique in the function.
  std::string name;
  /// It borrows the bytes of the constant.
  tin::Array weight;
  /// Empty, or one for each output channel.
  std::vector<float> bias;

  bool isConv() const { return mlir::isa<tin::ConvOp>(op); }
  bool isMatMul() const { return mlir::isa<tin::MatMulOp>(op); }
  bool isTable() const { return mlir::isa<tin::GatherOp>(op); }
  /// "conv", "depthwise", "matmul" or "table".
  llvm::StringRef kind() const;
  /// The names of the model's nodes that it stands for.
  llvm::SmallVector<llvm::StringRef> nodes() const;
  /// A table's input is its indices.
  mlir::OpOperand &input() const { return op->getOpOperand(isTable() ? 1 : 0); }
  mlir::Value result() const { return (biasOp ? biasOp : op)->getResult(0); }
  /// Of the weight. That of a table is the one along its rows.
  int64_t summedAxis() const { return isMatMul() ? 0 : 1; }

  /// Of the input and of the result. Neither this nor what follows applies to a table.
  int64_t channelAxis() const;
  int64_t groups() const;
  int64_t inputChannels() const {
    return isConv() ? weight.shape()[1] * groups() : weight.shape()[0];
  }
  int64_t outputChannels() const { return weight.shape()[isConv() ? 0 : 1]; }
  /// An estimate, where shapes are symbolic.
  double multiplications() const;

  /// Calls `visit` with each weight's position, its output channel and its input channel.
  template <typename Visit>
  void forEachWeight(Visit visit) const {
    int64_t position = 0, outputs = outputChannels(), inputs = inputChannels() / groups();
    if (!isConv()) {
      for (int64_t input = 0; input < inputs; ++input)
        for (int64_t output = 0; output < outputs; ++output)
          visit(position++, output, input);
      return;
    }
    int64_t taps = weight.size() / (outputs * inputs), outputsInGroup = outputs / groups();
    for (int64_t output = 0; output < outputs; ++output)
      for (int64_t input = output / outputsInGroup * inputs, end = input + inputs; input < end;
           ++input)
        for (int64_t tap = 0; tap < taps; ++tap)
          visit(position++, output, input);
  }

  /// The layer with only some of a matmul's output channels, or with all of a convolution's.
  Layer channels(int64_t first, int64_t count) const;
  /// A convolution or matmul like this one, on other operands. `newBias` may be null.
  mlir::Value rebuild(mlir::OpBuilder &builder, mlir::Value newInput, mlir::Value newWeight,
                      mlir::Value newBias) const;
};

/// A function, and then the bodies of its Ifs and Loops, each after its caller. What follows here
/// covers all of these.
llvm::SmallVector<mlir::func::FuncOp> withBodies(mlir::func::FuncOp function);
/// Whether a value is computed in a body of the function.
inline bool isInBodyOf(mlir::func::FuncOp function, mlir::Value value) {
  return value.getParentBlock() != &function.front();
}

/// In the order of each function. Layers with a weight that is not finite are left out.
std::vector<Layer> findLayers(mlir::func::FuncOp function);

mlir::Value beforeViews(mlir::Value value);

/// A name of the model as valid UTF-8.
std::string asText(llvm::StringRef name);

/// A unique name for each value that depends on an input: that of the input, or else of the node
/// that computes it. Where a node computes several, all but the last get a number, as in "fc#1".
llvm::DenseMap<mlir::Value, std::string> nameTensors(mlir::func::FuncOp function);

/// The values that are computed by an unknown op, or from the result of one.
llvm::DenseSet<mlir::Value> behindUnknownOps(mlir::func::FuncOp function);

/// Where an axis of one side of an op is on its other side, if the op keeps it whole. The op is
/// elementwise, or a transpose, reshape, reduction or pool.
std::optional<int64_t> axisAcross(mlir::Operation *op, int64_t axis, bool forwards);

/// Erases the ops whose results have no user, other than unknown ones.
void eraseUnusedOps(mlir::func::FuncOp function);

/// Of f32 or of bytes.
tin::Array transposeMatrix(const tin::Array &matrix);

/// A constant vector of f32.
mlir::Value constantVector(tin::GraphBuilder &graph, llvm::ArrayRef<float> values);

} // namespace tinsmith::quantization
