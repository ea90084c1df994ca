// Writing files so that a failure never leaves half of one.
#include "tinsmith/Driver/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

namespace tinsmith {
namespace {

namespace fs = llvm::sys::fs;
using Writer = llvm::function_ref<llvm::Error(llvm::raw_ostream &)>;

llvm::Error cannotWrite(llvm::StringRef path, std::error_code code) {
  if (!code)
    return llvm::Error::success();
  return llvm::createStringError(path + ": cannot write the file: " + code.message());
}

/// A stream that is destroyed with an error, such as a full disk, would end the process. That is
/// why llvm::writeToOutput does not serve.
llvm::Error writeStream(llvm::StringRef path, llvm::raw_fd_ostream &stream, Writer write) {
  llvm::Error error = write(stream);
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return error ? std::move(error) : cannotWrite(path, code);
}

} // namespace

llvm::Error writeFile(llvm::StringRef path, Writer write) {
  // A device or a pipe is written to, not replaced.
  bool special = false;
  if (path == "-" || (!fs::is_other(path, special) && special)) {
    std::error_code code;
    llvm::raw_fd_ostream stream(path, code);
    return code ? cannotWrite(path, code) : writeStream(path, stream, write);
  }
  int descriptor = -1;
  // createUniqueFile would take a "%" in a folder's name for a place to put a random digit.
  llvm::SmallString<128> name, temporary = llvm::sys::path::parent_path(path);
  fs::createUniquePath(".tinsmith-%%%%%%%%%%%%", name, /*MakeAbsolute=*/false);
  llvm::sys::path::append(temporary, name);
  if (std::error_code code = fs::openFileForWrite(temporary, descriptor, fs::CD_CreateNew))
    return cannotWrite(path, code);
  llvm::FileRemover remover(temporary);
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  if (llvm::Error error = writeStream(path, stream, write))
    return error;
  // A network's file system may only now say that it is full.
  stream.close();
  if (std::error_code code = stream.error()) {
    stream.clear_error();
    return cannotWrite(path, code);
  }
  return cannotWrite(path, fs::rename(temporary, path));
}

} // namespace tinsmith
