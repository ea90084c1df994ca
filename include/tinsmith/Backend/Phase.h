// The named steps of a compilation. It can stop after any of them, and resume there.
#pragma once

#include "mlir/Pass/PassManager.h"

#include <functional>
#include <map>

namespace tinsmith {

/// In the order in which they run. The back end then serializes the module.
enum class Phase {
  Import,
  Simplify,
  Legalize,
  Layout,
  Fuse,
  SelectLowering,
  PlanMemory,
  GenerateKernels,
  Lower
};

constexpr Phase kLastPhase = Phase::Lower;

struct PhaseDescription {
  Phase phase;
  llvm::StringLiteral name;
  llvm::StringLiteral summary;
};

inline constexpr PhaseDescription kPhases[] = {
    {Phase::Import, "import", "Reads the model"},
    {Phase::Simplify, "simplify", "Makes the graph smaller"},
    {Phase::Legalize, "legalize", "Rewrites the ops that the target has no kernel for"},
    {Phase::Layout, "layout", "Chooses layouts, and turns data movement into indexing"},
    {Phase::Fuse, "fuse", "Groups ops into kernels"},
    {Phase::SelectLowering, "select-lowering", "Chooses each kernel's method and tile sizes"},
    {Phase::PlanMemory, "plan-memory", "Places each kernel's result in memory"},
    {Phase::GenerateKernels, "generate-kernels", "Generates the code of each kernel"},
    {Phase::Lower, "lower", "Converts to the dialect that the back end serializes"},
};

/// Adds a phase's passes to those that run on a module.
using PhaseBuilder = std::function<void(mlir::OpPassManager &)>;
/// A phase that a back end lacks has no entry. Nor has the import, which is no pass.
using PhaseBuilders = std::map<Phase, PhaseBuilder>;

} // namespace tinsmith
