// Passes and phases by name, and the registration of all dialects and passes.
#pragma once

#include "tinsmith/Driver/Backends.h"

namespace tinsmith {

/// The phase of this name, if it is one that has passes.
std::optional<Phase> phaseNamed(llvm::StringRef name);
/// Adds a phase that is run by name. Unlike in a compilation, it keeps the graph's signature, so it
/// splits no batch. One that the back end lacks adds nothing.
llvm::Error addPhase(mlir::OpPassManager &modulePasses, Phase phase,
                     llvm::StringRef target = defaultTarget(), Options options = {});

/// Splits at the commas that are outside options and nested pipelines.
std::vector<llvm::StringRef> splitPipeline(llvm::StringRef text);
/// Adds a pass, or a phase of the default target, at the depth that it runs at: "cse",
/// "decompose{keep=tile}", or a nested pipeline in MLIR's syntax.
llvm::Error addStep(mlir::OpPassManager &modulePasses, llvm::StringRef step);

void registerDialects(mlir::DialectRegistry &registry);
/// Makes every pass, and every phase that has passes, known by name. It may be called again.
void registerPasses();

} // namespace tinsmith
