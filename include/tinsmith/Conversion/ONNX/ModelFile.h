// Reads ONNX files and their external data. Failures throw `Refusal`.
#pragma once

#include "onnx/onnx_pb.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>
#include <optional>

namespace tinsmith {

/// The format is binary, or ONNX's text syntax where `name` ends in `.onnxtxt`.
onnx::ModelProto parseModel(llvm::StringRef bytes, llvm::StringRef name);
onnx::ModelProto readModel(llvm::StringRef path);

/// The files in which a model keeps its weights. Each is mapped once.
class ExternalData {
public:
  struct Bytes {
    llvm::StringRef data;
    std::shared_ptr<const void> owner;
  };

  /// A model in memory has no path.
  explicit ExternalData(std::optional<std::string> modelPath) : modelPath(std::move(modelPath)) {}

  /// Where the tensor states no length, it has `defaultLength` bytes, or else the file's rest.
  Bytes bytesOf(const onnx::TensorProto &tensor, std::optional<uint64_t> defaultLength);
  /// Copies external data into the tensors that name it.
  void embed(onnx::TensorProto &tensor);
  void embed(onnx::NodeProto &node);

private:
  std::shared_ptr<llvm::MemoryBuffer> open(llvm::StringRef location);

  std::optional<std::string> modelPath;
  llvm::StringMap<std::shared_ptr<llvm::MemoryBuffer>> files;
};

} // namespace tinsmith
