// A finished model, whose weights are not copied until they are written.
#pragma once

#include "tinsmith/Conversion/ONNX/Export.h"

#include "onnx/onnx_pb.h"

namespace tinsmith {

struct OnnxModel::Contents {
  struct Weight {
    /// Without its raw data.
    onnx::TensorProto header;
    llvm::StringRef bytes;
    std::shared_ptr<const void> owner;
  };

  /// Without the initializers that are in `weights`.
  onnx::ModelProto proto;
  std::vector<Weight> weights;
  int64_t opset = 0;
  NodeCounts nodeCounts;
};

namespace exporter {

onnx::TensorProto toTensorProto(const tin::Array &array, bool withData);
llvm::StringRef bytesOf(const tin::Array &array);
NodeCounts countNodes(onnx::GraphProto &graph);

} // namespace exporter
} // namespace tinsmith
