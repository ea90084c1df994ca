// The C header of a model that is linked into a program.
#pragma once

#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Target/CPU/LinkedCode.h"

namespace tinsmith {

struct LibraryInterface {
  std::string header;
  /// Empty where there is no runtime for the platform.
  std::string modelName;
  std::vector<cpu::LinkedCode::Export> exports;
};

/// The standalone functions are those of `variant`. All names start with `name`.
LibraryInterface describeLibrary(llvm::StringRef name, const Program &variant,
                                 const cpu::LinkedCode &code, bool hasRuntime);

} // namespace tinsmith
