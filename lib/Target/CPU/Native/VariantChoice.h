// Lets a library's standalone functions run the best variant that the processor has.
#pragma once

#include "tinsmith/Target/CPU/Target.h"

#include "llvm/IR/Module.h"

namespace tinsmith::cpu {

/// The first call of any standalone function chooses the variant, and packs its weights.
class VariantChoice {
public:
  struct Candidate {
    Target target;
    /// An array of `format::Recipe`.
    llvm::Constant *recipes;
    uint64_t recipeCount;
  };

  /// The candidates are best first. The recipes read `stored`, and write `packed`, which is null
  /// if there are none. `example` is a function that is compiled for the last candidate.
  VariantChoice(llvm::ArrayRef<Candidate> candidates, llvm::Constant *stored,
                llvm::Constant *packed, llvm::Function *example);

  /// A function that calls the chosen one of these, which has one for each candidate. If the
  /// processor suits none, it returns TIN_ERROR_UNSUPPORTED.
  llvm::Function *dispatchTo(llvm::ArrayRef<llvm::Function *> functions) const;

private:
  llvm::Function *newFunction(llvm::FunctionType *type) const;
  /// A function that returns 0 if the processor has the target's features.
  llvm::Function *addProbe(const Target &target) const;
  llvm::Function *addPacker(const Target &modest) const;

  llvm::Module &module;
  llvm::Function *example;
  /// The features of the code that runs before the processor is known.
  std::string baselineFeatures;
  /// It returns the chosen candidate's position plus 1, or 0 for none.
  llvm::Function *choose;
};

} // namespace tinsmith::cpu
