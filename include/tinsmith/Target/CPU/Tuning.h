// The generators' choices, where measurements take the place of their cost models.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tinsmith::cpu {

struct Tuning {
  /// A problem, described by its shapes, and the candidate that was taken for it.
  using Decision = std::pair<std::string, std::string>;

  /// By problem. One that is no candidate is passed over.
  std::map<std::string, std::string> choices;
  /// Numbers the combinations of a kernel's candidates. The cost models' own is 0. With it, each
  /// kernel's decisions are noted for `decisionsOf`.
  std::optional<size_t> trial;
};

void noteDecisions(mlir::Operation *kernel, llvm::ArrayRef<Tuning::Decision> decisions);
/// Those behind each launch, in the order in which the entry functions number the launches.
std::vector<std::vector<Tuning::Decision>> decisionsOf(mlir::ModuleOp module);

} // namespace tinsmith::cpu
