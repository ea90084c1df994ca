// Reads ONNX files and their external data. Failures throw `Refusal`.
#pragma once

#include "tinsmith/Conversion/ONNX/SourceFile.h"

#include "onnx/onnx_pb.h"
#include "llvm/ADT/StringMap.h"

#include <memory>
#include <optional>

namespace tinsmith {

/// The format is binary, or ONNX's text syntax where `name` ends in `.onnxtxt`.
onnx::ModelProto parseModel(llvm::StringRef bytes, llvm::StringRef name);
onnx::ModelProto readModel(llvm::StringRef path);

/// The files in which a model keeps its weights. Each tensor is read when it is asked for.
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

  /// Tensors are then the files' own pages, and change with them.
  bool mapsFiles = false;

private:
  const SourceFile &open(llvm::StringRef location);

  std::optional<std::string> modelPath;
  llvm::StringMap<SourceFile> files;
};

} // namespace tinsmith
