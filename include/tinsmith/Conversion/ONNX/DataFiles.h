// Which files a model is made of, so that no output replaces one.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <set>
#include <string>

namespace onnx {
class ModelProto;
} // namespace onnx

namespace tinsmith {

/// The files with a model's external data, relative to its folder.
std::set<std::string> dataFilesOf(const onnx::ModelProto &model);

/// Whether the ONNX file `model` keeps external data in `file`. False if either cannot be read.
bool isDataFileOf(llvm::StringRef file, llvm::StringRef model);

} // namespace tinsmith
