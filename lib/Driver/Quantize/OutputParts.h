// Finds what is to be judged of a graph: which tensors, their parts, and what is decided from each.
#pragma once

#include "Runner.h"

namespace tinsmith::quantization {

/// What a user most likely does with a tensor, going by the op that computes it.
enum class Decision {
  None,
  /// The elements are decisions already, such as an argmax's.
  Labels,
  /// The largest along an axis.
  ArgMaxOfLogits,
  ArgMaxOfProbabilities,
  /// A language model's logits. Tokens are drawn by their softmax, so that is what must be close.
  ArgMaxOfTokens,
  /// Likewise for each pixel of a convolution's result, though that may as well be a picture.
  ArgMaxOfChannels,
  /// Which side of 0 or of 1/2 each element is on.
  SignOfLogit,
  ThresholdOfProbability
};

bool isArgMax(Decision decision);

struct Part {
  /// Its elements have this value in the tensor's part map.
  int number = 0;
  std::string name;
  Decision decision = Decision::None;
  /// Of an argmax.
  int64_t axis = 0;
};

struct JudgedTensor {
  std::string name;
  mlir::Value value;
};

/// The outputs that no unknown op comes before. Where the last ops sort or filter, as in a TopK or
/// a detector's NMS, a slight error would shuffle the outputs, so their inputs stand in for them.
/// A language model's KV cache is left out, as its error shows in the logits.
/// Quantizing a function changes neither the number nor the order.
llvm::SmallVector<JudgedTensor> judgedTensors(mlir::func::FuncOp function);
llvm::SmallVector<mlir::Value> judgedValues(mlir::func::FuncOp function);

class OutputParts {
public:
  /// Spends the module, in which the tensors are.
  static llvm::Expected<OutputParts> find(Module module, llvm::ArrayRef<JudgedTensor> tensors);

  /// For each tensor of several parts, the part of each element. They last until the next call.
  llvm::Expected<llvm::SmallVector<tin::Array>> mapsFor(const Sample &sample);

  struct Output {
    std::string name;
    llvm::SmallVector<Part, 1> parts;
  };
  std::vector<Output> outputs;
  bool hasTokenLogits() const;

private:
  /// Shapes depend on the sample, so the maps are computed.
  std::optional<Runner> mapper;
};

} // namespace tinsmith::quantization
