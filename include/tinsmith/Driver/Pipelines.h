// The named phases of a compilation, and the registration of all dialects and passes.
#pragma once

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace tinsmith {

/// In the order in which they run.
enum class Phase { Import, Simplify, Legalize, Layout, Fuse, PlanMemory };

enum class Backend { Cpu, Vulkan };

/// By the name that `--target` takes. Beside an NPU, it is the CPU.
llvm::Expected<Backend> backendNamed(llvm::StringRef target);

struct PhaseDescription {
  Phase phase;
  llvm::StringLiteral name;
  llvm::StringLiteral summary;
  /// Adds the phase's passes to those of a module. Null for the import, which has none.
  void (*build)(mlir::OpPassManager &, Backend);
};

llvm::ArrayRef<PhaseDescription> phases();
/// Adds the phases that follow `after`, up to and including `last`.
void buildPhases(mlir::OpPassManager &modulePasses, Phase after, Phase last,
                 Backend backend = Backend::Cpu);

/// Splits at the commas that are outside options and nested pipelines.
std::vector<llvm::StringRef> splitPipeline(llvm::StringRef text);
/// Adds a pass or a phase at the depth that it runs at: "cse", "decompose{keep=tile}", or a
/// nested pipeline in MLIR's syntax.
llvm::Error addStep(mlir::OpPassManager &modulePasses, llvm::StringRef step);

void registerDialects(mlir::DialectRegistry &registry);
/// Makes every pass, and every phase that has passes, known by name. It may be called again.
void registerPasses();

} // namespace tinsmith
