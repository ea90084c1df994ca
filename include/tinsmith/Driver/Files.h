// Writing files so that a failure never leaves half of one.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace tinsmith {

/// Replaces `path` by renaming, once `write` has succeeded, so whoever has the old file mapped
/// keeps it. "-" is the standard output.
llvm::Error writeFile(llvm::StringRef path,
                      llvm::function_ref<llvm::Error(llvm::raw_ostream &)> write);

} // namespace tinsmith
