// A file that an ONNX model is read from, and which no output may replace.
#pragma once

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tinsmith {

/// Failures throw `Refusal`.
class SourceFile {
public:
  /// Messages call it `what`.
  SourceFile(std::string path, std::string what);

  /// For `checkSparesSources`: it is the ONNX file `model`, or holds external data of that.
  void markAsPartOf(llvm::StringRef model) const;

  uint64_t size() const { return opened.getSize(); }
  /// A copy, unless `maps` allows the file's own pages. The range lies within the file.
  std::unique_ptr<llvm::MemoryBuffer> read(uint64_t offset, uint64_t bytes,
                                           bool maps = false) const;
  /// All of it, which may be a pipe's.
  std::unique_ptr<llvm::MemoryBuffer> readAll() const;

private:
  std::unique_ptr<llvm::MemoryBuffer>
  check(llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> bytes) const;

  std::string path, what;
  llvm::sys::fs::file_status opened;
};

/// Refuses an output that would destroy a model which this process has read, and which is still on
/// disk as it was. The ONNX file `replaced` is being written anew, so its parts do not count.
llvm::Error checkSparesSources(llvm::StringRef output, llvm::StringRef replaced = {});

} // namespace tinsmith
