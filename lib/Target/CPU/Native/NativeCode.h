// From generated MLIR to an image that the runtime can map.
#pragma once

#include "tinsmith/Target/CPU/LinkedCode.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace tinsmith::cpu {

/// Compiles modules of the LLVM dialect in parallel, into one object file each.
mlir::FailureOr<std::vector<std::string>> compileObjects(llvm::ArrayRef<CodeUnit> units,
                                                         const Target &target,
                                                         llvm::raw_ostream *assemblyListing);

struct Image {
  std::vector<std::byte> bytes;
  llvm::StringMap<uint64_t> symbols;
};

/// Links objects that import nothing and have no writable data.
llvm::Expected<Image> linkImage(llvm::ArrayRef<std::string> objects);
/// Unless it is empty, the library will load `needed`. Its place at link time is taken by
/// `emptyObject`.
llvm::Expected<std::string> linkSharedLibrary(const std::string &object, const std::string &needed,
                                              const std::string &emptyObject);

} // namespace tinsmith::cpu
