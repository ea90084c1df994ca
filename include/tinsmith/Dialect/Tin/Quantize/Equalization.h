// Moves scale between the channels of neighbouring layers, so that one range suits them all.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Dialect/Tin/Quantize/RangeTable.h"

namespace tinsmith::quantization {

struct ChannelAxis {
  mlir::Value tensor;
  int64_t axis;
};

/// Tensors whose channels can be multiplied by positive factors without changing any result, as
/// the layers that read them can divide their weights.
struct Stream {
  /// That of its first layer's input.
  std::string name;
  llvm::SmallVector<mlir::Value> members;
  /// Positions among the layers. Writers take the factors into their weights.
  llvm::SmallVector<size_t> writers, readers;
  /// Where the factors cost a multiplication, and the uses that get its result.
  std::vector<std::pair<ChannelAxis, llvm::SmallVector<mlir::OpOperand *>>> products;
  /// The SiLUs and hard swishes among the members, with their channel axes.
  llvm::SmallVector<ChannelAxis> gates;
  /// The inputs of the readers, and then other tensors that will be held in eight bits.
  llvm::SmallVector<ChannelAxis> stored;
};

/// What the samples showed of each channel of a tensor.
struct ChannelStatistics {
  std::vector<float> min, max;
  std::vector<double> mean, meanSquare;
  /// The largest magnitudes in a part of the samples. Factors that fitted them all would put every
  /// channel at the edge of the range, and other data would be clipped.
  std::vector<float> fitted;
};

/// If only a SiLU or a hard swish reads a tensor, equalised or not, the tensor with the elements
/// raised at which that is zero. A range need cover no more. Any other tensor is returned as it is.
mlir::Value whereGateIsOpen(tin::GraphBuilder &graph, mlir::Value tensor);

class Equalizer {
public:
  /// With `passesGates`, factors also go through SiLU and hard swish. Their gate then takes them
  /// out again, which an NPU can afford where it has no room for a product after them.
  explicit Equalizer(mlir::func::FuncOp function, bool passesGates = false);

  /// Factors that give each channel the same largest weight on both sides of a stream, which is
  /// what weights with one scale each need. No stream that needs a multiplication gets any.
  ChannelValues balanceWeights() const;
  /// The factors with the least rounding noise, for weights with a scale for each channel, or none
  /// if they would gain little. `statistics` is of the stream's stored tensors.
  std::vector<float> balanceActivations(const Stream &stream,
                                        llvm::ArrayRef<ChannelStatistics> statistics) const;
  /// Rewrites the function, after which this is spent.
  llvm::Error apply(const ChannelValues &factors);

  mlir::func::FuncOp function;
  std::vector<Layer> layers;
  std::vector<Stream> streams;
};

} // namespace tinsmith::quantization
