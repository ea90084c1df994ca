// The lowerings of ensembles of trees.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Target/CPU/Target.h"

namespace tinsmith::cpu {

tin::LoweringSpec selectTrees(mlir::Operation *anchor, const Target &target);
/// Throws `Refusal`.
void checkTrees(const tin::LoweringSpec &lowering, const Target &target);

} // namespace tinsmith::cpu
