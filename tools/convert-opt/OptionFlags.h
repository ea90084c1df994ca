// A command-line flag for each option of the back ends.
#pragma once

#include "tinsmith/Backend/Options.h"

#include "llvm/Support/CommandLine.h"

#include <deque>

namespace tinsmith {

class OptionFlags {
public:
  /// Registers the flags.
  explicit OptionFlags(llvm::cl::OptionCategory &category);

  /// After the command line has been parsed.
  llvm::Expected<Options> read() const;

private:
  struct Flags {
    const Option *option;
    /// LLVM keeps only references to these.
    std::string help, negatedName;
    std::unique_ptr<llvm::cl::opt<bool>> plain, negated;
    std::unique_ptr<llvm::cl::list<std::string>> texts;
  };

  std::deque<Flags> all;
};

} // namespace tinsmith
