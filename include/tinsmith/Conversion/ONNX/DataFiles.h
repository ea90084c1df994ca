// Which files a model is made of, so that no output replaces one.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace tinsmith {

/// Whether the ONNX file `model` keeps external data in `file`. False if either cannot be read.
bool isDataFileOf(llvm::StringRef file, llvm::StringRef model);

} // namespace tinsmith
