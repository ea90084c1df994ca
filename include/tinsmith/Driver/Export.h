// From a module back to ONNX files.
#pragma once

#include "tinsmith/Conversion/ONNX/Export.h"
#include "tinsmith/Driver/Module.h"

namespace tinsmith {

/// The opset is by default the one that the module was imported for, or else the model's own.
llvm::Expected<OnnxModel> exportOnnx(const Module &module, std::optional<int64_t> opset);

/// Replaces `path` whole or not at all. A model of more than `largestFile` bytes gets its weights
/// in a second file, named by `onnxDataPath`. Returns whether it did.
llvm::Expected<bool> saveOnnx(const OnnxModel &model, llvm::StringRef path,
                              uint64_t largestFile = kLargestOnnxFile);
std::string onnxDataPath(llvm::StringRef modelPath);

} // namespace tinsmith
