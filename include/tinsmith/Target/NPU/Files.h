// Reads .tflite and .tosa files, to describe them or to run them in a session.
#pragma once

#include "tinsmith/Target/NPU/Formats.h"

#include "llvm/Support/Error.h"

namespace tinsmith::npu {

/// The custom op that stands for a file with dynamic shapes in `wrapFile`.
constexpr llvm::StringLiteral kDynamicFileOp = "tinsmith.File";

/// The description's types live in `context`. Messages call the file `name`.
llvm::Expected<FileDescription> describeFile(llvm::StringRef bytes, llvm::StringRef name,
                                             mlir::MLIRContext &context);

/// Adds a function `main` whose one op is the file as a `tin.subgraph`. It needs no phase before
/// `fuse`.
llvm::Error wrapFile(llvm::StringRef bytes, llvm::StringRef name, mlir::ModuleOp module);

} // namespace tinsmith::npu
